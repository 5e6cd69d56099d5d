"""Runs a CI system's runner for one job, and reports its state: waiting, idle, busy, done.

The state is on the disk, so a restart never starts a second runner.
"""

from __future__ import annotations

import hashlib
import json
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from agent.bucket import REQUEST_ERRORS
from agent.cache.s3 import S3Client
from agent.cache.server import Request, Response, Route
from agent.ci import CiSystem
from agent.clock import Timer
from agent.context import Context
from agent.grants import START_PATH
from agent.health import HealthWatch
from agent.host import Hold
from agent.machine import RUNNER_ARGUMENT, Process
from agent.report.reporter import REPORT_PATH, Reporter
from agent.runner_files import Release, RunnerFiles
from provisioner.contract import keys
from provisioner.contract.caches import JobStart
from provisioner.contract.messages import JobState, JobStatus, Refusal, RunnerOrder, UnreadableMessageError

POWER_OFF_DELAY_SECONDS = 300
HEARTBEAT_POLL_SECONDS = 300
# No job waits for a reconciler whose heartbeat is older.
ALIVE_SECONDS = 300
# How long a silent reconciler is waited for. A runner that listens can still get a job, and a boot can still end.
ORDER_PATIENCE_SECONDS = 1800
PATIENCE_SECONDS = 7200
IDLE_DRAIN_POLL_SECONDS = 15
# A runner that listens may be given other labels for a job that is waiting.
IDLE_ORDER_POLL_SECONDS = 2
# It can end at the loss of its registration, a moment before its new order is there.
NEW_ORDER_SECONDS = 5
# How long a runner may hold a job without the job's process, before or after it.
WEDGED_SECONDS = 300
# A job is ended this long before AWS takes the machine, and its process is killed if that takes too long.
SPOT_MARGIN_SECONDS = 40
ENDING_SECONDS = 30
REFUSAL_BYTES = 2**16
SPOT_REASON = "AWS took this spot machine back, so the job was ended."


def _digest(order: RunnerOrder) -> str:
    return hashlib.sha256(order.as_json().encode()).hexdigest()


class Heartbeat:
    """Tells how long the reconciler has been silent. It goes by changes, so no clocks need agree."""

    def __init__(self, context: Context) -> None:
        self._context, self._poll = context, Timer(context.clock, HEARTBEAT_POLL_SECONDS)
        self._beat: str | None = None
        self._changed = self._confirmed = 0.0

    def silent_seconds(self) -> float:
        # One that is missing or unreadable says nothing.
        if self._poll.take():
            with suppress(*REQUEST_ERRORS):
                beat = self._context.mailbox.read_object(keys.HEARTBEAT)
                self._confirmed = self._context.clock.monotonic()
                if beat is None or beat != self._beat:
                    self._beat, self._changed = beat, self._confirmed
        return self._confirmed - self._changed

    def is_recent(self) -> bool:
        """Asks now, and goes by this machine's clock. A wrong answer costs only a wait, or its lack."""
        with suppress(*REQUEST_ERRORS, ValueError):
            beat = self._context.mailbox.read_object(keys.HEARTBEAT)
            return self._context.clock.now() - float(beat or 0) < ALIVE_SECONDS
        return False


class OneJobSystem(CiSystem, ABC):
    round_seconds = 1
    runner_title: str
    programs: ClassVar[Mapping[str, str]]  # by OS, in the runner's folder
    launchers: ClassVar[Mapping[str, str]] = {}  # by OS, a script of the bundle that starts that program
    argument = ""  # one word, with which the program is started
    order_keys: Sequence[str]  # those of an order's `config` that the runner needs
    job_process: str  # the program that the runner starts for its job, and whose children are the job's steps
    secret_files: Sequence[str] = ()  # in the runner's folder
    after_spot = ""  # what becomes of a job whose machine AWS has taken back
    # The runner is started for one certain job, which it may have at any moment, and ends by itself if it gets none.
    is_bound = False

    def __init__(self, context: Context, health: HealthWatch, hold: Hold) -> None:
        super().__init__(context, health, hold)
        self._state, self._log, self._clock = context.state, context.log, context.clock
        self._program = self.programs[self.machine.system]
        self._files = RunnerFiles(context, self.runner_title, self._program)
        self._heartbeat, self._reporter = Heartbeat(context), Reporter(context)
        self._drain_poll = Timer(context.clock, IDLE_DRAIN_POLL_SECONDS)
        self._order_poll = Timer(context.clock, IDLE_ORDER_POLL_SECONDS)
        self._ended: Timer | None = None
        self._wedged = Timer(context.clock, WEDGED_SECONDS, is_due=False)
        self._ending: Timer | None = None
        self._was_ready = False

    @abstractmethod
    def variables(self, order: RunnerOrder) -> dict[str, str]:
        """Those that give the runner its secret, and have it run the two hooks of `paths` around its job."""

    @abstractmethod
    def is_listening(self, output: str) -> bool: ...

    @abstractmethod
    def has_taken_job(self, output: str) -> bool: ...

    @abstractmethod
    def why_runner_ended(self, output: str) -> str | None:
        """For a runner that took no job. None if the machine was shut down under it."""

    def hook_variables(self) -> dict[str, str]:
        host, port = self.machine.cache_addresses()[0]
        return {
            "FLEET_START_URL": f"http://{host}:{port}{START_PATH}",
            "FLEET_REPORT_URL": f"http://{host}:{port}{REPORT_PATH}",
            "FLEET_PYTHON": sys.executable,
            "FLEET_REFUSAL_FILE": str(self.machine.paths.refusal),
            "FLEET_END_REASON_FILE": str(self.machine.paths.end_reason),
        }

    def is_job_process(self, process: Process) -> bool:
        return process.name == self.job_process

    def update(self) -> None:
        job = self._job()
        if job and job.state == "done":
            if not self.hold.is_held():
                self.hold.read_order()
            # The reconciler should have terminated this worker long ago.
            if not self.hold.is_held() and self._seconds_in_state() >= POWER_OFF_DELAY_SECONDS:
                self.machine.power_off()
        elif self._state.has("runner"):
            self._was_ready = True
            self._watch_runner(was_busy=bool(job and job.state == "busy"))
            # Last, so that no fault of the report keeps the agent from its job.
            if (job := self._job()) and job.state == "busy":
                self._reporter.follow(job.since or self._clock.now())
        elif self.context.is_ready():
            self._wait_for_order()
        else:
            self._was_ready = False
            if self._heartbeat.silent_seconds() >= PATIENCE_SECONDS:
                self._set_state("done")
            elif self.machine.paths.can_unpack.exists():
                self._files.unpack_ahead()

    def has_job(self) -> bool:
        return self._state.has("runner") and not ((job := self._job()) and job.state == "done")

    def has_report(self) -> bool:
        # A `waiting` left from the last boot is not reported.
        return (job := self._job()) is not None and (job.state != "waiting" or self._was_ready)

    def publish(self) -> None:
        if self.has_report() and (job := self._job()):
            report = replace(job, has_fault=bool(self.health.fault()))
            self.context.mailbox.publish_change(keys.JOB, report.as_json())

    def cache_routes(self, s3: S3Client) -> dict[str, Route]:
        return {START_PATH: self._answer_start, REPORT_PATH: self._reporter.answer}

    def close(self) -> None:
        self._reporter.close()

    def _answer_start(self, request: Request) -> Response:
        # A job can be over before a round has seen it.
        self._reporter.begin(self._clock.now())
        grants = self.context.grants
        grants.expect(JobStart.parse(request.read(2**12)), should_wait=self._heartbeat.is_recent())
        if (grant := grants.current()) and grant.scratch:
            return Response(200, f"s3://{self.machine.identity.bucket}/{grant.scratch}".encode())
        return Response(503, b"the fleet's reconciler has not answered. `fleet status` says why.")

    def prepare_image(self) -> None:
        self._files.unpack_current(print)

    def _job(self) -> JobStatus | None:
        text = self._state.read(keys.JOB)
        return JobStatus.parse(text) if text else None

    def _seconds_in_state(self) -> int:
        job = self._job()
        return int(self._clock.now()) - job.since if job and job.since else 0

    def _set_state(
        self, state: JobState, error: str | None = None, renew: bool = False, refusal: Refusal | None = None
    ) -> None:
        before, use = self._job(), None
        if state == "done":
            use = self._reporter.finish()
            self.health.leave()
        if renew or not before or before.state != state:
            job = JobStatus(state, int(self._clock.now()), error, bool(before and before.interrupted))
            self._state.save(keys.JOB, replace(job, refusal=refusal, use=None if refusal else use).as_json())
            self._log.write(f"The job's state is {state}. {error or ''}")

    def _is_draining(self, ask_inbox: bool) -> bool:
        if not self._state.has(keys.DRAIN) and (
            self.context.spot_deadline()
            or (ask_inbox and self.context.mailbox.read_inbox(keys.DRAIN) is not None)
        ):
            self._state.save(keys.DRAIN)
        return self._state.has(keys.DRAIN) or self.hold.is_held() or bool(self.health.fault())

    def _drain_if_unattended(self, seconds: int) -> None:
        if not self._state.has(keys.DRAIN) and self._heartbeat.silent_seconds() >= seconds:
            self._log.to_bucket(
                f"The reconciler has been silent for {seconds // 60} minutes, so this worker leaves."
            )
            self._state.save(keys.DRAIN)

    def _wait_for_order(self) -> None:
        self._set_state("waiting", renew=not self._was_ready)
        self._was_ready = True
        self._drain_if_unattended(ORDER_PATIENCE_SECONDS)
        if self._is_draining(ask_inbox=True):
            self._set_state("done")
        # Read at every round, also while the runner is being unpacked: a newer order may have replaced it.
        elif (text := self.context.mailbox.read_inbox(keys.ORDER)) is None:
            self._files.unpack_ahead()
        else:
            try:
                order = self._parse_order(text)
                if self._files.prepare(Release(order.url.strip(), order.sha256.lower())):
                    self._files.move_into_place()
                    self._start_runner(order)
            except Exception as error:
                self._set_state("done", str(error))

    def _parse_order(self, text: str) -> RunnerOrder:
        with suppress(UnreadableMessageError):
            order = RunnerOrder.parse(text)
            if all(re.fullmatch(r"[A-Za-z0-9+/=_.-]+", order.config.get(key, "")) for key in self.order_keys):
                return order
        raise ValueError(
            f"{keys.ORDER} is not JSON with a url, a sha256 and a {' and a '.join(self.order_keys)}."
        )

    def _start_runner(self, order: RunnerOrder) -> None:
        machine, self._ended = self.machine, None
        machine.paths.end_reason.unlink(missing_ok=True)
        # No runner starts unless the disk has this.
        started = {"job_seconds": order.job_seconds, "order": _digest(order)}
        machine.write(machine.state_file("runner"), json.dumps(started))
        for_hooks = self.hook_variables() | {RUNNER_ARGUMENT: self.argument}
        launcher = self.launchers.get(machine.system)
        program = str(machine.paths.bundle / launcher) if launcher else self._program
        machine.start_runner(program, self.variables(order) | self._machine_variables() | for_hooks)

    def _machine_variables(self) -> dict[str, str]:
        """Those that only the machine can tell. The pool's `env` overrides them."""
        machine, settings = self.machine, self.machine.settings
        # The name of the fleet's bucket ends so.
        account = machine.identity.bucket.rpartition("-")[2]
        found = {
            name: value.replace("@ACCOUNT@", account) for name, value in settings["account_variables"].items()
        }
        if settings["ci"]:
            found |= {
                name: machine.metadata(at)
                for name, at in settings["ci"].get("metadata_variables", {}).items()
            }
        return {name: value for name, value in found.items() if name not in settings["env"]}

    def _replacing_order(self) -> RunnerOrder | None:
        """The order in the inbox, if it replaces the one with which the runner was started."""
        with suppress(ValueError, *REQUEST_ERRORS):
            order = self._parse_order(self.context.mailbox.read_inbox(keys.ORDER) or "")
            if order.replaces and _digest(order) != json.loads(self._state.read("runner") or "{}").get(
                "order"
            ):
                return order
        return None

    def _start_runner_again(self, order: RunnerOrder) -> None:
        self._log.write("The runner is started again, with a new registration.")
        try:
            self.machine.stop_runner(self.secret_files)
            self._start_runner(order)
        except Exception as error:
            self._set_state("done", str(error))

    def _has_waited_for_order(self) -> bool:
        self._ended = self._ended or Timer(self._clock, NEW_ORDER_SECONDS, is_due=False)
        return self._ended.is_due()

    def _stop_runner(self, error: str | None = None) -> None:
        self.machine.stop_runner(self.secret_files)
        if refusal := self._refusal():
            self._log.to_bucket(f"{refusal.reason} {refusal.url}")
        self._set_state("done", error, refusal=refusal)

    def _refusal(self) -> Refusal | None:
        """A job that was admitted can put anything in that place, such as a pipe."""
        file = self.machine.paths.refusal
        with suppress(OSError, UnreadableMessageError):
            if file.is_file():
                with file.open("rb") as stream:
                    return Refusal.parse(stream.read(REFUSAL_BYTES))
        return None

    def _watch_runner(self, was_busy: bool) -> None:
        if not was_busy:
            self._wedged.restart()
            self._drain_if_unattended(PATIENCE_SECONDS)
        # S3 can be slow, so ask it first: the runner's state must be fresh when it is stopped.
        is_draining = self._is_draining(ask_inbox=not was_busy and self._drain_poll.take())
        may_be_replaced = not (was_busy or self.is_bound)
        order = self._replacing_order() if may_be_replaced and self._order_poll.take() else None
        is_active, processes = self.machine.runner_is_active(), self.machine.processes()
        job = next((each for each in processes if each.is_job_users and self.is_job_process(each)), None)
        # Only until there is a job, which may lock the file or make it huge.
        output = "" if job or was_busy else self.machine.runner_output()
        # A runner owns a job from before it starts the job's process until it has reported the result.
        took_job = job or was_busy or self.has_taken_job(output)
        is_over = took_job or is_draining
        if order and not is_over:
            self._start_runner_again(order)
        elif not is_active and not job:
            why = None if is_over else self.why_runner_ended(output)
            if not why or self._has_waited_for_order():
                self._stop_runner(why)
        elif took_job:
            self._watch_job(job, processes)
        elif is_draining and not self.is_bound:
            self._stop_runner()
        elif self.is_listening(output):
            self._set_state("idle")

    def _watch_job(self, process: Process | None, processes: list[Process]) -> None:
        self._set_state("busy")
        if self.context.spot_deadline() and (job := self._job()) and not job.interrupted:
            self._state.save(keys.JOB, replace(job, interrupted=True).as_json())
            self._log.to_bucket("AWS has given notice that it takes this spot machine back.")
        if process:
            self._wedged.restart()
            if reason := self._reason_to_end_job():
                self._end_job(reason, process, processes)
        elif self._wedged.is_due():
            self._log.to_bucket(
                f"{self.runner_title} has held a job for {WEDGED_SECONDS // 60} minutes with no "
                f"{self.job_process}, so it is stopped. A full disk can cause this."
            )
            self._stop_runner()

    def _reason_to_end_job(self) -> str | None:
        deadline = self.context.spot_deadline()
        limit = json.loads(self._state.read("runner") or "{}").get("job_seconds")
        if deadline and self._clock.now() >= deadline - SPOT_MARGIN_SECONDS:
            return f"{SPOT_REASON} {self.after_spot}".rstrip()
        if limit and self._seconds_in_state() > limit:
            length = f"{limit // 60} minutes" if limit > 60 and limit % 60 == 0 else f"{limit} seconds"
            return f"fleet ended this job after {length}, the job_timeout of its pool."
        return None

    def _end_job(self, reason: str, job: Process, processes: list[Process]) -> None:
        """Ends a job so that it fails at its CI system, and its own log says why.

        A runner that is told to shut down skips every later step and hook. So the steps are killed instead, at
        every round since a failed one can have successors, and the hook gives the reason.
        """
        paths = self.machine.paths
        if not self._ending:
            self._ending = Timer(self._clock, ENDING_SECONDS, is_due=False)
            self._log.to_bucket(reason)
            with suppress(OSError):  # on a full disk the job fails all the same
                self.machine.write(paths.end_reason, reason)
        if self._ending.take():
            # Not the runner, which can then still report that the job has failed.
            self._log.to_bucket(
                f"The job has not ended within {ENDING_SECONDS} s, so its {job.name} is stopped."
            )
            self.machine.kill_tree(job)
            return
        for each in processes:
            # A child that still has its parent's command line is about to become a step, or a hook. Were the first
            # hook killed, a job that it refuses would go on.
            if (
                each.parent == job.id
                and each.command not in ("", job.command)
                and not any(str(hook) in each.command for hook in (paths.started_hook, paths.job_hook))
            ):
                self.machine.kill_tree(each)
