"""What the reconciler's function needs of GitHub: its queue, and the answer to a workflow_job event."""

import base64
import hashlib
import hmac
import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from provisioner.aws.connection import FleetClients
from provisioner.bucket.events import post_event
from provisioner.bucket.lease import is_leased
from provisioner.ci.deployed import DeployedQueue, reply
from provisioner.ci.github.session import GitHubSession
from provisioner.ci.github.settings import Settings
from provisioner.ci.github.tracker import TrackedJob, runner_prefix
from provisioner.contract.fields import from_known_keys

_log = logging.getLogger(__name__)


def answer(
    request: Mapping[str, Any], secret: str, clients: FleetClients, start: Callable[[float], None], now: float
) -> dict[str, Any]:
    """Checks a delivery and stores its job. Calls `start` with the time, unless passes are being made already.

    GitHub waits only 10 s for an answer. `request` is a function URL's event, whose headers are in lower case.
    """
    headers, text = request.get("headers", {}), request.get("body", "")
    body = base64.b64decode(text) if request.get("isBase64Encoded") else text.encode()
    expected = f"sha256={hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}"
    given = headers.get("x-hub-signature-256", "")
    if not secret or not hmac.compare_digest(expected.encode(), given.encode()):
        return reply(401, "The signature is wrong.")
    try:
        event = json.loads(body)
    except ValueError:
        return reply(415, "Set the webhook's content type to application/json.")
    if headers.get("x-github-event") != "workflow_job":
        return reply(200, "Nothing to do.")
    try:
        job = TrackedJob.from_api(
            event["workflow_job"], event["repository"]["full_name"], runner_prefix(clients.bucket)
        )
    except (KeyError, TypeError, ValueError):
        # A poll finds the job all the same.
        _log.warning("A workflow_job event does not describe its job.")
    else:
        post_event(clients, asdict(replace(job, seen=now)), now)
    if not is_leased(clients, now):
        start(now)
    return reply(202, "A pass is starting.")


class Queue(DeployedQueue):
    answer = staticmethod(answer)

    def open(self, clients: FleetClients, ssm: Any) -> GitHubSession:
        return GitHubSession(clients, ssm, from_known_keys(Settings, self.settings))
