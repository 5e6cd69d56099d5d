"""The known faults: combinations that their vendors support, and that fail all the same."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from provisioner.catalog.loader import read_toml
from provisioner.catalog.model import version_key


class Combination(NamedTuple):
    """What a fault can depend on. No fault applies through a field that is None."""

    os: str
    arch: str
    glibc: str | None = None
    kernel: str | None = None
    cuda: str | None = None
    gcc: str | None = None
    msvc: str | None = None
    driver: str | None = None
    flavour: str | None = None
    capability: str | None = None
    cudnn: str | None = None
    nccl: str | None = None
    tensorrt: str | None = None
    container_toolkit: str | None = None
    variable: str | None = None  # NAME=VALUE, from the pool's env


@dataclass(frozen=True)
class Fault:
    name: str
    severity: Literal["error", "warning"]  # an error fails nearly every build, a warning only some
    when: Mapping[str, tuple[str, ...]]  # by field of Combination: names or ranges, of which one must hold
    cause: str  # a clause
    sources: tuple[str, ...]
    error: str = ""  # what the user would read; nothing where the results are just wrong
    fix: str = ""  # a sentence; nothing where `nvcc_flags` mend the fault entirely
    nvcc_flags: tuple[str, ...] = ()  # workers pass these to every nvcc
    env: Mapping[str, str] = field(default_factory=dict)  # flags that mend it, by variable of the pool's env


@cache
def covers(choice: str, value: str) -> bool:
    """Whether a name, a version or a range A..B holds the value. An end covers all that start with it."""
    if not value[0].isdigit():
        return choice == value
    first, is_range, last = choice.partition("..")
    key, top = version_key(value), version_key((last if is_range else first) or value)
    return version_key(first or "0") <= key and key[: len(top)] <= top


@cache
def known_faults() -> tuple[Fault, ...]:
    return tuple(
        Fault(
            name,
            **table
            | {key: _strings(table.get(key, [])) for key in ("sources", "nvcc_flags")}
            | {"when": {key: _strings(value) for key, value in table["when"].items()}},
        )
        for name, table in read_toml("faults")["fault"].items()
    )


def _strings(value: str | list[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


@cache
def faults_of(combination: Combination) -> tuple[Fault, ...]:
    rows = frozenset.intersection(*map(_rows_allowing, Combination._fields, combination))
    return tuple(known_faults()[row] for row in sorted(rows))


@cache
def _rows_allowing(name: str, value: str | None) -> frozenset[int]:
    """The faults that one field's value does not rule out."""
    return frozenset(
        row
        for row, fault in enumerate(known_faults())
        if name not in fault.when or (value and any(covers(each, value) for each in fault.when[name]))
    )
