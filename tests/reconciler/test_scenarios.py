"""One situation each, in the simulated world, where nothing else goes wrong."""

import json
from collections import Counter

import pytest

from provisioner.bucket.ledger import read_ledger
from tests.reconciler.scenarios import HOUR, MINUTE, cpu, notes, queue, reasons, shown, sizes
from tests.reconciler.simulation import fallback_of, group

# Events and polls


def test_a_job_gets_its_machine_from_the_event_and_its_order_during_the_boot(world):
    done = world()
    queue(done)
    (machine,) = done.run(12).compute.machines.values()
    assert (machine.is_ready, len(done.github.runners)) == (False, 1)
    assert done.s3.read(f"inbox/cpu:{machine.id}/runner.json")


def test_a_first_boot_is_registered_only_near_its_end(world):
    done = world(cpu(baked=False))
    queue(done)
    assert done.run(150).github.runners == {}
    (machine,) = done.compute.machines.values()
    while not machine.is_ready:
        done.run(1)
    assert len(done.run(8).github.waits) == 1


def test_an_order_is_renewed_while_a_long_boot_goes_on(world):
    done = world(faults=["hung boots"])
    queue(done)
    assert len(reasons(done.run(25 * MINUTE), "renew")) == 2


def test_late_and_repeated_events_buy_no_second_machine(world):
    done = world(faults=["late events", "repeated events"])
    queue(done, 3)
    assert (done.run(40 * MINUTE).clock.counts["launched"], sizes(done)) == (3, [0])


def test_a_job_that_starts_without_an_event_buys_no_second_machine(world):
    done = world(cpu(1))
    done.run(2 * MINUTE)
    (machine,) = done.compute.machines.values()
    machine.is_deaf = True
    queue(done)
    done.run(8)
    done.clock.faults, machine.is_deaf = {"lost events"}, False
    machine.look_for_job()
    done.run(3).make_pass(quick=True)
    assert (machine.state, done.clock.counts["launched"]) == ("busy", 1)


@pytest.mark.parametrize("where", ["a new run", "a pending run", "a run under way"])
@pytest.mark.parametrize(("repositories", "runs"), [(1, 100), (1, 900), (200, 600)])
def test_without_a_webhook_a_new_job_is_seen_within_two_passes(world, repositories, runs, where):
    done = world(repositories=repositories, has_webhook=False)
    github = done.github
    under_way = [queue(done, 2, ["hosted"], f"acme/r{number % repositories}") for number in range(runs)]
    for job in list(github.queued.values()):
        github.start_elsewhere(job)
    done.run(3 * MINUTE)
    if where == "a run under way":
        under_way[runs // 2 - 1].later = [["linux"]]
        github.end(under_way[runs // 2 - 1].jobs[0], "success")
    else:
        done.clock.faults = {"pending runs"} if where == "a pending run" else set()
        queue(done, repository=github.repositories[-1])
    for _ in range(2):
        done.clock.sleep(55)
        done.make_pass(quick=False)
    assert done.clock.counts["launched"] == 1
    assert github.most_points <= 900


@pytest.mark.parametrize(("most", "launched"), [(50, 2), (20, 1)])
def test_a_run_whose_jobs_github_cannot_list_holds_up_no_other(world, most, launched):
    # A worker that was ready in time could be given the job that is not seen, and the other would need a second.
    done = world(cpu(baked=False), has_webhook=False)
    done.github.most_jobs_a_page = most
    done.github.add_job(queue(done, 90, ["ubuntu-22.04"]), ["linux"])
    queue(done)
    assert done.run(130).clock.counts["launched"] == launched
    assert any("could not be read" in error for error in done.errors) == (launched == 1)


def test_events_of_a_repository_that_the_spec_leaves_out_buy_nothing(world):
    done = world(org=None)
    queue(done, repository="acme/other")
    assert sizes(done.run(2 * MINUTE)) == [0]


def test_a_quiet_pass_and_status_cost_the_same_for_150_and_400_busy_workers(world):
    calls = []
    for size in (150, 400):
        done = world(cpu(0, size))
        done.job_seconds = HOUR, HOUR
        queue(done, size)
        done.run(6 * MINUTE).s3.calls.clear()
        done.make_pass(quick=False)
        assert shown(done).pools["cpu"].busy == size
        calls.append(done.s3.calls.total())
    assert calls[0] == calls[1] < 320


# Capacity


def test_spare_workers_keep_running_beside_the_busy_ones_within_max(world):
    done = world(cpu(0, 5, spare=2))
    done.job_seconds = HOUR, HOUR
    assert sizes(done.run(2 * MINUTE)) == [2]
    queue(done, 2)
    assert (sizes(done.run(2 * MINUTE)), max(done.github.waits) < 6) == ([4], True)
    queue(done, 2)
    assert sizes(done.run(2 * MINUTE)) == [5]
    assert sizes(done.run(90 * MINUTE)) == [2]


def test_a_pool_with_more_workers_than_it_wants_launches_none_when_its_max_is_raised(world):
    pool = cpu(0, 50)
    done = world(pool)
    done.job_seconds = HOUR, HOUR
    queue(done, 2)
    done.run(2 * MINUTE)
    pool.desired = 0
    assert (sizes(done.run(3 * MINUTE)), pool.desired) == ([2], 2)


def test_of_two_pools_with_one_type_the_spot_one_wins(world):
    done = world(cpu(name="a-on-demand"), cpu(name="b-spot", is_spot=True))
    queue(done)
    assert sizes(done.run(5 * MINUTE))[0] == 0
    queue(done, 3)
    assert (sizes(done.run(10))[0], done.clock.counts["launched"]) == (0, 4)


@pytest.mark.parametrize("least", [0, 1])
def test_a_pool_that_prefers_spot_falls_back_and_returns(world, least):
    spot = cpu(least, is_spot=True, has_capacity=False)
    done = world(spot, fallback_of(spot))
    queue(done, 3)
    assert sizes(done.run(70)) == [0, 3]
    assert "launches on demand" in shown(done).pools["cpu"].notice
    spot.has_capacity = True
    assert sizes(done.run(40 * MINUTE)) == [least, 0]
    queue(done, 3)
    assert sizes(done.run(20)) == [3, 0]


def test_a_warm_worker_is_stopped_once_ready_and_a_changed_pool_replaces_it(world):
    pool = cpu(warm_size=1, baked=False)
    done = world(pool).run(10 * MINUTE)
    (first,) = pool.warm.values()
    assert ([each.phase for each in shown(done).pools["cpu"].warm], done.github.runners) == (["warm"], {})
    pool.tags["fleet:bundle"] = "new"
    (second,) = done.run(12 * MINUTE).compute.machines.values()
    queue(done)
    assert (done.run(55).github.waits != [], second.job is not None, first is second) == (True, True, False)


def test_a_warm_worker_that_was_stopped_in_the_middle_of_its_boot_is_replaced(world):
    pool = cpu(warm_size=1)
    done = world(pool)
    (first,) = pool.warm.values()
    first.lifecycle, first.is_stopped = "Warmed:Stopped", True
    first.power_off()
    (second,) = done.run(10 * MINUTE).compute.machines.values()
    assert (second is first, second.is_stopped, done.clock.counts["launched"]) == (False, True, 2)


@pytest.mark.parametrize("fault", ["warm workers that fail to wake", "failed boots"])
def test_a_job_outlives_a_warm_worker_that_does_not_wake_whole(world, fault):
    done = world(cpu(warm_size=1)).run(3 * MINUTE)
    (sleeper,) = done.compute.machines.values()
    done.clock.faults = {fault}
    queue(done)
    while sleeper.id in done.compute.machines and not (fault != "failed boots" and done.clock.counts[fault]):
        done.run(1)
    done.clock.faults = set()
    assert len(done.run(9 * MINUTE).github.waits) == 1
    assert (sleeper.id in done.compute.machines, sleeper.job) == (False, None)


def test_a_job_lost_to_spot_runs_again_once_after_its_run_has_ended(world):
    done = world(cpu(is_spot=True))
    done.job_seconds = 30 * MINUTE, 30 * MINUTE
    run = queue(done, 2)
    next(iter(done.run(2 * MINUTE).compute.machines.values())).interrupt()
    assert (done.run(20 * MINUTE).clock.counts["reruns"], done.errors) == (0, [])
    assert "AWS took this spot instance back" in notes(done)[0]
    (second,) = done.run(15 * MINUTE).compute.machines.values()
    assert (run.attempt, second.is_building) == (2, True)
    second.interrupt()
    assert (done.run(20 * MINUTE).clock.counts["reruns"], sizes(done)) == (1, [0])
    assert "for the second time" in shown(done).notices[0]


# Lifecycle


def test_a_job_that_no_pool_offers_is_shown_with_the_nearest_pool(world):
    done = world(cpu(), group("gpu", "linux x64 cuda-12", 0, 1, 1.0))
    queue(done, labels=["self-hosted", "linux", "cuda12"])
    queue(done, labels=["windows-latest"])
    (job,) = shown(done.run(5 * MINUTE)).unmatched
    assert (job.repository, job.nearest, job.missing) == ("acme/r0", "gpu", ["cuda12"])
    assert sizes(done) == [0, 0]


@pytest.mark.parametrize("seconds", [10, 5 * MINUTE])
def test_a_worker_from_before_a_change_of_labels_takes_no_job_under_the_new_ones(world, seconds):
    pool = group("gpu", "linux x64 cuda-12", 1, 2, 1.0, baked=False)
    done = world(pool).run(seconds * 2)
    (old,) = pool.machines.values()
    pool.tags |= {"fleet:labels": "self-hosted linux x64 cuda-13", "fleet:bundle": "new"}
    queue(done, labels=["cuda-13"])
    assert (len(done.run(10 * MINUTE).github.waits), old.job, old.id in pool.machines) == (1, None, False)


@pytest.mark.parametrize(
    ("cause", "words"), [("left_out", "runner group"), ("refuses_runners", "be registered")]
)
def test_jobs_that_no_worker_is_given_stop_buying_machines_and_say_why(world, cause, words):
    done = world()
    setattr(done.github, cause, {"acme/r0"})
    queue(done, 8)
    assert (sizes(done.run(55 * MINUTE)), done.clock.counts["launched"]) == ([0], 16)
    assert Counter(words in job.why for job in shown(done).unserved) == {True: 8}
    assert done.run(2 * HOUR).clock.counts["launched"] <= 19
    setattr(done.github, cause, set())
    assert done.run(3 * HOUR).github.queued == {}


def test_jobs_that_wait_for_each_other_all_run_on_few_machines(world):
    done = world()
    done.github.max_parallel, done.job_seconds = 1, (40 * MINUTE, 40 * MINUTE)
    queue(done, 6)
    assert done.run(6 * 43 * MINUTE).github.queued == {}
    assert done.clock.counts["launched"] <= 24


def test_three_failed_boots_among_nine_good_ones_stop_nothing(world):
    done = world(cpu(0, 12))
    queue(done, 12)
    for machine in list(done.run(10).compute.machines.values())[:3]:
        machine.is_broken = True
    assert (len(done.run(5 * MINUTE).github.waits), done.clock.counts["halts"]) == (12, 0)


@pytest.mark.parametrize("fault", ["failed boots", "broken runners", "runners that exit"])
def test_a_broken_pool_tries_one_worker_at_growing_intervals_and_recovers_by_itself(world, fault):
    done = world(faults=[fault])
    queue(done, 8)
    assert "One is tried again" in shown(done.run(4 * MINUTE)).pools["cpu"].problem
    before = done.clock.counts["launched"]
    # After 5, 10 and 20 minutes.
    assert done.run(45 * MINUTE).clock.counts["launched"] == before + 3
    done.clock.faults = set()
    assert len(done.run(45 * MINUTE).github.waits) == 8
    assert read_ledger(done.clients)[0].streaks == {}


def test_a_boot_that_hung_before_the_pool_broke_does_not_hold_up_its_trial(world):
    done = world(faults=["hung boots"])
    queue(done)
    done.run(2 * MINUTE).clock.faults = {"failed boots"}
    queue(done, 4)
    done.run(3 * MINUTE).clock.faults = set()
    assert (done.clock.counts["halts"], len(done.run(12 * MINUTE).github.waits)) == (1, 5)


def test_a_group_that_aws_has_suspended_is_resumed_and_one_that_a_person_has_is_not(world):
    by_aws, by_user = (
        cpu(1, suspension="Administrative"),
        cpu(1, name="other", suspension="User suspended at 2026"),
    )
    done = world(by_aws, by_user)
    assert (by_aws.suspension, sizes(done.run(MINUTE))) == (None, [1, 0])
    by_aws.suspension = "Administrative"
    assert [pool.problem.split()[0] for pool in shown(done).pools.values()] == ["AWS", "Someone"]


@pytest.mark.parametrize("loss", ["the ready report", "the whole bucket"])
def test_busy_workers_outlive_their_lost_reports(world, loss):
    done = world(faults=["lost reports"])
    done.job_seconds = 3 * HOUR, 3 * HOUR
    queue(done, 2)
    done.run(100 * MINUTE)
    if loss == "the whole bucket":
        done.s3.folders.clear()
    assert (sizes(done.run(70 * MINUTE)), done.clock.counts["killed builds"]) == ([2], 0)
    assert (sizes(done.run(20 * MINUTE)), done.clock.counts["launched"]) == ([0], 2)


def test_a_worker_that_says_busy_long_after_its_job_has_ended_goes(world):
    done = world(faults=["wedged runners"])
    done.job_seconds = MINUTE, MINUTE
    queue(done)
    assert (sizes(done.run(20 * MINUTE)), sizes(done.run(5 * MINUTE))) == ([1], [0])
    assert "its job ended 20 minutes ago" in notes(done)[0]


def test_a_machine_that_never_reports_ends_with_its_console_kept_and_holds_up_no_job(world):
    done = world()
    queue(done)
    done.run(20 * MINUTE).clock.faults = {"silent machines"}
    queue(done)
    done.run(MINUTE).clock.faults = set()
    assert len(done.run(8 * MINUTE).github.waits) == 2
    (note,) = notes(done.run(15 * MINUTE))
    assert ("has reported nothing for 22 minutes" in note, "Kernel panic" in note) == (True, True)


def test_a_silent_machine_that_an_apply_outdates_during_an_outage_holds_up_no_job(world):
    pool = cpu()
    done = world(pool)
    done.clock.faults = {"silent machines"}
    queue(done)
    done.run(5).is_reconciler_down = True
    done.clock.faults, pool.tags["fleet:bundle"] = set(), "another"
    done.run(11 * MINUTE).is_reconciler_down = False
    assert (len(done.run(15 * MINUTE).github.waits), sizes(done.run(30 * MINUTE))) == (1, [0])


def test_boots_that_all_hang_buy_a_job_only_a_few_machines(world):
    done = world()
    queue(done)
    done.run(20 * MINUTE).clock.faults = {"hung boots"}
    queue(done)
    assert sizes(done.run(HOUR)) == [3]


def test_job_timeout_goes_to_the_worker_and_ends_one_that_ignores_it(world):
    pool = cpu()
    pool.tags["fleet:job-seconds"] = "600"
    done = world(pool)
    done.job_seconds = HOUR, HOUR
    queue(done)
    (id,) = done.run(20 * MINUTE).compute.machines
    assert json.loads(done.s3.read(f"inbox/cpu:{id}/runner.json"))["job_seconds"] == 600
    assert (sizes(done.run(4 * MINUTE)), "job_timeout of 10 minutes" in notes(done)[0]) == ([0], True)


def test_idle_timeout_says_how_long_a_worker_waits_for_another_job(world):
    pool = cpu()
    pool.tags["fleet:idle-seconds"] = "120"
    done = world(pool)
    (job,) = queue(done).jobs
    done.run(10).github.end(job, "cancelled")
    assert (sizes(done.run(100)), sizes(done.run(3 * MINUTE))) == ([1], [0])


def test_an_apps_token_is_kept_for_its_hour_and_replaced_when_it_is_revoked(world):
    done = world().run(50 * MINUTE)
    assert (done.clock.counts["tokens"], done.run(10 * MINUTE).clock.counts["tokens"]) == (1, 2)
    done.github.tokens.clear()
    queue(done)
    assert (len(done.run(2 * MINUTE).github.waits), done.errors) == (1, [])


# Faults of ready workers, and holds

LOST_GPU = "nvidia-smi finds 7 of the machine's 8 GPUs."


def test_an_idle_worker_with_a_fault_is_replaced_and_the_status_says_why_for_a_day(world):
    done = world(cpu(1)).run(2 * MINUTE)
    (machine,) = done.compute.machines.values()
    machine.find_fault(LOST_GPU)
    (other,) = done.run(4 * MINUTE).compute.machines.values()
    assert (other is machine, other.state, done.clock.counts["halts"]) == (False, "idle", 0)
    assert f"left CI: {LOST_GPU}" in notes(done)[0]
    (notice,) = shown(done).notices
    assert (notice.startswith(f"{machine.id} of cpu left CI"), notice.endswith(LOST_GPU)) == (True, True)
    done.clock.now += 24 * HOUR
    done.make_pass(quick=False)
    assert shown(done).notices == []


def test_jobs_that_fill_their_disks_run_to_their_end_and_stop_no_pool(world):
    done = world()
    done.job_seconds = 10 * MINUTE, 10 * MINUTE
    for _ in range(4):
        queue(done)
        (machine,) = done.run(3 * MINUTE).compute.machines.values()
        machine.find_fault("The disk of / is full.")
        assert shown(done.run(3)).pools["cpu"].workers[0].fault == machine.fault
        done.run(10 * MINUTE)
    assert [done.clock.counts[what] for what in ("killed builds", "halts", "launched")] == [0, 0, 4]
    assert len(notes(done)) == 4


def test_a_pool_whose_workers_all_break_before_a_job_stops_launching(world):
    done = world(cpu(1))
    for _ in range(3):
        (machine,) = done.run(4 * MINUTE).compute.machines.values()
        machine.find_fault(LOST_GPU)
    assert LOST_GPU in shown(done.run(2 * MINUTE)).pools["cpu"].problem


@pytest.mark.parametrize("is_detached", [True, False], ids=["detached", "interrupted before that"])
def test_a_held_worker_outlives_its_job_takes_no_other_and_ends_at_its_expiry(world, is_detached):
    done = world()
    done.job_seconds = 5 * MINUTE, 5 * MINUTE
    queue(done)
    (held,) = done.run(3 * MINUTE).compute.machines.values()
    held.hold(HOUR)
    if is_detached:
        held.detach()
    queue(done.run(20 * MINUTE))
    done.run(38 * MINUTE)
    assert (len(done.github.waits), list(done.compute.machines), held.state) == (2, [held.id], "done")
    assert [each.id for each in shown(done).pools["cpu"].held_workers] == [held.id]
    assert (held.id in done.run(5 * MINUTE).compute.machines, done.clock.counts["killed builds"]) == (
        False,
        0,
    )
