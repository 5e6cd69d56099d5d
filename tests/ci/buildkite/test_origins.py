"""Where a job comes from, also when its pipeline's file says otherwise."""

import pytest

from provisioner.ci.buildkite.origins import origin_of
from provisioner.ci.buildkite.stand_in.builds import branch_of, variables_of
from provisioner.ci.sandbox_jobs import JobRequest
from provisioner.contract.admission import Admission
from provisioner.reconciler.cache_access import Access

RELEASE = Admission(forks=False, refs=["main", "refs/tags/v*"], repos=["acme/app"])
NO_PULL_REQUEST = {"PULL_REQUEST": "false", "PULL_REQUEST_REPO": ""}


def origin(says=None, pipeline="one", **fields):
    env = {f"BUILDKITE_{name}": value for name, value in (says or {}).items()}
    job = JobRequest([], "", "acme/app", env=env, **fields)
    return origin_of(variables_of(job, 1), branch_of(job), pipeline)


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
        (origin(event="trigger_job"), "its source (trigger_job)", False),
        (origin(ref="refs/tags/main"), "could pass for the default branch", False),
        (origin(ref="refs/heads/v1"), "lacks the branch v1", False),
        (origin(ref="refs/pull/7/merge"), "it is of a pull request", False),
        (origin(NO_PULL_REQUEST | {"BRANCH": "main"}, is_fork=True), "it is of a pull request", False),
        (origin({"BRANCH": "main"}, ref="refs/heads/mine"), "do not agree with its build", False),
        (origin({"TAG": "v1"}, ref="refs/heads/mine"), "do not agree with its build", False),
        (origin({"PIPELINE_DEFAULT_BRANCH": "mine"}, ref="refs/heads/mine"), "lacks the branch mine", False),
        (origin(pipeline="another"), None, False),
        (origin_of({}, "", ""), "admit.repos lacks", False),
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
        assert "from a fork of stranger" in Admission(forks=False).refusal(forged, "pool")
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
