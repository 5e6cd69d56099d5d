"""Where a Buildkite job comes from. It travels to the workers, and runs on Python 3.9.

Buildkite tells that in the job's variables, beside which a pipeline's file sets its own. So the build's branch, which
the Stacks API gives apart from them, has the last word.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from provisioner.contract.admission import Origin

# In the others someone chooses the commit, which need not be on the branch that the build names.
_OF_THE_BRANCHS_OWN_COMMIT = ("webhook", "schedule")
# It takes the right to create builds in the pipeline to start these.
_OF_MEMBERS = ("ui", "api")


def origin_of(variables: Mapping[str, str], branch: str, pipeline: str) -> Origin:
    """`branch` is the build's, and `pipeline` its pipeline's id."""
    address, request, head, tag, default_branch, source, named = (
        variables.get(f"BUILDKITE_{name}", "")
        for name in (
            *("REPO", "PULL_REQUEST", "PULL_REQUEST_REPO", "TAG"),
            *("PIPELINE_DEFAULT_BRANCH", "SOURCE", "BRANCH"),
        )
    )
    repository = _repository(address)
    # Buildkite writes a fork's branch as OWNER:BRANCH, and git allows no colon in a branch's own name.
    owner, is_prefixed, _ = branch.partition(":")
    if is_prefixed:
        fork = _repository(head)
        origin = Origin.of_pull_request(
            repository, fork if fork != repository else "", branch, default_branch
        )
        origin = replace(origin, stranger=f"it is a pull request from a fork of {owner}")
    elif request not in ("", "false") or head:
        origin = Origin.of_pull_request(repository, _repository(head), branch, default_branch)
    else:
        ref = f"refs/tags/{tag}" if tag else f"refs/heads/{branch}"
        origin = Origin.of_ref(repository, ref, default_branch)
    doubt = ""
    if not (repository and branch) or named != branch or tag not in ("", branch):
        doubt = "its variables do not agree with its build"
    elif source not in (*_OF_THE_BRANCHS_OWN_COMMIT, *_OF_MEMBERS):
        doubt = f"its source ({source or 'unknown'}) does not show whether it runs a fork's code"
    return replace(
        origin,
        stranger=origin.stranger or doubt,
        is_indirect=bool(doubt) or source not in _OF_THE_BRANCHS_OWN_COMMIT,
        pipeline=f"{pipeline} {default_branch}",
    )


def job_url(variables: Mapping[str, str]) -> str:
    return f"{variables.get('BUILDKITE_BUILD_URL', '')}#{variables.get('BUILDKITE_JOB_ID', '')}"


def job_on_this_worker(variables: Mapping[str, str]) -> tuple[Origin, str]:
    """The job's origin and its address. The reconciler has judged it already, and by more than a worker is told."""
    branch, pipeline = (variables.get(f"BUILDKITE_{name}", "") for name in ("BRANCH", "PIPELINE_ID"))
    return origin_of(variables, branch, pipeline), job_url(variables)


def _repository(address: str) -> str:
    """The last two parts of a clone's address, so never a login in it."""
    path = re.sub(r"^\w+://[^/]*|^[^/]*:", "", address.strip().lower())
    return "/".join(path.strip("/").removesuffix(".git").split("/")[-2:])
