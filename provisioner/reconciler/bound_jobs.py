"""For a CI system that leaves it to the fleet which worker gets which job: what to reserve, refuse and say. Pure."""

from collections.abc import Iterator

from provisioner.contract.ledger import Ledger
from provisioner.reconciler.matching import Matched, Wish
from provisioner.reconciler.model import Action

_SHORTAGES = {
    "drought": "No zone has capacity for the pool {}. fleet keeps asking AWS.",
    "quota": "The pool {} has reached the account's vCPU quota. fleet keeps asking AWS.",
}
# Each stays on the build's page.
_MOST_NOTICES = 10


def answers(matched: Matched, ledger: Ledger) -> Iterator[Action]:
    """A job with no worker in sight is not reserved, or no longer, so that others who serve its queue can take it."""
    for job, listed in matched.refused:
        yield Action("refuse", "", job.scope, listed.reason)
    for wish in matched.wishes:
        job, pool = wish.job, wish.planner.pool
        can_launch = pool.launching and not (wish.planner.scarcity and wish.planner.scarcity.cause)
        if not job.is_reserved and (wish.counts_on == "worker" or (wish.counts_on and can_launch)):
            yield Action("reserve", pool.name, job.scope, f"{job.url} counts on a {wish.counts_on}")
        notice = _why_it_waits(wish, ledger)
        if notice and notice not in job.notices and len(job.notices) < _MOST_NOTICES:
            yield Action("tell", pool.name, job.scope, notice)


def _why_it_waits(wish: Wish, ledger: Ledger) -> str | None:
    planner, pool = wish.planner, wish.planner.pool
    if wish.is_ready:
        return None
    if streak := ledger.streaks.get(pool.name):
        outlook = "launches nothing for now" if streak.suspends_launches else "tries again"
        return f"The pool {pool.name} {outlook}, after a failed boot: {streak.last}"
    if wish.counts_on != "worker":
        if not pool.launching:
            return f"The launches of the pool {pool.name} are suspended."
        if planner.scarcity and planner.scarcity.cause:
            return _SHORTAGES[planner.scarcity.cause].format(pool.name)
    if wish.counts_on:
        return f"A worker of the pool {pool.name} is starting."
    return f"The pool {pool.name} is at its max of {pool.max}." if planner.size >= pool.max else None
