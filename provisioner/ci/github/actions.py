"""GitHub Actions as one pass sees it: the queue, and the fleet's runners."""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from provisioner.ci.github.client import GitHub, GitHubError
from provisioner.ci.github.reader import ListReader, ResponseCache
from provisioner.ci.github.settings import Settings as Settings
from provisioner.ci.queue import Demand, Job, Registration

# A run in any of these can hold a queued job.
_RUN_STATES = ("queued", "in_progress", "waiting")
WATCHED_REPOSITORIES = 40
DEFAULT_RUNNER_GROUP = 1
# A list that held queued jobs is read again this much sooner than one that did not.
_HEAD_START_SECONDS = 120


class Actions:
    def __init__(self, settings: Settings, token: str, bucket: str, cache: ResponseCache, now: float) -> None:
        self.problems: list[str] = []
        self._settings = settings
        self._github = GitHub(settings.api_url, token, patience=1)
        self._reader = ListReader(self._github, cache, now)
        # The bucket's name is this fleet's alone, so another fleet's runners are never taken for ours.
        self._prefix = f"fleet-{hashlib.sha256(bucket.encode()).hexdigest()[:10]}"
        self._downloads: list[dict[str, Any]] | None = None

    def demand(self, *, with_registrations: bool) -> Demand:
        """Reads the queued jobs. Raises GitHubError in an outage."""
        scopes = self._settings.scopes
        registrations = self._registrations(scopes) if with_registrations else None
        lists = {
            f"/repos/{repository}/actions/runs?status={state}&exclude_pull_requests=true&per_page=100": repository
            for repository in self._repositories()
            for state in _RUN_STATES
        }
        runs = self._read(lists, lambda page: [run["id"] for run in page["workflow_runs"]], reserve=0.4)
        lists = {
            f"/repos/{repository}/actions/runs/{run}/jobs?filter=latest&per_page=100": repository
            for repository, run in runs
        }
        # By id, since a list that changes between its pages can name a job twice.
        queued = {
            (created, id): Job(self._settings.scope(repository), frozenset(labels))
            for repository, (created, id, labels) in self._read(lists, _queued_jobs)
        }
        self._reader.drop_unused_pages()
        jobs = [queued[key] for key in sorted(queued)]
        return Demand(jobs, scopes[0] if len(scopes) == 1 else None, registrations)

    def _repositories(self) -> list[str]:
        if self._settings.repos:
            return self._settings.repos
        path = f"/orgs/{self._settings.org}/repos?sort=pushed&per_page={WATCHED_REPOSITORIES}"
        return self._reader.items(
            path, lambda page: [each["full_name"] for each in page if not each.get("archived")], paged=False
        )

    def _registrations(self, scopes: Sequence[str]) -> list[Registration]:
        def ours(page: Any) -> Iterable[tuple[int, str]]:
            for runner in page["runners"]:
                if match := re.fullmatch(rf"{self._prefix}-(i-[0-9a-f]+)-[0-9a-f]+", runner["name"]):
                    yield runner["id"], match[1]

        lists = {f"/{scope}/actions/runners?per_page=100": scope for scope in scopes}
        return [
            Registration(scope, id, instance)
            for scope, (id, instance) in self._read(lists, ours, reserve=0.6)
        ]

    def _read(
        self, lists: dict[str, str], reduce: Callable[[Any], Iterable[Any]], reserve: float = 0
    ) -> list[tuple[str, Any]]:
        """Reads several lists, the one that was read longest ago first. Gives each item with its list's owner."""

        def turn(path: str) -> float:
            page = self._reader.last_read(path)
            return page.read - _HEAD_START_SECONDS * bool(page.items) if page else 0

        found: list[tuple[str, Any]] = []
        for path in sorted(lists, key=turn):
            try:
                found += [(lists[path], item) for item in self._reader.items(path, reduce, reserve=reserve)]
            except GitHubError as error:
                if error.is_outage or error.status == 401:
                    raise
                # One repository that the token cannot see must not stop the others.
                problem = f"GitHub answered {error.status} for {lists[path]}. Check its name and the token's rights."
                if problem not in self.problems:
                    self.problems.append(problem)
        return found

    def register(self, scope: str, instance: str, labels: Sequence[str]) -> dict[str, str]:
        """Registers a runner for one job, and gives the fields of its worker's order."""
        download = self._download(scope, labels)
        # A name that an earlier try has taken would be refused.
        name = f"{self._prefix}-{instance}-{secrets.token_hex(3)}"
        request = {"name": name, "runner_group_id": DEFAULT_RUNNER_GROUP, "labels": labels}
        answer = self._github.call("POST", f"/{scope}/actions/runners/generate-jitconfig", request)
        return download | {"jitconfig": answer["encoded_jit_config"]}

    def _download(self, scope: str, labels: Sequence[str]) -> dict[str, str]:
        """Finds the runner's download. It is asked for in each pass, because GitHub sends no jobs to an old release."""
        if self._downloads is None:
            self._downloads = self._github.call("GET", f"/{scope}/actions/runners/downloads")
        _, system, arch, *_ = map(str.lower, labels)
        for each in self._downloads:
            is_ours = (each["os"], each["architecture"]) == ("win" if system == "windows" else system, arch)
            if is_ours and each.get("sha256_checksum"):
                url, name = each["download_url"], each["filename"]
                # Enterprise Server wants a token for its copy of the public release.
                if each.get("temp_download_token") and (version := re.search(r"\d+\.\d+\.\d+", name)):
                    url = f"https://github.com/actions/runner/releases/download/v{version[0]}/{name}"
                return {"url": url, "sha256": each["sha256_checksum"]}
        raise GitHubError(404, f"GitHub lists no runner with a checksum for {system} on {arch}.")

    def deregister(self, scope: str, runner: str) -> None:
        try:
            self._github.call("DELETE", f"/{scope}/actions/runners/{runner}")
        except GitHubError as error:
            # It is gone already, or GitHub still takes it for busy and a later sweep gets it.
            if error.status not in (404, 422):
                raise


def _queued_jobs(page: Any) -> Iterable[tuple[str, int, list[str]]]:
    for job in page["jobs"]:
        if job["status"] == "queued":
            yield job["created_at"], job["id"], [label.lower() for label in job["labels"]]
