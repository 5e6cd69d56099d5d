"""Reads a worker's boot log, also after the worker is gone."""

import time
from collections.abc import Callable

from provisioner.contract.messages import BootStatus
from provisioner.errors import FleetError
from provisioner.ops.session import Session
from provisioner.workers.logs import watch

_FOLLOW_SECONDS = 3


def worker_log(
    session: Session, worker: str, show: Callable[[str], None], *, follow: bool = False
) -> tuple[str, BootStatus | None]:
    """Gives the whole log and the last status. `show` gets each new piece of the log as it arrives."""
    spec, log, status = session.spec(), "", None
    with session.account(spec) as account:
        for more, latest in watch(account, spec, worker):
            log, status = log + more, latest
            if more:
                show(more)
            if not follow:
                break
            time.sleep(_FOLLOW_SECONDS)
    if not (log or status):
        why = (
            "The sandbox's instances do not boot."
            if session.sandbox
            else "It reports a few minutes after its launch."
        )
        raise FleetError(f"{worker} has reported nothing yet.", why)
    return log, status
