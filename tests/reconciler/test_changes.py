"""Workers leave, and pools change, without a job being lost or run on what is outdated."""

import json

import pytest

from provisioner.render.bundle import build_bundle
from tests.reconciler.scenarios import HOUR, MINUTE, cpu, notes, queue, reasons, shown, sizes
from tests.support import check_spec, spec_of


def bundles_of_jobs(done):
    return [machine.tags["fleet:bundle"] for machine in done.compute.machines.values() if machine.is_building]


# A changed pool


@pytest.mark.parametrize("baked", [True, False])
@pytest.mark.parametrize(
    "size", [{"spare": 2}, {"least": 2, "most": 3}, {"spare": 1, "warm_size": 2}], ids=str
)
def test_free_workers_of_an_old_toolchain_are_replaced_once_and_a_busy_one_finishes(world, size, baked):
    pool = cpu(baked=baked, **size)
    done = world(pool).run(10 * MINUTE)
    done.job_seconds = HOUR, HOUR
    queue(done)
    free = len(done.run(10 * MINUTE).compute.machines) - 1
    pool.tags["fleet:bundle"], before = "new", done.clock.counts["launched"]
    assert done.run(20 * MINUTE).clock.counts["launched"] == before + free
    queue(done, 2)
    assert sorted(bundles_of_jobs(done.run(10 * MINUTE))) == ["b", "new", "new"]


def test_free_workers_follow_each_change_of_image_though_the_bundle_stays(world):
    pool = cpu(spare=1, warm_size=1)
    done = world(pool).run(3 * MINUTE)
    for image in ("ami-2", "ami-3", "ami-4"):
        pool.tags["fleet:image"] = image
        assert [each.stale for each in shown(done).pools["cpu"].workers] == [True]
        assert [each.image for each in done.run(4 * MINUTE).compute.machines.values()] == [image] * 2


def test_another_image_of_your_own_is_another_bundle():
    def digest(image):
        fleet = check_spec(
            spec_of({"cpu": {"os": "debian-12", "instance": "c5.large", "image": image}})
        ).fleet
        return build_bundle(fleet, fleet.pools["cpu"]).sha256

    assert len({digest(each) for each in (f"ami-{'1' * 17}", f"ami-{'2' * 17}", "ssm:/a", "ssm:/b")}) == 4


def test_a_job_that_comes_with_the_change_gets_no_worker_that_was_booting_or_warm(world):
    pool = cpu(1, warm_size=1, baked=False)
    done = world(pool).run(160)
    done.job_seconds, pool.tags["fleet:bundle"] = (HOUR, HOUR), "new"
    queue(done, 2)
    assert bundles_of_jobs(done.run(15 * MINUTE)) == ["new", "new"]


def test_a_group_that_goes_on_launching_the_old_bundle_starts_no_loop(world):
    pool = cpu(2, warm_size=1, launched_bundle="b")
    done = world(pool).run(3 * MINUTE)
    pool.tags["fleet:bundle"] = "new"
    assert done.run(HOUR).clock.counts["launched"] <= 3 * 4
    pool.launched_bundle = None
    assert {each.tags["fleet:bundle"] for each in done.run(30 * MINUTE).compute.machines.values()} == {"new"}


@pytest.mark.parametrize("before", [None, "7200"])
@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_job_keeps_the_limit_that_it_started_with_and_the_next_gets_the_new_one(
    world, before, is_forgotten
):
    pool = cpu(spare=1)
    pool.tags |= {"fleet:job-seconds": before} if before else {}
    done = world(pool)
    done.job_seconds = HOUR, HOUR
    (first,) = queue(done).jobs
    done.run(25 * MINUTE)
    if is_forgotten:
        # As in a ledger that was upgraded from one without limits.
        stored = json.loads(done.s3.read("reconciler/ledger.json"))
        for each in stored["workers"].values():
            del each["runner"]["job_limit"]
        done.s3.write("reconciler/ledger.json", json.dumps(stored))
        pool.tags["fleet:bundle"] = "new"
    pool.tags["fleet:job-seconds"] = "600"
    queue(done.run(5 * MINUTE))
    (second,) = (each for each in done.run(MINUTE).compute.machines.values() if each.job not in (None, first))
    assert json.loads(done.s3.read(f"inbox/cpu:{second.id}/runner.json"))["job_seconds"] == 600
    assert (done.run(35 * MINUTE).clock.counts["killed builds"], first["conclusion"]) == (1, "success")


def test_a_limit_that_is_lifted_does_not_end_the_job_of_a_worker_that_was_spare(world):
    pool = cpu(spare=1)
    pool.tags["fleet:job-seconds"] = "600"
    done = world(pool).run(3 * MINUTE)
    del pool.tags["fleet:job-seconds"]
    done.job_seconds = 30 * MINUTE, 30 * MINUTE
    (job,) = queue(done.run(2 * MINUTE)).jobs
    assert (done.run(35 * MINUTE).clock.counts["killed builds"], job["conclusion"]) == (0, "success")


# Registrations


@pytest.mark.parametrize("cause", ["bundle", "labels", "max"])
def test_a_drain_spares_a_job_that_has_just_been_assigned(world, cause):
    pool = cpu(spare=1)
    done = world(pool).run(3 * MINUTE)
    (machine,) = pool.machines.values()
    done.github.assignment_seconds = 45
    (job,) = queue(done).jobs
    machine.look_for_job()
    if cause == "max":
        pool.max = pool.desired = 0
    else:
        pool.tags[f"fleet:{cause}"] += " new"
    done.run(30 * MINUTE)
    assert reasons(done, "drain")
    assert (machine.job, job["conclusion"], done.clock.counts["lost assignments"]) == (job, "success", 0)


def test_a_runner_that_exits_when_it_is_withdrawn_is_no_failed_boot(world):
    pool = cpu(spare=3)
    done = world(pool).run(3 * MINUTE)
    machines, pool.tags["fleet:job-seconds"] = list(pool.machines.values()), "600"
    done.make_pass(quick=False)
    for machine in machines:
        assert machine.runner["id"] not in done.github.runners
        machine._set_state("done", error="The runner stopped listening")
    assert (done.run(3 * MINUTE).clock.counts["halts"], notes(done), sizes(done)) == (0, [], [3])


def test_a_worker_is_drained_though_github_refuses_the_credentials(world):
    pool = cpu(spare=1)
    done = world(pool).run(3 * MINUTE)
    done.github.refuses_runners, pool.max, pool.desired = True, 0, 0
    assert sizes(done.run(2 * MINUTE)) == [0]


def lose_registrations(done):
    done.clock.faults = {"lost events"}
    for machine in done.compute.machines.values():
        done.github.cancel_on_its_way(queue(done).jobs[0], machine.runner)
    done.clock.faults = set()


@pytest.mark.parametrize("least", [1, 3])
def test_a_job_does_not_wait_long_for_runners_that_have_lost_their_registrations(world, least):
    done = world(cpu(least)).run(3 * MINUTE)
    lose_registrations(done)
    queue(done)
    assert len(done.run(4 * MINUTE).github.waits) == 1
    assert reasons(done, "drain") == ["its runner has lost its registration"] * least


def test_a_spare_runner_that_has_lost_its_registration_is_replaced_before_a_job_comes(world):
    done = world(cpu(spare=1)).run(3 * MINUTE)
    lose_registrations(done)
    queue(done.run(12 * MINUTE))
    assert len(done.run(6).github.waits) == 1


# The boot hook


@pytest.mark.parametrize("end", ["fails", "is outdated", "is terminated"])
def test_a_booting_warm_worker_that_ends_gives_its_place_up_at_once(world, end):
    pool = cpu(warm_size=1, baked=False)
    done = world(pool).run(30)
    (first,) = pool.warm.values()
    if end == "fails":
        first.is_broken = True
    elif end == "is outdated":
        pool.tags["fleet:bundle"] = "new"
    else:
        done.compute.lose(first)
    (second,) = done.run(20 * MINUTE).compute.groups["cpu"].warm.values()
    assert (second is first, second.lifecycle, done.clock.counts["launched"]) == (False, "Warmed:Stopped", 2)


def test_a_group_does_not_shrink_under_a_busy_worker_that_is_not_in_service(world, monkeypatch):
    pool = cpu(warm_size=1)
    done = world(pool).run(3 * MINUTE)
    done.job_seconds = HOUR, HOUR
    queue(done, 2)
    first, second = done.run(2 * MINUTE).compute.groups["cpu"].machines.values()
    # AWS takes its time to put the first in service.
    first.lifecycle = "Pending:Wait"
    with monkeypatch.context() as slow:
        slow.setattr(done.compute, "complete_lifecycle_action", lambda **_: None)
        second._finish()
        done.run(MINUTE)
    assert (sizes(done.run(2 * MINUTE)), first.is_building, done.clock.counts["killed builds"]) == (
        [1],
        True,
        0,
    )
