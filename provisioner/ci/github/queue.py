"""What the reconciler's function needs of GitHub."""

from typing import Any

from provisioner.aws.connection import FleetClients
from provisioner.ci.deployed import DeployedQueue
from provisioner.ci.github import webhook
from provisioner.ci.github.session import GitHubSession
from provisioner.ci.github.settings import Settings
from provisioner.contract.fields import from_known_keys


class Queue(DeployedQueue):
    answer = staticmethod(webhook.answer)

    def open(self, clients: FleetClients, ssm: Any) -> GitHubSession:
        return GitHubSession(clients, ssm, from_known_keys(Settings, self.settings))
