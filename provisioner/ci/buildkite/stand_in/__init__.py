"""Buildkite in a booted sandbox: its Stacks API, and an agent for the workers. The agent's protocol is our own."""

import hashlib
import secrets
import threading
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from flask import Flask, abort, request
from flask.typing import ResponseReturnValue

from provisioner.ci import stand_in
from provisioner.ci.buildkite.origins import origin_of
from provisioner.ci.buildkite.releases import CHECKSUMS, Platform
from provisioner.ci.buildkite.stand_in.builds import branch_of, pipeline_of, variables_of
from provisioner.ci.buildkite.stand_in.stacks import ApiError, Job, Record, Stacks
from provisioner.ci.deployed import DeployedQueue
from provisioner.ci.sandbox_jobs import JobEvent, JobRequest, SandboxJob
from provisioner.contract.admission import Origin
from provisioner.errors import FleetError
from provisioner.toolchain.picks import Fleet

# Its own, so that a real token that the user has stored in the sandbox is neither used nor overwritten.
_TOKEN_PARAMETER = "/fleet-sandbox/buildkite-token"
# Buildkite waits about three minutes for an agent that has gone silent.
_LOST_SECONDS = 90


@dataclass
class _Run:
    """A job that an agent has."""

    job: Job
    instance: str
    last_heard: float


class StandIn(stand_in.StandIn):
    def __init__(self, ground: stand_in.Ground) -> None:
        super().__init__(ground)
        self.stacks, self._lock = Stacks(f"bkct_{secrets.token_hex(20)}", time.time), threading.RLock()
        self.stacks.on_finish = lambda job: self._end(job, job.exit_status or 0, job.detail)
        self.annotations: dict[str, str] = {}  # by job
        self._open: dict[str, SandboxJob] = {}
        self._runs: dict[str, _Run] = {}  # by the job's own token
        self._archive = stand_in.archive_of("ci/buildkite/stand_in/agent/", "buildkite-agent", "*.py")
        app = Flask(__name__)
        app.get(f"/releases/{CHECKSUMS}")(self._checksums)
        app.post("/v3/agent/acquire")(self._acquire)
        app.post("/v3/agent/<action>")(self._serve_job)
        app.route("/v3/<path:_>", methods=["GET", "POST", "PUT"])(self._serve_stack)
        self._url = ground.serve(app)

    @classmethod
    def with_defaults(cls, fleet: Fleet, job: JobRequest, project: str) -> JobRequest:
        if len(job.labels) > 1:
            raise FleetError(
                "A Buildkite job is in one queue.", "Give one label: a pool's name, or one of its labels."
            )
        admitted = [name for pool in fleet.pools.values() for name in pool.spec.admit.repos or ()]
        return stand_in.with_repository(job, admitted, "sandbox", project)

    @classmethod
    def origin(cls, job: JobRequest) -> Origin:
        return origin_of(variables_of(job, 1), branch_of(job), pipeline_of(job), {})

    def redirect(self, queue: DeployedQueue, bucket: str, region: str) -> Mapping[str, Any]:
        """Its cluster has every queue that the pools name."""
        self.provide(bucket, region, self._archive, {_TOKEN_PARAMETER: self.stacks.token})
        with self._lock:
            self.stacks.queues = {key: False for keys in queue.settings["queues"].values() for key in keys}
        addresses = {"api_url": f"{self._url}/v3", "releases_url": f"{self._url}/releases"}
        return {**queue.settings, **addresses, "token_parameter": _TOKEN_PARAMETER}

    def queue(self, job: SandboxJob, settings: Mapping[str, Any]) -> None:
        asked = job.request
        with self._lock:
            key = next(
                (key for key in self.stacks.queues if key.lower() == asked.labels[0].lower()), asked.labels[0]
            )
            number = asked.run or len(self.stacks.jobs) + 1
            build = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{asked.repository}/{asked.run or uuid.uuid4()}"))
            variables = variables_of(asked, number)
            added = self.stacks.schedule(
                key, variables, branch=branch_of(asked), pipeline=pipeline_of(asked), build=build
            )
            self._open[added.id] = job

    def cancel(self, job: SandboxJob) -> None:
        with self._lock:
            for each in [self.stacks.jobs[id] for id, other in self._open.items() if other is job]:
                self.stacks.cancel(each)
                if each.state == "canceled":
                    self._end(each, 1)

    def tick(self) -> None:
        for run in list(self._runs.values()):
            if not self.ground.command(run.instance):
                self._end(run.job, -1, f"{run.instance} was shut down during the job.")
            elif time.monotonic() - run.last_heard > _LOST_SECONDS:
                self._end(run.job, -1, "The agent was lost.")

    def _end(self, job: Job, exit_status: int, why: str = "") -> None:
        with self._lock:
            if job.state in ("running", "canceling"):
                self.stacks.end(job, exit_status)
            self._runs = {token: run for token, run in self._runs.items() if run.job is not job}
            if ended := self._open.pop(job.id, None):
                ended.end(exit_status % 256, why)

    def _checksums(self) -> str:
        sha256 = hashlib.sha256(self._archive).hexdigest()
        platforms = Platform("linux", "x86_64"), Platform("linux", "arm64"), Platform("windows", "x86_64")
        return "".join(f"{sha256}  {each.file}\n" for each in platforms)

    def _serve_stack(self, _: str) -> ResponseReturnValue:
        target, body = request.full_path.removeprefix("/v3"), request.get_json(silent=True)
        with self._lock:
            answer = self.stacks.answer(
                request.method, target, request.headers.get("Authorization", ""), body
            )
        return answer.body, answer.status, answer.headers

    def _acquire(self) -> ResponseReturnValue:
        given, token = request.get_json(), secrets.token_hex(20)
        with self._lock:
            try:
                job = self.stacks.acquire(_presented_token(), given["job"])
            except ApiError as error:
                return {"message": str(error)}, error.status
            self._runs[token] = _Run(job, given["name"], time.monotonic())
            self._open[job.id].tell(JobEvent("started", given["name"]))
        return {"token": token, "env": job.env}

    def _serve_job(self, action: str) -> Record:
        run, given = self._runs.get(_presented_token()) or abort(401), request.get_json()
        run.last_heard, followed = time.monotonic(), self._open.get(run.job.id) or abort(401)
        match action:
            case "log" | "output":
                followed.tell(JobEvent("log" if action == "log" else "output", given["data"]))
            case "checkout":
                followed.tell(
                    JobEvent("checkout", given["folder"], self.ground.command(run.instance) or abort(409))
                )
            case "tree":
                return {"is_there": followed.has_tree.wait(1)}
            case "annotate":
                self.annotations[run.job.id] = given["body"]
            case "finish":
                self._end(run.job, given["exit_status"])
        return {"state": run.job.state}


def _presented_token() -> str:
    return request.headers.get("Authorization", "").removeprefix("Token ")
