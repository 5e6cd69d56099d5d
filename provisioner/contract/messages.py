"""What a worker and the reconciler say to each other. A job can write a worker's reports, so none is trusted."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeVar, get_args

from provisioner.contract.job_report import Use

FORMAT = 1

BootState = Literal["booting", "ready", "failed"]
BOOT_STATES: tuple[BootState, ...] = get_args(BootState)
# In the order that a worker goes through them.
JobState = Literal["waiting", "idle", "busy", "done"]
JOB_STATES: tuple[JobState, ...] = get_args(JobState)

# How long before a host's deadline its sessions are warned.
WARNING_SECONDS = (1800, 600, 120)
# How long a held worker may take to move its folders off the instance store.
SAVE_SECONDS = 3600

_ERROR_LENGTH, _REFUSAL_LENGTH = 200, 600
_Value = TypeVar("_Value")


class UnreadableMessageError(ValueError):
    """The text is not the message that it should be."""


@dataclass(frozen=True)
class Step:
    name: str
    state: str  # pending, running, done, skipped or failed
    seconds: float | None = None


@dataclass(frozen=True)
class Failure:
    step: str
    lines: list[str]  # the end of the step's output


@dataclass(frozen=True)
class BootStatus:
    """status.json: how far a machine's boot has come."""

    state: BootState
    step: str | None = None
    steps: list[Step] = field(default_factory=list)
    error: Failure | None = None
    bundle: str | None = None
    updated: str | None = None  # in UTC, as 2026-01-31T12:00:00Z

    @property
    def current_step(self) -> str | None:
        step = self.error.step if self.error else self.step
        return step and _encodable(step)

    @classmethod
    def parse(cls, text: str | bytes) -> BootStatus:
        """Only the state is required. A detail of the wrong type is left out."""
        fields = _object(text)
        error = _typed(fields, "error", dict)
        steps = (each for each in _typed(fields, "steps", list) or () if isinstance(each, dict))
        return cls(
            state=_state(fields, BOOT_STATES),
            step=_typed(fields, "step", str),
            steps=[Step(str(each.get("name")), str(each.get("state")), _seconds(each)) for each in steps],
            error=Failure(str(error.get("step")), [*map(str, _typed(error, "lines", list) or ())])
            if error
            else None,
            bundle=_typed(fields, "bundle", str),
            updated=_typed(fields, "updated", str),
        )


@dataclass(frozen=True)
class Refusal:
    """A job that a worker was given, and that its pool does not admit."""

    repository: str
    url: str
    reason: str

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Refusal:
        texts = (_typed(fields, key, str) or "" for key in ("repository", "url", "reason"))
        return cls(*(_one_line(text, _REFUSAL_LENGTH) for text in texts))

    @classmethod
    def parse(cls, text: str | bytes) -> Refusal:
        return cls.of(_object(text))

    def as_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class JobStatus:
    """job.json: where a worker stands with its one job."""

    state: JobState
    since: int | None = None  # Unix seconds
    error: str | None = None  # why its runner did not start, on one line
    interrupted: bool = False  # a spot notice came while it had its job
    has_fault: bool = False  # health.json is worth reading
    refusal: Refusal | None = None
    use: Use | None = None  # once it is done

    @classmethod
    def parse(cls, text: str | bytes) -> JobStatus:
        fields = _object(text)
        state, error = _state(fields, JOB_STATES), fields.get("error")
        reason = _one_line(str(error)) if error and state == "done" else None
        interrupted, has_fault = (fields.get(key) is True for key in ("interrupted", "has_fault"))
        refused = _typed(fields, "refusal", dict)
        refusal = Refusal.of(refused) if refused and state == "done" else None
        used = _typed(fields, "use", dict)
        use = Use.of(used) if used and state == "done" else None
        return cls(state, _typed(fields, "since", int), reason, interrupted, has_fault, refusal, use)

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, **{key: value for key, value in asdict(self).items() if value}})


@dataclass(frozen=True)
class Health:
    """health.json: what a machine's agent has found wrong with it. Some agents send none."""

    fault: str | None = None  # a lost GPU or a full disk, on one line
    has_left: bool = False  # because of it, the worker has no job and can get none
    # The folders on the instance store that it cannot save. None from an agent that cannot be stopped and started.
    erased_by_stop: list[str] | None = field(default=None, compare=False)
    must_save: bool = field(default=False, compare=False)  # it has others there, to move before a stop

    @classmethod
    def parse(cls, text: str | bytes) -> Health:
        fields = _object(text)
        fault = _one_line(_typed(fields, "fault", str) or "") or None
        folders = _typed(fields, "erased_by_stop", list)
        erased = None if folders is None else [_one_line(str(each)) for each in folders[:5]]
        return cls(
            fault, bool(fault) and fields.get("has_left") is True, erased, fields.get("must_save") is True
        )

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})


@dataclass(frozen=True)
class StopOrder:
    """stop.json: what becomes of a host when it powers off, and when it is to do so before its deadline."""

    name: str
    keeps_disk: bool
    idle_seconds: int = 0  # 0 for never
    save: int = 0  # each new number has it leave the instance store, since `fleet stop` is about to stop it

    @classmethod
    def parse(cls, text: str | bytes) -> StopOrder:
        fields = _object(text)
        name, idle = _typed(fields, "name", str) or "", _typed(fields, "idle_seconds", int) or 0
        return cls(
            _one_line(name), fields.get("keeps_disk") is True, max(0, idle), _typed(fields, "save", int) or 0
        )

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})


@dataclass(frozen=True)
class RunnerOrder:
    """runner.json: the CI system's runner to download, and the configuration with which it can take one job."""

    url: str
    sha256: str
    config: Mapping[str, str] = field(repr=False)  # secret, and under the CI system's own keys
    job_seconds: int | None = None  # the pool's job_timeout
    replaces: bool = False  # the runner of any earlier order has lost its registration, and had no job

    @classmethod
    def parse(cls, text: str | bytes) -> RunnerOrder:
        fields = _object(text)
        config = {key: value for key, value in fields.items() if value and isinstance(value, str)}
        url, sha256 = config.pop("url", None), config.pop("sha256", None)
        if not (url and sha256 and config):
            raise UnreadableMessageError("It lacks a url, a sha256 or a configuration.")
        return cls(url, sha256, config, _typed(fields, "job_seconds", int), fields.get("replaces") is True)

    def as_json(self) -> str:
        more = {key: value for key in ("job_seconds", "replaces") if (value := getattr(self, key))}
        return json.dumps({"format": FORMAT, "url": self.url, "sha256": self.sha256, **self.config, **more})


def _object(text: str | bytes) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        raise UnreadableMessageError("It is not JSON.") from None
    if not isinstance(fields, dict):
        raise UnreadableMessageError("It is not a JSON object.")
    return fields


def _state(fields: dict[str, Any], states: tuple[_Value, ...]) -> _Value:
    if fields.get("state") not in states:
        raise UnreadableMessageError("Its state is not a known one.")
    return states[states.index(fields["state"])]


def _typed(fields: dict[str, Any], key: str, kind: type[_Value]) -> _Value | None:
    value = fields.get(key)
    return value if isinstance(value, kind) else None


def _one_line(text: str, length: int = _ERROR_LENGTH) -> str:
    return _encodable(" ".join(text[:length].split()))


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which could be neither printed nor stored."""
    return text.encode(errors="replace").decode()


def _seconds(step: dict[str, Any]) -> float | None:
    seconds = step.get("seconds")
    return float(seconds) if isinstance(seconds, (int, float)) and 0 <= seconds < 1e9 else None
