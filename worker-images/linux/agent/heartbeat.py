"""Tells how long the reconciler has been silent, so that a worker without a job does not wait for it for ever."""

from __future__ import annotations

import time
from contextlib import suppress
from http.client import HTTPException

from machine import Timer, read_object

POLL_SECONDS = 300

_poll = Timer(POLL_SECONDS)
_beat: str | None = None
_changed = _confirmed = 0.0


def silent_seconds() -> float:
    """Goes by changes, so no clocks need agree. A heartbeat that is missing or unreadable says nothing."""
    global _beat, _changed, _confirmed
    if _poll.take():
        with suppress(OSError, HTTPException):
            beat, _confirmed = read_object("runner/heartbeat"), time.monotonic()
            if beat is None or beat != _beat:
                _beat, _changed = beat, _confirmed
    return _confirmed - _changed
