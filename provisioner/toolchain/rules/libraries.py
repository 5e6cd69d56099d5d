"""Rules on the CUDA libraries. The first four are registered once for each library, under its name."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

from provisioner import catalog
from provisioner.catalog import CudaRelease, CudaSeries, LibraryBuild, version_key
from provisioner.catalog.libraries import library
from provisioner.spec.diagnostics import Fix
from provisioner.spec.values import NEWEST, OwnBuild
from provisioner.toolchain import fits, libraries
from provisioner.toolchain.libraries import GpuSupport, build_is_sure, library_builds, wanted_version
from provisioner.toolchain.picks import LIBRARIES
from provisioner.toolchain.rules.fields import LINUX_ONLY
from provisioner.toolchain.rules.known_faults import part_fault
from provisioner.toolchain.rules.registry import (
    Finding,
    Subject,
    cuda_rule,
    each,
    nearest_first,
    same_release_first,
)
from provisioner.toolchain.unlisted import awaits_checksum, unlisted_builds


def _builds(name: str, subject: Subject, cuda: CudaRelease) -> list[LibraryBuild]:
    """List the builds that workers are known to be able to install."""
    pool, target = subject.pool, subject.target
    unlisted = unlisted_builds(name, NEWEST, pool.cuda_source, target.platform, cuda.series)
    return [*library_builds(name, pool, target, cuda), *filter(build_is_sure, unlisted)]


def _series_of(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _same_series(name: str, subject: Subject, cuda: CudaRelease, version: str) -> Iterator[Fix]:
    versions = (build.version for build in _builds(name, subject, cuda))
    yield from each(
        name, same_release_first((v for v in versions if _series_of(v) == _series_of(version)), version)
    )


def _other_builds(name: str, subject: Subject, cuda: CudaRelease) -> Iterator[Fix]:
    """Suggest the other releases of the same series, if the spec names a release, and then the other series."""
    typed = wanted_version(subject.pool, name) or NEWEST
    if typed.count(".") > 1:
        yield from _same_series(name, subject, cuda, typed)
    series = (_series_of(build.version) for build in _builds(name, subject, cuda))
    yield from each(name, nearest_first(series, None if typed == NEWEST else _series_of(typed)))


def _own_form(name: str, version: str, url: str = "ADDRESS") -> str:
    return f"`{name}: {{version: {version}, url: {url}, sha256: CHECKSUM}}`"


def no_build(name: str, subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    typed = getattr(subject.pool, name)
    if not typed or name in subject.picks.libraries or (subject.pool.is_windows and name in LINUX_ONLY):
        return
    served = sorted({_series_of(b.version) for b in _builds(name, subject, cuda)}, key=version_key)
    title, numbers = LIBRARIES[name], library(name).numbers
    wanted = title if typed == NEWEST else f"{title} {typed}"
    message = (
        f"The catalog has no {wanted} for CUDA {cuda.series} on {subject.target} with cuda_source "
        f"{subject.pool.cuda_source}{'; it has ' + ', '.join(served) if served else ''}."
    )
    sources = each("cuda_source", ("nvidia", "conda"))
    fixes = chain(_other_builds(name, subject, cuda), sources, subject.other_cuda(), [{name: None}])
    if typed != NEWEST and (other_cudas := _other_cudas(name, typed, cuda)):
        yield Finding(name, f"{message} {other_cudas}", fixes)
        return
    is_full = typed.count(".") + 1 >= numbers
    form = _own_form(name, typed if is_full else "FULL_VERSION")
    ways = form if is_full else f"all {numbers} numbers of its version, or {form}"
    yield Finding(name, message, fixes, f"To install a build that the catalog lacks, write {ways}.")


def _other_cudas(name: str, version: str, cuda: CudaRelease) -> str | None:
    """Say which CUDA a version is built for, if that is known and is not the pool's."""
    facts = library(name)
    if "." not in version or facts.support_with(version, cuda.series):
        return None
    majors = {version_key(series)[0] for series in catalog.load().cuda if facts.support_with(version, series)}
    if not majors or version_key(cuda.series)[0] in majors:
        return None
    return f"{LIBRARIES[name]} {version} is built for CUDA {' and '.join(map(str, sorted(majors)))}."


def wrong_cuda(name: str, subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    build = subject.picks.libraries.get(name)
    if build and not build.is_listed and (other_cudas := _other_cudas(name, build.version, cuda)):
        message = f"{other_cudas} The pool has CUDA {cuda.series}, whose libraries it would not find."
        yield Finding(name, message, chain(_other_builds(name, subject, cuda), subject.other_cuda()))


def known_fault(name: str, subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    if name in subject.picks.libraries:
        yield from part_fault(subject, name, name, _other_builds(name, subject, cuda))


def gpu_support(name: str, subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    build = subject.picks.libraries.get(name)
    gpus = [(gpu, gpu.capability) for gpu in subject.target.gpus if gpu.capability]
    if not (build and gpus):
        return
    gpu, capability = min(gpus, key=lambda each: libraries.gpu_support(build, each[1]))
    support = libraries.gpu_support(build, capability)
    if support is GpuSupport.FULL:
        return
    span = f"{build.min_capability} {f'to {build.max_capability}' if build.max_capability else 'and newer'}"
    outcome = (
        'it would stop at "no kernel image is available" or an architecture mismatch'
        if support is GpuSupport.NONE
        else "it may run there, more slowly or in part, but no source confirms that"
    )
    message = (
        f"{LIBRARIES[name]} {build.version} is built for compute capability {span}, and {gpu} has "
        f"{capability}: {outcome}."
    )
    fixes = chain(_other_builds(name, subject, cuda), subject.other_cuda(), [{name: None}])
    yield Finding(name, message, fixes, unsure=support is GpuSupport.UNKNOWN)


for _name in LIBRARIES:
    cuda_rule(f"{_name}-no-build", waivable=False)(partial(no_build, _name))
    cuda_rule(f"{_name}-gpu")(partial(gpu_support, _name))
    cuda_rule(f"{_name}-cuda")(partial(wrong_cuda, _name))
    cuda_rule(f"{_name}-known-fault")(partial(known_fault, _name))


@cuda_rule("library-unconfirmed", "warning")
def unconfirmed(subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    for name, build in subject.picks.libraries.items():
        if not build_is_sure(build):
            message = (
                f"It is not confirmed that {LIBRARIES[name]} {build.version} is served for {subject.target}."
            )
            if build.is_listed:
                fixes = chain(_other_builds(name, subject, cuda), [{"cuda_source": "conda"}])
                yield Finding(name, message, fixes)
                continue
            # It is likely to be served, which is no reason to move to another series.
            pins = " and pins the checksum that workers need" if awaits_checksum(build) else ""
            hint = f"To keep it, run `fleet lock`, which looks it up{pins}."
            yield Finding(name, message, _same_series(name, subject, cuda, build.version), hint)


@cuda_rule("tensorrt-cudnn")
def tensorrt_cudnn(subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    tensorrt, cudnn = subject.picks.libraries.get("tensorrt"), subject.picks.libraries.get("cudnn")
    if tensorrt and (major := tensorrt.needs_cudnn) and not (cudnn and fits.matches(major, cudnn.version)):
        only_plugins = "needs_cudnn" in tensorrt.unsure
        who = "trtexec, and programs that use its plugins," if only_plugins else "programs"
        outcome = (
            f"would not find cudnn64_{major}.dll"
            if subject.pool.is_windows
            else f'would stop at "libcudnn.so.{major}: cannot open shared object file"'
        )
        message = (
            f"TensorRT {tensorrt.version} links cuDNN {major}, and the pool has {cudnn.version if cudnn else 'none'}: "
            f"{who} {outcome}."
        )
        fixes = chain([{"cudnn": major}], _other_builds("tensorrt", subject, cuda))
        yield Finding("tensorrt", message, fixes, unsure=only_plugins)


@cuda_rule("library-other-cuda", "warning")
def other_cuda_major(subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    for name, build in subject.picks.libraries.items():
        if odd := [other for other in subject.picks.cudas if not libraries.built_for(build, other)]:
            message = (
                f"{LIBRARIES[name]} {build.version} is built for the default, CUDA {cuda.series}. "
                f"A job that picks {odd[0].series} has to bring its own."
            )
            yield Finding(name, message)


@cuda_rule("library-no-checksum", "warning")
def no_checksum(subject: Subject, _cuda: CudaRelease, _series: CudaSeries) -> Iterator[Finding]:
    for name, build in subject.picks.libraries.items():
        if build.archive and build.is_listed and libraries.lacks_checksum(build):
            message = (
                f"No checksum is published for {LIBRARIES[name]} {build.version} on Windows. Workers check "
                "NVIDIA's signature on its DLLs, which leaves its headers, import libraries and tools unchecked."
            )
            form = _own_form(name, build.version, build.archive.url)
            yield Finding(
                name, message, hint=f"To check the whole archive, download it once and write {form}."
            )


def _own_builds(subject: Subject) -> dict[str, OwnBuild]:
    return {name: own for name in LIBRARIES if isinstance(own := getattr(subject.pool, name), OwnBuild)}


@cuda_rule("library-own-build", "warning")
def own_build(subject: Subject, _cuda: CudaRelease, _series: CudaSeries) -> Iterator[Finding]:
    if not (owns := _own_builds(subject)):
        return
    titles = " and ".join(f"{LIBRARIES[name]} {own.version}" for name, own in owns.items())
    message = (
        f"The spec gives its own address for {titles}, so the rules can judge only the version and the file's "
        "name. Workers check the checksum and the version."
    )
    yield Finding(next(iter(owns)), message)


@cuda_rule("library-archive-format", waivable=False)
def archive_format(subject: Subject, _cuda: CudaRelease, _series: CudaSeries) -> Iterator[Finding]:
    endings = (
        (".zip",) if subject.pool.is_windows else (".tar.xz", ".tar.gz", ".tar.zst", ".tgz", ".txz", ".tar")
    )
    for name, own in _own_builds(subject).items():
        if not own.url.lower().endswith(endings):
            message = f"Workers on {subject.target.system.name} cannot unpack {own.url.rpartition('/')[2]}."
            hint = f"Give the address of NVIDIA's archive for this system: {', '.join(endings)}."
            yield Finding(name, message, hint=hint)


def _mismatches(own: OwnBuild, subject: Subject, cuda: CudaRelease) -> Iterator[str]:
    """Read what NVIDIA's way of naming a file says about it, where that is not what the pool has."""
    file = own.url.rpartition("/")[2].lower()
    if (major := re.search(r"cuda-?(\d\d)(?!\d)", file)) and not fits.matches(major[1], cuda.series):
        yield f"CUDA {major[1]}, and the pool has {cuda.series}"
    for arch, words in (("arm64", "sbsa|aarch64"), ("x86_64", "x86_64|amd64")):
        if arch != subject.target.arch and re.search(words, file):
            yield f"{arch}, and the pool is {subject.target.arch}"
    version = re.search(r"\d+\.\d+\.\d+(\.\d+)?", file)
    if version and not (fits.matches(own.version, version[0]) or fits.matches(version[0], own.version)):
        yield f"version {version[0]}, and the spec says {own.version}"


@cuda_rule("library-archive-mismatch")
def archive_mismatch(subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    for name, own in _own_builds(subject).items():
        for mismatch in _mismatches(own, subject, cuda):
            message = f"By its name, {own.url.rpartition('/')[2]} is for {mismatch}."
            yield Finding(name, message, hint="Give the address and the checksum of the file that fits.")
