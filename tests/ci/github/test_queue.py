"""GitHub's queue in the simulated world: its habits and limits, and what the reconciler stores of it."""

import json
from dataclasses import replace

import pytest

from provisioner.aws.storage import list_keys
from provisioner.bucket.ledger import read_ledger
from provisioner.ci.github.reruns import _judge
from provisioner.ci.github.session import GitHubSession
from provisioner.ci.github.tracker import Rerun, TrackedJob
from provisioner.contract import keys
from tests.reconciler.simulation import Simulation, group

MINUTE, HOUR = 60, 3600


@pytest.fixture
def world(monkeypatch):
    def make(*, most=10, is_spot=False, repositories=1, faults=(), **options):
        pool = group("cpu", "linux x64", 0, most, 1.0, is_spot=is_spot)
        return Simulation(
            monkeypatch, repositories=repositories, groups=[pool], faults={*faults}, **options
        ).run(5)

    return make


def queue(done, count=1, repository="acme/r0"):
    return done.github.start_run(repository, [["linux"]] * count)


def session(done):
    opened = GitHubSession(done.clients, done.ssm, done.settings)
    opened.demand(done.clock.now, with_registrations=False, poll=False)
    return opened


def test_a_runner_is_withdrawn_unless_it_has_just_been_assigned_a_job(world):
    done = world()
    github, scope = done.github, "orgs/acme"
    for instance in ("i-a", "i-b", "i-b"):
        session(done).register(scope, instance, ["self-hosted", "linux", "x64"])
    github.assignment_seconds, assigned = 20, next(iter(github.runners.values()))
    queue(done)
    assert github.take(assigned) is None
    assert [session(done).withdraw(scope, each) for each in ("i-a", "i-b", "i-c")] == [False, True, True]
    assert [session(done).is_registered(scope, each) for each in ("i-a", "i-b")] == [True, False]
    github.is_down = True
    assert (session(done).withdraw(scope, "i-b"), session(done).is_registered(scope, "i-b")) == (False, None)


def test_a_session_that_has_made_no_pass_withdraws_a_runner_or_says_that_it_may_not(world):
    done = world(repositories=12, org=None)
    for instance in ("i-a", "i-b"):
        (opened := session(done)).register("repos/acme/r11", instance, ["self-hosted", "linux", "x64"])
        opened.save()
    assert GitHubSession(done.clients, done.ssm, done.settings).withdraw(None, "i-a") is True
    done.github.refuses_runners = True
    assert GitHubSession(done.clients, done.ssm, done.settings).withdraw(None, "i-b") is None
    assert len(done.github.runners) == 1


def machines(done):
    return list(done.compute.machines.values())


def notices(done):
    return " ".join(read_ledger(done.clients)[0].notices)


def reads_a_minute(done, minutes=30):
    before = done.clock.counts["reads"]
    return (done.run(minutes * MINUTE).clock.counts["reads"] - before) / minutes


def give_history(done, runs=31):
    """More ended runs in each repository than its newest show."""
    deliver, done.github.deliver = done.github.deliver, lambda _: None
    for name in done.github.repositories * runs:
        done.github.end(queue(done, repository=name).jobs[0], "success")
    done.github.deliver = deliver


# Jobs that stay queued for ever


@pytest.mark.parametrize(("repositories", "has_webhook"), [(1, True), (1, False), (30, True)])
def test_a_job_that_stays_queued_is_closed_with_its_run(world, repositories, has_webhook):
    done = world(repositories=repositories, has_webhook=has_webhook)
    done.github.left_out = {"acme/r0"}
    (job,) = queue(done).jobs
    done.run(3 * MINUTE).github.strand(job)
    assert waiting(done) == 1
    assert waiting(done.run(2 * MINUTE)) == 0
    assert (machines(done.run(2 * HOUR)), done.clock.counts["launched"]) == ([], 1)


def test_a_job_is_given_up_once_nothing_in_its_run_has_moved_for_a_day(world):
    done = world(most=0)
    done.tick_seconds = done.look_seconds = HOUR
    stuck, moving = queue(done), queue(done, 2)
    done.run(20 * HOUR).github.start_elsewhere(moving.jobs[0])
    assert (waiting(done.run(3 * HOUR)), waiting(done.run(3 * HOUR))) == (2, 1)
    assert stuck.shown()["status"] == "queued"


def waiting(done):
    opened = GitHubSession(done.clients, done.ssm, done.settings)
    return len(opened.demand(done.clock.now, with_registrations=False, poll=False).jobs)


# Rate limits


def test_an_idle_organization_with_a_webhook_is_read_seldom(world):
    done = world(repositories=100)
    give_history(done)
    assert reads_a_minute(done.run(3 * MINUTE)) < 42


@pytest.mark.parametrize(("is_pushed", "minutes"), [(True, 1), (False, 5)])
def test_a_job_whose_event_is_lost_is_found_in_a_quiet_repository(world, is_pushed, minutes):
    done = world(repositories=100, most=20, faults=["lost events"]).run(2 * MINUTE)
    for name in done.github.repositories[::10]:
        queue(done, repository=name)
        done.github.pushed |= {name: done.clock.text()} if is_pushed else {}
    assert done.run(minutes * MINUTE + 10).clock.counts["launched"] == 10


def test_repositories_are_read_in_every_pass_while_events_do_not_come(world):
    done = world(repositories=100, faults=["lost events"])
    done.job_seconds = MINUTE, MINUTE
    queue(done)
    assert reads_a_minute(done.run(10 * MINUTE), 4) > 100
    done.clock.faults = set()
    queue(done)
    assert reads_a_minute(done.run(10 * MINUTE), 4) < 30


@pytest.mark.parametrize("seconds", [0.4, 1])
def test_slow_answers_keep_within_the_limit_on_response_time(world, seconds):
    done = world(repositories=200, most=40, has_webhook=False)
    done.github.read_seconds = done.github.write_seconds = seconds
    for name in done.github.repositories[::5]:
        queue(done, repository=name)
    assert (len(done.run(12 * MINUTE).github.waits), done.clock.counts["pauses"]) == (40, 0)


def test_an_event_launches_a_worker_through_a_pause_which_is_registered_after_it(world):
    done = world()
    done.github.paused_until = done.clock.now + 10 * MINUTE
    reads = done.run(2 * MINUTE).clock.counts["reads"]
    queue(done)
    assert (len(machines(done.run(15))), done.run(7 * MINUTE).clock.counts["reads"]) == (1, reads)
    assert (len(done.run(2 * MINUTE).github.waits), done.clock.counts["launched"]) == (1, 1)


# Repositories out of reach


def test_repositories_that_the_app_is_not_installed_on_are_not_read(world):
    done = world(repositories=4)
    done.github.not_installed = {"acme/r1", "acme/r2"}
    assert (reads_a_minute(done.run(11 * MINUTE), 10) < 12, done.errors, notices(done)) == (True, [], "")


@pytest.mark.parametrize("repositories", [3, 30])
def test_a_repository_that_answers_404_fails_no_pass_unless_all_do(world, repositories):
    done = world(repositories=repositories)
    done.github.hidden = {"acme/r1"}
    queue(done)
    assert (len(done.run(6 * MINUTE).github.waits), done.errors) == (1, [])
    assert "the jobs of acme/r1, so those are not served" in notices(done)
    done.github.hidden = {*done.github.repositories}
    assert "Check the token's rights" in done.run(6 * MINUTE).errors[-1]


# Jobs lost to spot


def conclusions(run):
    return sorted(job["conclusion"] for job in run.jobs)


@pytest.mark.parametrize("real", ["failure", "cancelled"], ids=["a failure", "a timeout"])
@pytest.mark.parametrize("lost", [1, 2])
def test_a_real_failure_stays_one_beside_jobs_that_spot_took(world, lost, real):
    done = world(is_spot=True)
    done.job_seconds = 10 * MINUTE, 10 * MINUTE
    run = queue(done, lost + 2)
    failing, *others = machines(done.run(2 * MINUTE))
    done.github.end(failing.job, "failure")
    # Its worker runs on, though GitHub has been made to end its job.
    failing.job["conclusion"], failing.is_faulty = real, True
    for machine in others[:lost]:
        machine.interrupt()
    done.run(HOUR)
    assert (conclusions(run), run.attempt) == ([real] + ["success"] * (lost + 1), lost + 1)
    assert (len(done.github.waits), done.errors, notices(done)) == (2 * lost + 2, [], "")


def test_lost_jobs_and_those_that_fail_fast_cancelled_run_again_together(world):
    done = world(is_spot=True, most=2)
    done.job_seconds = 10 * MINUTE, 10 * MINUTE
    run = queue(done, 3)
    for machine in machines(done.run(2 * MINUTE)):
        machine.interrupt()
    for job in run.jobs:
        done.github.end(job, "cancelled" if job["status"] == "queued" else "failure")
    done.run(HOUR)
    assert (conclusions(run), run.attempt) == (["success"] * 3, 2)


@pytest.mark.parametrize(
    ("created", "other_ended", "is_real"),
    [(621, 500, False), (0, 500, True), (700, 500, True), (623, 622, True)],
)
def test_a_job_that_fails_for_the_cancelled_ones_is_no_real_failure(created, other_ended, is_real):
    def job(id, conclusion, ended, created=0, instance=None):
        return TrackedJob(id, "", 1, 1, "completed", conclusion, [], created, "", instance, ended=ended)

    jobs = [job(1, "failure", 600, instance="i-1"), job(2, "cancelled", 620), job(3, "success", other_ended)]
    jobs.append(job(4, "failure", 720, created))
    assert _judge(jobs, Rerun("", 1, 0, instances=["i-1"])) == (jobs[:1], is_real)


# Damaged objects


def with_wrong_values(value):
    """The value with each of its parts in turn replaced by one of another type."""
    yield from ([], "text") if isinstance(value, dict) else ({"a": None},)
    if isinstance(value, dict):
        for key, part in value.items():
            yield from (value | {key: wrong} for wrong in with_wrong_values(part))
    elif isinstance(value, list):
        for at, part in enumerate(value):
            yield from ([*value[:at], wrong, *value[at + 1 :]] for wrong in with_wrong_values(part))


@pytest.mark.parametrize("name", ["github.json", "github-jobs.json"])
def test_a_damaged_object_is_set_aside_and_rebuilt(world, name):
    done, key = world(most=1), f"reconciler/{name}"
    done.job_seconds = 24 * HOUR, 24 * HOUR
    queue(done, 2)
    whole = done.run(3 * MINUTE).s3.read(key)
    for text in ("", whole[: len(whole) // 2], "null", "[1]", '{"pages": 1, "jobs": 1}'):
        done.s3.write(key, text)
        done.make_pass(quick=False)
        assert done.s3.read(f"reconciler/damaged/{name}") == text.encode()
        assert (waiting(done), json.loads(done.s3.read(key)).keys()) == (1, json.loads(whole).keys())
    for wrong in with_wrong_values(json.loads(whole)):
        done.s3.write(key, json.dumps(wrong))
        done.clock.sleep(5)
        done.make_pass(quick=False)
        assert waiting(done) == 1
    assert (done.errors, done.clock.counts["launched"], done.clock.counts["killed builds"]) == ([], 1, 0)


@pytest.mark.parametrize("text", ["", "[]", '{"id": 1}', '{"id": "x"'])
def test_a_damaged_event_is_dropped_and_a_damaged_list_of_repositories_is_named(world, text):
    done = world()
    done.s3.write(f"{keys.EVENTS}0", text)
    assert (list_keys(done.run(MINUTE).clients, keys.EVENTS), done.errors) == ([], [])
    done.settings = replace(done.settings, repos_in_bucket=True)
    done.s3.write(keys.REPOSITORIES, text)
    assert "`fleet apply` writes it again" in done.run(MINUTE).errors[0]
