"""Runs a job again that was lost to a spot interruption, once.

GitHub can only repeat all of a run's failed jobs, and only after the whole run has ended.
"""

from provisioner.ci.github.client import GitHub, GitHubError
from provisioner.ci.github.tracker import Rerun, Tracker

_DAY = 24 * 3600
# A run can last 35 days.
_REMEMBER_SECONDS = 35 * _DAY
_CHECKS_A_PASS = 3


def start_reruns(github: GitHub, tracker: Tracker, now: float) -> None:
    """Raises GitHubError in an outage."""
    _note_lost_jobs(tracker, now)
    due = sorted((each.checked, run) for run, each in tracker.reruns.items() if not each.is_settled)
    for _, run in due[:_CHECKS_A_PASS]:
        rerun = tracker.reruns[run]
        rerun.checked = now
        try:
            rerun.is_settled = _start(github, tracker, run, now)
        except GitHubError as error:
            if error.is_outage or error.status == 401:
                raise
            rerun.is_settled = True
            notice = f"Run {run} of {rerun.repository} lost a job to spot, and could not be started again"
            tracker.notices[f"{notice}. That takes the right to write Actions. {error}"] = now + _DAY
    tracker.reruns = {
        run: each for run, each in tracker.reruns.items() if now - each.checked < _REMEMBER_SECONDS
    }


def _note_lost_jobs(tracker: Tracker, now: float) -> None:
    for job in tracker.jobs.values():
        if job.instance not in tracker.lost or job.status != "completed":
            continue
        del tracker.lost[job.instance]
        earlier = tracker.reruns.get(job.run)
        if job.conclusion == "success" or (earlier and earlier.attempt == job.attempt):
            continue
        if earlier and earlier.attempt + 1 == job.attempt:
            tracker.notices[
                f"A run lost a job to spot for the second time, and is left failed: {job.url}"
            ] = now + _DAY
        else:
            tracker.reruns[job.run] = Rerun(job.repository, job.attempt, now)
    # Most had no job.
    tracker.lost = {instance: at for instance, at in tracker.lost.items() if now - at < _DAY}


def _start(github: GitHub, tracker: Tracker, run: int, now: float) -> bool:
    """False while the run goes on."""
    rerun = tracker.reruns[run]
    path = f"/repos/{rerun.repository}/actions/runs/{run}"
    state = github.call("GET", path)
    # Someone has been quicker, or an earlier pass whose answer was lost.
    if state.get("run_attempt", 1) != rerun.attempt:
        return True
    if state["status"] != "completed":
        return False
    if state["conclusion"] == "failure":
        github.call("POST", f"{path}/rerun-failed-jobs", {})
    elif state["conclusion"] == "cancelled":
        # A runner that shuts down can cause that, but so can a person or a newer commit, and GitHub does not say.
        notice = f"Run {run} of {rerun.repository} lost a job to spot and ended as cancelled, so it is not run again."
        tracker.notices[notice] = now + _DAY
    return True
