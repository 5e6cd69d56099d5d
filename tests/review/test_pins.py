"""Pins and baked images over an upgrade of fleet."""

import hashlib
import json
import re
from dataclasses import replace
from datetime import date
from types import SimpleNamespace

import pytest

from provisioner import assets
from provisioner.images.pins import expiring_images
from provisioner.render import recipe as recipes
from provisioner.render.images import image_id
from provisioner.render.recipe import Contents
from provisioner.review.diff import diff_report
from provisioner.review.formats import as_text
from provisioner.review.lock_notes import lock_notes
from provisioner.spec.lock import BakedImage, BaseImage, PoolLock, empty_lock
from provisioner.toolchain.parts import PARTS
from provisioner.toolchain.reasons import reasons
from tests.support import REPOSITORY, bundle_files, check_spec, spec_of

LINUX = {"os": "ubuntu-24.04", "instance": "g5.xlarge", "cuda": "12.8"}
WINDOWS = LINUX | {"os": "windows-2022"}
BASE, BAKED = "ami-00000001", "ami-00000002"


def locked(pool, *, baked=True):
    fleet = check_spec(spec_of({"a": pool})).fleet
    base = BaseImage(id=BASE, system=f"{pool['os']}/x86_64", name="base", created="2026-01-01")
    image = BakedImage(
        id=BAKED, recipe=Contents.of(fleet, fleet.pools["a"]).recipe(BASE), disk=1, created="2026-01-02"
    )
    pins = {"a": PoolLock(base=base, baked=image if baked else None)}
    return replace(fleet, lock=empty_lock("us-east-1").with_pools(pins))


@pytest.mark.parametrize("pool", [LINUX, WINDOWS])
def test_a_baked_image_outlives_a_change_to_the_scripts_text(monkeypatch, pool):
    fleet, files = locked(pool), assets.files
    before = bundle_files(fleet, fleet.pools["a"])
    monkeypatch.setattr(assets, "files", lambda at: {name: data + b"\n#" for name, data in files(at).items()})
    assert bundle_files(fleet, fleet.pools["a"]) != before
    assert (image_id(fleet, fleet.pools["a"]), lock_notes(fleet)) == (BAKED, [])


def test_a_step_that_installs_something_else_outdates_the_images_that_it_concerns_and_says_so(monkeypatch):
    linux, windows = locked(LINUX), locked(WINDOWS)
    monkeypatch.setattr(recipes, "REVISIONS", [recipes.Revision("installs jq", lambda pool: pool.is_windows)])
    assert [image_id(fleet, fleet.pools["a"]) for fleet in (linux, windows)] == [BAKED, BASE]
    assert lock_notes(windows)[0].startswith(
        "This release of fleet installs jq. The baked image of `a` lacks that"
    )


def test_whoever_changes_a_baked_step_has_decided_whether_images_are_outdated():
    """When this fails: if the step now installs something else, add a Revision. Then record the new digest."""
    scripts = [
        f"{kind}/steps/{step.script or part.name}.{extension}"
        for kind, extension in (("linux", "sh"), ("windows", "ps1"))
        for part in PARTS
        if part.name in recipes.BAKED_STEPS and (step := part.step(kind))
    ]
    files = assets.files("worker-images")
    verbs = [name for name in files if name.startswith("linux/lib/packages/")]
    found = {
        name: hashlib.sha256(
            " ".join(re.sub(r"(?m)^\s*#.*", "", files[name].decode()).split()).encode()
        ).hexdigest()[:8]
        for name in sorted(scripts + verbs)
    }
    assert found == json.loads((REPOSITORY / "tests/review/baked-steps.json").read_text()), json.dumps(found)


def test_only_a_windows_image_that_pools_launch_from_expires():
    def expiring(fleet, day, described=()):
        account = SimpleNamespace(ec2=SimpleNamespace(describe_images=lambda **_: {"Images": described}))
        return expiring_images(account, fleet, day)

    late = date(2026, 4, 11)
    assert expiring(locked(WINDOWS, baked=False), late) == [f"{BASE} of a, 100 days old"]
    assert expiring(locked(WINDOWS, baked=False), date(2026, 3, 1)) == []
    assert expiring(locked(WINDOWS), late) == expiring(locked(LINUX, baked=False), late) == []
    named = check_spec(spec_of({"a": WINDOWS | {"image": BASE}})).fleet
    image = {"ImageId": BASE, "State": "available", "CreationDate": "2026-01-01T00:00:00Z"}
    assert (
        expiring(named, late, [image]),
        len(expiring(named, late, [image | {"ImageOwnerAlias": "amazon"}])),
    ) == ([], 1)


def lock_text(version):
    picks = {"cuda": "12.8.1", "driver": "580", "driver_version": version}
    return json.dumps({"version": 1, "region": "us-east-1", "pools": {"a": {"picks": picks}}})


def pinned(pool, version):
    return check_spec(spec_of({"a": pool}), {"fleet.lock": lock_text(version).encode()}).fleet


def test_an_older_pinned_driver_is_what_a_linux_worker_installs():
    fleet = pinned(LINUX, "580.65.06")
    assert (
        json.loads(bundle_files(fleet, fleet.pools["a"])["settings.json"])["driver"]["version"] == "580.65.06"
    )
    assert lock_notes(fleet) == []


def test_explain_says_which_picks_the_lock_file_changes(project):
    project.write(spec_of({"a": LINUX}))
    (project.folder / "fleet.lock").write_text(lock_text("580.65.06"))
    why = project.json("explain")["pools"]["a"]["reasons"]
    assert why["driver_version"] == "as the lock file pins it"
    assert "lock file" not in why["gcc"]
    assert reasons(pinned(LINUX, "580.65.06").pools["a"]) == why


@pytest.mark.parametrize("version", ["575.57.08", "580.1; reboot"])
def test_a_pin_that_is_no_version_of_the_branch_is_not_installed(version):
    assert pinned(LINUX, version).pools["a"].toolchain.driver.version != version


@pytest.mark.parametrize(("pool", "old"), [(LINUX, "580.65.06"), (WINDOWS, "580.88")])
def test_moving_a_drivers_pin_on_is_a_change(project, pool, old):
    (project.folder / "fleet.lock").write_text(lock_text(old))
    project.commit(spec_of({"a": pool}))
    newest = check_spec(spec_of({"a": pool | {"driver": 580}})).fleet.pools["a"].toolchain.driver.version
    text = as_text(diff_report(project.file, pinned(pool, newest), "main"))
    assert f"driver_version {old} → {newest}\n      running workers stale" in text


def test_a_pinned_installer_that_the_catalog_lacks_is_named():
    (note,) = lock_notes(pinned(WINDOWS, "580.88"))
    assert "pins driver 580.88 for `a`, which this release of fleet cannot install" in note
