"""A spec in the making, and the notes on where it differs from the file that it came from."""

import re
from dataclasses import dataclass, field
from typing import Any

from provisioner.spec.diagnostics import Position, quote
from provisioner.spec.pasted import masked
from provisioner.spec.software import IMAGE_DRIVER

# `size.max` where the source has no limit. The spec's own default, 1, would run jobs one at a time.
DEFAULT_MAX = 10
# The most workers that a spec's `size` takes.
MAX_WORKERS = 10_000
_MAX_NAME = 128


@dataclass
class Notes:
    """Each note's text, and its place in the source. A text that repeats is kept once."""

    places: dict[str, Position] = field(default_factory=dict)

    def lost(self, at: Position, what: str, why: str) -> None:
        self._add(f"Not carried over: {what}. {why}", at)

    def check(self, at: Position, text: str) -> None:
        """A choice that the import made, where the source does not tell."""
        self._add(f"Check: {text}", at)

    def left_out(self, at: Position, runner: str, why: str) -> None:
        self._add(f"Left out: the runner {quote(runner)}. {why}", at)

    def _add(self, text: str, at: Position) -> None:
        self.places.setdefault(masked(text), at)


class UnusableRunnerError(Exception):
    """A runner cannot become a pool."""

    def __init__(self, at: Position, why: str) -> None:
        super().__init__(why)
        self.at = at
        self.why = why


@dataclass
class PoolDraft:
    runner: str
    at: Position
    fields: dict[str, Any] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)
    # Where the source gives a field's value.
    origins: dict[str, Position] = field(default_factory=dict)

    def put(self, name: str, value: object, at: Position) -> None:
        self.fields[name], self.origins[name] = value, at

    def keep_image_driver(self, at: Position, fleet_notes: Notes) -> None:
        self.put("driver", IMAGE_DRIVER, at)
        text = "driver: image expects your image to have NVIDIA's driver. Remove it to have one installed."
        fleet_notes.check(at, text)


@dataclass
class Draft:
    source_format: str
    top_level: dict[str, Any]
    pools: dict[str, PoolDraft] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)

    @property
    def has_ci(self) -> bool:
        return "ci" in self.top_level

    def add_pools(self, pools: list[PoolDraft]) -> None:
        """Names each pool after its runner, as nearly as a pool's name allows."""
        names = [_pool_name(pool.runner) for pool in pools]
        # A runner whose name is valid keeps it, also against an earlier one that is renamed to it.
        owners: dict[str, PoolDraft] = {}
        for name, pool in sorted(zip(names, pools, strict=True), key=lambda pair: pair[0] != pair[1].runner):
            owners.setdefault(name.lower(), pool)
        for name, pool in zip(names, pools, strict=True):
            if not name:
                self.notes.left_out(pool.at, pool.runner, "Give it a name with ASCII letters or digits.")
            elif (owner := owners[name.lower()]) is not pool:
                why = f"Its pool's name would clash with that of {quote(owner.runner)}. Rename one of them."
                self.notes.left_out(pool.at, pool.runner, why)
            else:
                self.pools[name] = pool
                if name != pool.runner:
                    why = f"A pool's name holds up to {_MAX_NAME} letters, digits, '.', '-' and '_'."
                    pool.notes.lost(pool.at, f"the name {quote(pool.runner)}", why)


def _pool_name(runner: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", runner.strip()).lstrip("._-")[:_MAX_NAME]
