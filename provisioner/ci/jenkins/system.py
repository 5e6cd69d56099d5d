"""What Jenkins adds to a fleet."""

from collections.abc import Collection, Iterator
from ipaddress import IPv4Network
from typing import Any

from provisioner import assets, names
from provisioner.ci.jenkins.config import (
    LONGEST_SAFE_IDLE_MINUTES,
    SHORTEST_IDLE_MINUTES,
    block_of,
    idle_minutes,
)
from provisioner.ci.jenkins.controller import controller_variable
from provisioner.ci.scheduler import Scheduler
from provisioner.ci.system import CiSystem
from provisioner.contract.settings import CiSettings
from provisioner.spec.diagnostics import Problem
from provisioner.spec.load import Loaded
from provisioner.spec.models import Spec
from provisioner.toolchain.picks import Fleet


class System(CiSystem):
    summarized_fields = ("ssh_public_key", "allow_from", "controller")
    steps = ("ssh", "java")
    scheduler_hint = "Set ci.jenkins.url, or JENKINS_URL for the fleet's own controller."
    job_timeout_hint = (
        "Set job_timeout: null, and give the pipeline `options { timeout(time: 2, unit: 'HOURS') }`."
    )

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._jenkins = block_of(spec)

    def problems(self, loaded: Loaded) -> Iterator[Problem]:
        jenkins, network = self._jenkins, self.spec.network
        at = loaded.root.locate(("ci", "jenkins", "allow_from"))
        for source in jenkins.allow_from:
            if source == "0.0.0.0/32" or (not source.startswith("sg-") and IPv4Network(source).is_loopback):
                message = f"No connection reaches a worker from {source}."
                yield Problem(
                    "invalid-value", at, message, "Name the controller's address as the workers see it."
                )
        if not (jenkins.allow_from or jenkins.controller or (network and network.security_groups)):
            message = "Nothing may reach the workers' port 22, so Jenkins cannot connect."
            yield Problem(
                "jenkins-unreachable", at, message, "Add allow_from, or controller: true.", "warning"
            )
        for name in (name for name, pool in loaded.pools.items() if pool.schedule):
            at = loaded.pool_nodes[name].locate(("schedule",))
            message = "Jenkins sets the group's min and max whenever it scales, and would undo a schedule."
            hint = "Set schedule: null. Jenkins already scales an idle pool down to its min."
            yield Problem("jenkins-schedule", at, message, hint, "error", name, {"schedule": None})
        yield from _idle_problems(loaded)

    def variables(self, fleet: Fleet, baked: Collection[str]) -> dict[str, Any]:
        return {"ssh_from": sorted(self._jenkins.allow_from), "controller": controller_variable(fleet, baked)}

    def files(self) -> dict[str, bytes]:
        scripts = assets.files("worker-images/controller") if self._jenkins.controller else {}
        return {f"controller/{name}": data for name, data in scripts.items()}

    def worker_settings(self) -> CiSettings:
        return {
            "system": "jenkins",
            "steps": list(self.steps),
            "ssh_public_key": self._jenkins.ssh_public_key,
        }

    def summary(self) -> dict[str, object]:
        return {
            "allow_from": sorted(self._jenkins.allow_from),
            "jenkins_key": names.digest(self._jenkins.ssh_public_key),
            "controller": self._jenkins.controller,
        }

    def scheduler(self) -> Scheduler | None:
        # Here, so that `fleet validate` does not wait for an HTTP client to load.
        from provisioner.ci.jenkins.api import connect

        return connect(self.spec)


def _idle_problems(loaded: Loaded) -> Iterator[Problem]:
    for name, pool in loaded.pools.items():
        minutes = idle_minutes(pool)
        if SHORTEST_IDLE_MINUTES <= minutes <= LONGEST_SAFE_IDLE_MINUTES:
            continue
        at = loaded.pool_nodes[name].locate(("idle_timeout",))
        if minutes < SHORTEST_IDLE_MINUTES:
            message = "Jenkins would end workers that are still booting."
            nearest = f"{SHORTEST_IDLE_MINUTES}m"
            hint = f"Write {nearest} or more."
            yield Problem("jenkins-idle", at, message, hint, "error", name, {"idle_timeout": nearest})
        else:
            nearest = f"{LONGEST_SAFE_IDLE_MINUTES}m"
            message = (
                "Jenkins tries a worker that it has lost every 12 minutes, which restarts its idle time, "
                "so it would never end such a worker."
            )
            hint = f"Write {nearest} or less, or keep workers ready with size.spare."
            yield Problem("jenkins-idle", at, message, hint, "warning", name, {"idle_timeout": nearest})
