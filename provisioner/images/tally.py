"""What `fleet lock` finds out about the pools' downloads and conda environments."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from provisioner.images.web import NoAnswerError, NotAskedError
from provisioner.text import counted

_POOLS_SHOWN = 3


@dataclass
class Tally:
    """Each item is a file, a package or a conda environment. Pools that share one count it once."""

    passed: int = 0
    not_asked: int = 0
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unknown: dict[str, list[list[str]]] = field(default_factory=dict)  # each item's pools, by the cause

    def add_unknown(self, error: NoAnswerError, pools: list[str]) -> None:
        if isinstance(error, NotAskedError):
            self.not_asked += 1
        else:
            self.unknown.setdefault(str(error), []).append(pools)

    def all_warnings(self, noun: str) -> list[str]:
        """`noun` says what the items are."""
        return self.warnings + [
            f"{cause}, so {counted(len(items), noun)} of {pool_names(pool for each in items for pool in each)} "
            f"{'was' if len(items) == 1 else 'were'} not checked."
            for cause, items in self.unknown.items()
        ]


def pool_names(pools: Iterable[str]) -> str:
    names = sorted(set(pools))
    more = len(names) - _POOLS_SHOWN
    return ", ".join(names[:_POOLS_SHOWN]) + (f" and {counted(more, 'more pool')}" if more > 0 else "")
