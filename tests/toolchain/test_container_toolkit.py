"""NVIDIA's container toolkit is a pick: explained, settable, locked and judged."""

import pytest

from provisioner.images.needs import needs_of, settings_of
from provisioner.render.recipe import Contents
from provisioner.toolchain.picks import picks
from provisioner.toolchain.pinned import picks_to_pin
from provisioner.toolchain.reasons import reasons
from tests.support import check_spec, spec_of

GPU = {"os": "ubuntu-24.04", "instance": "g6.xlarge", "docker": True}
LOCK = """\
version: 1
region: us-east-1
pools:
  a:
    picks: {driver: '580', driver_version: 580.178.04, gcc: '13'%s}
"""


def toolkit(version):
    return GPU | {"docker": {"container_toolkit": version}}


def checked(pool, lock=None):
    return check_spec(spec_of({"a": pool}), lock and {"fleet.lock": lock.encode()})


@pytest.mark.parametrize(
    ("pool", "version", "why"),
    [
        (GPU, "1.19.1", "the default"),
        (GPU | {"image": "ami-00000001"}, "1.19.1", "the default, unless the image has one of its own"),
        (toolkit("1.18"), "1.18.2", "the newest 1.18"),
        (toolkit("v1.19.0-1"), "1.19.0", "as the spec says"),
        (toolkit("1.25.0"), "1.25.0", "as the spec says; see the warning container-toolkit-unconfirmed"),
        (GPU | {"docker": False}, None, None),
        (GPU | {"instance": "c7i.large"}, None, None),
    ],
)
def test_explain_the_lock_file_and_the_worker_get_the_same_pick(pool, version, why):
    fleet = checked(pool).fleet
    resolved = fleet.pools["a"]
    assert (picks(resolved)["container_toolkit"], reasons(resolved).get("container_toolkit")) == (
        version,
        why,
    )
    assert picks_to_pin(resolved.spec, resolved.toolchain).container_toolkit == version
    assert settings_of(fleet, resolved)["container_toolkit"] == version


@pytest.mark.parametrize(
    ("pool", "pin", "version", "outdated"),
    [
        (GPU, None, "1.19.1", False),
        (GPU, "1.18.2", "1.18.2", False),
        (toolkit("1.18"), "1.18.1", "1.18.1", False),
        (toolkit("1.20"), "1.18.1", "1.20.0", True),
        (toolkit("1.20"), None, "1.20.0", True),
    ],
)
def test_a_pin_holds_until_the_spec_moves_away(pool, pin, version, outdated):
    result = checked(pool, LOCK % (f", container_toolkit: {pin}" if pin else ""))
    assert result.fleet.pools["a"].toolchain.container_toolkit == version
    assert [each.rule for each in result.diagnostics] == ["lock-outdated"] * outdated


def test_only_another_version_outdates_a_baked_image():
    def contents(pool):
        fleet = checked(pool).fleet
        return Contents.of(fleet, fleet.pools["a"])

    assert "container_toolkit" not in contents(GPU).settings
    assert contents(GPU).digest == contents(toolkit("1.19.1")).digest != contents(toolkit("1.20.0")).digest


@pytest.mark.parametrize(
    ("pool", "packages"),
    [
        (toolkit("1.25.0"), ["nvidia-container-toolkit=1.25.0-1"]),
        (toolkit("1.18") | {"image": "ami-00000001"}, ["nvidia-container-toolkit=1.18.2-1"]),
        (GPU | {"image": "ami-00000001"}, []),
    ],
)
def test_lock_looks_up_the_version_that_workers_would_install(pool, packages):
    fleet = checked(pool).fleet
    needs = needs_of(fleet.pools["a"], settings_of(fleet, fleet.pools["a"]))
    assert [need.package for need in needs if "container-toolkit" in need.package] == packages
