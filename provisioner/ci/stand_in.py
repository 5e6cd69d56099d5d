"""What a CI system's stand-in must do in a booted sandbox."""

import gzip
import hashlib
import io
import re
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol
from wsgiref.types import WSGIApplication

from provisioner import assets
from provisioner.ci import registry
from provisioner.ci.deployed import DeployedQueue
from provisioner.ci.sandbox_jobs import JobRequest, SandboxJob
from provisioner.ci.scheduler import Scheduler
from provisioner.contract import keys
from provisioner.contract.admission import Origin
from provisioner.errors import FleetError
from provisioner.spec.ci.block import repository_name
from provisioner.spec.values import InvalidValueError
from provisioner.toolchain.picks import Fleet


class Ground(Protocol):
    """What a booted sandbox gives a stand-in."""

    def serve(self, application: WSGIApplication) -> str:
        """Gives its address, which is the same for the reconciler and for the workers."""

    def client(self, service: str, region: str) -> Any: ...

    def deliver(self, headers: dict[str, str], body: str) -> None:
        """Calls the reconciler's webhook."""

    def command(self, instance: str) -> list[str] | None:
        """What runs a program there as the job's user, with its stdin. None unless the instance is running."""


class StandIn(ABC):
    """One serves a sandbox for as long as that lives. Its methods are called from several threads."""

    # Its nodes, if it scales the pools itself.
    scheduler: Scheduler | None = None

    def __init__(self, ground: Ground) -> None:
        self.ground = ground

    @classmethod
    def with_defaults(cls, fleet: Fleet, job: JobRequest, project: str) -> JobRequest:
        """Fills in what the user left out. `project` is the working tree's name. Raises FleetError."""
        return job

    @classmethod
    def origin(cls, job: JobRequest) -> Origin | None:
        """Where a worker would find that the job comes from. None if the system does not tell."""
        return None

    @classmethod
    def settings(cls, fleet: Fleet) -> dict[str, Any]:
        """What the real system would have been set up with. It comes with each job."""
        return {}

    def redirect(self, queue: DeployedQueue, bucket: str, region: str) -> Mapping[str, Any]:
        """For a job queue: the settings with which the reconciler reaches the stand-in, and never the real system."""
        raise NotImplementedError

    def provide(self, bucket: str, region: str, archive: bytes, parameters: Mapping[str, str]) -> None:
        """Stores its runner and its secrets. Workers look in the bucket first, and else at the spec's mirror."""
        s3, key = self.ground.client("s3", region), keys.runner_archive(hashlib.sha256(archive).hexdigest())
        # It is gone between a destroy and the next apply.
        with suppress(s3.exceptions.NoSuchBucket):
            if not s3.list_objects_v2(Bucket=bucket, Prefix=key)["KeyCount"]:
                ssm = self.ground.client("ssm", region)
                for name, value in parameters.items():
                    ssm.put_parameter(Name=name, Value=value, Type="SecureString", Overwrite=True)
                s3.put_object(Bucket=bucket, Key=key, Body=archive)

    @abstractmethod
    def queue(self, job: SandboxJob, settings: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def cancel(self, job: SandboxJob) -> None: ...

    @abstractmethod
    def tick(self) -> None:
        """Does what takes no request, about once a second."""


def archive_of(folder: str, *patterns: str) -> bytes:
    """Files of a folder of this package, as a .tar.gz whose bytes are always the same."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in assets.sources(*(folder + each for each in patterns)).items():
            entry = tarfile.TarInfo(name.partition(folder)[2])
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0)


def with_repository(job: JobRequest, known: Sequence[str], owner: str, project: str) -> JobRequest:
    """A job that names none gets the first known one, or else one that is named after the working tree."""
    own = f"{owner}/{re.sub(r'[^A-Za-z0-9_-]+', '-', project) or 'project'}"
    try:
        return replace(job, repository=repository_name(job.repository or (*known, own)[0]))
    except InvalidValueError as error:
        raise FleetError(f"--repo {error}", error.hint) from None


def stand_in_class(system: str) -> type[StandIn]:
    found: type[StandIn] = registry.load(system, "stand_in").StandIn
    return found
