"""Puts the agent's parts together, and runs them in rounds."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from importlib import import_module

from agent.aws import Metadata, S3Bucket
from agent.bucket import REQUEST_ERRORS, RESEND_SECONDS, Bucket
from agent.cache.service import CacheService
from agent.ci import CiSystem
from agent.clock import Clock, Timer
from agent.context import Context
from agent.health import HealthWatch
from agent.host import Hold, Host
from agent.instance_store import InstanceStore
from agent.machine import Machine
from agent.stopping import Stopping
from agent.warm_up import warm_up
from provisioner.contract import keys

READY_POLL_SECONDS = 0.05


class Agent:
    def __init__(self, machine: Machine, bucket: Bucket, clock: Clock) -> None:
        self._machine, self._clock = machine, clock
        self._context = context = Context(machine, bucket, clock)
        self._resend = Timer(clock, RESEND_SECONDS, is_due=False)
        store = InstanceStore(context)
        health, host, self._hold = HealthWatch(context, store), Host(context), Hold(context, store)
        settings, is_worker = machine.settings["ci"], machine.identity.purpose == "worker"
        system = import_module(f"agent.ci.{settings['system']}").System if settings else CiSystem
        self.ci: CiSystem = system(context, health, self._hold)
        self.round_seconds = self.ci.round_seconds if is_worker else CiSystem.round_seconds
        self.cache = CacheService(context, self.ci.cache_routes)
        # The log goes first and the CI system's report last: a worker that has left, or is done, is terminated at once.
        reports = [self._publish_status, health.publish]
        worker = [self._hold.update_deadline, self._hold.keep_reserve, health.watch, self.ci.update]
        stopping = (
            Stopping(context, store, self._hold.deadline, self.ci.has_job)
            if is_worker
            else Stopping(context, store, host.deadline, lambda: False)
        )
        stops = [stopping.read_order, stopping.warn_of_deadline, stopping.stop_if_idle]
        self._duties: list[Callable[[], None]] = {
            "worker": [
                *worker,
                *stops,
                self._flush_cache,
                *reports,
                self.ci.publish,
                self._update_held_access,
            ],
            "host": [host.update_deadline, host.update_access, *stops, health.watch, *reports],
            "builder": [host.update_deadline, self._publish_status],
        }[machine.identity.purpose]

    def run(self) -> None:
        identity, is_ready = self._machine.identity, self._context.is_ready
        # An image made from another machine starts that machine's agent, until the user data replaces it.
        if self._instance() != identity.instance:
            return
        self._context.log.write(f"The agent of the {identity.purpose} {identity.instance} starts.")
        with closing(self.cache), closing(self.ci):
            while True:
                next_round, was_ready = Timer(self._clock, self.round_seconds, is_due=False), is_ready()
                self.cache.listen()
                self.run_round()
                while not next_round.is_due() and is_ready() == was_ready:
                    self._clock.sleep(self.round_seconds / 4 if was_ready else READY_POLL_SECONDS)

    def run_round(self) -> None:
        """Duties are idempotent, so one that fails is simply retried at the next round."""
        for duty in self._duties:
            try:
                duty()
            except Exception as error:
                self._context.log.once(duty.__qualname__, str(error))

    def _instance(self) -> str:
        """Waits for an answer, since the agent can start before the network is up."""
        while True:
            try:
                return self._machine.metadata("instance-id")
            except REQUEST_ERRORS as error:
                self._context.log.once("The instance metadata service does not answer", str(error))
                self._clock.sleep(5)

    def _flush_cache(self) -> None:
        self.cache.flush_after_job(self.ci.has_job)

    def _update_held_access(self) -> None:
        self._hold.update_access(self.ci.has_job)

    def _publish_status(self) -> None:
        """Sends the bootstrap's last status until it has arrived, and again so that an emptied bucket heals."""
        paths, log, mailbox = self._machine.paths, self._context.log, self._context.mailbox
        # Until then the log and the status are the bootstrap's to send, or an earlier boot's.
        if not paths.boot_ended.exists():
            return
        send_status = paths.status_unsent.exists() or (self._resend.is_due() and not self.ci.has_report())
        # The log goes first, so that whoever sees the last status finds the whole log.
        if send_status or log.has_unsent():
            log.send(lambda text: mailbox.upload(keys.LOG, text))
        if send_status:
            mailbox.upload(keys.STATUS, paths.status.read_bytes().decode())
            paths.status_unsent.unlink(missing_ok=True)
            self._resend.restart()


def keep_running(make_agent: Callable[[], Agent], machine: Machine, clock: Clock) -> None:
    """Windows neither restarts a task that has failed nor keeps its output, and a job can use up the memory."""
    while True:
        try:
            return make_agent().run()
        except Exception:
            with suppress(OSError, MemoryError):
                machine.log(machine.log_line(traceback.format_exc()))
        clock.sleep(5)


def main(machine: Machine) -> None:
    def make_agent() -> Agent:
        return Agent(machine, S3Bucket(Metadata(), machine.identity.region, machine.identity.bucket), Clock())

    if sys.argv[1:] == ["prepare-image"]:
        make_agent().ci.prepare_image()
    elif sys.argv[1:2] == ["warm-up"]:
        print(warm_up(machine, Clock(), sys.argv[2:]))
    else:
        keep_running(make_agent, machine, Clock())
