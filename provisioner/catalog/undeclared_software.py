"""Reads data/undeclared-software.toml. Only a pool with `env`, `packages` or `conda` waits for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from provisioner.catalog.loader import read_toml


@dataclass(frozen=True)
class Framework:
    title: str
    packages: Sequence[str]
    cpu: Sequence[str] = ()  # packages by which a user asks for its CPU build


@cache
def kinds_of(table: str, name: str, ignore_case: bool = False) -> dict[str, dict[str, str | None]]:
    """Find each kind in the table that has the name, with the groups of the pattern that matched."""
    flags = re.ASCII | (re.IGNORECASE if ignore_case else 0)
    return {
        kind: found.groupdict()
        for kind, patterns in read_toml("undeclared-software")[table].items()
        for pattern in patterns
        if (found := re.fullmatch(pattern, name, flags))
    }


def frameworks() -> list[Framework]:
    return [
        Framework(title, **fields) for title, fields in read_toml("undeclared-software")["frameworks"].items()
    ]
