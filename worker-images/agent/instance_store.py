"""Moves a held worker's folders from the instance store, which a stop erases, to the root volume.

It waits until the stop, since nothing may write to them meanwhile, and until then the store is faster and adds room.
"""

from __future__ import annotations

from agent.clock import Timer
from agent.context import Context
from provisioner.contract import keys
from provisioner.contract.messages import StopOrder

MEASURE_SECONDS = 60
RETRY_SECONDS = 600
# So that the host still boots and lets its owner in.
SPARE_BYTES = 2**30


def stop_order(context: Context) -> StopOrder | None:
    """The last one that the agent has read."""
    text = context.state.read(keys.STOP)
    return StopOrder.parse(text) if text else None


class InstanceStore:
    def __init__(self, context: Context) -> None:
        self._context, self._machine = context, context.machine
        self._measure = Timer(context.clock, MEASURE_SECONDS)
        self._retry = Timer(context.clock, RETRY_SECONDS)
        self._fitting: list[list[str]] = []

    def saved_by_stop(self) -> list[str]:
        return [folder for group in self._to_save() for folder in group]

    def erased_by_stop(self) -> list[str]:
        saved = self.saved_by_stop()
        return [folder for group in self._machine.on_store() for folder in group if folder not in saved]

    def _to_save(self, is_urgent: bool = False) -> list[list[str]]:
        order = stop_order(self._context)
        if not (order and order.keeps_disk and self._retry.is_due() and (groups := self._machine.on_store())):
            return []
        if self._measure.take() or is_urgent:
            room, self._fitting = self._machine.disks()[0].free - SPARE_BYTES, []
            for group in groups:
                if self._machine.fits([each for some in (*self._fitting, group) for each in some], room):
                    self._fitting.append(group)
        return [group for group in self._fitting if group in groups]

    def save(self) -> bool:
        """Returns whether it has tried, and so has news for the log. It holds up the round, so nobody is let in."""
        machine, log = self._machine, self._context.log
        if not (groups := self._to_save(is_urgent=True)):
            return False
        try:
            machine.tell_sessions(
                "fleet: This host is stopping, and first moves its files to the disk that stays."
            )
            machine.authorize("")
            for process in machine.processes():
                if process.is_job_users:
                    machine.kill_tree(process)
            for group in groups:
                machine.leave_store(group)
                log.to_bucket(f"Moved {' and '.join(group)} to the root volume.")
        except Exception as error:
            self._retry.restart()
            log.to_bucket(f"The instance store could not be copied to the root volume: {error}")
        return True
