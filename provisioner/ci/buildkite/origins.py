"""Where a Buildkite job comes from. It travels to the workers, and runs on Python 3.9.

Buildkite tells that in the job's variables, beside which a pipeline's file sets its own. So the build's branch, which
the Stacks API gives apart from them, has the last word.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from provisioner.contract.admission import PULL_REQUEST, Origin

# In the others someone chooses the commit, which need not be on the branch that the build names.
_OF_THE_BRANCHS_OWN_COMMIT = ("webhook", "schedule")
# It takes the right to create builds in the pipeline to start these.
_OF_MEMBERS = ("ui", "api")
_TRIGGER = "trigger_job"
# GitHub's events of a ref itself. Other providers name none. A check run or a deployment can be of any commit.
_OF_A_REF = ("", "push", "release", "create", "merge_group")
# What a build vouches for in those that it triggers, if not for its own ref.
_NOTHING, _NO_FORK = "", "no fork"


def origin_of(
    variables: Mapping[str, str], branch: str, pipeline: str, builds: Mapping[str, str] | None
) -> Origin:
    """`branch` is the build's, and `pipeline` its pipeline's id.

    `builds` has the `voucher` of each build that is known, by its id. With None, a trigger has been judged already.
    """
    address, request, head, tag, default_branch, source, named, event = (
        variables.get(f"BUILDKITE_{name}", "")
        for name in (
            *("REPO", "PULL_REQUEST", "PULL_REQUEST_REPO", "TAG"),
            *("PIPELINE_DEFAULT_BRANCH", "SOURCE", "BRANCH", "GITHUB_EVENT"),
        )
    )
    repository = _repository(address)
    # Buildkite writes a fork's branch as OWNER:BRANCH, and git allows no colon in a branch's own name.
    if ":" in branch:
        fork = _repository(head)
        origin = Origin.of_pull_request(
            repository, fork if fork != repository else "", branch, default_branch
        )
        origin = replace(origin, stranger=f"its branch is written {branch}, as a fork's is")
    elif request not in ("", "false") or head:
        origin = Origin.of_pull_request(repository, _repository(head), branch, default_branch)
    else:
        ref = f"refs/tags/{tag}" if tag else f"refs/heads/{branch}"
        origin = Origin.of_ref(repository, ref, default_branch)
    doubt = other_ref = ""
    parent = variables.get("BUILDKITE_TRIGGERED_FROM_BUILD_ID", "")
    if not (repository and branch) or named != branch or tag not in ("", branch):
        doubt = "its variables do not agree with its build"
    elif parent or source == _TRIGGER:
        # A trigger step names any branch and any commit, so its build is worth no more than the step's own.
        vouched = voucher(origin) if builds is None else builds.get(parent)
        if vouched is None:
            doubt = "the build that triggered it has had no job in this fleet's queues, and may be a fork's"
        elif vouched == _NOTHING:
            doubt = "the build that triggered it may run a fork's code"
        elif vouched != voucher(origin):
            other_ref = (
                f"the build that triggered it, and chose its commit, is not of the {origin.kind} {origin.ref}"
            )
    elif source not in (*_OF_THE_BRANCHS_OWN_COMMIT, *_OF_MEMBERS):
        doubt = f"its source ({source or 'unknown'}) does not show whether it runs a fork's code"
    elif source == "webhook" and origin.kind != PULL_REQUEST and event not in _OF_A_REF:
        doubt = f"its event ({event}) does not show whether it runs a fork's code"
    return replace(
        origin,
        stranger=origin.stranger or doubt,
        unproven="" if origin.stranger else doubt or other_ref,
        is_indirect=bool(doubt or parent) or source not in _OF_THE_BRANCHS_OWN_COMMIT,
        pipeline=f"{pipeline} {default_branch}",
    )


def voucher(origin: Origin, earlier: str | None = None) -> str:
    """What a job's build vouches for in those that it triggers. No job raises what an `earlier` one has shown."""
    if origin.stranger or earlier == _NOTHING:
        return _NOTHING
    ref = f"{origin.kind}:{origin.ref}"
    return ref if earlier in (None, ref) and not origin.unproven else _NO_FORK


def job_url(variables: Mapping[str, str]) -> str:
    return f"{variables.get('BUILDKITE_BUILD_URL', '')}#{variables.get('BUILDKITE_JOB_ID', '')}"


def job_on_this_worker(variables: Mapping[str, str]) -> tuple[Origin, str]:
    """The job's origin and its address. The reconciler has judged it already, and by more than a worker is told."""
    branch, pipeline = (variables.get(f"BUILDKITE_{name}", "") for name in ("BRANCH", "PIPELINE_ID"))
    return origin_of(variables, branch, pipeline, None), job_url(variables)


def _repository(address: str) -> str:
    """The last two parts of a clone's address, so never a login in it."""
    path = re.sub(r"^\w+://[^/]*|^[^/]*:", "", address.strip().lower())
    return "/".join(path.strip("/").removesuffix(".git").split("/")[-2:])
