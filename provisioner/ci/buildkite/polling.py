"""Brings the tracker up to date with Buildkite. Each function raises BuildkiteError."""

from collections.abc import Sequence

from provisioner.aws.connection import in_parallel
from provisioner.ci.buildkite.api import BuildkiteError, Listing, StacksApi
from provisioner.ci.buildkite.tracker import Tracker

# Each is a request, whose answer can pass 100 KB. The next pass comes at once for the rest.
_ORIGINS_A_PASS = 200


def poll(api: StacksApi, tracker: Tracker, queues: Sequence[str], now: float, *, is_full: bool) -> None:
    asked = [queue for queue in queues if is_full or queue not in tracker.missing]
    if not (listings := existing(api, asked)) and _register(api, asked):
        listings = existing(api, asked)
    tracker.missing = [queue for queue in queues if queue not in listings]
    unsure = tracker.note_listings(listings)
    tracker.note_states(unsure, api.states(unsure), now)
    _read_origins(api, tracker)


def existing(api: StacksApi, queues: Sequence[str]) -> dict[str, Listing]:
    return {queue: listing for queue in queues if (listing := api.scheduled_jobs(queue))}


def _register(api: StacksApi, queues: Sequence[str]) -> bool:
    """With the first queue that exists. False if none does."""
    refusal = None
    for queue in queues:
        try:
            api.register(queue)
            return True
        except BuildkiteError as error:
            if error.status not in (403, 404, 422):
                raise
            # The organization has too many stacks, or the token is for other queues.
            refusal = error if error.status == 403 else refusal
    if refusal:
        raise refusal
    return False


def _read_origins(api: StacksApi, tracker: Tracker) -> None:
    # By age, and in paused queues too: a triggered build is judged by the one before it.
    unread = [job for job in tracker.jobs.values() if job.is_waiting and not job.origin]
    unread = sorted(unread, key=lambda job: job.listed.scheduled)[:_ORIGINS_A_PASS]
    for job, variables in zip(
        unread, in_parallel(lambda job: api.variables(job.listed.id), unread), strict=True
    ):
        if variables is None:
            del tracker.jobs[job.listed.id]
        else:
            tracker.note_variables(job, variables)
