"""GitHub's queue in the simulated world: its habits and limits, and what the reconciler stores of it."""

import pytest

from provisioner.ci.github.session import GitHubSession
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
    opened = GitHubSession(done.cloud, done.ssm, done.settings)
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
