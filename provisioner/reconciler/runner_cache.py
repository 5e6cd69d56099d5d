"""Copies each new release of the CI system's runner into the fleet's bucket, from where workers get it quickly."""

import hashlib
import logging
import shutil
import tempfile
from dataclasses import dataclass
from functools import partial

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import list_keys
from provisioner.bucket.records import read_record
from provisioner.contract import keys
from provisioner.contract.fields import from_known_keys
from provisioner.http_client import request

_log = logging.getLogger(__name__)
_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class _Release:
    url: str
    sha256: str


def copy_new_releases(clients: FleetClients) -> None:
    """A failure is only logged, since workers then download from the vendor."""
    present = list_keys(clients, keys.RUNNER)
    for key in (key for key in present if key.endswith(".json")):
        # One that is damaged is published again within the hour.
        release = read_record(clients, key, partial(from_known_keys, _Release)).record
        if release and keys.runner_archive(release.sha256) not in present:
            try:
                _copy(clients, release.url, release.sha256)
            except (OSError, ValueError) as error:
                _log.warning("%s was not copied into the bucket: %s", release.url, error)


def _copy(clients: FleetClients, url: str, sha256: str) -> None:
    with tempfile.TemporaryFile() as file, request("GET", url, timeout=_TIMEOUT_SECONDS) as response:
        if not response.ok:
            raise ValueError(f"The server answered {response.status}.")
        shutil.copyfileobj(response, file)
        file.seek(0)
        if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
            raise ValueError("It has another SHA-256 than the listed one.")
        file.seek(0)
        clients.s3.put_object(Bucket=clients.bucket, Key=keys.runner_archive(sha256), Body=file)
