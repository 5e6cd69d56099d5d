"""The variables that Buildkite gives a job."""

import uuid

from provisioner.ci.sandbox_jobs import DEFAULT_BRANCH, JobRequest

_STRANGER = "stranger"
# Any other event is GitHub's, and comes by a webhook.
_SOURCES = ("api", "schedule", "trigger_job", "ui")


def branch_of(job: JobRequest) -> str:
    """A tag's build has the tag as its branch."""
    return f"{_STRANGER}:{job.head_branch}" if job.is_fork else job.head_branch


def pipeline_of(job: JobRequest) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, job.repository))


def variables_of(job: JobRequest, number: int) -> dict[str, str]:
    """The pipeline's own come last, though Buildkite's documents say that most of these cannot be changed."""
    owner, _, name = job.repository.partition("/")
    head = f"https://github.com/{_STRANGER if job.is_fork else owner}/{name}.git"
    own = {
        "BRANCH": branch_of(job),
        "BUILD_NUMBER": str(number),
        "BUILD_URL": f"https://buildkite.invalid/{owner}/{name}/builds/{number}",
        "COMMAND": job.script,
        "COMMIT": job.commit,
        "ORGANIZATION_SLUG": owner,
        "PIPELINE_DEFAULT_BRANCH": DEFAULT_BRANCH,
        "PIPELINE_ID": pipeline_of(job),
        "PIPELINE_SLUG": name,
        "PULL_REQUEST": str(job.pull_request or "false"),
        "PULL_REQUEST_REPO": head if job.pull_request else "",
        "REPO": f"git@github.com:{job.repository}.git",
        "SOURCE": job.event if job.event in _SOURCES else "webhook",
        "TAG": job.ref_name if job.is_tag and not job.pull_request else "",
        "TRIGGERED_FROM_BUILD_ID": "",
    }
    if job.event not in (*_SOURCES, "webhook"):
        own["GITHUB_EVENT"] = job.event or ("pull_request" if job.pull_request else "push")
    return (
        {"CI": "true", "BUILDKITE": "true"}
        | {f"BUILDKITE_{key}": value for key, value in own.items()}
        | job.env
    )
