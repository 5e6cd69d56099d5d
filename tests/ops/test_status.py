import json
import os
import pty
import select
import signal
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from provisioner.bucket.lease import Lease
from provisioner.cli import status_watch
from provisioner.cli.options import Format
from provisioner.cli.status_text import status_text
from provisioner.contract import keys
from provisioner.contract.ledger import UnmatchedJob
from provisioner.errors import FleetError
from provisioner.ops import status
from provisioner.ops.apply import running_jobs
from provisioner.ops.operator import Operator
from provisioner.ops.session import Session
from provisioner.ops.status import reconciler_silence
from provisioner.ops.status_model import FleetStatus, PoolStatus, WorkerStatus
from tests.reconciler.bare import BareFleet, report
from tests.support import FLEET, assert_fits_80_columns, spec_of

WORKER = WorkerStatus("i-1", "ready", False, "c5.large", "us-east-1a", "", None, [], "idle", False)
POOL = PoolStatus(0, 50, 1, "group", None, 1, 0, 0, [WORKER])
HEALTHY = FleetStatus({"gpu": POOL}, [], "test", "an account")


def with_pool(**changes):
    return replace(HEALTHY, pools={"gpu": replace(POOL, **changes)})


@pytest.mark.parametrize(
    ("found", "concerns"),
    [
        (HEALTHY, []),
        (replace(with_pool(notice="It launches on demand.", queued=9), notices=["Polling is slow."]), []),
        (with_pool(workers=[replace(WORKER, stale=True)]), []),
        (with_pool(workers=[replace(WORKER, state="failed")]), ["1 worker failed"]),
        (with_pool(warm=[replace(WORKER, state="failed")]), ["1 worker failed"]),
        (with_pool(problem="Launches are stopped."), ["pool gpu has a problem"]),
        (replace(HEALTHY, pools={}), ["the fleet has no pools"]),
        (replace(HEALTHY, problems=["GitHub refused the token."]), ["the reconciler has a problem"]),
        (replace(HEALTHY, ci_problem="Jenkins is down."), ["the CI system could not be asked"]),
        (replace(HEALTHY, unmatched=[UnmatchedJob("a/b", ["tpu"], "")]), ["1 job cannot be served"]),
    ],
)
def test_a_check_fails_only_on_what_someone_must_look_at(found, concerns):
    assert found.concerns() == concerns


def test_a_reconciler_is_silent_after_ten_minutes():
    def ago(minutes):
        return (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()

    assert reconciler_silence(None) == reconciler_silence(ago(9)) == []
    assert "no pass for 11 minutes" in reconciler_silence(ago(11))[0]


def test_a_fleet_too_large_for_the_screen_shows_its_trouble_first():
    failed = replace(WORKER, id="i-broken", state="failed")
    pools = {f"pool-{number}": POOL for number in range(66)} | {
        "last": replace(POOL, workers=[WORKER, failed])
    }
    lines = status_watch.one_screen("Now", replace(HEALTHY, pools=pools), 23).split("\n")
    assert len(lines) == 23
    assert lines[2].startswith("last: 2 of 1")
    assert "i-broken" in lines[3]
    assert lines[-1] == "`fleet status` has each worker and 48 more lines."
    assert "i-1" in status_watch.one_screen("Now", HEALTHY, 23)


def test_a_watch_in_a_pipe_prints_each_change_and_outlasts_a_failure(capsys):
    def readings():
        yield from (
            HEALTHY,
            replace(HEALTHY, last_pass="later"),
            FleetError("No network."),
            with_pool(queued=3),
        )
        raise KeyboardInterrupt

    assert status_watch.show(readings(), Format.json, until_concern=False) is None
    printed = capsys.readouterr()
    assert [json.loads(line)["pools"]["gpu"]["queued"] for line in printed.out.splitlines()] == [0, 3]
    assert "No network. Trying again." in printed.err


@pytest.fixture(scope="module")
def bare(shared_project):
    shared_project.env = {"FLEET_SANDBOX": "1"}
    shared_project.write(spec_of({"gpu": {"os": "debian-12", "instance": "c5.large"}}))
    fleet = BareFleet(shared_project)
    fleet.add_pool("gpu", 1)
    return fleet


def set_state(bare, state):
    group = bare.group("gpu")
    report(bare.clients.s3, group, group.instances[0], state=state)


@pytest.mark.slow
def test_on_aws_a_check_waits_for_a_new_fleets_first_pass_and_no_longer(bare, monkeypatch):
    # As against AWS, where the schedule makes the passes.
    monkeypatch.setattr(Session, "account", lambda *_: nullcontext(bare.account))
    session = Session(bare.project.file, False, Operator())
    with monkeypatch.context() as patch:
        patch.setattr(status, "_FIRST_PASS_WITHIN", timedelta())
        assert "has never made a pass" in status.fleet_status(session, await_first_pass=True).problems[0]
    assert status.fleet_status(session).problems == []
    monkeypatch.setattr(status.time, "sleep", lambda _: Lease(bare.clients, until=0).acquire())
    assert status.fleet_status(session, await_first_pass=True).concerns() == []
    bare.clients.s3.delete_object(Bucket=bare.clients.bucket, Key=keys.LEASE)


@pytest.mark.slow
def test_a_hosts_state_follows_its_boot_and_its_power(bare):
    def states():
        found = status.read_status(Session(bare.project.file, True, Operator()), bare.spec, bare.account)
        assert f"box   {id}" in status_text(found)
        return [host["state"] for host in found.hosts]

    own = {"fleet:name": "test", "fleet:pool": "gpu", "fleet:purpose": "host", "fleet:host": "box"}
    tags = [{"ResourceType": "instance", "Tags": [{"Key": k, "Value": v} for k, v in own.items()]}]
    started = bare.clients.ec2.run_instances(
        ImageId=bare.image, MinCount=1, MaxCount=1, TagSpecifications=tags
    )
    id = started["Instances"][0]["InstanceId"]
    for boot, state in (("booting", "booting"), ("failed", "failed"), ("ready", "running")):
        report(bare.clients.s3, bare.group("gpu"), id, state=boot)
        assert states() == [state]
    bare.clients.ec2.stop_instances(InstanceIds=[id])
    assert states() == ["stopped"]
    bare.clients.ec2.terminate_instances(InstanceIds=[id])


@pytest.mark.slow
def test_a_destroy_names_the_busy_workers(bare):
    busy, idle = bare.add_pool("ci", 2, labels="self-hosted")
    for worker, job in ((busy, "busy"), (idle, "idle")):
        report(bare.clients.s3, bare.group("ci"), worker, job)
    notes = running_jobs(Session(bare.project.file, True, Operator()), bare.spec, bare.account)
    assert notes == [f"It ends the jobs of 1 busy worker in ci: {busy}."]
    bare.clients.autoscaling.delete_auto_scaling_group(
        AutoScalingGroupName=bare.group("ci").name, ForceDelete=True
    )


@pytest.mark.slow
def test_a_check_exits_with_3_and_ends_a_watch(bare):
    set_state(bare, "booting")
    assert bare.project.json("status", "--check", expect=3)["last_pass"] is None
    Lease(bare.clients, until=0).acquire()
    with bare.project.start("status", "--watch", "--check", "--interval", "1", "--format", "json") as watch:
        assert json.loads(watch.stdout.readline())["last_pass"]
        set_state(bare, "failed")
        printed, said = watch.communicate(timeout=60)
    assert watch.returncode == 3
    assert json.loads(printed)["pools"]["gpu"]["workers"][0]["state"] == "failed"
    assert "The check failed: 1 worker failed." in said
    assert_fits_80_columns(bare.project, "status")
    bare.project.run("status", "--check", expect=3)


@pytest.mark.slow
def test_a_watch_redraws_a_terminal_until_ctrl_c(bare):
    def read_until(words):
        drawn = b""
        while words not in drawn:
            assert select.select([screen], [], [], 60)[0], drawn
            drawn += os.read(screen, 4096)
        return drawn

    set_state(bare, "booting")
    screen, terminal = pty.openpty()
    environment = os.environ | bare.project.env | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    command = [*FLEET, "status", "--watch", "--interval", "1"]
    with subprocess.Popen(command, cwd=bare.project.folder, env=environment, stdout=terminal) as watch:
        try:
            read_until(b"booting")
            set_state(bare, "failed")
            erase_line, show_cursor = b"\x1b[2K", b"\x1b[?25h"
            assert erase_line in read_until(b"failed")
        finally:
            watch.send_signal(signal.SIGINT)
        read_until(show_cursor)
    assert watch.returncode == 0
    os.close(screen)
    os.close(terminal)
