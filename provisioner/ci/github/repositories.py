"""Which repositories a poll covers, and how often it reads each."""

from typing import Any

from provisioner.ci.github.reader import ListReader
from provisioner.ci.github.settings import Settings
from provisioner.ci.github.tracker import Tracker, moment

_LIST_SECONDS = 10 * 60
_PUSHED_WITHIN_SECONDS = 15 * 60
_MOST_PUSHED = 20


class Repositories:
    """Raises GitHubError if the organization's cannot be listed."""

    def __init__(self, reader: ListReader, settings: Settings, tracker: Tracker, now: float) -> None:
        self._reader, self._settings, self._now = reader, settings, now
        self.served, self.pushed = (settings.repos, []) if settings.repos else self._of_organization()
        self._has_events = bool(settings.webhook_secret_parameter) and not tracker.misses_events
        under_way = (run.repository for run in tracker.runs.values())
        self._watched = {*self.pushed, *under_way, *tracker.without_events}

    def is_quiet(self, name: str) -> bool:
        """Whether nothing goes on in it, and an event can be expected when something does."""
        return self._has_events and name not in self._watched

    def _of_organization(self) -> tuple[list[str], list[str]]:
        """All that are served, and those of them that have just been pushed to."""
        reader, path = self._reader, f"/orgs/{self._settings.org}/repos?per_page=100&sort="
        reader.start_step()
        # Not under the query without the direction, whose stored pages hold only names.
        latest = reader.items(by_push := f"{path}pushed&direction=desc", _pushes, paged=False)
        served = [name for name, _ in latest]
        pushed = [name for name, at in latest if self._now - at < _PUSHED_WITHIN_SECONDS]
        if self._settings.app_id:
            # The organization's list also shows the public ones that the App is not installed on.
            installed = "/installation/repositories?per_page=100"
            may_be_new = {*pushed} - {*reader.cached(installed)}
            max_age = 0 if may_be_new else _LIST_SECONDS
            served = reader.items(installed, lambda page: _names(page["repositories"]), max_age=max_age)
        elif (page := reader.last_read(by_push)) and page.next_query:
            served += reader.items(f"{path}full_name", _names, max_age=_LIST_SECONDS)
        return list(dict.fromkeys(served)), pushed[:_MOST_PUSHED]


def _pushes(page: Any) -> list[tuple[str, float]]:
    return [(each["full_name"], moment(each.get("pushed_at"))) for each in page if not each.get("archived")]


def _names(page: Any) -> list[str]:
    return [name for name, _ in _pushes(page)]
