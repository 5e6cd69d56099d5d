"""Empty zones, quotas and reservations, in the simulated world."""

import pytest

from provisioner.bucket.ledger import read_ledger
from provisioner.cli.status_text import status_text
from provisioner.reconciler import run_pass
from tests.reconciler.scenarios import HOUR, MINUTE, cpu, queue, reasons, shown, sizes
from tests.reconciler.simulated_aws import ZONES, Reservation, refusal
from tests.reconciler.simulation import fallback_of, group

G6, G5 = "g6.xlarge", "g5.xlarge"
ID, GROUP = "cr-0123456789abcdef0", "arn:aws:resource-groups:us-east-1:123456789012:group/gpus"


def gpu(name="gpu", hourly=1.0, most=10, **more):
    return group(name, "linux x64", 0, most, hourly, **more)


def empty(done, type=G6, but=""):
    done.compute.empty |= {(type, zone) for zone in ZONES if zone not in but}


def seconds_to_launch(done, jobs=1):
    """From the jobs' being queued to the last of their launches."""
    began, before = done.clock.now, {*done.compute.machines}
    queue(done, jobs)
    done.run(MINUTE)
    launched = [machine.launched for id, machine in done.compute.machines.items() if id not in before]
    assert len(launched) == jobs
    return max(launched) - began


def places(done):
    return sorted((each.type, each.zone) for each in done.compute.machines.values())


# Zones


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("is_spot", [False, True])
def test_with_all_zones_but_one_empty_a_launch_takes_under_10_seconds(world, zone, is_spot):
    done = world(gpu(is_spot=is_spot))
    empty(done, but=zone)
    assert seconds_to_launch(done, jobs=3) < 10
    assert places(done) == [(G6, zone)] * 3


def test_the_zone_that_had_room_is_asked_first_and_the_status_names_the_others_for_a_while(world):
    done = world(gpu(types=(G6, G5)))
    done.job_seconds = HOUR, HOUR
    empty(done), empty(done, G5)
    queue(done)
    found = shown(done.run(15))
    assert [(each.type, each.zones) for each in found.pools["gpu"].empty] == [(G5, [*ZONES]), (G6, [*ZONES])]
    assert (found.pools["gpu"].shortage, found.concerns()) == ("drought", ["pool gpu has a problem"])
    done.compute.empty.remove((G5, "d"))
    done.run(35).clock.counts["LaunchInstances"] = 0
    seconds_to_launch(done)
    assert (places(done), done.clock.counts["LaunchInstances"]) == ([(G5, "d")] * 2, 1)
    assert "  empty: g5.xlarge (on demand) in a, b, c, e, f" in status_text(shown(done))
    assert shown(done).concerns() == []
    assert shown(done.run(6 * MINUTE)).pools["gpu"].empty == []


def test_a_job_moves_to_the_next_pool_in_seconds_and_buys_one_machine(world):
    done = world(gpu("cheap"), gpu("dear", 2.0, types=(G5,)))
    empty(done)
    assert seconds_to_launch(done) < 15
    done.compute.empty.clear()
    assert (done.run(5 * MINUTE).clock.counts["launched"], len(done.github.waits)) == (1, 1)
    assert shown(done).concerns() == []
    seconds_to_launch(done)
    assert sizes(done)[0] == 1


def test_a_long_drought_is_asked_about_sparingly_raises_the_alarm_and_ends_within_a_minute(world):
    done = world(gpu())
    empty(done)
    queue(done, 2)
    assert done.run(HOUR).clock.counts["LaunchInstances"] <= len(ZONES) * (15 * 3 + 45)
    assert (done.cloudwatch.latest("Stopped", "gpu"), done.errors) == (1, [])
    done.compute.empty.clear()
    assert sizes(done.run(70)) == [2]


def test_a_full_pools_next_job_does_not_wait_for_the_group_to_find_the_zone(world):
    done = world(gpu(most=1))
    done.job_seconds = MINUTE, MINUTE
    empty(done, but="f")
    queue(done, 4)
    assert (len(done.run(10 * MINUTE).github.waits), done.compute.groups["gpu"].activities) == (4, [])


def test_a_pool_with_warm_workers_learns_from_its_groups_activities(world):
    done = world(gpu("cheap", warm_size=1, has_capacity=False), gpu("dear", 2.0))
    queue(done)
    assert sizes(done.run(70)) == [0, 1]
    assert [each.type for each in shown(done).pools["cheap"].empty] == [G6]


def test_spot_falls_back_in_seconds(world):
    spot = gpu(is_spot=True, has_capacity=False)
    assert seconds_to_launch(world(spot, fallback_of(spot))) < 15


@pytest.mark.parametrize("least", [0, 2])
def test_with_both_markets_empty_no_pass_follows_another_for_ever(world, least):
    spot = cpu(least, is_spot=True, has_capacity=False)
    done = world(spot, on_demand := fallback_of(spot))
    on_demand.has_capacity = False
    queue(done, 3)
    assert len(reasons(done.run(10 * MINUTE), "resize")) < 80
    on_demand.has_capacity = True
    assert len(done.run(5 * MINUTE).github.waits) == 3


@pytest.mark.parametrize("trouble", ["the call is denied", "an unknown error", "no time is left"])
def test_a_launch_that_fails_for_another_reason_is_left_to_the_group(world, monkeypatch, trouble):
    def fail(**_):
        if trouble == "the call is denied":
            raise refusal("AccessDenied")
        return {"Errors": [{"ErrorCode": "InternalError", "InstanceType": G6}]}

    done = world(gpu())
    if trouble == "no time is left":
        monkeypatch.setattr(run_pass, "_LAUNCHING_SECONDS", 0)
    else:
        done.compute.launch_instances = fail
    seconds_to_launch(done)
    assert (done.clock.counts["LaunchInstances"], shown(done).pools["gpu"].empty) == (0, [])


# Quotas


@pytest.mark.slow
def test_with_a_quota_of_two_gpus_over_two_pools_200_jobs_finish_with_no_drought_and_no_halt(world):
    done = world(gpu("one"), gpu("two", 2.0, types=(G5,)))
    done.compute.quota[False], done.job_seconds, done.look_seconds = 2, (20, 60), 15
    for run in range(50):
        wishes = [["one"], ["two"], ["linux"], ["linux"]]
        done.clock.after(run * 11 * MINUTE, run * 11 * MINUTE, done.github.start_run, "acme/r0", wishes)
    began, shortages = done.clock.now, set()
    while len(done.github.waits) < 200 or done.compute.machines:
        found = shown(done.run(10 * MINUTE))
        shortages |= {pool.shortage for pool in found.pools.values()}
        assert [(pool.problem, pool.empty) for pool in found.pools.values()] == [(None, [])] * 2
        assert found.concerns() == []
        # Each of the two places serves a job in a boot, the job and a shutdown, which take 5.5 minutes on average.
        assert done.clock.now < began + 100 * 6.5 * MINUTE
    assert {run.shown()["conclusion"] for run in done.github.runs.values()} == {"success"}
    counts = done.clock.counts
    assert (counts["launched"], counts["halts"], done.errors) == (200, 0, [])
    assert ("quota" in shortages, "drought" in shortages, counts["VcpuLimitExceeded"] > 200) == (
        True,
        False,
        True,
    )
    assert [key for key in done.cloudwatch.values if key[0] == "Stopped"] == []


def test_pools_take_turns_at_a_quota(world):
    done = world(gpu("one"), gpu("two"))
    done.compute.quota[False], done.job_seconds = 1, (MINUTE, MINUTE)
    queue(done, 20, ["one"])
    (job,) = queue(done.run(10), labels=["two"]).jobs
    done.run(25 * MINUTE)
    assert job["status"] == "completed"


def test_a_quota_of_nothing_is_asked_in_one_zone_and_is_a_problem(world):
    done = world(gpu())
    done.compute.quota[False] = 0
    queue(done)
    assert done.run(15).clock.counts["LaunchInstances"] == 1
    pool = shown(done.run(12 * MINUTE)).pools["gpu"]
    assert (pool.shortage, pool.empty, done.cloudwatch.latest("Stopped", "gpu")) == ("quota", [], 1)
    assert "on-demand G and VT instances has no room" in pool.problem


def test_a_full_spot_quota_is_no_drought_and_spot_returns_with_it(world):
    spot = gpu(is_spot=True)
    done = world(spot, fallback_of(spot))
    done.compute.quota[True], done.job_seconds = 1, (20, 20)
    queue(done, 2)
    assert (sizes(done.run(20)), read_ledger(done.clients)[0].history("gpu").droughts) == ([1, 1], 0)
    queue(done.run(8 * MINUTE))
    assert sizes(done.run(15)) == [1, 0]


# Reservations


@pytest.mark.parametrize("target", [ID, GROUP])
def test_reserved_places_are_used_before_a_cheaper_pool_and_no_more_are_asked_of_them(world, target):
    done = world(gpu("cheap", is_spot=True), gpu("reserved", 2.0, reservation=target))
    done.job_seconds = HOUR, HOUR
    done.compute.reservations = [Reservation("cr-other", "a", 9), Reservation(ID, "e", 2, group=GROUP)]
    seconds_to_launch(done, jobs=3)
    assert sizes(done) == [1, 2]
    assert [each.reservation.id for each in done.compute.groups["reserved"].machines.values()] == [ID, ID]
    assert done.clock.counts["LaunchInstances"] == 2


@pytest.mark.parametrize("held", [[], [Reservation(ID, "e", 1)], [Reservation(ID, "e", 5, G5)]])
def test_beyond_its_reservation_a_pool_launches_on_demand(world, held):
    done = world(gpu(reservation=ID))
    done.compute.reservations = held
    assert seconds_to_launch(done, jobs=3) < 10
    reserved = [each for each in done.compute.machines.values() if each.reservation]
    assert (len(reserved), done.errors) == (sum(each.count for each in held if each.type == G6), [])
