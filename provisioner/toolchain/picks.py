"""The resolver's results: the exact version of everything that a worker installs, also as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass

from provisioner.catalog import CudaRelease, Download, LibraryBuild, Toolset
from provisioner.spec.lock import Lock
from provisioner.spec.models import Pool, Spec
from provisioner.spec.software import IMAGE_DRIVER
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


def picks(pool: ResolvedPool) -> dict[str, object]:
    """Return the pool's picks by their names in `fleet explain`."""
    spec, toolchain = pool.spec, pool.toolchain
    driver, libraries = toolchain.driver, toolchain.libraries
    return {
        "os": spec.os,
        "arch": toolchain.arch,
        "instance": list(spec.instance),
        "cuda": toolchain.cuda and toolchain.cuda.version,
        "cudas": [release.version for release in toolchain.cudas],
        "cuda_source": toolchain.cuda and spec.cuda_source,
        "cuda_arch": list(toolchain.cuda_arch),
        "driver": IMAGE_DRIVER if toolchain.image_driver else driver and driver.branch,
        "driver_version": driver and driver.version,
        "driver_flavour": driver and driver.flavour,
        "fabric_manager": bool(driver and driver.fabric_manager),
        "gcc": toolchain.gcc,
        "msvc": toolchain.msvc and toolchain.msvc.toolset,
        **{name: libraries[name].version if name in libraries else None for name in LIBRARIES},
        "container_toolkit": toolchain.container_toolkit,
        "python": spec.conda and spec.conda.python,
        "cache": toolchain.cache,
        "disk": toolchain.disk,
    }


def shown_picks(pool: ResolvedPool) -> dict[str, object]:
    """Return the picks for people to read, where `cuda` lists every version."""
    values = picks(pool)
    return values | {"cuda": values.pop("cudas")}


def as_text(value: object) -> str:
    """Format a pick for display. A value that is not set gives an empty string."""
    if isinstance(value, list | tuple):
        return ", ".join(value)
    return "yes" if value is True else str(value or "")
