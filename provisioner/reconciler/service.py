"""Makes passes under the lease, for as long as events come, something is expected, or a queue has to be polled.

No event is lost between two holders. A webhook stores its event and then looks at the lease; a holder gives the
lease up and then looks for events. One of the two sees what the other did.
"""

import time
from collections.abc import Callable, Iterator

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import list_keys
from provisioner.bucket.lease import Lease
from provisioner.ci.queue import JobQueue
from provisioner.contract import keys
from provisioner.reconciler.broker import Broker
from provisioner.reconciler.monitor import Monitor
from provisioner.reconciler.run_pass import PassResult, run_pass
from provisioner.waiting import polls

# Left for the last pass that a holder starts.
PASS_SECONDS = 75
_TURN_SECONDS = 45
_LOOK_SECONDS = 0.5


def serve(
    clients: FleetClients,
    open_queue: Callable[[], JobQueue | None],
    *,
    deadline: float,
    for_events: bool,
    may_linger: bool,
    monitor: Monitor | None = None,
    broker: Broker | None = None,
) -> Iterator[PassResult]:
    """Gives each pass's result. There is none if another process holds the lease, and so does the work.

    The schedule's run waits for its turn and begins with a full pass. It relieves a holder that lingers, which
    therefore never has to invoke the function again: Lambda would stop such a chain as a loop.
    """
    lease, last_start = Lease(clients, deadline), deadline - PASS_SECONDS
    quick, seen = for_events, list[str]()
    while lease.acquire() if quick else lease.wait_for_turn(_TURN_SECONDS):
        try:
            while True:
                result = run_pass(clients, open_queue, quick=quick, monitor=monitor, broker=broker)
                quick = True
                yield result
                waiting = _linger(clients, result, seen) if may_linger else _wait(clients, None, seen)
                if waiting and keys.TURN in waiting:
                    lease.forget_turn()
                    return
                if time.time() > last_start:
                    return
                if waiting is None:
                    break
                seen = waiting
        finally:
            lease.release()
        if not (waiting := _wait(clients, None, seen)) or keys.TURN in waiting:
            return
        seen = waiting


def _linger(clients: FleetClients, last: PassResult, seen: list[str]) -> list[str] | None:
    if last.poll_seconds is None:
        return _wait(clients, last.next_pass_in, seen)
    # This goes on all month, in which two looks a second would cost half as much again as the function.
    time.sleep(min(last.poll_seconds, last.next_pass_in or last.poll_seconds))
    return list_keys(clients, keys.EVENTS)


def _wait(clients: FleetClients, seconds: float | None, seen: list[str]) -> list[str] | None:
    """The keys of waiting events once there are any, or none after `seconds`. None if no pass is called for.

    Events that the last pass has left where they were call for no other.
    """
    for _ in polls(_LOOK_SECONDS, seconds or 0):
        waiting = list_keys(clients, keys.EVENTS)
        if waiting and waiting != seen:
            return waiting
    return None if seconds is None else waiting
