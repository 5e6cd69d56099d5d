"""Situations that could cost more than their jobs. The simulation itself also holds each to its two invariants."""

import math

import pytest

from provisioner.reconciler import markets, parallel
from provisioner.terraform.before_apply import make_room_for_min
from provisioner.workers.inventory import groups
from tests.reconciler import simulated_aws
from tests.reconciler.scenarios import HOUR, MINUTE, cpu, queue, shown, sizes
from tests.reconciler.simulation import fallback_of, group


def run_matrix(done, labels, minutes, max_parallel=math.inf):
    """Gives the machines' hours for each of the jobs' hours, and the run's minutes."""
    done.job_seconds, began = (minutes * MINUTE, minutes * MINUTE), done.clock.now
    run = done.github.start_run("acme/r0", [[each] for each in labels], max_parallel=max_parallel)
    while run.shown()["status"] != "completed":
        assert done.run(30).clock.now < began + 12 * HOUR
    took, seconds = (done.clock.now - began) / MINUTE, done.run(12 * MINUTE).invariants.seconds
    return seconds["machines"] / seconds["jobs"], took


# max-parallel


@pytest.mark.parametrize(("jobs", "most", "minutes"), [(20, 2, 15), (6, 1, 15), (20, 5, 15), (2, 1, 15)])
def test_jobs_that_wait_for_each_other_cost_little_more_than_their_hours(world, jobs, most, minutes):
    done = world(cpu(0, 50))
    ratio, took = run_matrix(done, ["linux"] * jobs, minutes, most)
    assert ratio < 1.5
    assert took < jobs / most * (minutes + 1.5)


def test_one_limit_over_two_pools_costs_no_more_when_events_are_lost(world):
    done = world(cpu(0, 50), group("win", "windows x64", 0, 50, 1.0), faults=["lost events"])
    ratio, took = run_matrix(done, ["linux", "windows"] * 5, 15, 2)
    assert (ratio < 1.5, took < 5 * 18) == (True, True)


def test_short_jobs_that_wait_for_each_other_do_not_each_wait_for_a_long_boot(world):
    _, took = run_matrix(world(cpu(0, 50, baked=False)), ["linux"] * 20, 1, 2)
    assert took < 25


@pytest.mark.parametrize("baked", [True, False])
def test_a_matrix_with_no_limit_starts_at_once_though_a_runner_is_deaf(world, baked):
    done = world(cpu(0, 60, spare=2, baked=baked)).run(10 * MINUTE)
    next(iter(done.compute.machines.values())).is_deaf = True
    done.job_seconds = HOUR, HOUR
    queue(done, 40)
    assert len(done.run((5 if baked else 12) * MINUTE).github.waits) == 40


def test_a_limit_that_was_none_is_left_behind(world):
    done = world(cpu(0, 50))
    done.job_seconds, done.github.max_parallel = (3 * HOUR, 3 * HOUR), 2
    queue(done, 30)
    assert sizes(done.run(6 * MINUTE)) == [2]
    done.github.max_parallel = math.inf
    assert len(done.run(12 * MINUTE).github.waits) == 30


def test_neither_a_later_job_of_the_run_nor_another_run_waits_behind_a_limit(world):
    done = world(cpu(0, 50))
    done.job_seconds = HOUR, HOUR
    run = done.github.start_run("acme/r0", [["linux"]] * 8, max_parallel=2)
    assert (sizes(done.run(5 * MINUTE)), shown(done).unserved) == ([2], [])
    done.github.add_job(run, ["linux"])
    queue(done)
    assert sizes(done.run(10)) == [4]


# A spot drought beside a min


def preferring_spot(world, least, most, **more):
    spot = cpu(least, most, is_spot=True, has_capacity=False, **more)
    return spot, world(spot, fallback_of(spot))


@pytest.mark.parametrize(("least", "most", "jobs"), [(4, 4, 4), (2, 4, 4), (4, 4, 1), (3, 4, 6)])
def test_spot_that_returns_takes_no_pool_above_its_max_and_starts_no_loop(world, least, most, jobs):
    spot, done = preferring_spot(world, least, most)
    done.job_seconds = 50 * MINUTE, 70 * MINUTE
    queue(done, jobs)
    assert len(done.run(10 * MINUTE).github.waits) == min(jobs, most)
    spot.has_capacity = True
    assert shown(done.run(20 * MINUTE)).pools["cpu"].problem is None
    assert (sizes(done.run(2 * HOUR)), spot.suspension, done.github.queued) == ([least, 0], None, {})
    assert done.clock.counts["launched"] <= 12
    assert not done.cloudwatch.latest("Stopped", "cpu")


def test_an_idle_pool_tries_spot_ever_more_seldom_in_a_long_drought(world):
    spot, done = preferring_spot(world, 2, 2)
    assert (sizes(done.run(3 * HOUR)), done.clock.counts["launched"]) == ([0, 2], 10)
    spot.has_capacity = True
    assert sizes(done.run(160 * MINUTE)) == [2, 0]


def test_a_schedule_that_raises_min_finds_room_left_for_it(world):
    spot, done = preferring_spot(world, 0, 4)
    done.compute.groups["cpu-on-demand"].tags["fleet:headroom"] = "0"
    done.job_seconds = 30 * MINUTE, 30 * MINUTE
    queue(done, 4)
    done.run(15 * MINUTE)
    spot.has_capacity, spot.min, spot.desired = True, 4, 4
    assert (sizes(done.run(5 * MINUTE)), sizes(done.run(20 * MINUTE))) == ([0, 4], [4, 0])


def test_an_apply_that_raises_min_makes_room_for_it_first(world):
    spot, done = preferring_spot(world, 0, 4)
    done.job_seconds = 30 * MINUTE, 30 * MINUTE
    queue(done, 4)
    done.run(15 * MINUTE)
    make_room_for_min(done.compute, groups(done.compute, "test")["cpu"], 2, 4)
    done.run(2 * MINUTE)
    spot.has_capacity, spot.min, spot.desired = True, 2, 2
    assert (sizes(done.run(5 * MINUTE)), sizes(done.run(20 * MINUTE))) == ([0, 4], [2, 0])


def test_a_pool_that_stops_preferring_spot_in_a_drought_launches_again(world):
    spot, done = preferring_spot(world, 2, 2)
    on_demand = done.run(4 * MINUTE).compute.groups.pop("cpu-on-demand")
    for machine in list(on_demand.machines.values()):
        done.compute.remove(machine)
    spot.is_spot, spot.has_capacity = False, True
    assert (sizes(done.run(3 * MINUTE)), spot.suspension) == ([2], None)


def test_spot_resumes_after_an_outage_though_the_ledger_is_lost(world):
    spot, done = preferring_spot(world, 2, 2)
    done.run(4 * MINUTE).is_reconciler_down = True
    done.run(25 * MINUTE).is_reconciler_down, spot.has_capacity = False, True
    done.s3.write("reconciler/ledger.json", "")
    assert (sizes(done.run(5 * MINUTE)), spot.suspension) == ([2, 0], None)


def test_a_pool_whose_boots_fail_in_a_drought_resumes_within_its_max(world):
    spot, done = preferring_spot(world, 4, 4)
    done.job_seconds = HOUR, HOUR
    queue(done)
    done.run(3 * MINUTE).broken = {"cpu"}
    for machine in [each for each in done.compute.machines.values() if not each.job]:
        done.compute.remove(machine)
    assert "Launches are stopped" in shown(done.run(3 * MINUTE)).pools["cpu"].problem
    spot.has_capacity, done.broken = True, set()
    assert sizes(done.run(80 * MINUTE)) == [4, 0]


# A reconciler that is down


@pytest.mark.parametrize("down", ["the reconciler", "GitHub"])
def test_an_outage_lets_jobs_finish_leaves_only_min_running_and_heals(world, down):
    done = world(cpu(1, 20, spare=2))
    done.job_seconds = 5 * MINUTE, 3 * HOUR
    queue(done, 10)
    done.run(3 * MINUTE).tick_seconds = 10 * MINUTE
    where = (done, "is_reconciler_down") if down == "the reconciler" else (done.github, "is_down")
    setattr(*where, True)
    assert (sizes(done.run(6 * HOUR)), done.clock.counts["killed builds"]) == ([1], 0)
    assert {run.shown()["conclusion"] for run in done.github.runs.values()} == {"success"}
    setattr(*where, False)
    done.tick_seconds = MINUTE
    queue(done, 5)
    assert len(done.run(15 * MINUTE).github.waits) == 15


# The invariants can fail


def test_the_simulation_catches_workers_for_every_job_of_a_limited_matrix(world, monkeypatch):
    monkeypatch.setattr(parallel, "_WORKERS_TO_HOLD", math.inf)
    with pytest.raises(AssertionError, match="machine-hours"):
        run_matrix(world(cpu(0, 50)), ["linux"] * 10, 15, 2)


def test_the_simulation_catches_two_groups_that_pass_one_max(world, monkeypatch):
    spot, done = preferring_spot(world, 4, 4)
    done.run(3 * MINUTE)
    spot.has_capacity, spot.suspension = True, None
    monkeypatch.setattr(markets, "needs_spot_paused", lambda *_: False)
    with pytest.raises(AssertionError, match="Above max"):
        done.run(MINUTE)


def test_the_simulation_catches_groups_that_keep_their_size_through_an_outage(world, monkeypatch):
    monkeypatch.setattr(simulated_aws, "ALARM_SECONDS", math.inf)
    done = world()
    queue(done, 4)
    done.run(2 * MINUTE).is_reconciler_down = True
    with pytest.raises(AssertionError, match="machine-hours"):
        done.run(4 * HOUR)
