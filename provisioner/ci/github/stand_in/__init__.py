"""GitHub Actions in a booted sandbox: its API, its webhook, and a runner for the workers."""

import hashlib
import hmac
import json
import logging
import secrets
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from provisioner.ci import stand_in
from provisioner.ci.deployed import DeployedQueue
from provisioner.ci.github.origins import origin_of_event
from provisioner.ci.github.stand_in.events import Trigger
from provisioner.ci.github.stand_in.service import ActionsService
from provisioner.ci.github.system import block_of
from provisioner.ci.github.tracker import instance_of, runner_prefix
from provisioner.ci.sandbox_jobs import JobRequest, SandboxJob
from provisioner.contract.admission import Origin
from provisioner.toolchain.picks import Fleet

_log = logging.getLogger(__name__)
_FOLDER = "ci/github/stand_in/runner/"
_ARCHIVE = "actions-runner-stand-in.tar.gz"
# Its own, so that a real secret that the user has stored in the sandbox is neither used nor overwritten.
_TOKEN_PARAMETER, _SECRET_PARAMETER = "/fleet-sandbox/github-token", "/fleet-sandbox/webhook-secret"


def runner_archive() -> bytes:
    """The stand-in for GitHub's runner, as a .tar.gz whose bytes are always the same."""
    return stand_in.archive_of(_FOLDER, "run.sh", "bin/Runner.*", "bin/*.py")


class StandIn(stand_in.StandIn):
    def __init__(self, ground: stand_in.Ground) -> None:
        super().__init__(ground)
        self._token, self._secret, self._bucket = secrets.token_hex(20), secrets.token_hex(20), ""
        self._deliveries = ThreadPoolExecutor(1)
        self._archive = runner_archive()
        self._sha256 = hashlib.sha256(self._archive).hexdigest()
        self.service = ActionsService(self._token, self._announce, self._locate)
        self.service.url = ground.serve(self.service.app)
        download = {"download_url": f"{self.service.url}/{_ARCHIVE}", "filename": _ARCHIVE}
        self.service.downloads = [
            {"os": system, "architecture": arch, "sha256_checksum": self._sha256, **download}
            for system in ("linux", "win")
            for arch in ("x64", "arm64")
        ]

    @classmethod
    def with_defaults(cls, fleet: Fleet, job: JobRequest, project: str) -> JobRequest:
        github = block_of(fleet.spec)
        return stand_in.with_repository(job, github.repos, github.org or "", project)

    @classmethod
    def origin(cls, job: JobRequest) -> Origin:
        trigger = Trigger(job)
        return origin_of_event(trigger.event, job.repository, trigger.ref, trigger.payload())

    def redirect(self, queue: DeployedQueue, bucket: str, region: str) -> Mapping[str, Any]:
        """It has a token and a webhook, whatever the spec has."""
        self._bucket, parameters = bucket, {_TOKEN_PARAMETER: self._token, _SECRET_PARAMETER: self._secret}
        self.provide(bucket, region, self._archive, parameters)
        group = queue.settings.get("runner_group")
        self.service.groups[1:] = [{"id": 2, "name": group}] if group else []
        return {
            **queue.settings,
            "api_url": self.service.url,
            "token_parameter": _TOKEN_PARAMETER,
            "webhook_secret_parameter": _SECRET_PARAMETER,
            "app_id": None,
            "app_key_parameter": None,
        }

    def queue(self, job: SandboxJob, settings: Mapping[str, Any]) -> None:
        self.service.queue(job)

    def cancel(self, job: SandboxJob) -> None:
        self.service.cancel(job)

    def tick(self) -> None:
        self.service.end_lost_jobs()

    def _locate(self, runner: str) -> tuple[str, list[str] | None]:
        instance = instance_of(runner, runner_prefix(self._bucket)) or runner
        return instance, self.ground.command(instance)

    def _announce(self, event: dict[str, Any]) -> None:
        self._deliveries.submit(self._deliver, json.dumps(event))

    def _deliver(self, body: str) -> None:
        signature = hmac.new(self._secret.encode(), body.encode(), hashlib.sha256).hexdigest()
        headers = {"x-github-event": "workflow_job", "x-hub-signature-256": f"sha256={signature}"}
        try:
            self.ground.deliver(headers, body)
        except Exception:
            # GitHub does not try again either, and a poll finds the job.
            _log.exception("An event was not delivered.")
