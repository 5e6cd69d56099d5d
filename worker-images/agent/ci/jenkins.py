"""Authorizes the controller's key once the worker is ready, and disconnects Jenkins on a spot notice or a fault."""

from __future__ import annotations

import re

from agent.ci import CiSystem
from agent.clock import Clock, Timer
from agent.machine import Process
from provisioner.contract import keys

# A pipeline has no process here between two steps, and Jenkins can take 15 seconds to see that one has ended.
QUIET_SECONDS = 30
STEP_SCRIPT = re.compile(r'[\\/]workspace[\\/]([^\\/@"]+)[^"]*@tmp[\\/]durable-')


class RunningJob:
    """Follows the job that a worker had when a fault was found. Only its processes tell of it."""

    def __init__(self, clock: Clock) -> None:
        self._quiet = Timer(clock, QUIET_SECONDS, is_due=False)
        self._first_look = Timer(clock, QUIET_SECONDS, is_due=False)
        self._builds: set[str] = set()

    def has_ended(self, is_connected: bool, builds: list[str | None]) -> bool:
        """`builds` has the build of each of the jobs' processes, where that is known."""
        named = set(filter(None, builds))
        if not self._first_look.is_due():
            self._builds |= named
        if not builds:
            return not is_connected or self._quiet.is_due()
        self._quiet.restart()
        # With a queue there is no quiet: Jenkins would give this worker one build after another.
        return not named <= self._builds


class System(CiSystem):
    _running_job: RunningJob | None = None

    def update(self) -> None:
        if self.context.spot_deadline():
            self.context.state.save(keys.DRAIN)
        # Jenkins disconnects when the worker has left its group, which `fleet hold` does after the job.
        if self.hold.is_held():
            return
        self._leave_after_job()
        if self.health.has_left() or self.context.state.has(keys.DRAIN):
            # On a full disk the key may stay, and each new connection is ended in turn.
            try:
                self.machine.authorize("")
            finally:
                self._disconnect()
        elif self.context.is_ready() and (settings := self.machine.settings["ci"]):
            self.machine.start_ssh_server()
            self.machine.authorize(f"{settings['ssh_public_key']}\n")
        else:
            self.machine.authorize("")

    def has_job(self) -> bool:
        return bool(self._processes()[0])

    def _processes(self) -> tuple[list[Process], list[Process]]:
        """Those of Jenkins's agent, and those of jobs."""
        processes = self.machine.processes()
        agents = [each for each in processes if each.is_job_users and "-jar remoting.jar" in each.command]
        return agents, self.machine.work_of(agents, processes)

    def _disconnect(self) -> None:
        agents, jobs = self._processes()
        if jobs and not self.health.has_left():
            self.context.log.once("Spot notice", "a job is running.")
            return
        for agent in agents:
            self.machine.stop(agent)

    def _leave_after_job(self) -> None:
        """The key stays until then, since a pipeline outlives a broken connection only if Jenkins can come back."""
        if not self.health.fault() or self.health.has_left():
            self._running_job = None
            return
        self._running_job = self._running_job or RunningJob(self.context.clock)
        agents, jobs = self._processes()
        if self._running_job.has_ended(bool(agents), [*map(self._build_of, jobs)]):
            self.health.leave()

    def _build_of(self, process: Process) -> str | None:
        """Where variables cannot be read, a pipeline is known by the workspace that holds its step's script."""
        script = STEP_SCRIPT.search(process.command)
        return self.machine.variable(process, "BUILD_TAG") or (script[1] if script else None)
