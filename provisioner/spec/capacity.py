"""The forms of a pool's `size`, `schedule`, `spot` and timeouts."""

import re
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from provisioner.spec import bearing as b
from provisioner.spec import values as v
from provisioner.spec.cron import Cron
from provisioner.spec.diagnostics import quote
from provisioner.spec.values import InvalidValueError, Model

PREFER_SPOT = "prefer"
DEFAULT_IDLE_TIMEOUT = "10m"

_SPOT_WORDS: dict[str, bool | str] = {
    **dict.fromkeys(("true", "yes", "on", "t", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "f", "n", "0"), False),
    **dict.fromkeys((PREFER_SPOT, "preferred"), PREFER_SPOT),
}
Count = Annotated[int, Field(ge=0, le=10_000)]
_COUNT: TypeAdapter[int] = TypeAdapter(Count, config=ConfigDict(defer_build=True))


def _spot(value: object) -> bool | str:
    hint = f"Write true, false, {PREFER_SPOT} (on demand while there is no spot) or a share such as 70%."
    if not isinstance(value, str | int):
        raise InvalidValueError("spot must be a single value.", hint)
    text = str(value).strip().lower()
    if text in _SPOT_WORDS:
        return _SPOT_WORDS[text]
    if re.fullmatch(r"[1-9][0-9]?|100", text):
        raise InvalidValueError(f"The share {quote(text)} has no percent sign.", f"Write {text}%.")
    if share := re.fullmatch(r"(100|[1-9]?[0-9]) ?%", text):
        return {"0": False, "100": True}.get(share[1], f"{share[1]}%")
    if text.endswith("%"):
        raise InvalidValueError(f"{quote(text)} is not a share.", "Write a whole number from 0% to 100%.")
    raise InvalidValueError(f"{quote(str(value))} is not a value of spot.", hint)


Spot = Annotated[
    bool | str,
    PlainValidator(_spot),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "boolean"},
                {"enum": [PREFER_SPOT]},
                {"type": "string", "pattern": r"^\d{1,3} ?%$"},
            ]
        }
    ),
]


def spot_percent(spot: bool | str) -> int:
    """The share of workers that are spot instances while AWS has some."""
    return int(spot[:-1]) if isinstance(spot, str) and spot != PREFER_SPOT else 100 * bool(spot)


_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]{1,7}(?:\.[0-9]{1,3})?) ?(days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s) ?"
_SHORTEST, _LONGEST = 60, 30 * _UNITS["d"]


def seconds(duration: str) -> int:
    return round(sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_PART, duration)))


def duration_of(total: int) -> str:
    parts = []
    for unit, length in _UNITS.items():
        count, total = divmod(total, length)
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts)


def parse_seconds(typed: str) -> int:
    """Reads a length of time as a user writes it, in the spec or in an option."""
    text = typed.strip().lower()
    if re.fullmatch(r"[1-9][0-9]{0,6}", text):
        raise InvalidValueError(f"The time {quote(text)} has no unit.", f"For minutes, write {text}m.")
    if text != "0" and not re.fullmatch(f"(?:{_PART}){{1,4}}", text):
        raise InvalidValueError(f"{quote(typed)} is not a length of time.", "Write 15m, 2h, 1h30m or 1d.")
    return seconds(text)


def _duration(typed: str) -> str:
    """Gives one spelling for each length, so that 120m and 2h are no change."""
    total = parse_seconds(typed)
    if not _SHORTEST <= total <= _LONGEST:
        hint = (
            f"Write a time from {duration_of(_SHORTEST)} to {duration_of(_LONGEST)}, or null for the default."
        )
        raise InvalidValueError(f"{quote(typed)} is too {'short' if total < _SHORTEST else 'long'}.", hint)
    return duration_of(total)


Duration = Annotated[str, AfterValidator(_duration)]


def _require_order(low: int, high: int) -> None:
    if low > high:
        raise v.InvalidValueError(f"min ({low}) is above max ({high}).", f"Set max to {low} or more.", "min")


class Size(Model):
    min: Annotated[Count, b.NO_BEARING] = Field(0, description="Workers that always run.")
    max: Annotated[Count, b.CLOSES, b.CUTS] = Field(
        1, description="The most workers that may run. Default: min or spare, and at least 1."
    )
    spare: Annotated[Count, b.NO_BEARING] = Field(
        0, description="Free workers that keep running beside the busy ones, within max."
    )

    @model_validator(mode="before")
    @classmethod
    def _max_follows_min(cls, data: Any) -> Any:
        if isinstance(data, dict) and data and "max" not in data:
            # The fields themselves report what is no count.
            with suppress(ValidationError):
                counts = (_COUNT.validate_python(data.get(key, 0)) for key in ("min", "spare"))
                return data | {"max": max(1, *counts)}
        return data

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        _require_order(self.min, self.max)
        return self


def fixed_size(value: object) -> object:
    if isinstance(value, dict | Size):
        return value
    if isinstance(value, str) and value.strip().isdecimal():
        return {"min": value, "max": value}
    raise v.InvalidValueError("size is not a number of workers or a range.", "Write 2, or {min: 0, max: 8}.")


class ScheduledSize(Model):
    cron: Annotated[Cron, b.BY_PARENT] = Field(
        description="When these limits start: 'minute hour day month weekday'."
    )
    timezone: Annotated[v.Timezone, b.BY_PARENT] = Field("UTC", description="An IANA time zone.")
    min: Annotated[Count | None, b.BY_PARENT] = Field(
        None, description="Default: the pool's min, or this entry's max if lower."
    )
    max: Annotated[Count | None, b.BY_PARENT] = Field(
        None, description="Default: the pool's max, or this entry's min if higher."
    )

    @model_validator(mode="after")
    def _sets_a_limit(self) -> Self:
        if self.min is None and self.max is None:
            raise v.InvalidValueError("This schedule entry changes nothing.", "Give it min, max or both.")
        if self.min is not None and self.max is not None:
            _require_order(self.min, self.max)
        return self

    def limits(self, usual: Size) -> Size:
        low = self.min if self.min is not None else min(usual.min, self.max or 0)
        return Size(min=low, max=self.max if self.max is not None else max(usual.max, low))


def distinct_times(entries: tuple[ScheduledSize, ...]) -> tuple[ScheduledSize, ...]:
    times = [(entry.cron, entry.timezone) for entry in entries]
    for index, time in enumerate(times):
        if times.index(time) < index:
            message = f"Two schedule entries start at {time[0]!r}, which Auto Scaling refuses."
            raise v.InvalidValueError(message, "Keep one of them.", index)
    return entries
