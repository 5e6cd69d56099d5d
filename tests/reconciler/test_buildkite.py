"""The whole reconciler against the stand-in for Buildkite, in simulated time."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest

from provisioner.bucket.ledger import read_ledger
from provisioner.ci.buildkite.queue import TRACKER_KEY
from provisioner.contract import keys
from provisioner.contract.admission import Admission
from provisioner.ops import roll
from provisioner.reconciler.run_pass import run_pass
from provisioner.workers.inventory import groups
from tests.reconciler.scenarios import HOUR, MINUTE, reasons, shown, sizes
from tests.reconciler.simulated_buildkite import BuildkiteSimulation, pool
from tests.reconciler.simulation import fallback_of

FAULTS = (
    "failed boots, hung boots, silent machines, spot losses, wakes, killed passes, slow starts, late reports, "
    "lost answers, slow downloads, broken agents, wedged agents, forks, cancelled builds, lapsed reservations, "
    "jobs taken by another stack, agents that got 401, agents that got 422, halts"
)


@pytest.fixture
def world(monkeypatch):
    def make(*pools, faults=(), **options):
        return BuildkiteSimulation(monkeypatch, pools or [pool("cpu")], faults={*faults}, **options).run(5)

    return make


def ledger(done):
    return read_ledger(done.clients)[0]


def test_a_job_is_reserved_within_10_seconds_whenever_it_comes_and_a_spare_worker_takes_it(world):
    done = world(pool("cpu", "default", spare=1, most=30)).run(2 * MINUTE)
    for number in range(13):
        (job,) = done.build("default")
        done.run(10)
        assert job.reserved[0], number
        done.run(2 * MINUTE + number)
    assert max(each.at - each.job.scheduled for each in done.starts) < 15
    assert ([each.job.notices for each in done.starts], done.errors) == ([[]] * 13, [])


def test_a_reservation_outlasts_a_long_windows_boot_and_the_token_comes_only_after_it(world):
    done = world(pool("win", system="windows", baked=False))
    done.boot_seconds = 80 * MINUTE, 80 * MINUTE
    done.compute.groups["win"].tags["fleet:boot-minutes"] = "180"
    (job,) = done.build("win")
    states = {done.run(MINUTE).buildkite.state(job) for _ in range(79)}
    assert (states, reasons(done, "configure")) == ({"reserved"}, [])
    (start,) = done.run(2 * MINUTE).starts
    assert start.order["url"].endswith("/v3.137.0/buildkite-agent-windows-amd64-3.137.0.zip")
    assert (start.order["sha256"], job.notices) == ("1" * 64, ["A worker of the pool win is starting."])
    assert json.loads(done.s3.read(keys.runner_release("windows", "x86_64")))["url"] == start.order["url"]


def test_the_worker_of_a_job_that_is_cancelled_during_its_boot_takes_the_next(world):
    done = world()
    (first,) = done.build("cpu")
    done.run(20).buildkite.cancel(first)
    (second,) = done.run(MINUTE).build("cpu")
    assert ([each.job for each in done.run(20).starts], done.clock.counts["launched"]) == ([second], 1)


def test_beyond_max_jobs_are_left_to_other_stacks_and_start_by_priority(world):
    done = world(pool("cpu", most=1))
    low, late = done.build("cpu", "cpu")
    (high,) = done.build("cpu", priority=5)
    done.run(20)
    assert [done.buildkite.state(each) for each in (low, late, high)] == [
        "scheduled",
        "scheduled",
        "reserved",
    ]
    assert low.notices == ["The pool cpu is at its max of 1."]
    assert [each.job for each in done.run(HOUR).starts] == [high, low, late]


@pytest.mark.parametrize("priority", [0, 5], ids=["older", "more urgent"])
def test_a_job_that_two_pools_serve_keeps_its_place_before_those_that_name_one(world, priority):
    done = world(pool("a", "default", most=1), pool("b", "default", most=1))
    (shared,) = done.build("default", priority=priority)
    done.clock.sleep(0.1)
    done.build(*"aabb")
    assert shared in [each.job for each in done.run(HOUR).starts[:2]]


def test_a_build_that_main_has_triggered_runs_and_one_that_a_fork_has_does_not(world):
    done = world(pool("cpu"), pool("release"))
    done.store_offers(release={"admission": Admission(forks=True, refs=["main"])})
    parents = done.build("cpu") + done.build("cpu", is_fork=True)
    done.run(HOUR)
    (ours,), (theirs,) = (
        done.build("release", event="trigger_job", env={"BUILDKITE_TRIGGERED_FROM_BUILD_ID": each.build})
        for each in parents
    )
    assert [each.job for each in done.run(3 * MINUTE).starts[2:]] == [ours]
    assert "the build that triggered it may run a fork's code" in theirs.detail


@pytest.mark.parametrize("command", ["hold", "roll"])
@pytest.mark.parametrize("seconds", [20, 100], ids=["booting", "with its order"])
def test_the_reserved_job_of_a_held_or_rolled_worker_goes_to_another(world, monkeypatch, command, seconds):
    done = world()
    done.boot_seconds = 60, 60
    (job,) = done.build("cpu")
    (first,) = done.run(20).compute.machines.values()
    first._read_inbox = lambda: None
    done.run(seconds - 20)
    has_order = bool(done.s3.read(f"inbox/cpu:{first.id}/{keys.ORDER}"))
    assert (done.buildkite.state(job), has_order) == ("reserved", seconds > 60)
    if command == "hold":
        first.hold(HOUR)
        first.detach()
    else:
        done.compute.groups["cpu"].tags["fleet:bundle"] = "newer"
        monkeypatch.setattr(roll, "applied_group", lambda *_: groups(done.compute, "test")["cpu"])
        monkeypatch.setattr(roll, "fleet_clients", lambda *_: done.clients)
        monkeypatch.setattr(roll, "withdraw_runner", lambda *args: done.open_queue().withdraw(None, args[-1]))
        anything = SimpleNamespace(name="test", sandbox_url=None)
        rolling = roll.Roll(anything, anything, "cpu", None, 1, False, print)
        # One that may have started its agent is only told to leave.
        assert rolling.step() != has_order
    del first._read_inbox
    first.notice_inbox()
    (start,) = done.run(4 * MINUTE).starts
    assert (start.job, start.worker is first, done.errors) == (job, False, [])
    assert (first.id in done.compute.machines) == (command == "hold")


def test_the_alarms_metrics_tell_of_a_long_wait_and_of_a_refused_token(world):
    done = world(pool("cpu", most=1))
    done.job_seconds, values = (HOUR, HOUR), done.cloudwatch.values
    done.build("cpu", "cpu")
    done.run(30 * MINUTE)
    assert values["LongestWait",][-1] == pytest.approx(30 * MINUTE, abs=2 * MINUTE)
    assert (values["QueuedJobs", "cpu"][-1], values["Workers", "cpu"][-1], len(values["Wait", "cpu"])) == (
        1,
        1,
        1,
    )
    assert {*values["RefusedCredential",], *values["FailedPass",], *values["UnmatchedJobs",]} == {0}
    done.ssm.value = "bkct_revoked"
    done.run(3 * MINUTE)
    assert values["RefusedCredential",][-1] == 1


def test_a_paused_queue_gets_no_worker_and_its_reserved_job_does_not_start(world):
    done = world()
    done.build("cpu")
    done.run(15).buildkite.queues["cpu"] = True
    done.build("cpu")
    assert (done.run(5 * MINUTE).starts, done.clock.counts["launched"]) == ([], 1)
    assert "The queue cpu is paused" in shown(done).notices[0]
    done.buildkite.queues["cpu"] = False
    assert len(done.run(2 * MINUTE).starts) == 2


def test_a_refused_job_fails_with_the_reason_and_gets_no_worker(world):
    done = world(pool("release", spare=1))
    done.store_offers(release={"admission": Admission(forks=False, refs=["main"])})
    claims = {
        "BUILDKITE_BRANCH": "main",
        "BUILDKITE_PULL_REQUEST": "false",
        "BUILDKITE_PULL_REQUEST_REPO": "",
    }
    (forged,), (ours,) = done.build("release", is_fork=True, env=claims), done.build("release")
    assert [each.job for each in done.run(3 * MINUTE).starts] == [ours]
    assert (forged.state, forged.exit_status) == ("finished", 1)
    assert forged.detail.startswith("The pool release refuses this job")
    (listed,) = shown(done).refused
    assert (listed.reason, listed.url.endswith(forged.id)) == (forged.detail, True)


def test_failed_boots_and_empty_zones_are_on_the_builds_page_and_the_jobs_run_afterwards(world):
    done = world(pool("cpu"), pool("gpu"))
    done.broken, done.compute.groups["gpu"].has_capacity = {"cpu"}, False
    on_cpu, on_gpu = done.build("cpu", "gpu")
    done.run(10 * MINUTE)
    assert "tries again, after a failed boot: i-" in on_cpu.notices[1]
    assert "launches nothing for now" in on_cpu.notices[-1]
    assert on_cpu.notices[-1].endswith("failed at selftest")
    assert on_gpu.notices[-1] == "No zone has capacity for the pool gpu. fleet keeps asking AWS."
    assert done.run(2 * MINUTE).buildkite.state(on_gpu) == "scheduled"
    done.broken, done.compute.groups["gpu"].has_capacity = set(), True
    assert len(done.run(HOUR).starts) == 2


def test_a_burst_is_read_page_by_page_within_the_rate_limits(world):
    done = world(pool("cpu", *(f"q{number}" for number in range(12)), most=300))
    done.buildkite.largest_page, done.job_seconds = 100, (HOUR, HOUR)
    done.build(*["cpu"] * 300)
    assert ledger(done.run(15)).queued == {"cpu": 300}
    done.run(6 * MINUTE)
    assert (len(done.starts), done.clock.counts["launched"], done.errors, done.calls[429]) == (
        300,
        300,
        [],
        0,
    )


def test_buildkite_is_left_alone_for_as_long_as_it_asks(world):
    done = world()
    done.refuses["scheduled-jobs"] = 429
    assert done.run(85).calls[429] == 3


def test_a_pool_without_a_queue_is_named_and_a_stack_that_was_removed_registers_again(world):
    done = world(pool("cpu", "Default"), pool("gpu"), queues=["Default"])
    done.buildkite.stacks.clear()
    done.build("Default")
    assert [each.order["queue"] for each in done.run(2 * MINUTE).starts] == ["Default"]
    assert (ledger(done).notices, done.errors) == (
        ["The pool gpu gets no jobs, since the cluster has no queue gpu."],
        [],
    )


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            lambda done: setattr(done.ssm, "value", "bkct_revoked"),
            "with the token in /token: Buildkite answered 401",
        ),
        (lambda done: setattr(done.ssm, "value", "bkct_a\nb"), "holds more than one word"),
        (lambda done: done.buildkite.queues.clear(), "has no queue with a pool's name or label"),
        (
            lambda done: done.refuses.update({"job-acquisition-tokens": 403}),
            "Could not get a token for the job",
        ),
        (
            lambda done: setattr(done, "sums", "") or done.s3.write(TRACKER_KEY, "{"),
            "No agent can be verified",
        ),
    ],
)
def test_what_keeps_jobs_from_starting_is_reported(world, spoil, words):
    done = world()
    spoil(done)
    done.run(MINUTE).build("cpu")
    assert done.run(3 * MINUTE).starts == []
    assert words in ledger(done).problems[0]
    assert not [error for error in done.errors if "bkct_" in error]


def test_a_dry_run_reserves_nothing(world):
    done = world()
    (job,) = done.build("cpu")
    done.clock.sleep(2)
    assert "reserve" in [each.verb for each in run_pass(done.clients, done.open_queue, dry_run=True).actions]
    assert (done.buildkite.state(job), job.notices) == ("scheduled", [])


def test_a_running_job_is_told_its_wait_and_one_that_buildkite_forgets_keeps_its_worker(world):
    done = world()
    done.job_seconds = HOUR, HOUR
    (job,) = done.build("cpu")
    (start,) = done.run(2 * MINUTE).starts
    facts = json.loads(done.s3.read(f"inbox/cpu:{start.worker.id}/{keys.FACTS}"))
    assert facts["wait_seconds"] == pytest.approx(start.at - job.scheduled, abs=5)
    del done.buildkite.jobs[job.id]
    assert (done.run(HOUR + 10 * MINUTE).buildkite.state(job), job.exit_status, sizes(done)) == (
        "finished",
        0,
        [0],
    )


def submit(done, count, a_minute):
    """Gives the seconds until the last build."""
    clock, buildkite, at = done.clock, done.buildkite, 0

    def lapse(job):
        clock.counts["lapsed reservations"] += buildkite.state(job) == "reserved"
        job.reserved = 0, 0

    def take(job):
        if buildkite.state(job) == "scheduled":
            clock.counts["jobs taken by another stack"] += 1
            job.stack, job.reserved = "another", (clock.now, clock.now + 900)
            clock.after(60, 60, buildkite.end, job, 0)

    def start(queues):
        jobs = done.build(*queues, is_fork=clock.chance(0.2, "forks"))
        if clock.chance(0.1, "cancelled builds"):
            clock.after(0, 120, lambda: [buildkite.cancel(job) for job in jobs])
        for job in jobs:
            if clock.chance(0.05, "early lapses"):
                clock.after(0, 60, lapse, job)
            if clock.chance(0.02, "rivals"):
                clock.after(0, 5, take, job)

    while count > 0:
        size = clock.random.choice([1, 1, 2, 4, 20])
        at += clock.random.expovariate(a_minute / 60 / 5.6)
        clock.after(
            at, at, start, clock.random.choices(["default", "gpu", "big", "win"], [12, 4, 1, 1], k=size)
        )
        count -= size
    return at


@pytest.mark.slow
def test_over_10000_jobs_none_runs_twice_or_starves_no_busy_worker_is_ended_and_nothing_leaks(monkeypatch):
    gpu = pool("gpu", most=150, is_spot=True)
    pools = [
        pool("cpu", "default", least=1, most=300, hourly=0.2, spare=2),
        *(gpu, fallback_of(gpu)),
        pool("big", most=60, hourly=4.0, baked=False),
        pool("win", least=2, most=50, system="windows", warm_size=3),
    ]
    done = BuildkiteSimulation(monkeypatch, pools, queues=["default", "gpu", "big", "win"])
    done.store_offers(big={"admission": Admission(forks=False)})
    done.has_accidents, done.job_seconds, buildkite = True, (5, 120), done.buildkite
    seconds = submit(done, 10_000, a_minute=70)
    troubles = [
        lambda is_on: setattr(gpu, "has_capacity", not is_on),
        lambda is_on: setattr(done, "is_down", is_on),
        lambda is_on: setattr(done, "broken", {"big"} if is_on else set()),
        lambda is_on: buildkite.queues.update(gpu=is_on),
        lambda is_on: setattr(done, "is_reconciler_down", is_on),
        lambda is_on: [each.tags.update({"fleet:bundle": f"b{is_on}"}) for each in pools],
    ]
    for number, switch in enumerate(troubles):
        at = seconds * (number + 0.3) / len(troubles)
        # Longer than a reservation.
        done.clock.after(at, at, switch, True)
        done.clock.after(at + 11 * MINUTE, at + 11 * MINUTE, switch, False)
    counts = done.run(seconds + 2 * HOUR).clock.counts

    assert [fault for fault in FAULTS.split(", ") if not counts[fault]] == []
    assert len(buildkite.jobs) >= 10_000
    assert {job.state for job in buildkite.jobs.values()} == {"finished", "canceled"}
    for of in ("job", "worker"):
        assert max(Counter(getattr(each, of).id for each in done.starts).values()) == 1
    assert max(each.at - each.job.scheduled for each in done.starts) < HOUR
    # The stand-in would refuse a second agent, so this counts the workers that were spent on trying.
    assert counts["agents that got 422"] < len(done.starts) / 100
    assert counts["launched"] < 1.15 * len(done.starts)
    failed = {(job.queue, job.branch) for job in buildkite.jobs.values() if job.detail}
    assert failed == {("big", "stranger:main")}
    assert failed.isdisjoint((each.job.queue, each.job.branch) for each in done.starts)
    assert sizes(done) == [2, 0, 0, 0, 2]
    assert ledger(done).workers.keys() == {id for each in pools for id in each.machines}
    assert json.loads(done.s3.read(TRACKER_KEY))["jobs"] == {}
