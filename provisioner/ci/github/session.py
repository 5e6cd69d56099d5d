"""GitHub as the reconciler's job queue: its token, its limits, and what counts as an outage."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.connection import Cloud
from provisioner.aws.storage import read_json, read_secret
from provisioner.ci.github.actions import Actions, Settings
from provisioner.ci.github.client import GitHubError
from provisioner.ci.github.reader import ResponseCache
from provisioner.ci.queue import Demand, Limits
from provisioner.contract import keys
from provisioner.contract.messages import RunnerOrder

LIMITS = Limits(
    system="GitHub",
    # GitHub asks for a second between writes.
    writes_a_second=1,
    write_window_seconds=60,
    # It stops sending jobs to an old runner.
    listening_seconds=24 * 3600,
    job_seconds=5 * 24 * 3600,
)

_CACHE_KEY = keys.response_cache("github")
_LASTING_REFUSALS = ("ParameterNotFound", "AccessDeniedException")
# No worker could register, so none is kept for a job.
_NO_DEMAND = Demand([], None)


class GitHubSession:
    """Implements JobQueue."""

    limits = LIMITS

    def __init__(self, cloud: Cloud, ssm: Any, settings: Settings) -> None:
        self.problems: list[str] = []
        self._cloud, self._ssm, self._settings = cloud, ssm, settings
        self._cache = ResponseCache.load(read_json(cloud, _CACHE_KEY)[0])
        self._actions: Actions | None = None  # None until the token is read, and after an outage

    def demand(self, now: float, *, with_registrations: bool) -> Demand | None:
        """A token that is missing or refused is no outage, since that lasts until someone acts."""
        name = self._settings.token_parameter or ""
        if (wait := self._cache.silent_until - now) > 0:
            self.problems.append(f"GitHub's rate limit holds for another {wait:.0f} s.")
            return None
        try:
            token = read_secret(self._ssm, name)
        except (BotoCoreError, ClientError) as error:
            self.problems.append(f"GitHub's token could not be read from the parameter {name}: {error}")
            is_lasting = (
                isinstance(error, ClientError) and error.response["Error"]["Code"] in _LASTING_REFUSALS
            )
            return _NO_DEMAND if is_lasting else None
        self._actions = actions = Actions(self._settings, token, self._cloud.bucket, self._cache, now)
        with self._noting_failure(f"Could not read GitHub's queue with the token in {name}"):
            demand = actions.demand(with_registrations=with_registrations)
            self.problems += actions.problems
            return demand
        return _NO_DEMAND if self._actions else None

    def register(self, scope: str, instance: str, labels: Sequence[str]) -> RunnerOrder | None:
        if self._actions:
            with self._noting_failure(f"Could not register {instance}"):
                return RunnerOrder(**self._actions.register(scope, instance, labels))
        return None

    def deregister(self, scope: str, runner: str) -> None:
        if self._actions:
            with self._noting_failure(f"Could not remove the runner {runner}"):
                self._actions.deregister(scope, runner)

    def save(self) -> None:
        self._cloud.s3.put_object(
            Bucket=self._cloud.bucket, Key=_CACHE_KEY, Body=json.dumps(asdict(self._cache))
        )

    @contextmanager
    def _noting_failure(self, what: str) -> Iterator[None]:
        try:
            yield
        except GitHubError as error:
            self.problems.append(f"{what}: {error}")
            if error.is_outage:
                self._actions = None
            if error.wait:
                self._cache.silent_until = time.time() + error.wait
