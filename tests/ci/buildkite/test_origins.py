"""Where a job comes from, also when its pipeline's file says otherwise."""

import pytest

from provisioner.ci.buildkite.origins import job_on_this_worker, origin_of, voucher
from provisioner.ci.buildkite.stand_in.builds import branch_of, variables_of
from provisioner.ci.sandbox_jobs import JobRequest
from provisioner.contract.admission import Admission
from provisioner.reconciler.cache_access import Access

RELEASE = Admission(forks=False, refs=["main", "refs/tags/v*"], repos=["acme/app"])
OF_ANY_COMMIT = ("check_run", "issue_comment", "pull_request_review", "deployment_status", "pull_request")
NO_PULL_REQUEST = {"PULL_REQUEST": "false", "PULL_REQUEST_REPO": ""}


def origin(says=None, pipeline="one", builds=(), **fields):
    env = {f"BUILDKITE_{name}": value for name, value in (says or {}).items()}
    job = JobRequest([], "", "acme/app", env=env, **fields)
    return origin_of(variables_of(job, 1), branch_of(job), pipeline, dict(builds))


def writes(job):
    return Access.of_job("pool", job, "build").prefixes("pools/pool/").write


@pytest.mark.parametrize(
    ("job", "refusal", "writes_mains_cache"),
    [
        (origin(), None, True),
        (origin(event="schedule"), None, True),
        (origin(event="ui"), None, False),
        (origin(event="api"), None, False),
        (origin(ref="refs/tags/v1"), None, False),
        (origin(event="trigger_job"), "no job in this fleet's queues", False),
        (origin({"SOURCE": "new"}), "its source (new)", False),
        *((origin(event=each), None, True) for each in ("webhook", "release", "create", "merge_group")),
        *((origin(event=each), f"its event ({each})", False) for each in OF_ANY_COMMIT),
        (origin(ref="refs/tags/main"), "could pass for the default branch", False),
        (origin(ref="refs/heads/v1"), "lacks the branch v1", False),
        (origin(ref="refs/pull/7/merge"), "it is of a pull request", False),
        (origin(NO_PULL_REQUEST | {"BRANCH": "main"}, is_fork=True), "it is of a pull request", False),
        (origin({"BRANCH": "main"}, ref="refs/heads/mine"), "do not agree with its build", False),
        (origin({"TAG": "v1"}, ref="refs/heads/mine"), "do not agree with its build", False),
        (origin({"PIPELINE_DEFAULT_BRANCH": "mine"}, ref="refs/heads/mine"), "lacks the branch mine", False),
        (origin(pipeline="another"), None, False),
        (origin_of({}, "", "", {}), "admit.repos lacks", False),
    ],
)
def test_only_the_default_branchs_own_builds_write_its_cache(job, refusal, writes_mains_cache):
    said = RELEASE.refusal(job, "release")
    assert refusal in said if refusal else said is None
    assert (writes(job) == writes(origin())) == writes_mains_cache


def test_a_fork_cannot_pass_for_the_repositorys_own_pull_request_or_for_another_fork():
    own = origin(ref="refs/pull/7/merge")
    assert Admission(forks=False).refusal(own, "pool") is None
    for head in ("https://github.com/acme/app.git", "https://github.com/bob/app.git", ""):
        forged = origin({"PULL_REQUEST_REPO": head}, ref="refs/pull/7/merge", is_fork=True)
        assert "its branch is written stranger:patch-7, as a fork's is" in Admission(forks=False).refusal(
            forged, "pool"
        )
        assert forged.line is None or "stranger:patch-7" in forged.line


@pytest.mark.parametrize(
    "address",
    [
        "git@github.com:Acme/App.git",
        "https://me:secret@github.com/acme/app/",
        "ssh://git@host:2222/acme/app.git",
    ],
)
def test_a_repository_is_known_by_any_address(address):
    assert origin({"REPO": address}).repository == "acme/app"


def triggered_by(*jobs):
    """A build that names main, from a build with these jobs."""
    vouched = None
    for job in jobs:
        vouched = voucher(job, vouched)
    return origin({"TRIGGERED_FROM_BUILD_ID": "b"}, builds={"b": vouched}, event="trigger_job")


@pytest.mark.parametrize(
    ("job", "is_own", "is_mains"),
    [
        (triggered_by(origin()), True, True),
        (triggered_by(triggered_by(origin())), True, True),
        (triggered_by(origin(ref="refs/heads/mine")), True, False),
        (triggered_by(origin(ref="refs/tags/main")), True, False),
        (triggered_by(origin(ref="refs/pull/7/merge")), True, False),
        (triggered_by(triggered_by(origin(ref="refs/heads/mine"))), True, False),
        (triggered_by(origin(is_fork=True)), False, False),
        (triggered_by(triggered_by(origin(is_fork=True))), False, False),
        (triggered_by(origin(is_fork=True), origin()), False, False),
        (origin({"TRIGGERED_FROM_BUILD_ID": "unknown"}), False, False),
        (origin(event="check_run"), False, False),
        (origin({"TAG": "main"}, ref="refs/heads/mine", event="ui"), False, False),
    ],
)
def test_a_build_is_worth_no_more_than_whoever_chose_its_commit(job, is_own, is_mains):
    pools = Admission(forks=False), Admission(forks=True, refs=["main"]), RELEASE
    refusals = [each.refusal(job, "pool") for each in pools]
    assert [each is None for each in refusals] == [is_own, is_mains, is_mains]
    assert "forks: true" not in str(refusals)
    assert writes(job) != writes(origin())


def test_a_worker_leaves_a_trigger_to_the_reconciler_and_a_comment_leaves_a_pull_request_what_it_is():
    job = JobRequest([], "", "acme/app", event="trigger_job")
    assert RELEASE.refusal(job_on_this_worker(variables_of(job, 1))[0], "pool") is None
    assert origin(ref="refs/pull/7/merge", event="issue_comment") == origin(ref="refs/pull/7/merge")
