"""The forms of a pool's `size` and `schedule`."""

from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from provisioner.spec import bearing as b
from provisioner.spec import values as v
from provisioner.spec.cron import Cron
from provisioner.spec.values import Model

Count = Annotated[int, Field(ge=0, le=10_000)]
_COUNT: TypeAdapter[int] = TypeAdapter(Count, config=ConfigDict(defer_build=True))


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
