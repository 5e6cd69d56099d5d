"""What follows from a library's version: the CUDA and the GPUs that it takes, and where it is published."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from provisioner.catalog.faults import covers
from provisioner.catalog.loader import read_toml
from provisioner.catalog.model import System


@dataclass(frozen=True)
class Support:
    """The GPUs that some versions run on, when they are built for some CUDA series. Both are ranges."""

    versions: str
    cuda: str
    min_capability: str
    max_capability: str | None = None
    needs_cudnn: str | None = None
    unsure: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    """Where some versions are published. Exactly one of `url`, `apt` and `conda` is filled.

    For 10.16.0.72 on CUDA 12.9, a text's {version} is all of it, {release} is 10.16.0, {series} 10.16,
    {major} 10, {cuda} 12.9 and {cuda_major} 12.
    """

    versions: str
    systems: Sequence[str]  # single systems, or all of one kind
    cuda: str = ".."
    arch: Mapping[str, str] = field(default_factory=lambda: {"x86_64": ""})  # each with its word for {arch}
    url: str = ""
    apt: Sequence[str] = ()
    conda: Sequence[str] = ()
    pin: str = ""  # the version of each package that does not name its own

    def serves(self, version: str, cuda: str, system: System, arch: str) -> bool:
        return (
            covers(self.versions, version)
            and covers(self.cuda, cuda)
            and arch in self.arch
            and (system.name in self.systems or system.kind in self.systems)
        )


@dataclass(frozen=True)
class Library:
    numbers: int  # how many a full version has
    support: Sequence[Support]
    sources: Sequence[Source]
    releases: Mapping[str, Sequence[str]]  # those that its CSV file lacks, with their known CUDA series
    checksums: Mapping[str, str] = field(default_factory=dict)  # by the file's name
    refuses_unknown_gpus: bool = False  # even those that its machine code would run on

    def support_of(self, version: str) -> list[Support]:
        return [row for row in self.support if covers(row.versions, version)]

    def support_with(self, version: str, cuda: str) -> Support | None:
        """Return None if that version is not built for that CUDA series."""
        return next((row for row in self.support_of(version) if covers(row.cuda, cuda)), None)


def library(name: str) -> Library:
    return _libraries()[name]


@cache
def _libraries() -> dict[str, Library]:
    return {
        name: Library(
            **table
            | {"support": [Support(**row) for row in table["support"]]}
            | {"sources": [Source(**row) for row in table["sources"]]}
        )
        for name, table in read_toml("libraries").items()
        if name != "date"
    }
