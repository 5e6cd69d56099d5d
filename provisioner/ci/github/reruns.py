"""Runs a job again that was lost to a spot interruption, once, and leaves real failures as they are.

GitHub repeats either all of a run's failed and cancelled jobs or one job, each with the jobs that depend on it.
Either starts a new attempt, which it allows only once the last has ended, and copies the other jobs' results to it.
"""

from provisioner.ci.github.tracker import Rerun, TrackedJob, Tracker
from provisioner.github_api import SMALL_PAGE_SIZE, GitHubClient, GitHubError

_DAY = 24 * 3600
# A run can last 35 days.
_REMEMBER_SECONDS = 35 * _DAY
_CHECKS_A_PASS = 3
# `fail-fast` cancels the rest of a matrix at once, and GitHub gives a cancelled job five minutes to end.
_FAIL_FAST_SECONDS = 6 * 60
_CREATED_WITHIN_SECONDS = 30


def start_reruns(github: GitHubClient, tracker: Tracker, prefix: str, now: float) -> None:
    """Raises GitHubError in an outage."""
    _note_lost_jobs(tracker, now)
    due = sorted((each.checked, run) for run, each in tracker.reruns.items() if not each.is_settled)
    for _, run in due[:_CHECKS_A_PASS]:
        rerun = tracker.reruns[run]
        rerun.checked = now
        try:
            rerun.is_settled = _start(github, tracker, run, prefix, now)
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
        if not job.instance or job.instance not in tracker.lost or job.status != "completed":
            continue
        del tracker.lost[job.instance]
        earlier = tracker.reruns.get(job.run)
        if job.conclusion == "success":
            continue
        if earlier and earlier.attempt == job.attempt:
            earlier.instances.append(job.instance)
            earlier.is_settled = False
        elif earlier and job.attempt <= earlier.attempt + max(1, earlier.started):
            notice = f"A run lost a job to spot for the second time, and is left failed: {job.url}"
            tracker.notices[notice] = now + _DAY
        else:
            tracker.reruns[job.run] = Rerun(job.repository, job.attempt, now, instances=[job.instance])
    # Most had no job.
    tracker.lost = {instance: at for instance, at in tracker.lost.items() if now - at < _DAY}


def _start(github: GitHubClient, tracker: Tracker, run: int, prefix: str, now: float) -> bool:
    """False while the run goes on, or has more lost jobs to repeat."""
    rerun = tracker.reruns[run]
    actions = f"/repos/{rerun.repository}/actions"
    state = github.call("GET", f"{actions}/runs/{run}")
    attempt, expected = state.get("run_attempt", 1), rerun.attempt + rerun.started
    # Someone has been quicker, or an earlier pass whose answer was lost.
    if attempt > expected:
        return True
    if attempt < expected or state["status"] != "completed":
        return False
    if state["conclusion"] == "cancelled":
        # A runner that shuts down can cause that, but so can a person or a newer commit, and GitHub does not say.
        notice = f"Run {run} of {rerun.repository} lost a job to spot and ended as cancelled, so it is not run again."
        tracker.notices[notice] = now + _DAY
    if state["conclusion"] != "failure":
        return True
    listed = github.items(f"{actions}/runs/{run}/jobs?filter=latest", "jobs", page_size=SMALL_PAGE_SIZE)
    lost, has_real_failure = _judge([TrackedJob.from_api(job, "", prefix) for job in listed], rerun)
    if lost:
        which = f"jobs/{lost[0].id}/rerun" if has_real_failure else f"runs/{run}/rerun-failed-jobs"
        github.call("POST", f"{actions}/{which}", {})
        rerun.started += 1
    return len(lost) <= 1 or not has_real_failure


def _judge(jobs: list[TrackedJob], rerun: Rerun) -> tuple[list[TrackedJob], bool]:
    """The lost jobs, and whether another has failed by itself. One that ran out of time shows as cancelled."""
    failed = [job for job in jobs if job.conclusion in ("failure", "timed_out", "cancelled")]
    if not rerun.instances:
        # It was stored without them, so only a lone failure is known to be the lost job.
        return (failed if len(failed) == 1 else []), False
    lost = [job for job in failed if job.instance in rerun.instances]

    def fell_with_them(job: TrackedJob) -> bool:
        delays = (job.ended - each.ended for each in lost)
        return job.conclusion == "cancelled" and any(0 <= delay <= _FAIL_FAST_SECONDS for delay in delays)

    fallen = [job for job in failed if job in lost or fell_with_them(job)]
    last = max((job.ended for job in fallen), default=0)

    def reports_their_end(job: TrackedJob) -> bool:
        """As a job with `if: always()` does. GitHub creates it when the last job that it needs has ended."""
        could_follow_another = any(
            last <= each.ended <= job.created for each in jobs if each not in (*fallen, job)
        )
        return 0 <= job.created - last <= _CREATED_WITHIN_SECONDS and not could_follow_another

    # With nothing cancelled there is no need to guess: a lost job is run again with those that depend on it.
    has_cancelled = len(fallen) > len(lost)
    return lost, any(job not in fallen and not (has_cancelled and reports_their_end(job)) for job in failed)
