"""The fleet's own Jenkins, as the variable that infra/modules/jenkins takes."""

import json
from collections.abc import Collection
from typing import Any

from provisioner import catalog
from provisioner.ci.jenkins.config import as_yaml, block_of, clouds, policy
from provisioner.cost.estimate import CONTROLLER_HOME_GB, CONTROLLER_ROOT_GB, CONTROLLER_TYPE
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
