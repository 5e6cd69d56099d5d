"""The forms of a pool's `spot` and of its timeouts."""

import re
from typing import Annotated

from pydantic import AfterValidator, PlainValidator, WithJsonSchema

from provisioner.spec.diagnostics import quote
from provisioner.spec.values import InvalidValueError

PREFER_SPOT = "prefer"
DEFAULT_IDLE_TIMEOUT = "10m"

_SPOT_WORDS: dict[str, bool | str] = {
    **dict.fromkeys(("true", "yes", "on", "t", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "f", "n", "0"), False),
    **dict.fromkeys((PREFER_SPOT, "preferred"), PREFER_SPOT),
}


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
