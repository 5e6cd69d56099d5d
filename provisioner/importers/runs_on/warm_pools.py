"""RunsOn's `pools`, which keep machines of a runner ready, as that runner's labels, `size`, `warm` and schedule."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from provisioner.importers.draft import MAX_WORKERS, Draft, PoolDraft
from provisioner.importers.source import Section, refusal, shown_key
from provisioner.spec.diagnostics import Position
from provisioner.spec.document import Node
from provisioner.spec.values import Label, Timezone

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_ENVIRONMENT = "A fleet has no environments. Give each one a fleet of its own."
_LACKING = {"env": _ENVIRONMENT, "environment": _ENVIRONMENT, "version": "A pool has no version."}


@dataclass(frozen=True)
class _Window:
    hot: int
    days: frozenset[int]
    start: int
    end: int

    def holds(self, day: int, minute: int) -> bool:
        """A window that ends before it starts covers both ends of each of its days."""
        if self.start < self.end:
            return day in self.days and self.start <= minute < self.end
        return day in self.days and not self.end <= minute < self.start


@dataclass
class _WarmPool:
    at: Position
    name: str
    timezone: str
    usual: int = 0
    stopped: list[int] = field(default_factory=list)  # of each entry that is used
    windows: list[_Window] = field(default_factory=list)

    def hot(self, day: int, minute: int) -> int:
        return next((window.hot for window in self.windows if window.holds(day, minute)), self.usual)


def read_warm_pools(top: Section, draft: Draft) -> None:
    by_runner = {pool.runner.lower(): pool for pool in draft.pools.values()}
    names = {name.lower(): pool for name, pool in draft.pools.items()}
    warm: dict[str, list[_WarmPool]] = defaultdict(list)
    for name, at, node in top.named("pools"):
        path = f"pools.{shown_key(name)}"
        pool = by_runner.get((Section(node, draft.notes, f"{path}.").text("runner") or "").lower())
        if pool is None:
            draft.notes.lost(at, path, "Its runner must be one that was imported.")
            continue
        # Jobs ask for a warm pool by its name.
        if name.lower() not in names and not refusal(Label, name):
            pool.put("labels", [*pool.fields.get("labels", []), name], at)
        elif names.get(name.lower()) is not pool:
            pool.notes.lost(at, f"the name of {path}", "It is no valid label, or it names another pool.")
        warm[pool.runner.lower()].append(_read(Section(node, pool.notes, f"{path}."), path, at))
    for runner, warm_pools in warm.items():
        _set_sizes(by_runner[runner], warm_pools)
        _set_stopped(by_runner[runner], warm_pools)


def _read(section: Section, path: str, at: Position) -> _WarmPool:
    section.take("runner")
    warm = _WarmPool(at, path, section.text("timezone") or "UTC")
    if why_not := refusal(Timezone, warm.timezone):
        section.lose("timezone", f"{why_not} UTC is used.")
        warm.timezone = "UTC"
    schedule = section.take("schedule")
    if schedule and not isinstance(schedule.value, list):
        section.lose("schedule", "Write a list of entries, each with name, hot and stopped.")
    has_usual = False
    for index, node in enumerate(schedule.value if schedule and isinstance(schedule.value, list) else []):
        place = f"{path}.schedule[{index}]"
        if not isinstance(node.value, dict):
            section.notes.lost(node.at, place, "Write a map with name, hot and stopped.")
            continue
        entry = Section(node, section.notes, f"{place}.")
        entry.take("name")
        hot, stopped = _count(entry, "hot"), _count(entry, "stopped")
        if match := entry.take("match"):
            if windows := _windows(entry, match, hot, place):
                warm.windows += windows
                warm.stopped.append(stopped)
        elif has_usual:
            section.notes.lost(
                node.at, place, "An earlier entry with no match already holds at all other times."
            )
        else:
            warm.usual, has_usual = hot, True
            warm.stopped.append(stopped)
        entry.report_rest({})
    if not has_usual:
        warm.stopped.append(0)
    section.report_rest(_LACKING)
    return warm


def _count(entry: Section, key: str) -> int:
    count = max(entry.integer(key) or 0, 0)
    if count <= MAX_WORKERS:
        return count
    entry.lose(key, f"A pool has at most {MAX_WORKERS} workers.")
    return 0


def _windows(entry: Section, node: Node, hot: int, place: str) -> list[_Window]:
    """The entry's window, unless its `match` cannot be read."""
    match = Section(node, entry.notes, f"{place}.match.")
    days = [day.lower() for day in match.texts("day")] or list(_DAYS)
    times = [_minute(text) for text in match.texts("time")] or [0, _DAY_MINUTES]
    match.report_rest({})
    if isinstance(node.value, dict) and set(days) <= set(_DAYS) and len(times) == 2:
        start, end = times
        if start is not None and end is not None:
            return [_Window(hot, frozenset(map(_DAYS.index, days)), start, end)]
    entry.lose("match", "The entry is not used. Write {day: [monday], time: ['22:00', '06:00']}.")
    return []


def _minute(text: str) -> int | None:
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])", text)
    return int(match[1]) * 60 + int(match[2]) if match else None


def _set_sizes(pool: PoolDraft, warm_pools: list[_WarmPool]) -> None:
    """The runner's warm pools add up. A schedule entry marks each time of the week at which their sum changes."""
    first = next((warm for warm in warm_pools if warm.windows), warm_pools[0])
    for warm in warm_pools:
        if warm.windows and warm.timezone != first.timezone:
            pool.notes.lost(
                warm.at, f"the times of {warm.name}", f"Its time zone is not that of {first.name}."
            )
            warm.windows = []
    edges = {edge % _DAY_MINUTES for warm in warm_pools for w in warm.windows for edge in (w.start, w.end)}
    week = [(day, minute) for day in range(len(_DAYS)) for minute in sorted({0, *edges})]
    counts = [sum(warm.hot(*time) for warm in warm_pools) for time in week]
    changes: dict[tuple[int, int], list[str]] = defaultdict(list)
    for index, (day, minute) in enumerate(week):
        if counts[index] != counts[index - 1]:
            changes[minute, counts[index]].append(_DAYS[day][:3].upper())
    if not max(counts):
        return
    spare = {"spare": min(counts)} if min(counts) else {}
    pool.put("size", {"min": 0, "max": max(pool.fields["size"]["max"], *counts), **spare}, first.at)
    if changes:
        text = "spare follows no schedule, so the hours of hot became those of min, which also counts busy workers."
        pool.notes.check(first.at, text)
        schedule = [
            {"cron": _cron(minute, days), "timezone": first.timezone, "min": count}
            for (minute, count), days in sorted(changes.items())
        ]
        pool.put("schedule", schedule, first.at)


def _set_stopped(pool: PoolDraft, warm_pools: list[_WarmPool]) -> None:
    at = warm_pools[0].at
    if not (most := sum(max(warm.stopped) for warm in warm_pools)):
        return
    pool.put("warm", most, at)
    pool.fields["size"] = pool.fields["size"] | {
        "max": max(pool.fields["size"]["max"], min(most, MAX_WORKERS))
    }
    if any(len(set(warm.stopped)) > 1 for warm in warm_pools):
        pool.notes.lost(at, "the hours of stopped", f"warm follows no schedule, so it is always {most}.")
    if pool.fields["spot"]:
        pool.fields["spot"] = False
        why = "stopped became warm, and a pool with warm workers runs on demand. For spot, remove warm."
        pool.notes.lost(at, "spot", why)


def _cron(minute: int, days: list[str]) -> str:
    return f"{minute % 60} {minute // 60} * * {'*' if len(days) == len(_DAYS) else ','.join(days)}"
