"""The resolver's results: the exact version of everything that a worker installs."""

from collections.abc import Mapping
from dataclasses import dataclass

from provisioner.catalog import CudaRelease, Download, LibraryBuild, Toolset
from provisioner.spec.lock import Lock
from provisioner.spec.models import Pool, Spec
from provisioner.toolchain.parts import PARTS

# Titles, by name.
LIBRARIES = {part.name: part.title for part in PARTS if part.library}


@dataclass(frozen=True)
class DriverPick:
    branch: str
    version: str
    flavour: str
    gsp_off: bool
    fabric_manager: bool
    nvlsm: bool
    installer: Download | None
    is_exact: bool = False  # the spec names this version
    is_own: bool = False  # the spec names its installer too, and the catalog may lack its branch


@dataclass(frozen=True)
class ImageDriver:
    """The limits to which the self-test holds a driver that comes with the image."""

    floor: str | None
    floor_reason: str
    last_branch: str | None
    last_branch_reason: str


@dataclass(frozen=True)
class OtherCuda:
    """A toolkit beside the default one."""

    release: CudaRelease | None
    archs: tuple[str, ...]


@dataclass(frozen=True)
class Toolchain:
    """A pool's picks. One is None if the pool does not need it, or if nothing fits and a rule says why."""

    arch: str
    cuda: CudaRelease | None
    cuda_arch: tuple[str, ...]
    driver: DriverPick | None
    gcc: str | None
    msvc: Toolset | None
    libraries: Mapping[str, LibraryBuild]
    cache: str | None
    space: Mapping[str, int]  # GB, by what takes it
    disk: int
    other_cudas: tuple[OtherCuda, ...] = ()  # in the spec's order
    image_driver: ImageDriver | None = None
    container_toolkit: str | None = None

    @property
    def cudas(self) -> tuple[CudaRelease, ...]:
        """Every toolkit, the default first."""
        return tuple(filter(None, (self.cuda, *(other.release for other in self.other_cudas))))


@dataclass(frozen=True)
class ResolvedPool:
    name: str
    spec: Pool
    toolchain: Toolchain
    pinned: bool = False  # whether the lock file has picks for this pool


@dataclass(frozen=True)
class Fleet:
    spec: Spec
    pools: Mapping[str, ResolvedPool]
    scripts: Mapping[str, str]  # the text of each setup script, by its path in the spec
    lock: Lock | None = None

    @property
    def subnets(self) -> list[str]:
        """The existing subnets that the spec names, for the fleet and for single pools."""
        shared = self.spec.network.subnets if self.spec.network else ()
        return sorted({*shared, *(subnet for pool in self.pools.values() for subnet in pool.spec.subnets)})
