"""Buildkite's agent: how it is started for its one job, and what its processes and its output say."""

from __future__ import annotations

import re
import sys
from typing import ClassVar

from agent.machine import Process
from agent.one_job import OneJobSystem
from provisioner.contract.messages import RunnerOrder

BOOTSTRAP = "buildkite_steps.py"
# The job was cancelled, or another agent has it.
NOT_TO_BE_HAD = ("Buildkite rejected the call to acquire the job", "The job is waiting for a dependency")


class System(OneJobSystem):
    runner_title = "Buildkite's agent"
    programs: ClassVar = {"linux": "buildkite-agent", "windows": "buildkite-agent.exe"}
    argument = "start"
    order_keys = ("token", "job", "queue")
    job_process = "bootstrap"
    after_spot = "Its exit status is -1, on which a step can have an automatic retry."
    is_bound = True

    def variables(self, order: RunnerOrder) -> dict[str, str]:
        """They outrank the release's own buildkite-agent.cfg. The agent takes them out of the job's environment."""
        paths = self.machine.paths
        defaults = {
            "BUILDKITE_AGENT_NAME": self.machine.identity.instance,
            # Below the agent's folder, which is on the disk for jobs.
            "BUILDKITE_BUILD_PATH": "builds",
            "BUILDKITE_PLUGINS_PATH": "plugins",
            "BUILDKITE_HOOKS_PATH": "hooks",
        }
        bootstrap = paths.bundle / "agent" / "ci" / BOOTSTRAP
        # As arguments, since a step's `env` outranks the agent's variables.
        fixed = self.hook_variables() | {
            "FLEET_STARTED_HOOK": str(paths.started_hook),
            "FLEET_COMPLETED_HOOK": str(paths.job_hook),
        }
        arguments = " ".join(f'"{name}={value}"' for name, value in fixed.items())
        return {
            **{name: value for name, value in defaults.items() if name not in self.machine.settings["env"]},
            "BUILDKITE_AGENT_TOKEN": order.config["token"],
            "BUILDKITE_AGENT_ACQUIRE_JOB": order.config["job"],
            "BUILDKITE_AGENT_QUEUE": order.config["queue"],
            "BUILDKITE_AGENT_ENDPOINT": order.config["endpoint"],
            "BUILDKITE_BOOTSTRAP_SCRIPT_PATH": f'"{sys.executable}" -I -B -X utf8 "{bootstrap}" {arguments}',
        }

    def is_job_process(self, process: Process) -> bool:
        return bool(re.search(rf' -I -B -X utf8 .*{re.escape(BOOTSTRAP)}"? "?FLEET_', process.command))

    def is_listening(self, output: str) -> bool:
        return False

    def has_taken_job(self, output: str) -> bool:
        return "Starting job " in output

    def why_runner_ended(self, output: str) -> str | None:
        if any(words in output for words in NOT_TO_BE_HAD):
            return None
        lines = [line for line in output.splitlines() if line.strip() and "Disconnect" not in line]
        return f"The agent ended without its job: {lines[-1] if lines else 'it said nothing.'}"
