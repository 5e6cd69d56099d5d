"""What passes keep of GitHub in the fleet's bucket. A poll can rebuild it, so what is damaged starts anew."""

import json
from dataclasses import fields
from typing import Any

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import write_text
from provisioner.bucket.records import Stored, read_record, remember, set_aside
from provisioner.ci.github.reader import ResponseCache
from provisioner.ci.github.tracker import TrackedJob, Tracker
from provisioner.contract import keys
from provisioner.contract.fields import from_known_keys

_CACHE_KEY = keys.response_cache("github")
_TRACKER_KEY = keys.response_cache("github-jobs")
_JOB_FIELDS = [each.name for each in fields(TrackedJob)]


class Memory:
    def __init__(self, clients: FleetClients) -> None:
        self._clients = clients
        stored = read_record(clients, _TRACKER_KEY, Tracker.load)
        self.tracker = stored.record or Tracker()
        self.cache: ResponseCache | None = None
        self._read: list[Stored[Any]] = [stored]
        self._saved = stored.data if stored.etag else self.tracker.as_json().encode()

    def open_cache(self) -> None:
        """Only a poll needs it."""
        stored = read_record(self._clients, _CACHE_KEY, _load_cache)
        self.cache = stored.record or ResponseCache()
        self._read.append(stored)

    def save(self) -> None:
        for each in self._read:
            set_aside(self._clients, each)
        remember(Tracker.load, text := self.tracker.as_json(), self.tracker)
        if text.encode() != self._saved:
            write_text(self._clients, _TRACKER_KEY, text)
        if self.cache:
            remember(_load_cache, text := json.dumps(self.cache, default=vars), self.cache)
            write_text(self._clients, _CACHE_KEY, text)


def _load_cache(stored: dict[str, Any]) -> ResponseCache:
    """A page whose items have another shape, as an earlier release's do, is just read again."""
    cache = from_known_keys(ResponseCache, stored)
    cache.pages = {
        path: page for path, page in cache.pages.items() if all(_fits(path, item) for item in page.items)
    }
    return cache


def _fits(path: str, item: Any) -> bool:
    route, _, query = path.partition("?")
    if route.endswith(("/runs", "/runners")):
        return _is_pair(item, int, str)
    if "sort=pushed" in query:
        return _is_pair(item, str, int | float)
    if not route.endswith("/jobs"):
        return isinstance(item, str)
    try:
        from_known_keys(TrackedJob, dict(zip(_JOB_FIELDS, item, strict=True)))
    except (TypeError, ValueError):
        return False
    return True


def _is_pair(item: Any, *kinds: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and all(map(isinstance, item, kinds))
