"""Rules on the host compiler."""

from collections.abc import Iterator
from itertools import chain

from provisioner import catalog
from provisioner.catalog import CudaRelease, CudaSeries
from provisioner.spec.diagnostics import Fix
from provisioner.spec.models import Pool
from provisioner.toolchain import fits
from provisioner.toolchain.rules.registry import Finding, Subject, cuda_rule, each, nearest_first, rule


def other_gcc(subject: Subject) -> Iterator[Fix]:
    return each("gcc", nearest_first(subject.target.system.gcc, subject.picks.gcc))


def other_msvc(subject: Subject) -> Iterator[Fix]:
    picked = subject.picks.msvc.toolset if subject.picks.msvc else subject.pool.msvc or None
    return each("msvc", nearest_first(catalog.load().toolsets, picked))


def _compiler_field(pool: Pool) -> str:
    return "msvc" if pool.is_windows else "gcc"


@rule("cuda-needs-compiler", waivable=False)
def cuda_needs_compiler(subject: Subject) -> Iterator[Finding]:
    pool, field = subject.pool, _compiler_field(subject.pool)
    if pool.cuda and not pool.has_compiler:
        message = f"nvcc cannot build without a host compiler, and the pool has cuda and {field}: false."
        hint = (
            "If jobs bring their toolchain in a container, drop cuda: a GPU type gets its driver without it."
        )
        yield Finding(field, message, [{field: None}], hint)


@rule("cache-unused", "warning")
def cache_unused(subject: Subject) -> Iterator[Finding]:
    pool = subject.pool
    if pool.cache not in (None, "none") and not pool.has_compiler:
        message = (
            f"With {_compiler_field(pool)}: false there is no compiler, so {pool.cache} is not installed."
        )
        yield Finding("cache", message, [{"cache": None}])


@rule("compiler-of-other-os", "warning")
def compiler_of_other_os(subject: Subject) -> Iterator[Finding]:
    pool, own = subject.pool, _compiler_field(subject.pool)
    other = "gcc" if pool.is_windows else "msvc"
    if getattr(pool, other) is False and getattr(pool, own) is None and not pool.cuda:
        message = f"{other}: false means nothing on {pool.os}, whose workers still get {own.upper()}."
        yield Finding(other, message, [{own: False}, {other: None}])


@cuda_rule("gcc-cuda")
def gcc_cuda(subject: Subject, cuda: CudaRelease, series: CudaSeries) -> Iterator[Finding]:
    gcc = subject.picks.gcc
    if gcc and not fits.gcc_fits(gcc, cuda):
        message = (
            f"CUDA {cuda.series} takes GCC {series.min_gcc} to {series.max_gcc}, and the pool has GCC {gcc}: "
            'nvcc would stop at "unsupported GNU version".'
        )
        # No CUDA may take this GCC, while the system has no GCC for this CUDA.
        both = ({**fix, "gcc": None} for fix in subject.other_cuda())
        fixes = chain(other_gcc(subject), subject.other_cuda(), both)
        yield Finding(
            "gcc" if subject.pool.gcc else "cuda", message, fixes, unsure="max_gcc" in series.unsure
        )


@rule("gcc-not-served")
def gcc_not_served(subject: Subject) -> Iterator[Finding]:
    gcc, system = subject.picks.gcc, subject.target.system
    if gcc and gcc not in system.gcc:
        outcome = subject.missing_package(f"gcc-{gcc}")
        message = f"{system.name} has GCC {', '.join(system.gcc)}, not {gcc}: {outcome}."
        yield Finding("gcc", message, chain(other_gcc(subject), subject.other_os()))


@rule("msvc-unknown", waivable=False)
def msvc_unknown(subject: Subject) -> Iterator[Finding]:
    if subject.pool.is_windows and subject.pool.has_compiler and not subject.picks.msvc:
        facts = catalog.load()
        years = sorted({toolset.year for toolset in facts.toolsets.values()})
        message = f"MSVC {subject.pool.msvc} is not a toolset or a year in the catalog of {facts.date}."
        hint = f"The years are {', '.join(years)}. If the toolset is newer, upgrade gpu-fleet."
        yield Finding("msvc", message, other_msvc(subject), hint)


@cuda_rule("msvc-cuda")
def msvc_cuda(subject: Subject, cuda: CudaRelease, series: CudaSeries) -> Iterator[Finding]:
    msvc = subject.picks.msvc
    if msvc and not fits.nvcc_takes(msvc, cuda):
        message = (
            f"CUDA {cuda.series} takes _MSC_VER {series.min_msc_ver} to {series.max_msc_ver}, and MSVC {msvc.toolset} "
            f'is {msvc.msc_ver}: nvcc would stop at "unsupported Microsoft Visual Studio version".'
        )
        limit = "max_msc_ver" if msvc.msc_ver > series.max_msc_ver else "min_msc_ver"
        fixes = chain(other_msvc(subject), subject.other_cuda())
        yield Finding("msvc", message, fixes, unsure=limit in series.unsure)


@cuda_rule("msvc-stl")
def msvc_stl(subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    msvc = subject.picks.msvc
    if msvc and not fits.stl_takes(msvc, cuda):
        message = (
            f"MSVC {msvc.toolset}'s standard library needs CUDA {msvc.stl_min_cuda} or newer, and the pool has "
            f'{cuda.version}: builds would stop at "STL1002: Unexpected compiler version".'
        )
        yield Finding("msvc", message, chain(other_msvc(subject), subject.other_cuda()))


@rule("msvc-windows")
def msvc_windows(subject: Subject) -> Iterator[Finding]:
    msvc = subject.picks.msvc
    if msvc and subject.pool.os not in msvc.windows:
        message = f"Visual Studio {msvc.year} supports {', '.join(msvc.windows)}, not {subject.pool.os}."
        fixes = chain(other_msvc(subject), subject.other_os())
        yield Finding("msvc", message, fixes, unsure="windows" in msvc.unsure)


@rule("msvc-no-sdk")
def msvc_no_sdk(subject: Subject) -> Iterator[Finding]:
    msvc = subject.picks.msvc
    if msvc and msvc.sdk_withdrawn:
        message = (
            f"Microsoft has taken the Windows SDK out of the installer of Visual Studio {msvc.year}, so workers "
            f"with MSVC {msvc.toolset} would have no C library, and would never pass their self-test."
        )
        fixes = chain(other_msvc(subject), ({**fix, "msvc": None} for fix in subject.other_cuda()))
        hint = f"If your image has the SDK {msvc.sdk}, waive this rule."
        yield Finding("msvc" if subject.pool.msvc else "cuda", message, fixes, hint)


@rule("msvc-doubtful", "warning")
def msvc_doubtful(subject: Subject) -> Iterator[Finding]:
    msvc = subject.picks.msvc
    if msvc and not msvc.sdk_withdrawn and not msvc.supported:
        message = f"MSVC {msvc.toolset} is out of support, so Microsoft's installer may not offer it."
        yield Finding("msvc", message, other_msvc(subject))
