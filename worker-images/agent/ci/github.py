"""GitHub's runner: how it is started, and what its processes and its output say."""

from __future__ import annotations

import re
from typing import ClassVar

from agent.cache.s3 import S3Client
from agent.cache.server import Route
from agent.ci import github_cache
from agent.one_job import OneJobSystem
from provisioner.contract.messages import RunnerOrder

# The runner runs these first and last in every job.
STARTED_HOOK, COMPLETED_HOOK = "ACTIONS_RUNNER_HOOK_JOB_STARTED", "ACTIONS_RUNNER_HOOK_JOB_COMPLETED"
LISTENING = ": Listening for Jobs"
# run.sh and run.cmd end every run with lines of their own, which do not say why. run.cmd's are in quotes.
WRAPPER_LINE = re.compile('"|Runner listener exit|Exiting runner|Restarting runner')


class System(OneJobSystem):
    runner_title = "GitHub's runner"
    # They start the listener again after a self-update.
    programs: ClassVar = {"linux": "run.sh", "windows": "run.cmd"}
    launchers: ClassVar = {"windows": "job/github-runner.cmd"}
    order_keys = ("jitconfig",)
    job_process = "Runner.Worker"
    after_spot = "fleet runs the job again once, when the rest of its run has ended."
    # The listener unpacks its configuration into these, and removes them only after a job.
    # It writes the last two when GitHub refreshes that, and would prefer them to a new registration.
    secret_files = (
        *(".runner", ".credentials", ".credentials_rsaparams"),
        *(".runner_migrated", ".credentials_migrated"),
    )

    def variables(self, order: RunnerOrder) -> dict[str, str]:
        return {
            # The listener takes it out of its environment, so the job does not inherit it.
            "ACTIONS_RUNNER_INPUT_JITCONFIG": order.config["jitconfig"],
            STARTED_HOOK: str(self.machine.paths.started_hook),
            "FLEET_POOL_STARTED_HOOK": self.machine.settings["env"].get(STARTED_HOOK, ""),
            COMPLETED_HOOK: str(self.machine.paths.job_hook),
            "FLEET_POOL_HOOK": self.machine.settings["env"].get(COMPLETED_HOOK, ""),
            **(github_cache.runner_variables(self.machine) if self._serves_actions_cache() else {}),
        }

    def cache_routes(self, s3: S3Client) -> dict[str, Route]:
        own = github_cache.routes(self.context, s3) if self._serves_actions_cache() else {}
        return super().cache_routes(s3) | own

    def _serves_actions_cache(self) -> bool:
        settings = self.machine.settings["ci"]
        return bool(settings and settings.get("actions_cache"))

    def is_listening(self, output: str) -> bool:
        return LISTENING in output

    def has_taken_job(self, output: str) -> bool:
        return ": Running job: " in output

    def why_runner_ended(self, output: str) -> str | None:
        lines = [line for line in output.splitlines() if line.strip() and not WRAPPER_LINE.match(line)]
        if LISTENING not in output:
            return f"The runner ended before it listened: {lines[-1] if lines else 'it said nothing.'}"
        # GitHub turns a runner that is too old away only once it listens.
        was_shut_down = lines[-1].endswith((LISTENING, "Exiting..."))
        return None if was_shut_down else f"The runner stopped listening: {lines[-1]}"
