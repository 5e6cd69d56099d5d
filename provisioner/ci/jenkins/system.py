"""What Jenkins adds to a fleet."""

import json
from collections.abc import Collection, Iterator
from ipaddress import IPv4Network
from typing import Any

from provisioner import assets, catalog, names
from provisioner.ci.jenkins.config import (
    LONGEST_SAFE_IDLE_MINUTES,
    SHORTEST_IDLE_MINUTES,
    as_yaml,
    block_of,
    clouds,
    idle_minutes,
    policy,
)
from provisioner.ci.scheduler import Scheduler
from provisioner.ci.system import CiSystem
from provisioner.contract.settings import CiSettings
from provisioner.cost.estimate import CONTROLLER_HOME_GB, CONTROLLER_ROOT_GB, CONTROLLER_TYPE
from provisioner.spec.diagnostics import Problem
from provisioner.spec.load import Loaded
from provisioner.spec.models import Spec
from provisioner.toolchain.picks import Fleet

_SYSTEM = "ubuntu-24.04"
_VERSION = "2.580.1"
_MANAGER_VERSION = "2.15.0"
_DOWNLOADS = {
    "war": {
        "version": _VERSION,
        "url": f"https://get.jenkins.io/war-stable/{_VERSION}/jenkins.war",
        "sha256": "393bf2476352dd726519fd1f92ce66eac7d23c0936e6967420b717060c4c40d0",
    },
    "plugin_manager": {
        "url": "https://github.com/jenkinsci/plugin-installation-manager-tool/releases/download/"
        f"{_MANAGER_VERSION}/jenkins-plugin-manager-{_MANAGER_VERSION}.jar",
        "sha256": "a86853ec2e2933f37a4b471ba65099b61e03c87a80c2ef8fe2315eb135672d43",
    },
}
# All but ec2-fleet are one set that jenkinsci/bom tests together (commit d2cd31e).
_PLUGINS = (
    "configuration-as-code:2117.vc05a_0b_e6b_f4e",
    "credentials:1511.v2e3cb_0008ef0",
    "ec2-fleet:4.3.0.549.vf2a_da_a_d19b_5e",
    "git:5.10.1",
    "pipeline-model-definition:2.2293.v6e7193cec599",
    "ssh-credentials:372.va_250881b_08cd",
    "ssh-slaves:3.1097.v868116049892",
    "workflow-basic-steps:1098.v808b_fd7f8cf4",
    "workflow-durable-task-step:1479.v56e587f413a_7",
)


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


def controller_variable(fleet: Fleet, baked: Collection[str] = ()) -> dict[str, Any] | None:
    jenkins = block_of(fleet.spec)
    if not (key := jenkins.credential(fleet.spec.name)):
        return None
    settings = {
        **_DOWNLOADS,
        "plugins": _PLUGINS,
        "key_parameter": key.parameter,
        "credentials_id": jenkins.credentials_id,
        "configuration": as_yaml(_configuration(fleet, baked)),
    }
    return {
        "image": catalog.load().systems[_SYSTEM].image_parameters["x86_64"],
        "instance_type": CONTROLLER_TYPE,
        "root_gb": CONTROLLER_ROOT_GB,
        "home_gb": CONTROLLER_HOME_GB,
        "key_parameter": key.parameter,
        "plugin_policy": json.dumps(policy(fleet.spec)),
        "settings": json.dumps(settings, indent=2),
    }


def _configuration(fleet: Fleet, baked: Collection[str]) -> dict[str, Any]:
    """worker-images/controller makes the password, and stores the key as a credential."""
    admin = {"id": "admin", "password": "${trim:${readFile:/var/lib/jenkins/admin-password}}"}
    return {
        "jenkins": {
            # A job on the controller could read the key and use the role.
            "numExecutors": 0,
            "slaveAgentPort": -1,
            "securityRealm": {"local": {"allowsSignup": False, "users": [admin]}},
            "authorizationStrategy": {"loggedInUsersCanDoAnything": {"allowAnonymousRead": False}},
            "clouds": clouds(fleet, baked),
        }
    }
