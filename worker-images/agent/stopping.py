"""Warns a host's sessions of its deadline, and stops it when nobody has used it for a while."""

from __future__ import annotations

import math
from collections.abc import Callable

from agent.activity import Activity
from agent.clock import Timer
from agent.context import Context
from agent.instance_store import InstanceStore, stop_order
from provisioner.contract import keys
from provisioner.contract.messages import WARNING_SECONDS, StopOrder

ORDER_POLL_SECONDS = 15
IDLE_WARNING_SECONDS = 300


class Stopping:
    def __init__(
        self,
        context: Context,
        store: InstanceStore,
        deadline: Callable[[], int | None],
        has_job: Callable[[], bool],
    ) -> None:
        """`deadline` gives None on a worker that is not held."""
        self._context, self._machine, self._clock = context, context.machine, context.clock
        self._deadline, self._has_job, self._activity = deadline, has_job, Activity(context)
        self._store = store
        self._poll = Timer(context.clock, ORDER_POLL_SECONDS)
        self._last_used = context.clock.monotonic()
        self._warned: tuple[int, int] | None = None
        self._has_warned_of_idleness = self._is_stopping = False

    def read_order(self) -> None:
        if self._deadline() and self._poll.take() and (text := self._context.mailbox.read_inbox(keys.STOP)):
            before, order = stop_order(self._context), StopOrder.parse(text)
            self._context.state.save(keys.STOP, order.as_json())
            if order.save and not (before and before.save == order.save):
                self._store.save()

    def warn_of_deadline(self) -> None:
        deadline = self._deadline() or 0
        left = deadline - self._clock.now()
        stage = min((each for each in WARNING_SECONDS if 0 < left <= each), default=None)
        if stage is None or self._warned == (deadline, stage):
            return
        self._warned, order = (deadline, stage), stop_order(self._context)
        if order and order.keeps_disk:
            erased = " and ".join(self._store.erased_by_stop())
            fate = f"stops in {_minutes(left)}. Its disk stays for a day{erased and f', but has no room for {erased}'}"
        else:
            fate = f"is deleted in {_minutes(left)}, with its disk"
        self._warn(f"This host {fate}. For more time: fleet extend {self._name()} --ttl 2h")

    def stop_if_idle(self) -> None:
        if self._is_stopping:
            if self._store.save():
                return
            self._is_stopping = not self._store.erased_by_stop()
            if self._is_stopping:
                self._machine.power_off()
            return
        order, now = stop_order(self._context), self._clock.monotonic()
        limit = order.idle_seconds if order and order.keeps_disk else 0
        is_booting = not self._machine.paths.boot_ended.exists()
        if not limit or is_booting or self._has_job() or self._activity.is_seen():
            self._last_used, self._has_warned_of_idleness = now, False
            return
        left = self._last_used + limit - now
        if left > min(IDLE_WARNING_SECONDS, limit / 2) or self._store.erased_by_stop():
            return
        if left <= 0:
            # It powers off in the next round, when this has reached the bucket.
            self._is_stopping = True
            self._context.log.to_bucket(f"Nobody has used this host for {_minutes(limit)}, so it stops.")
        elif not self._has_warned_of_idleness:
            self._has_warned_of_idleness = True
            self._machine.tell_sessions(
                f"fleet: This host is idle, and stops in {_minutes(left)} unless you use it. Its disk stays."
            )

    def _name(self) -> str:
        order = stop_order(self._context)
        return order.name if order else self._machine.identity.instance

    def _warn(self, text: str) -> None:
        self._context.log.to_bucket(text)
        self._machine.tell_sessions(f"fleet: {text}")


def _minutes(seconds: float) -> str:
    count = math.ceil(seconds / 60)
    return f"{count} minute{'s' * (count != 1)}"
