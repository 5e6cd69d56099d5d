"""Reads GitHub's queue, to find what no event has told. Each pass reads first what has changed.

GitHub lists jobs only by run, and runs only by repository. Its limits allow about 300 reads a minute.
"""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from provisioner.ci.github.client import GitHubError
from provisioner.ci.github.reader import ListReader
from provisioner.ci.github.settings import Settings
from provisioner.ci.github.tracker import TrackedJob, TrackedRun, Tracker, instance_of

# A run in any of these can hold a queued job.
_RUN_STATES = ("queued", "in_progress", "pending", "waiting", "requested")
# Up to this many repositories get a list for each state. With more, one list shows each one's newest runs.
_FEW_REPOSITORIES = 10
_NEWEST_RUNS = 30
_REPOSITORY_LIST_SECONDS = 10 * 60
# A list that held something is read again this much sooner than one that did not.
_HEAD_START_SECONDS = 120
_RECENTLY_PUSHED = 20
PARALLEL_READS = 6
_SMALL_PAGE = 30
_FAILURES_OF_AN_OUTAGE = 10
# The share of a pass's reads that each step leaves to those after it.
_AFTER_REGISTRATIONS, _AFTER_RUN_LISTS, _AFTER_CHANGED_RUNS, _AFTER_OLD_RUN_LISTS = 0.8, 0.3, 0.1, 0.07
_NOTICE_SECONDS = 3600


class Poll:
    def __init__(
        self, reader: ListReader, settings: Settings, tracker: Tracker, prefix: str, now: float
    ) -> None:
        self.problems: list[str] = []
        self._reader, self._settings, self._tracker = reader, settings, tracker
        self._prefix, self._now = prefix, now
        # By run: when it was read, its repository, and its stamp.
        self._listed: dict[int, tuple[float, str, str]] = {}
        self._refused: set[str] = set()
        # Of the lists that GitHub could not make, while it served others.
        self._failures: dict[str, GitHubError] = {}
        self._failed_runs: set[int] = set()

    def registrations(self) -> list[tuple[str, int, str]]:
        """The scope, id and instance of each of the fleet's runners. Raises GitHubError in an outage."""

        def ours(page: Any) -> Iterable[tuple[int, str]]:
            named = ((runner["id"], instance_of(runner["name"], self._prefix)) for runner in page["runners"])
            return [(id, instance) for id, instance in named if instance]

        scopes, used = self._settings.scopes, self._tracker.used_scopes
        swept = scopes if len(scopes) <= _FEW_REPOSITORIES else [scope for scope in scopes if scope in used]
        lists = {f"/{scope}/actions/runners?per_page=100": scope for scope in swept}
        found = self._read(self._oldest_first(lists), ours, _AFTER_REGISTRATIONS)
        clean = {lists[path] for path, items in found.items() if not items and self._reader.is_fresh(path)}
        self._tracker.used_scopes = [scope for scope in used if scope in swept and scope not in clean]
        return [(lists[path], id, instance) for path, items in found.items() for id, instance in items]

    def update_jobs(self) -> None:
        """Raises GitHubError in an outage."""
        repositories, pushed = self._repositories()
        busy = repositories if len(repositories) <= _FEW_REPOSITORIES else self._glance(repositories, pushed)
        self._list_runs(_run_lists(busy, _RUN_STATES), _AFTER_RUN_LISTS)
        # Only these show that an old run has been started again.
        old_lists = _run_lists(sorted({*repositories} - {*busy}), _RUN_STATES[:2])
        self._list_runs(old_lists, None)
        self._update_runs({name.lower() for name in repositories})
        self._read_jobs(self._changed_runs(), _AFTER_CHANGED_RUNS)
        self._list_runs(old_lists, _AFTER_OLD_RUN_LISTS)
        self._update_runs({name.lower() for name in repositories})
        self._read_jobs([*self._changed_runs(), *self._unchanged_runs()], 0)
        self._reader.drop_unused_pages()

    def _repositories(self) -> tuple[list[str], list[str]]:
        """All that are served, and those of them that were pushed to last."""
        if self._settings.repos:
            return self._settings.repos, []

        def names(page: Any) -> list[str]:
            return [each["full_name"] for each in page if not each.get("archived")]

        path = f"/orgs/{self._settings.org}/repos?per_page=100&sort="
        self._reader.start_step()
        pushed = self._reader.items(f"{path}pushed", names, paged=False)
        page = self._reader.last_read(f"{path}pushed")
        has_more = page and page.next_query
        rest = (
            self._reader.items(f"{path}full_name", names, max_age=_REPOSITORY_LIST_SECONDS)
            if has_more
            else []
        )
        return list(dict.fromkeys([*pushed, *rest])), pushed[:_RECENTLY_PUSHED]

    def _glance(self, repositories: list[str], pushed: list[str]) -> list[str]:
        """Reads each repository's newest runs. Gives those that have more under way than that may show."""
        query = f"exclude_pull_requests=true&per_page={_NEWEST_RUNS}"
        lists = {f"/repos/{name}/actions/runs?{query}": name for name in repositories}
        found = self._list_runs(lists, _AFTER_RUN_LISTS, paged=False, favoured=pushed)
        return [lists[path] for path, runs in found.items() if len(runs) >= _NEWEST_RUNS // 2]

    def _list_runs(
        self,
        lists: dict[str, str],
        reserve: float | None,
        *,
        paged: bool = True,
        favoured: Iterable[str] = (),
    ) -> dict[str, list[Any]]:
        """With no `reserve`, it takes the lists as they were cached."""
        if reserve is None:
            found = {path: self._reader.cached(path) for path in lists}
        else:
            found = self._read(self._oldest_first(lists, favoured), _open_runs, reserve, paged=paged)
        for path, runs in found.items():
            page = self._reader.last_read(path)
            for id, stamp in runs:
                listing = (page.read if page else 0, lists[path], stamp)
                self._listed[id] = max(listing, self._listed.get(id, listing))
        return found

    def _update_runs(self, served: set[str]) -> None:
        """Marks the runs that have changed, and forgets those that are over."""
        tracker, has_open_jobs = self._tracker, self._tracker.open_jobs()
        for id, (_, repository, _) in self._listed.items():
            tracker.runs.setdefault(id, TrackedRun(repository)).repository = repository
        for id, run in list(tracker.runs.items()):
            stamp = self._listed[id][2] if id in self._listed else "unlisted"
            # In an organization, an event can tell of a repository that is newer than its list.
            is_served = run.repository.lower() in served or not self._settings.repos
            if not (id in self._listed or (id in has_open_jobs and is_served)):
                tracker.correct(id, [], [job.id for job in has_open_jobs.get(id, ())], self._now)
                if id not in has_open_jobs:
                    del tracker.runs[id]
            elif stamp != run.stamp:
                run.stamp, run.changed = stamp, self._now

    def _changed_runs(self) -> list[int]:
        """The latest change first, so that no backlog hides a new job."""
        runs = self._tracker.runs

        def turn(id: int) -> tuple[float, bool, int]:
            return -runs[id].changed, runs[id].stamp.startswith("in_progress"), -id

        return sorted((id for id, run in runs.items() if run.changed), key=turn)

    def _unchanged_runs(self) -> list[int]:
        """A run's stamp does not follow each of its jobs, so these are read in turn."""
        runs = self._tracker.runs
        waited_for = {job.run for job in self._tracker.jobs.values() if job.status == "queued"}
        unread = (id for id, run in runs.items() if not run.changed and run.read != self._now)
        return sorted(unread, key=lambda id: runs[id].read - _HEAD_START_SECONDS * (id in waited_for))

    def _read_jobs(self, ids: list[int], reserve: float) -> None:
        def of_interest(page: Any) -> Iterable[tuple[Any, ...]]:
            jobs = (TrackedJob.from_api(job, "", self._prefix) for job in page["jobs"])
            return [
                tuple(vars(job).values()) for job in jobs if job.is_open or job.instance or job.id in followed
            ]

        runs, open_jobs = self._tracker.runs, self._tracker.open_jobs()
        followed = {job.id for jobs in open_jobs.values() for job in jobs}
        route = "/repos/{0.repository}/actions/runs/{1}/jobs?per_page={0.page_size}&filter=latest"
        paths = {id: route.format(runs[id], id) for id in ids if id not in self._failed_runs}
        # A run that is gone is no problem of its repository's.
        found = self._read(dict.fromkeys(paths.values(), ""), of_interest, reserve)
        for id, path in paths.items():
            if path in self._failures:
                self._note_failed_run(id, self._failures[path])
            elif self._reader.is_fresh(path) or path in self._refused:
                listed = (TrackedJob(job, runs[id].repository, *rest) for job, _, *rest in found[path])
                self._tracker.correct(id, listed, [job.id for job in open_jobs.get(id, ())], self._now)

    def _note_failed_run(self, id: int, error: GitHubError) -> None:
        """GitHub times out on a page of 100 jobs with many steps, however often it is asked."""
        run = self._tracker.runs[id]
        self._failed_runs.add(id)
        if run.page_size == _SMALL_PAGE:
            self.problems.append(f"The jobs of run {id} of {run.repository} could not be read: {error}")
        run.page_size = _SMALL_PAGE

    def _oldest_first(self, lists: Mapping[str, str], favoured: Iterable[str] = ()) -> dict[str, str]:
        first = set(favoured)

        def turn(path: str) -> float:
            page = self._reader.last_read(path)
            return (page.read if page else 0) - _HEAD_START_SECONDS * bool(
                lists[path] in first or (page and page.items)
            )

        return {path: lists[path] for path in sorted(lists, key=turn)}

    def _read(
        self,
        lists: Mapping[str, str],
        reduce: Callable[[Any], Iterable[Any]],
        reserve: float,
        *,
        paged: bool = True,
    ) -> dict[str, list[Any]]:
        """Reads lists in order, as far as the credit goes. `lists` gives each one's owner, for messages."""

        def read(path: str) -> list[Any]:
            try:
                items = self._reader.items(path, reduce, paged=paged, reserve=reserve)
            except GitHubError as error:
                if (
                    error.wait is not None
                    or error.status == 401
                    or len(self._failures) >= _FAILURES_OF_AN_OUTAGE
                ):
                    raise
                if error.is_outage:
                    self._failures[path] = error
                    return self._reader.cached(path)
                # One repository that the token cannot see must not stop the others.
                self._refused.add(path)
                problem = f"GitHub answered {error.status} for {lists[path]}. Check its name and the token's rights."
                if lists[path] and problem not in self.problems:
                    self.problems.append(problem)
                    self._tracker.is_partly_refused = True
                return []
            if lists[path] and self._reader.has_moved(path):
                name = lists[path].removeprefix("repos/")
                notice = f"{name} has been renamed. Write its new name in the spec: until then its events are ignored."
                self._tracker.notices[notice] = self._now + _NOTICE_SECONDS
            return items

        self._reader.start_step()
        with ThreadPoolExecutor(PARALLEL_READS) as threads:
            found = dict(zip(lists, threads.map(read, lists), strict=True))
        if failed := [path for path in lists if lists[path] and path in self._failures]:
            if not any(map(self._reader.is_fresh, lists)):
                raise self._failures[failed[0]]
            self.problems += [
                f"{lists[path]} could not be read: {self._failures[path]}" for path in failed[:1]
            ]
        return found


def _run_lists(repositories: Iterable[str], states: Iterable[str]) -> dict[str, str]:
    # The first release caches other items, under the same query in another order.
    return {
        f"/repos/{name}/actions/runs?per_page=100&exclude_pull_requests=true&status={state}": name
        for state in states
        for name in repositories
    }


def _open_runs(page: Any) -> Iterable[tuple[int, str]]:
    runs = page["workflow_runs"]
    return [
        (run["id"], f"{run['status']} {run['updated_at']}") for run in runs if run["status"] != "completed"
    ]
