"""What `fleet status` and `fleet roll` ask of a Jenkins controller."""

import base64
import json
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote, urlencode

from pydantic import TypeAdapter, ValidationError

from provisioner.ci.jenkins.config import block_of
from provisioner.ci.scheduler import Node
from provisioner.errors import FleetError
from provisioner.http_client import NoResponseError, request
from provisioner.spec.leaks import require_encrypted
from provisioner.spec.models import Spec
from provisioner.spec.values import Address

_TIMEOUT_SECONDS = 20
_PARALLEL_REQUESTS = 4
# Jenkins's default weight of the past in its load statistics.
_DECAY = 0.9
# The plugin shows a node as "CLOUD INSTANCE".
_INSTANCE = re.compile(r"(?:.* )?(i-[0-9a-f]{8,17})(?: Builds left: \d+ )?")
_EXPRESSION = re.compile(r"\u2018([^\u2019]*(?:&&|\|\|)[^\u2019]*)\u2019")


class JenkinsClient:
    """Implements Scheduler."""

    def __init__(self, url: str, user: str = "", token: str = "") -> None:
        self._url = url.rstrip("/")
        self._headers = {"Content-Type": "application/x-www-form-urlencoded"}
        if user and token:
            # With an API token, unlike a password, a POST needs no crumb.
            self._headers["Authorization"] = "Basic " + base64.b64encode(f"{user}:{token}".encode()).decode()

    def nodes(self) -> dict[str, Node]:
        """A node is idle when no executor is at work, not even a one-off one."""
        computers = self._read("computer", "computer", "[displayName,idle,offline,temporarilyOffline]")
        return {
            match[1]: Node(computer["idle"], computer["offline"], computer["temporarilyOffline"])
            for computer in computers
            if (match := _INSTANCE.fullmatch(computer["displayName"]))
        }

    def queued(self, labels_by_pool: Mapping[str, Sequence[str]]) -> dict[str, int]:
        """Jobs that wait for an executor. One that several pools can take counts for the first."""
        counts = dict.fromkeys(labels_by_pool, 0)
        items = self._read("queue", "items", "[buildable,why]")
        reasons = [item["why"] or "" for item in items if item["buildable"]]
        if not reasons:
            return counts
        # A queue item does not tell its label, so each label is asked for its own queue.
        offered = {pool: {pool, *labels} for pool, labels in labels_by_pool.items()}
        wanted = {text for why in reasons for text in _EXPRESSION.findall(why)}.union(*offered.values())
        takers = {label: pool for label in wanted if (pool := _first_taker(label, offered))}
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as threads:
            for pool, length in zip(takers.values(), threads.map(self._queue_length, takers), strict=True):
                counts[pool] += length
        return counts

    def hold(self, instance_id: str, why: str) -> None:
        """Marks a node offline, unless it has just gone. Unlike toggleOffline, this is safe to repeat."""
        path = f"computer/{quote(instance_id, safe='')}/changeOfflineCause"
        self._request(path, urlencode({"offlineMessage": why}).encode(), accepted=(302, 404))

    def _queue_length(self, label: str) -> int:
        """Jenkins gives only a moving average; its two newest values yield the last sample, 10 s old at most."""
        load = self._read(
            f"label/{quote(label, safe='')}", "loadStatistics", "[queueLength[sec10[history{0,2}]]]"
        )
        newest, before = [*load["queueLength"]["sec10"]["history"], 0.0][:2]
        return max(0, round(float(newest - before * _DECAY) / (1 - _DECAY)))

    def _read(self, path: str, key: str, fields: str) -> Any:
        answer = self._request(f"{path}/api/json?{urlencode({'tree': key + fields})}")
        try:
            return json.loads(answer)[key]
        except (ValueError, KeyError, TypeError):
            raise FleetError(f"{self._url} does not answer as Jenkins does.", "Check the address.") from None

    def _request(self, path: str, form: bytes | None = None, accepted: tuple[int, ...] = ()) -> bytes:
        """Follows no redirect, so that the token stays with the address that was given."""
        try:
            with request(
                "POST" if form else "GET",
                f"{self._url}/{path}",
                headers=self._headers,
                body=form,
                timeout=_TIMEOUT_SECONDS,
                may_follow=lambda _: False,
            ) as response:
                body = response.read()
        except (NoResponseError, ValueError) as error:
            raise FleetError(
                f"Jenkins at {self._url} gave no answer: {error}.",
                "Check the address, and the port forward if there is one.",
            ) from None
        # A proxy's redirect to its login page is no success: Jenkins's own leads back to the node.
        elsewhere = response.status == 302 and not _leads_back(response.headers.get("Location", ""), path)
        if response.ok or (response.status in accepted and not elsewhere):
            return body
        raise self._refusal(response.status)

    def _refusal(self, status: int) -> FleetError:
        if status in (401, 403):
            hint = "Set JENKINS_USER, and JENKINS_TOKEN to that user's API token."
            hint += " The user needs Overall/Read and Job/Read, and Agent/Disconnect to roll a pool."
        elif status >= 500:
            hint = "Wait until it has started, then repeat the command."
        else:
            hint = "Give the address of its front page, with the scheme and the path that it really has."
        return FleetError(f"Jenkins at {self._url} answered {status}.", hint)


def _leads_back(location: str, path: str) -> bool:
    return location == "." or location.rstrip("./").endswith(path.rpartition("/")[0])


def _first_taker(expression: str, offered: Mapping[str, set[str]]) -> str | None:
    """As the plugin chooses a cloud: it must have every label that the expression names."""
    named = set(re.findall(r"[\w.+=-]+", expression))
    return next((pool for pool, labels in offered.items() if named <= labels), None)


def connect(spec: Spec) -> JenkinsClient | None:
    """The spec's controller, or None if there is no address to ask."""
    url = block_of(spec).url
    if spec.ci_block.has_controller and (forwarded := os.environ.get("JENKINS_URL")):
        try:
            url = TypeAdapter(Address).validate_python(forwarded)
        except ValidationError:
            hint = "Write one with no password in it, such as http://localhost:8080."
            raise FleetError("JENKINS_URL is not a base URL.", hint) from None
    user, token = (os.environ.get(name, "").strip() for name in ("JENKINS_USER", "JENKINS_TOKEN"))
    if url and user and token:
        require_encrypted(url, "JENKINS_TOKEN", spec.allow)
    return JenkinsClient(url, user, token) if url else None
