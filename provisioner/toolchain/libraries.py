"""Picks the builds of the CUDA libraries."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cache

from provisioner import catalog
from provisioner.catalog import CudaRelease, LibraryBuild, Platform, version_key
from provisioner.catalog.libraries import library
from provisioner.spec.models import Pool
from provisioner.spec.values import NEWEST, OwnBuild
from provisioner.toolchain.fits import at_least, matches, series_of
from provisioner.toolchain.picks import LIBRARIES
from provisioner.toolchain.target import Target, conda_platform
from provisioner.toolchain.unlisted import UNCONFIRMED, own_build, unlisted_builds

# conda-forge's builds of these need none of its CUDA libraries, so they also go beside NVIDIA's toolkit.
_SELF_CONTAINED = ("nccl",)


class GpuSupport(IntEnum):
    NONE = 0  # its vendor documents that it does not run there
    UNKNOWN = 1
    FULL = 2


def installable(build: LibraryBuild, source: str, target: Target) -> bool:
    """Whether the build can be installed on the target, beside CUDA from `source`.

    A packaged build depends on its packager's CUDA libraries, so it goes only with that source.
    """
    return target.platform in build.platforms and not (build.apt if source == "conda" else build.conda)


def built_for(build: LibraryBuild, release: CudaRelease) -> bool:
    """Whether the build runs with the release. Within one CUDA major, a build for any minor does."""
    return matches(build.cuda.partition(".")[0], release.version)


def runs_on(build: LibraryBuild, capability: str) -> bool:
    return at_least(capability, build.min_capability) and at_least(
        build.max_capability or capability, capability
    )


def gpu_support(build: LibraryBuild, capability: str) -> GpuSupport:
    if runs_on(build, capability):
        return GpuSupport.FULL
    if not at_least(capability, build.min_capability):
        return GpuSupport.UNKNOWN if "min_capability" in build.unsure else GpuSupport.NONE
    # Machine code runs on the later GPUs of its generation, whether or not the vendor lists them.
    may_run = (
        matches(capability.partition(".")[0], build.max_capability or "")
        and not library(build.library).refuses_unknown_gpus
    )
    return GpuSupport.UNKNOWN if may_run or "max_capability" in build.unsure else GpuSupport.NONE


def lacks_checksum(build: LibraryBuild) -> bool:
    return build.archive is not None and build.archive.sha256 is None


def build_is_sure(build: LibraryBuild) -> bool:
    """Whether a source confirms that the build is published. Another rule covers the GPUs that it runs on."""
    return UNCONFIRMED not in build.unsure


def wanted_version(pool: Pool, name: str) -> str | None:
    """Return the version that the spec asks for, in either form."""
    wanted: OwnBuild | str | None = getattr(pool, name)
    return wanted.version if isinstance(wanted, OwnBuild) else wanted


def pick_libraries(pool: Pool, target: Target, cuda: CudaRelease) -> dict[str, LibraryBuild]:
    picked: dict[str, LibraryBuild] = {}
    # TensorRT goes first, because an old one decides the cuDNN major.
    for name in reversed(LIBRARIES):
        wanted = getattr(pool, name)
        if isinstance(wanted, OwnBuild):
            picked[name] = own_build(name, wanted, target.platform, cuda.series)
        elif wanted and (builds := _matching(name, wanted, pool, target, cuda)):
            picked[name] = max(builds, key=lambda build: _library_rank(build, pool, target, cuda, picked))
    return picked


def _matching(name: str, wanted: str, pool: Pool, target: Target, cuda: CudaRelease) -> list[LibraryBuild]:
    """A build with no row counts only where no row matches, so that an open version gets a confirmed one."""
    listed = [build for build in library_builds(name, pool, target, cuda) if _is(wanted, build)]
    return listed or list(unlisted_builds(name, wanted, pool.cuda_source, target.platform, cuda.series))


def _is(wanted: str, build: LibraryBuild) -> bool:
    # conda-forge numbers NCCL 2.27.5 as 2.27.5.1.
    return wanted == NEWEST or matches(wanted, build.version) or f"{build.library}={wanted}" in build.conda


def library_builds(name: str, pool: Pool, target: Target, cuda: CudaRelease) -> list[LibraryBuild]:
    """List the catalog's builds of the library that can be installed for this pool and CUDA."""
    sources = [pool.cuda_source]
    platform = conda_platform(*target.platform)
    if name in _SELF_CONTAINED and any(platform in release.conda for release in series_of(cuda).releases):
        sources.append("conda")
    builds = _published(name, target.platform, cuda)
    return [build for build in builds if any(installable(build, source, target) for source in sources)]


@cache
def _published(name: str, platform: Platform, cuda: CudaRelease) -> tuple[LibraryBuild, ...]:
    return tuple(b for b in catalog.load().libraries[name] if platform in b.platforms and built_for(b, cuda))


def _library_rank(
    build: LibraryBuild, pool: Pool, target: Target, cuda: CudaRelease, picked: Mapping[str, LibraryBuild]
) -> tuple[object, ...]:
    """Rank first by what the rules would say, and then by preference."""
    cudnn_major = picked["tensorrt"].needs_cudnn if "tensorrt" in picked else None
    cudnn = wanted_version(pool, "cudnn") or ""
    return (
        min((gpu_support(build, gpu) for gpu in target.capabilities), default=GpuSupport.FULL),
        build.library != "cudnn" or not cudnn_major or matches(cudnn_major, build.version),
        not build.needs_cudnn or cudnn == NEWEST or matches(build.needs_cudnn, cudnn),
        build_is_sure(build),
        not lacks_checksum(build),
        installable(build, pool.cuda_source, target),
        matches(build.cuda, cuda.version),
        at_least(cuda.series, build.cuda),
        # With CUDA from conda-forge, no other site need be reachable.
        bool(build.conda),
        version_key(build.version),
        bool(build.apt),
    )
