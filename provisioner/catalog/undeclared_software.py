"""Reads data/undeclared-software.toml. Only a pool with `env`, `packages` or `conda` waits for it."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Framework:
    title: str
    packages: Sequence[str]
    cpu: Sequence[str] = ()  # packages by which a user asks for its CPU build


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "data" / "undeclared-software.toml").read_text("utf-8"))


@cache
def kinds_of(table: str, name: str, ignore_case: bool = False) -> dict[str, dict[str, str | None]]:
    """Find each kind in the table that has the name, with the groups of the pattern that matched."""
    flags = re.ASCII | (re.IGNORECASE if ignore_case else 0)
    return {
        kind: found.groupdict()
        for kind, patterns in _tables()[table].items()
        for pattern in patterns
        if (found := re.fullmatch(pattern, name, flags))
    }


def frameworks() -> list[Framework]:
    return [Framework(title, **fields) for title, fields in _tables()["frameworks"].items()]
