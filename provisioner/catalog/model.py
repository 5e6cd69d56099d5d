"""The catalog's records.

Versions are strings, ranges include both ends, and versioned collections run from oldest to newest.
A record's `unsure` names its fields that no source confirms: a rule that depends on one only warns.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

# The folder of worker-images/ that sets an OS up.
OsKind = Literal["linux", "windows"]


@cache
def version_key(version: str) -> tuple[int, ...]:
    """Return a sort key for a dotted version, by which 9.10 comes after 9.9."""
    return tuple(int(part) for part in version.split("."))


class Platform(NamedTuple):
    os: str
    arch: str


@dataclass(frozen=True)
class Download:
    """A file to fetch, with its checksum or the signer of its Authenticode signature."""

    url: str
    sha256: str | None = None
    signer: str | None = None


@dataclass(frozen=True)
class Instance:
    """An EC2 instance type."""

    name: str
    arch: str
    vcpus: int
    memory_mib: int
    gpu: str | None  # a key of Catalog.gpus
    gpu_count: int  # a slice of a GPU counts as one
    windows: bool
    retired: bool
    mac: bool
    unsure: frozenset[str]
    local_gb: int = 0  # its NVMe instance store, all disks together
    uefi: bool = True  # whether it can boot with UEFI

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]


@dataclass(frozen=True)
class Gpu:
    name: str
    vendor: str
    generation: str
    capability: str | None = None  # None: it does not run CUDA
    unsure: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Family:
    """An instance family that has a GPU or is retired."""

    name: str
    gpu: str | None = None
    min_driver: str | None = None
    max_driver: str | None = None
    flavour: Literal["open", "proprietary", "either", "grid"] | None = None
    gsp_off: bool = False
    nvswitch: tuple[str, ...] = ()  # the types that need Fabric Manager
    nvlsm: bool = False  # whether those types need nvlsm too
    successor: str | None = None
    gpu_mib: int | None = None  # of each GPU. None where the types have slices of one.
    unsure: frozenset[str] = frozenset()


@dataclass(frozen=True)
class CudaRelease:
    """One CUDA release, such as 12.8.1, and where it is published."""

    version: str
    series: str
    linux_driver: str | None  # the bundled driver, or from 13.4 its branch; older branches reject its PTX
    windows_driver: str | None  # None from CUDA 13, which bundles none
    apt: frozenset[Platform]  # where NVIDIA's repositories serve it, to apt or to dnf
    apt_unsure: frozenset[Platform]  # where that is unconfirmed
    conda: frozenset[str]  # conda-forge's platforms: linux-64, linux-aarch64, win-64
    conda_unsure: frozenset[str]
    windows_installer: Download | None
    unsure: frozenset[str]


@dataclass(frozen=True)
class CudaSeries:
    """What the releases of one major and minor version, such as 12.8, have in common."""

    series: str
    releases: tuple[CudaRelease, ...]
    linux_driver_floor: str  # the oldest driver that runs its native code
    windows_driver_floor: str
    min_gcc: str
    max_gcc: str
    min_msc_ver: int
    max_msc_ver: int
    capabilities: tuple[str, ...]
    windows: tuple[str, ...]  # the Windows Server versions that NVIDIA supports
    windows_packages: tuple[str, ...]  # arguments for the installer's -s
    size_gb: float
    unsure: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Toolset:
    """An MSVC toolset, and the Build Tools that install it."""

    toolset: str
    year: str
    msc_ver: int
    stl_min_cuda: str | None  # an older CUDA release stops at error STL1002
    installer: Download
    components: tuple[str, ...]
    sdk: str
    supported: bool
    windows: tuple[str, ...]
    size_gb: float
    unsure: frozenset[str] = frozenset()
    sdk_withdrawn: bool = False  # the installer has lost `sdk`


class WindowsDriver(NamedTuple):
    """A data-centre driver's installer, on one Windows Server version."""

    version: str
    installer: Download
    os: str
    supported: bool  # False: NVIDIA makes this installer for other versions of Windows


@dataclass(frozen=True)
class Driver:
    """An NVIDIA driver branch, with its version on each platform."""

    branch: str
    status: Literal["long-term", "production", "feature", "end-of-life"]
    linux: Mapping[Platform, str]  # the exact version in NVIDIA's repository
    fabric_manager: frozenset[Platform]  # where Fabric Manager is served at that version
    open_modules: bool
    proprietary_modules: bool
    grid_version: Mapping[str, str]  # by OS; x86_64 only
    grid: Mapping[str, Download]
    unsure: frozenset[str] = frozenset()  # a field, or one OS of it, as "linux:debian-12"
    windows_builds: tuple[WindowsDriver, ...] = ()  # every known data-centre installer; an OS gets its first


@dataclass(frozen=True)
class LibraryBuild:
    """A build of a library from one source. Exactly one of `archive`, `apt` and `conda` is filled."""

    library: str
    version: str
    cuda: str  # the major ("12") or the series ("12.9") that it is built for
    platforms: frozenset[Platform]
    min_capability: str
    max_capability: str | None  # None: no newer GPU is known to fail
    needs_cudnn: str | None  # the cuDNN major that it links
    size_gb: float
    archive: Download | None
    apt: tuple[str, ...]
    conda: tuple[str, ...]
    unsure: frozenset[str]
    is_listed: bool = True  # False: it has no row, and is described by its version
    addresses: tuple[str, ...] = ()  # where an archive may be whose checksum the catalog lacks


@dataclass(frozen=True)
class System:
    """An operating system that a pool can name."""

    name: str
    image_parameters: Mapping[str, str]  # the SSM parameter, by architecture
    root_gb: int  # the root volume of the vendor's image
    gcc: tuple[str, ...] = ()
    default_gcc: str | None = None
    unsure: frozenset[str] = frozenset()
    kind: OsKind = "linux"
    root_device: str = "/dev/sda1"  # of the vendor's image
    used_gb: float = 0  # the disk space that the OS itself takes
    has_ssm_agent: bool = True  # whether the vendor's image comes with it
    needs_uefi: bool = False  # whether the vendor's x86_64 image boots only with UEFI
    # Linux only:
    kernel: str | None = None  # of the vendor's newest image
    os_release: str | None = None  # ID-VERSION_ID of /etc/os-release
    container_image: str | None = None  # the vendor's bare image, from which `fleet try` starts
    glibc: str | None = None
    package_manager: str | None = None  # names its files in worker-images/linux/lib/packages/
    nvidia_repository: str | None = None  # its folder among NVIDIA's repositories
    runner_packages: tuple[str, ...] = ()  # the libraries that GitHub's runner needs

    @property
    def windows(self) -> bool:
        return self.kind == "windows"


class AwsCli(NamedTuple):
    version: str
    installer: Download | None  # None: it comes from conda-forge


class ContainerToolkits(NamedTuple):
    default: str
    releases: tuple[str, ...]


@dataclass(frozen=True)
class Catalog:
    date: str  # of the oldest data file
    instances: Mapping[str, Instance]
    gpus: Mapping[str, Gpu]
    families: Mapping[str, Family]
    cuda: Mapping[str, CudaSeries]  # by series
    toolsets: Mapping[str, Toolset]
    drivers: Mapping[str, Driver]  # by branch
    libraries: Mapping[str, tuple[LibraryBuild, ...]]  # by library
    systems: Mapping[str, System]
    tools: Mapping[str, Mapping[str, Download]]  # by conda platform, then git, 7zip
    caches: Mapping[str, str]  # the version of ccache, sccache and clcache
    container_toolkits: ContainerToolkits
    aws_cli: Mapping[OsKind, AwsCli] = field(default_factory=dict)
