"""`fleet bake`'s builder seals itself, and machines from its image are their own and install nothing."""

import json
from collections.abc import Iterator

import pytest

from tests.workers.linux.fleet import Fleet
from tests.workers.linux.owner import Owner, finish
from tests.workers.linux.worker import Worker


@pytest.fixture(scope="module")
def worker(linux_fleet: Fleet, baked: Worker) -> Iterator[Worker]:
    with linux_fleet.worker("plain", image=baked) as worker:
        worker.boot()
        worker.become_ready()
        yield worker


def test_builder_tests_itself_and_then_seals(linux_fleet: Fleet, baked: Worker) -> None:
    log = linux_fleet.report(baked, "log.txt")
    assert log.index("hello.cpp: ok") < log.index("Sealing the image.")
    assert json.loads(linux_fleet.report(baked, "status.json"))["state"] == "ready"
    assert [path for method, path, _ in baked.instance.s3_requests if method == "PUT"][-1].endswith("/sealed")


def test_image_has_no_identity_timer_or_downloads(baked: Worker) -> None:
    assert baked.path("/etc/machine-id").read_text() == ""
    patterns = [
        "etc/ssh/ssh_host_*",
        "etc/fleet/*",
        "etc/systemd/system/**/fleet-*",
        "var/lib/cloud/instance*",
        "var/lib/systemd/random-seed",
        "var/lib/fleet/status.json",
        "var/log/fleet/*",
        "opt/fleet/miniforge/pkgs/*.conda",
    ]
    assert [path for pattern in patterns for path in baked.root.glob(pattern)] == []


def test_worker_from_the_image_installs_nothing(baked: Worker, worker: Worker) -> None:
    assert worker.steps_started() == ["environment", "selftest"]
    assert ("only the probe runs" in worker.log(), "hello.cpp" in worker.log()) == (True, False)
    assert worker.mirror.requests == []
    assert worker.path("/var/log/dpkg.log").read_text() == baked.path("/var/log/dpkg.log").read_text()


def test_worker_from_the_image_is_a_machine_of_its_own(worker: Worker) -> None:
    worker.run("test -s /etc/machine-id; test -s /etc/ssh/ssh_host_ed25519_key")
    assert not worker.succeeds("systemctl is-active fleet-timer")
    assert not worker.succeeds("runuser -u fleet -- sudo -n true")


def test_image_outlives_a_change_to_the_text_of_the_steps(linux_fleet: Fleet, baked: Worker) -> None:
    with linux_fleet.worker("plain", image=baked) as worker:
        # A step's key is a digest of its scripts, so another release's builder leaves other keys.
        for marker in worker.root.glob("var/lib/fleet/done/*"):
            marker.write_text(f"{'0' * 64} {marker.read_text().partition(' ')[2]}")
        worker.boot()
        worker.become_ready()
        assert worker.steps_started() == ["system", "environment", "selftest"]
        assert "hello.cpp: ok" in worker.log()
        assert worker.rerun()["state"] == "ready"
        assert worker.steps_started()[3:] == []


def test_builder_that_fails_is_not_sealed_and_is_ended(owner: Owner, baked: Worker) -> None:
    spec = (owner.folder / "fleet.yaml").read_text()
    (owner.folder / "broken.yaml").write_text(spec + "    packages: [no-such-package]\n")
    with (
        owner.starting("bake", "plain", "--yes", "-f", "broken.yaml") as bake,
        owner.machine_of(bake, image=baked) as builder,
    ):
        builder.boot()
        result = finish(bake)
        assert (result.returncode, "failed at packages" in result.stderr) == (1, True), result.stderr
        assert "Unable to locate package no-such-package" in result.stderr
        assert owner.fleet.report(builder, "sealed") is None
        assert owner.fleet.power_of(builder) == "terminated"
