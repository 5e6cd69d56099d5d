"""Finds schedule entries that never fire, or that fire in the same minute, and the time that a schedule closes.

Sets of minutes and of days are held as the bits of an integer, so that comparing two is one operation.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from provisioner.spec.cron import field_values
from provisioner.spec.diagnostics import Severity

_DAY_MINUTES = 24 * 60
# In these twelve years each date but 29 February falls on each weekday. They are fixed, so that the
# result does not depend on the day of the check.
_FIRST_DAY, _DAY_COUNT = date(2027, 12, 30), 12 * 366
# Without the days at each end, which a time zone can shift out of the range.
_INNER_DAYS = (1 << _DAY_COUNT - 2) - 4

# Pairs of minutes of the day, and the days on which they fire.
_Firings = frozenset[tuple[int, int]]


class ScheduleProblem(NamedTuple):
    entry: int
    rule: str
    message: str
    hint: str
    severity: Severity = "warning"


@lru_cache(maxsize=256)
def schedule_findings(entries: tuple[tuple[str, str], ...]) -> tuple[ScheduleProblem, ...]:
    """Checks a schedule, given as pairs of cron and time zone. Only the first partial overlap is reported."""
    one_zone = len({zone for _, zone in entries}) == 1
    firings = [_firings(cron, None if one_zone else zone) for cron, zone in entries]
    found = []
    first_with: dict[_Firings, int] = {}
    for index, own in enumerate(firings):
        if not own:
            message = f"{entries[index][0]!r} never fires: its months have no such day."
            found.append(
                ScheduleProblem(
                    index, "schedule-never", message, "The order is 'minute hour day month weekday'."
                )
            )
        elif (first := first_with.setdefault(own, index)) != index:
            message = f"{_describe_entries(entries, first, index)} fire at the same times, which Auto Scaling refuses."
            found.append(ScheduleProblem(index, "schedule-clash", message, "Keep one of them.", "error"))
    if pair := _first_overlap(first_with):
        message = (
            f"{_describe_entries(entries, *pair)} sometimes fire in the same minute."
            " Auto Scaling refuses two actions with one start time."
        )
        found.append(ScheduleProblem(pair[1], "schedule-clash", message, "Move one of them by a minute."))
    return tuple(found)


def closed_minutes(closes: Mapping[tuple[str, str], bool], *, starts_closed: bool) -> int:
    """The minutes in which the entry that fired last is one that closes. The keys are cron and time zone."""
    closing, not_opening = int(starts_closed), (1 << _DAY_COUNT * _DAY_MINUTES) - 1
    for entry, is_closing in closes.items():
        if is_closing:
            closing |= _timeline(*entry)
        else:
            not_opening &= ~_timeline(*entry)
    # The carry of this sum runs from each closing up to the next opening.
    closed = ((not_opening + closing) ^ not_opening | closing) & not_opening
    # Without the first year, in which an entry may be yet to fire.
    return closed >> 366 * _DAY_MINUTES


@lru_cache(maxsize=16)
def _timeline(cron: str, zone: str) -> int:
    """When a cron expression fires, with a bit for each minute of all the days."""
    found, size = 0, _DAY_MINUTES // 8
    for minutes, days in _firings(cron, zone):
        choices = (bytes(size), minutes.to_bytes(size, "little"))
        found |= int.from_bytes(b"".join(choices[days >> day & 1] for day in range(_DAY_COUNT)), "little")
    return found


def _describe_entries(entries: tuple[tuple[str, str], ...], *indexes: int) -> str:
    return " and ".join(f"{entries[index][0]!r} ({entries[index][1]})" for index in indexes)


def _first_overlap(indexes: dict[_Firings, int]) -> tuple[int, int] | None:
    taken: dict[int, int] = defaultdict(int)
    taken_minutes = 0
    for own, index in indexes.items():
        # Most entries share no minute of the day with an earlier one, and need no closer look.
        if any(minutes & taken_minutes for minutes, _ in own) and _overlap(own, frozenset(taken.items())):
            return next(first for other, first in indexes.items() if _overlap(own, other)), index
        for minutes, days in own:
            taken[minutes] |= days
            taken_minutes |= minutes
    return None


def _overlap(one: _Firings, other: _Firings) -> bool:
    return any(m1 & m2 and d1 & d2 for m1, d1 in one for m2, d2 in other)


@lru_cache(maxsize=4096)
def _firings(cron: str, zone: str | None) -> _Firings:
    """When a cron expression fires: in UTC, or in local time if there is no `zone`."""
    minute, hour, *date_fields = cron.split()
    in_hour = sum(1 << each for each in field_values(0, minute))
    in_day = sum(in_hour << 60 * each for each in field_values(1, hour))
    local_days = _days(*date_fields)
    found: dict[int, int] = defaultdict(int)
    for offset, in_force in _offsets(zone).items() if zone else [(0, local_days)]:
        # Laid over three days, since in UTC a minute may fall on the day before or after.
        spread = in_day << _DAY_MINUTES - offset
        for shift in range(3):
            minutes = spread >> shift * _DAY_MINUTES & (1 << _DAY_MINUTES) - 1
            days = (local_days & in_force) << shift >> 1 & _INNER_DAYS
            if minutes and days:
                found[minutes] |= days
    return frozenset(found.items())


@lru_cache(maxsize=4096)
def _days(day: str, month: str, weekday: str) -> int:
    by_day, by_month, by_weekday = (
        sum(_calendar()[index, value] for value in field_values(index, text))
        for index, text in enumerate((day, month, weekday), start=2)
    )
    # In Unix cron, a day and a weekday that are both restricted are alternatives.
    either = not day.startswith("*") and not weekday.startswith("*")
    return by_month & (by_day | by_weekday if either else by_day & by_weekday)


def _dates() -> Iterator[tuple[int, date]]:
    return ((1 << number, _FIRST_DAY + timedelta(number)) for number in range(_DAY_COUNT))


@cache
def _calendar() -> dict[tuple[int, int], int]:
    """Maps a cron field's index and one of its values to the days that match."""
    days: dict[tuple[int, int], int] = defaultdict(int)
    for bit, day in _dates():
        for key in ((2, day.day), (3, day.month), (4, day.isoweekday() % 7)):
            days[key] |= bit
    return days


@cache
def _offsets(zone: str) -> dict[int, int]:
    """Maps each of the zone's UTC offsets, in minutes, to the days on which it is in force at noon."""
    info, noon = ZoneInfo(zone), time(12)
    days: dict[timedelta | None, int] = defaultdict(int)
    for bit, day in _dates():
        days[info.utcoffset(datetime.combine(day, noon))] |= bit
    return {(offset or timedelta()) // timedelta(minutes=1): bits for offset, bits in days.items()}
