"""Ends a running job so that it fails at GitHub, and its own log says why.

A runner that is told to shut down skips every later step and hook, and logs only that it was shut down. So the
job's steps are killed instead, and files/job-completed.sh, which the runner runs last, gives the reason.
"""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from pathlib import Path

from machine import BUNDLE, SETTINGS, Process, write

HOOK_VARIABLE = "ACTIONS_RUNNER_HOOK_JOB_COMPLETED"
HOOK = f"{BUNDLE}/files/job-completed.sh"
# The hook reads both. They are in memory, so a full disk does not keep a job from being ended.
_REASON = Path("/run/fleet/job/ended-because")
_POOLS_HOOK = Path("/run/fleet/job/pools-hook")


def prepare_hook() -> None:
    _REASON.unlink(missing_ok=True)
    write(_POOLS_HOOK, SETTINGS["env"].get(HOOK_VARIABLE, ""))


def has_begun() -> bool:
    return _REASON.exists()


def begin(reason: str) -> None:
    write(_REASON, reason)


def kill_steps(worker: Process, processes: list[Process]) -> None:
    """Call it until the job has ended: `continue-on-error` and `if: always()` start further steps."""
    # A child that still has its parent's command line is about to become a step, or the hook.
    doomed = [
        each
        for each in processes
        if each.parent == worker.id and HOOK not in each.command and each.command != worker.command
    ]
    for process in doomed:
        doomed.extend(each for each in processes if each.parent == process.id)
        with suppress(ProcessLookupError):
            os.kill(process.id, signal.SIGKILL)
