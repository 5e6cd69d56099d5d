"""Suggests a change to a pool's `max`, `warm` or `spare`, where its usage records call for one. Pure."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from provisioner.contract.usage import DAY_SECONDS, Capacity, Day, Totals
from provisioner.cost.estimate import dollars
from provisioner.cost.prices import HOURS_A_MONTH
from provisioner.cost.usage import idle_share, percentile, summed
from provisioner.text import counted

# Less than this says nothing of a pool. A cut needs a whole week, since weekends are quiet.
FEWEST_DAYS, _FEWEST_DAYS_TO_CUT, FEWEST_JOBS = 1, 7, 20
_FULL_SECONDS_A_DAY = 15 * 60
_LONG_WAIT_SECONDS = 5 * 60
# A warm worker takes about half of this to wake, so it would save little on a shorter wait.
_COLD_WAIT_SECONDS = 60
_COLD_JOBS_A_DAY = 5
_MOSTLY = 0.5


@dataclass(frozen=True)
class Suggestion:
    pool: str
    field: str  # its path in the pool
    current: int
    suggested: int
    reason: str


def suggestions(days: Sequence[Day], capacities: Mapping[str, Capacity]) -> list[Suggestion]:
    """`capacities` are the pools' present ones. Only the days since a pool was last resized count."""
    found = []
    for pool, capacity in sorted(capacities.items()):
        alike = _last_days_with(days, pool, capacity)
        length = sum(day.seconds - day.gap_seconds for day in alike) / DAY_SECONDS
        if length >= FEWEST_DAYS:
            totals = summed(day.totals[pool] for day in alike if pool in day.totals)
            changes = [*_for_waits(capacity, totals, length)] or [*_for_waste(capacity, totals, length)]
            found += [Suggestion(pool, *change) for change in changes]
    return found


def _last_days_with(days: Sequence[Day], pool: str, capacity: Capacity) -> list[Day]:
    # A day in the middle of a gap knows of no pool.
    seen = (day for day in reversed(days) if day.capacity)
    return [*takewhile(lambda day: day.capacity.get(pool) == capacity and pool not in day.resized, seen)]


def _for_waits(capacity: Capacity, totals: Totals, days: float) -> Iterator[tuple[str, int, int, str]]:
    timed = sum(totals.waits.values())
    if timed < FEWEST_JOBS:
        return
    median, slow = (percentile(totals.waits, share) or 0 for share in (0.5, 0.95))
    if totals.full_seconds / days >= _FULL_SECONDS_A_DAY and slow >= _LONG_WAIT_SECONDS:
        # A backlog builds up behind a pool that is only a little too small.
        more = min(math.ceil(totals.full_job_seconds / totals.full_seconds), max(1, capacity.max))
        minutes = f"{totals.full_seconds / days / 60:,.0f} minutes a day"
        yield "size.max", capacity.max, capacity.max + more, f"Jobs were queued behind its max for {minutes}."
        return
    is_cold = totals.cold_jobs >= max(_MOSTLY * timed, _COLD_JOBS_A_DAY * days)
    if not is_cold or median < _COLD_WAIT_SECONDS:
        return
    why = (
        f"{totals.cold_jobs / timed:.0%} of its jobs waited for a boot, and the median wait was {median:,} s."
    )
    if not capacity.is_spot:
        usual_queue = math.ceil(totals.queue_job_seconds / (totals.queue_seconds or 1))
        warm = min(max(capacity.warm + 1, usual_queue), capacity.max)
        if warm > capacity.warm:
            yield "warm", capacity.warm, warm, f"{why} A warm worker costs only its disk."
    # In a quieter pool, one more free worker would be idle for most of the pool's hours.
    elif totals.busy / (days * DAY_SECONDS) > capacity.spare + 1 and capacity.spare < capacity.max:
        price = f"A spare worker costs about {_monthly(totals)} a month."
        yield "size.spare", capacity.spare, capacity.spare + 1, f"{why} {price}"


def _for_waste(capacity: Capacity, totals: Totals, days: float) -> Iterator[tuple[str, int, int, str]]:
    if days < _FEWEST_DAYS_TO_CUT:
        return
    # Up to `min`, the workers would run without `spare` too.
    if capacity.spare > capacity.min and (idle := idle_share(totals) or 0) > _MOSTLY:
        why = f"Its workers were idle for {idle:.0%} of their hours. One fewer saves about {_monthly(totals)} a month"
        yield "size.spare", capacity.spare, capacity.spare - 1, f"{why}, and more jobs then wait for a boot."
    if (enough := math.ceil(totals.wakes / days)) < capacity.warm:
        why = f"Warm workers were woken {counted(totals.wakes, 'time')} in {days:.0f} days"
        yield "warm", capacity.warm, enough, f"{why}, and each one's disk is billed all month."


def _monthly(totals: Totals) -> str:
    """What one of the pool's workers costs if it always runs."""
    return dollars(totals.cost / totals.running * 3600 * HOURS_A_MONTH if totals.running else None)
