"""Buildkite as the reconciler's job queue: its token, its reservations, and what counts as an outage."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import list_keys, read_secret, write_text
from provisioner.bucket.events import delete_events
from provisioner.bucket.records import read_record, remember, set_aside
from provisioner.ci.buildkite import polling
from provisioner.ci.buildkite.api import BuildkiteError, StacksApi
from provisioner.ci.buildkite.releases import CHECKSUMS, Platform, published_checksums
from provisioner.ci.buildkite.settings import Settings
from provisioner.ci.buildkite.tracker import RENEW_AFTER_SECONDS, RESERVATION_SECONDS, Tracker
from provisioner.ci.deployed import DeployedQueue
from provisioner.ci.queue import Demand, Limits, NeedsOrigin
from provisioner.contract import keys
from provisioner.contract.fields import from_known_keys
from provisioner.contract.messages import RunnerOrder

LIMITS = Limits(
    system="Buildkite",
    # The lowest limit of any endpoint. That of a job's token is not published.
    writes_a_second=10,
    write_window_seconds=3,
    poll_seconds=5,
    binds_jobs=True,
    reruns_jobs=False,
)

TRACKER_KEY = keys.response_cache("buildkite-jobs")
_LASTING_REFUSALS = ("ParameterNotFound", "AccessDeniedException")
_PUBLISH_SECONDS = 3600
# A refusal counts for this long, since no pass may have a worker with which to try again.
_REFUSAL_SECONDS = 15 * 60
_REFUSALS_A_PASS = 50
_Result = TypeVar("_Result")


class Queue(DeployedQueue):
    def open(self, clients: FleetClients, ssm: Any) -> "BuildkiteSession":
        return BuildkiteSession(clients, ssm, from_known_keys(Settings, self.settings))


class BuildkiteSession:
    """Implements JobQueue and BindingQueue. A job's scope is its id."""

    limits = LIMITS

    def __init__(self, clients: FleetClients, ssm: Any, settings: Settings) -> None:
        self.problems: list[str] = []
        self._clients, self._ssm, self._settings = clients, ssm, settings
        self._stored = read_record(clients, TRACKER_KEY, Tracker.load)
        self._tracker, self._saved = self._stored.record or Tracker(), self._stored.data
        self._events: list[str] = []
        self._now, self._is_down, self._has_asked_for_checksums = 0.0, False, False

    def demand(
        self,
        now: float,
        *,
        with_registrations: bool,
        poll: bool = True,
        needs_origin: NeedsOrigin | None = None,
    ) -> Demand | None:
        """A token that is missing or refused is no outage, since that lasts until someone acts."""
        self._now, tracker, settings = now, self._tracker, self._settings
        if poll:
            # Workers announce their jobs, which Buildkite's own answers tell of as soon.
            self._events = [key for key in list_keys(self._clients, keys.EVENTS) if key != keys.TURN]
        if tracker.silent_until > now:
            self.problems.append("Buildkite has asked not to be called for now.")
            self._is_down = True
        self._try(
            f"Could not read Buildkite's queues with the token in {settings.token_parameter}",
            lambda api: polling.poll(api, tracker, settings.queue_keys, now, is_full=poll),
        )
        if self._is_down:
            return None
        if not self.problems and settings.queues and tracker.missing == settings.queue_keys:
            self.problems.append("The token's cluster has no queue with a pool's name or label as its key.")
        tracker.forget_old(now)
        demand = replace(tracker.demand(now), registrations=[] if with_registrations else None)
        # If no job could be given to a worker, none is kept for one.
        if self.problems:
            return replace(demand, jobs=[], seeks_jobs=False, is_refused=True)
        is_refused = now - tracker.token_refused < _REFUSAL_SECONDS
        return replace(demand, notices=[*self._notices()], is_refused=is_refused)

    def reserve(self, scopes: Sequence[str]) -> None:
        self._reserve(scopes)

    def refuse(self, reasons: Mapping[str, str]) -> None:
        def fail(api: StacksApi, id: str) -> None:
            try:
                api.fail(id, reasons[id])
            except BuildkiteError as error:
                # It has been cancelled meanwhile.
                if error.status not in (404, 422):
                    raise
            self._tracker.note_refusal(id, reasons[id], self._now)

        # One that another stack has reserved is that stack's to judge.
        for id in sorted(self._reserve(list(reasons)[:_REFUSALS_A_PASS])):
            self._try(f"Could not fail the refused job {id}", partial(fail, id=id))

    def tell(self, notices: Mapping[str, str]) -> None:
        # First, since a notice is better lost than repeated.
        for id, notice in notices.items():
            self._tracker.jobs[id].notices.append(notice)
        if notices:
            self._try("Could not tell builds why they wait", lambda api: api.notify(notices))

    def publish_runners(self, labels_of_pools: Iterable[Sequence[str]]) -> None:
        published = self._tracker.published
        for platform in sorted(set(map(Platform.of, labels_of_pools))):
            key = keys.runner_release(*platform)
            if self._now - published.get(key, 0) >= _PUBLISH_SECONDS and (release := self._release(platform)):
                write_text(self._clients, key, json.dumps(release))
                published[key] = self._now

    def register(
        self, scope: str, instance: str, of_pool: Sequence[str], labels: Sequence[str] | None = None
    ) -> RunnerOrder | None:
        tracker = self._tracker

        def issue(api: StacksApi) -> str | None:
            try:
                token = api.acquisition_token(scope)
            except BuildkiteError as error:
                tracker.token_refused = tracker.token_refused if error.is_outage else self._now
                raise
            tracker.token_refused = 0
            return token

        job = tracker.jobs.get(scope)
        if not (job and job.is_waiting and self._now < job.renew_at) or job.queue in tracker.paused:
            return None
        if not (release := self._release(Platform.of(of_pool))):
            return None
        if not (token := self._try(f"Could not get a token for the job of {instance}", issue)):
            job.renew_at = 0
            return None
        tracker.note_order(scope, instance, self._now)
        config = {"token": token, "job": scope, "queue": job.queue, "endpoint": self._settings.api_url}
        return RunnerOrder(release["url"], release["sha256"], config)

    def withdraw(self, scope: str | None, instance: str) -> bool:
        """A worker can always be drained: it is given no job unasked, and stops no agent that it has started."""
        return True

    def is_registered(self, scope: str, instance: str) -> None:
        """No agent waits for a job."""

    def deregister(self, scope: str, runner: str) -> None:
        """An agent is gone with its one job."""

    def rerun(self, instance: str) -> None:
        """A stack cannot. The step's own `retry` does."""

    def cancel(self, run: str) -> None:
        """No refused job reaches a worker, so none uses any up."""

    def save(self) -> None:
        remember(Tracker.load, self._write(), self._tracker)
        delete_events(self._clients, self._events)

    def _write(self) -> str:
        if (text := self._tracker.as_json()).encode() != self._saved:
            set_aside(self._clients, self._stored)
            write_text(self._clients, TRACKER_KEY, text)
            self._saved = text.encode()
        return text

    def _reserve(self, ids: Sequence[str]) -> set[str]:
        if self._is_down or not ids:
            return set()
        jobs = {id: self._tracker.jobs[id] for id in ids}
        has_new = any(job.held_until <= self._now for job in jobs.values())
        for job in jobs.values():
            job.held_until = self._now + RESERVATION_SECONDS
        # No list shows a reserved job, so one that a killed pass had not recorded would wait unseen.
        if has_new:
            self._write()
        reserved = self._try("Could not reserve jobs", lambda api: api.reserve(ids, RESERVATION_SECONDS))
        if reserved is None:
            return set()
        for id, job in jobs.items():
            if id in reserved:
                job.renew_at = self._now + RENEW_AFTER_SECONDS
            else:
                job.held_until = job.renew_at = 0
        return reserved & jobs.keys()

    def _release(self, platform: Platform) -> dict[str, str] | None:
        """The checksums are read once, so a release's files cannot change under a fleet."""
        tracker, address = self._tracker, self._settings.releases_url
        if platform.file not in tracker.checksums and not self._has_asked_for_checksums:
            self._has_asked_for_checksums = True
            try:
                found = published_checksums(address)
                if platform.file not in found:
                    raise OSError(f"It lacks {platform.file}.")
                tracker.checksums, tracker.published = found, {}
            except OSError as error:
                self.problems.append(
                    f"No agent can be verified, so none starts. {address}/{CHECKSUMS}: {error}"
                )
        sha256 = tracker.checksums.get(platform.file)
        return {"url": platform.url(address), "sha256": sha256} if sha256 else None

    def _notices(self) -> Iterator[str]:
        for pool, queues in self._settings.queues.items():
            if {*queues} <= {*self._tracker.missing}:
                yield f"The pool {pool} gets no jobs, since the cluster has no queue {' or '.join(queues)}."
        for queue in self._tracker.paused:
            yield f"The queue {queue} is paused in Buildkite, so its jobs get no workers."

    def _try(self, what: str, call: Callable[[StacksApi], _Result]) -> _Result | None:
        """Makes the call unless Buildkite is down, and notes its failure."""
        if self._is_down:
            return None
        name = self._settings.token_parameter
        try:
            token = _token(self._ssm, name, self._now // 60)
            return call(StacksApi(self._settings.api_url, token, self._clients.bucket))
        except BuildkiteError as error:
            self.problems.append(f"{what}: {error}")
            self._is_down = error.is_outage
            if error.wait:
                self._tracker.silent_until = self._now + error.wait
        except (BotoCoreError, ClientError) as error:
            self.problems.append(f"Buildkite's token could not be read from the parameter {name}: {error}")
            code = error.response["Error"]["Code"] if isinstance(error, ClientError) else None
            self._is_down = code not in _LASTING_REFUSALS
        return None


@lru_cache(maxsize=1)
def _token(ssm: Any, name: str, minute: float) -> str:
    """Reads it once a minute, since KMS bills each read."""
    return read_secret(ssm, name)
