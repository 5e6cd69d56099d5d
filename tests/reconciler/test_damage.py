"""What the reconciler stores can be damaged, and is then rebuilt."""

import json

import pytest

from provisioner.bucket.lease import Lease, is_leased
from provisioner.contract import keys
from provisioner.contract.messages import UnreadableMessageError
from provisioner.reconciler import run_pass
from provisioner.reconciler.runner_cache import copy_new_releases
from tests.reconciler.scenarios import HOUR, MINUTE, cpu, queue, shown, sizes

STORED = [keys.LEDGER, keys.METER, "reconciler/github.json", "reconciler/github-jobs.json"]


def with_leaves(value, leaf):
    if isinstance(value, dict):
        return {key: each if key == "format" else with_leaves(each, leaf) for key, each in value.items()}
    return [with_leaves(each, leaf) for each in value] if isinstance(value, list) else leaf


DAMAGES = {
    "empty": lambda text: "",
    "cut short": lambda text: text[: len(text) // 2],
    "not text": lambda text: b"\xff\xfe\x80",
    "a list": lambda text: "[1]",
    "null": lambda text: "null",
    "wrong parts": lambda text: json.dumps(dict.fromkeys(json.loads(text), "x")),
    "wrong leaves": lambda text: json.dumps(with_leaves(json.loads(text), "x")),
}


@pytest.fixture
def at_work(world):
    done = world(cpu(spare=1))
    done.job_seconds = HOUR, HOUR
    queue(done, 2)
    return done.run(3 * MINUTE)


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_each_damaged_object_is_set_aside_and_rebuilt_and_no_job_notices(at_work, damage):
    done = at_work
    for key in STORED:
        done.s3.write(key, damaged := damage(done.s3.read(key)))
        assert shown(done).pools["cpu"].busy == 2
        done.run(70)
        copy = done.s3.read(key.replace("reconciler/", "reconciler/damaged/"))
        assert copy == (damaged.encode() if isinstance(damaged, str) else damaged), key
        assert done.s3.read(key) != damaged
    assert [each.split()[0] for each in shown(done).notices] == [keys.LEDGER]
    queue(done)
    counts = done.run(3 * MINUTE).clock.counts
    assert (len(done.github.waits), counts["launched"], counts["killed builds"], done.errors) == (3, 4, 0, [])


def test_a_dry_run_repairs_nothing(at_work):
    at_work.s3.write(keys.LEDGER, "")
    at_work.s3.calls.clear()
    run_pass.run_pass(at_work.clients, lambda: None, dry_run=True)
    assert at_work.s3.calls["put"] == 0


def test_a_newer_format_is_no_damage_and_is_left_as_it_is(at_work):
    at_work.s3.write(keys.LEDGER, newer := json.dumps({"format": 3, "workers": []}))
    with pytest.raises(UnreadableMessageError, match="format 3"):
        at_work.make_pass(quick=False)
    assert (at_work.s3.read(keys.LEDGER), "reconciler/damaged" in at_work.s3.folders) == (newer, False)


def test_a_worker_whose_order_the_ledger_has_lost_is_drained_and_not_terminated(world):
    pool = cpu(1)
    done = world(pool).run(10)
    (machine,) = pool.machines.values()
    machine._report_boot("booting", "system")
    done.s3.write(keys.LEDGER, "")
    pool.tags["fleet:bundle"] = "new"
    done.make_pass(quick=False)
    assert (machine.id in pool.machines, done.github.runners) == (True, {})
    assert machine.id not in done.run(3 * MINUTE).compute.machines


LOSSES = {
    "damaged": lambda s3: s3.write(keys.LEDGER, ""),
    "deleted": lambda s3: s3.delete_object(Bucket="bucket", Key=keys.LEDGER),
}


@pytest.mark.parametrize("lose_ledger", LOSSES.values(), ids=LOSSES)
def test_only_launches_that_the_reconciler_had_stopped_resume_without_its_ledger(world, lose_ledger):
    pool = cpu()
    done = world(pool, faults=["failed boots"])
    queue(done, 3)
    assert done.run(3 * MINUTE).clock.counts["halts"] == 1
    done.clock.faults = set()
    lose_ledger(done.s3)
    assert len(done.run(4 * MINUTE).github.waits) == 3

    done.clients.autoscaling.suspend_processes(AutoScalingGroupName=pool.name, ScalingProcesses=["Launch"])
    lose_ledger(done.s3)
    launched = done.clock.counts["launched"]
    queue(done, 5)
    assert (done.run(4 * MINUTE).clock.counts["launched"], done.errors) == (launched, [])


@pytest.mark.parametrize("text", ["", "[]", '{"until": "x"}', '{"until": 1e99}', '{"until": NaN}'])
def test_a_damaged_lease_blocks_nobody(world, text):
    done = world()
    done.s3.write(keys.LEASE, text)
    assert not is_leased(done.clients, done.clock.now)
    assert Lease(done.clients, 0).acquire()


@pytest.mark.parametrize("text", ["", "{}", '{"id": []}'])
def test_a_damaged_event_or_runner_release_holds_nothing_up(world, text):
    done = world()
    done.s3.write(f"{keys.EVENTS}0", text)
    done.s3.write(keys.runner_release("linux", "x86_64"), text)
    copy_new_releases(done.clients)
    queue(done)
    assert (sizes(done.run(10)), done.s3.read(f"{keys.EVENTS}0")) == ([1], None)
