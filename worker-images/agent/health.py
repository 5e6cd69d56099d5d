"""Watches a ready machine for a lost GPU and a full disk, and reports what it finds.

A fault that passes is withdrawn, unless the worker has left CI because of it.
"""

from __future__ import annotations

import re
from contextlib import suppress
from subprocess import Popen

from agent.clock import Timer
from agent.context import Context
from agent.instance_store import InstanceStore
from agent.machine import Disk
from provisioner.contract import keys
from provisioner.contract.messages import Health

CHECK_SECONDS = 30
FAILURES_IN_A_ROW = 3
# nvidia-smi can be slow beside a job that keeps the GPU busy.
ANSWER_SECONDS = 60
# A disk is full below this much room, or below a twentieth of its size if that is less.
LEAST_FREE_BYTES = 2**30
LEAST_FREE_INODES = 1000


class Check:
    """Turns a series of results into a fault, so that one bad result is none."""

    def __init__(self, context: Context) -> None:
        self._log, self._failures = context.log, 0
        self.timer = Timer(context.clock, CHECK_SECONDS)
        self.fault: str | None = None

    def record(self, problem: str | None) -> None:
        self.timer.restart()
        self._failures = self._failures + 1 if problem else 0
        if self.fault and not problem:
            self._log.to_bucket(f"The fault has passed: {self.fault}")
            self.fault = None
        elif not self.fault and self._failures >= FAILURES_IN_A_ROW:
            self.fault = problem
            self._log.to_bucket(f"This machine has a fault: {problem}")


class HealthWatch:
    def __init__(self, context: Context, store: InstanceStore) -> None:
        self._context, self._machine, self._store = context, context.machine, store
        self._gpu, self._disk = Check(context), Check(context)
        self._query: Popen[str] | None = None
        self._answer = Timer(context.clock, ANSWER_SECONDS)
        self._was_killed = False

    def watch(self) -> None:
        if not self._context.is_ready():
            return
        if self._machine.settings["driver"] or self._machine.settings["image_driver"]:
            self._watch_gpus()
        if self._disk.timer.take():
            self._disk.record(next(filter(None, map(_disk_problem, self._machine.disks())), None))

    def fault(self) -> str | None:
        return self._context.state.read("fault") or self._gpu.fault or self._disk.fault

    def has_left(self) -> bool:
        return self._context.state.has("fault")

    def leave(self) -> None:
        """Records that the worker has left CI for good, if it has a fault. Call it once the worker has no job."""
        if (reason := self.fault()) and not self.has_left():
            self._context.state.save("fault", reason)
            self._context.log.to_bucket(f"This worker has left CI: {reason}")

    def publish(self) -> None:
        store = self._store
        health = Health(self.fault(), self.has_left(), store.erased_by_stop(), bool(store.saved_by_stop()))
        self._context.mailbox.publish_change(keys.HEALTH, health.as_json())

    def _watch_gpus(self) -> None:
        """Never waits for nvidia-smi: on a lost GPU it can hang in the driver, where nothing ends it."""
        if self._query is None and self._gpu.timer.is_due():
            try:
                self._query = self._machine.start_nvidia_smi(
                    "--query-gpu=driver_version", "--format=csv,noheader"
                )
            except OSError as error:
                self._gpu.record(f"nvidia-smi does not start: {error.strerror}.")
            self._answer.restart()
            self._was_killed = False
        elif self._query and self._query.poll() is not None:
            ended, self._query = self._query, None
            with ended:
                if not self._was_killed:
                    self._gpu.record(self._gpu_problem(ended.returncode, ended.communicate()[0]))
        elif self._query and self._answer.is_due() and self._gpu.timer.is_due():
            with suppress(OSError):
                self._query.kill()
            self._was_killed = True
            self._gpu.record(f"nvidia-smi gives no answer within {ANSWER_SECONDS} s.")

    def _gpu_problem(self, code: int, output: str) -> str | None:
        lines = [line.strip() for line in output.splitlines() if line.strip()]
        others = [line for line in lines if not re.fullmatch(r"\d+(\.\d+)+", line)]
        count = len(lines) - len(others)
        if code or not count:
            return f"nvidia-smi fails with exit code {code}: {others[0] if others else 'it lists no GPU.'}"
        # The count that followed this boot's self-test.
        expected = int(self._context.boot_state.read("gpu-count") or count)
        self._context.boot_state.save("gpu-count", str(expected))
        return f"nvidia-smi finds {count} of the machine's {expected} GPUs." if count < expected else None


def _disk_problem(disk: Disk) -> str | None:
    full = f"The disk of {disk.folder} is full"
    if disk.free < min(LEAST_FREE_BYTES, disk.size / 20):
        return f"{full}: {disk.free // 2**20} MiB of {disk.size // 2**20} MiB are free."
    if disk.free_inodes < min(LEAST_FREE_INODES, disk.inodes / 20):
        return f"{full}: {disk.free_inodes} of its {disk.inodes} inodes are free."
    return None
