"""`fleet lock` pins the checksum of an archive that the catalog lacks. Every server is on loopback."""

import hashlib
from datetime import date
from types import SimpleNamespace

import flask
import pytest
import yaml

from provisioner.check import check
from provisioner.errors import FleetError
from provisioner.images.checksums import download_checksums
from provisioner.images.needs import settings_of
from provisioner.images.pins import checked_images
from provisioner.images.web import Web
from tests.images.mirror import mirror
from tests.support import check_spec, spec_of

POOL = {
    "os": "windows-2022",
    "instance": "g5.xlarge",
    "cuda": "13.0",
    "tensorrt": "11.9.0.1",
    "cache": "none",
}
# Not the series that is tried first.
FILE = "TensorRT-Enterprise-11.9.0.1-Windows-amd64-cuda-13.2-Release-external.zip"
BYTES = b"PK" + bytes(range(256)) * 9000
SHA256 = hashlib.sha256(BYTES).hexdigest()


@pytest.fixture
def site():
    with mirror() as app:
        yield app


def downloaded(site, answer, others=404):
    site.files = {FILE: answer, "-external.zip": ("", others)}
    fleet = check_spec(spec_of({"a": POOL, "b": POOL}, mirror=site.url)).fleet
    fleet, failures = download_checksums(fleet, Web(local_only=True), lambda _: None)
    return fleet.pools["b"].toolchain.libraries["tensorrt"].archive, failures


@pytest.mark.parametrize("others", [404, 403])
def test_the_file_is_found_among_its_possible_addresses_and_downloaded_once(site, others):
    archive, failures = downloaded(site, BYTES, others)
    assert (archive.url.rpartition("/")[2], archive.sha256, failures) == (FILE, SHA256, [])
    assert archive.url.startswith("https://developer.nvidia.com/")
    assert sum(path.endswith(FILE) for path in site.asked) == 1


def cut_short():
    return flask.Response(iter([BYTES[:5000]]), headers={"Content-Length": len(BYTES), "Connection": "close"})


@pytest.mark.parametrize("answer", [cut_short, "<!DOCTYPE html><title>Sign in</title>", ("", 503)])
def test_nothing_but_the_whole_file_gives_a_checksum(site, answer, monkeypatch):
    monkeypatch.setattr("provisioner.images.web.TIMEOUT_SECONDS", 1)
    archive, (failure,) = downloaded(site, answer)
    assert (archive.sha256, "could not be downloaded" in failure) == (None, True)


def test_a_plan_on_aws_stops_without_the_checksum(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    with pytest.raises(FleetError, match=r"No checksum is pinned for TensorRT 11\.9\.0\.1, which a would"):
        checked_images(
            SimpleNamespace(sandbox_url=None), check_spec(spec_of({"a": POOL})).fleet, date.today()
        )


@pytest.mark.slow
def test_lock_confirms_the_build_and_workers_get_its_checksum(project, site):
    def archive():
        checked = check(project.file)
        assert checked.diagnostics == []
        return settings_of(checked.fleet, checked.fleet.pools["a"])["tensorrt"]["archive"]

    lock = ("lock", "--sandbox", "--no-solve")
    project.write(spec_of({"a": POOL}, mirror=site.url))
    site.files = {"-external.zip": ("", 404)}
    assert "Not served, for a:" in project.run(*lock, expect=1).stderr

    site.files = {FILE: BYTES} | site.files
    project.run(*lock)
    (pinned,) = yaml.safe_load((project.folder / "fleet.lock").read_text())["pools"]["a"]["picks"][
        "checksums"
    ]
    assert archive() == pinned | {"signer": None}
    assert pinned["sha256"] == SHA256

    # Only --update, with the file in reach, takes another checksum.
    site.files[FILE] = b"PK changed"
    for flags in ([], ["--update", "--no-downloads"]):
        project.run(*lock, *flags)
        assert archive()["sha256"] == SHA256
    assert "has changed" in project.run(*lock, "--update").stderr
    assert archive()["sha256"] == hashlib.sha256(b"PK changed").hexdigest()
