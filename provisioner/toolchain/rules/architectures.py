"""Rules on the GPUs that a pool builds for."""

from collections.abc import Iterable, Iterator
from itertools import chain

from provisioner import catalog
from provisioner.catalog import CudaRelease, CudaSeries
from provisioner.spec.cuda_arch import NATIVE, VIRTUAL, WITH_PTX
from provisioner.spec.diagnostics import Fix
from provisioner.toolchain import fits
from provisioner.toolchain.architectures import (
    Architecture,
    follows_gpus,
    in_order,
    native_arch,
    parse,
    target_name,
)
from provisioner.toolchain.rules.instances import replacements
from provisioner.toolchain.rules.registry import Finding, Subject, cuda_rule, each
from provisioner.toolchain.target import Machine


def _unsupported(capability: str) -> str:
    return f"nvcc would stop at \"Unsupported gpu architecture 'compute_{capability.replace('.', '')}'\""


def _with_capability(subject: Subject) -> list[tuple[Machine, str]]:
    return [(gpu, gpu.capability) for gpu in subject.target.gpus if gpu.capability]


@cuda_rule("gpu-too-old")
def gpu_too_old(subject: Subject, cuda: CudaRelease, series: CudaSeries) -> Iterator[Finding]:
    oldest = series.capabilities[0]
    old = [
        (gpu, capability)
        for gpu, capability in _with_capability(subject)
        if not fits.at_least(capability, oldest)
    ]
    if not old:
        return
    gpu, capability = old[0]
    message = (
        f"{gpu} has compute capability {capability}, and CUDA {cuda.series} builds only for {oldest} "
        f"and newer: {_unsupported(capability)}."
    )
    yield Finding(
        "cuda", message, chain(subject.other_cuda(), replacements(subject, [gpu for gpu, _ in old]))
    )


@cuda_rule("gpu-too-new")
def gpu_too_new(subject: Subject, cuda: CudaRelease, series: CudaSeries) -> Iterator[Finding]:
    for gpu, capability in _with_capability(subject):
        newer = fits.at_least(capability, series.capabilities[0])
        if newer and not native_arch(capability, series.capabilities) and follows_gpus(subject.pool):
            message = (
                f"{gpu} has compute capability {capability}, which came after CUDA {cuda.series}: "
                f"{_unsupported(capability)}."
            )
            hint = "To stay on this release and run through PTX, set cuda_arch to an older capability."
            yield Finding("cuda", message, subject.other_cuda(), hint)


@cuda_rule("gpu-older-code", "warning")
def gpu_older_code(subject: Subject, cuda: CudaRelease, series: CudaSeries) -> Iterator[Finding]:
    for gpu, capability in _with_capability(subject):
        arch = native_arch(capability, series.capabilities)
        if arch not in (None, capability) and follows_gpus(subject.pool):
            message = (
                f"{gpu} has compute capability {capability}, which came after CUDA {cuda.series}. Code is built "
                f"for {arch}, which runs there; if a build asks for the GPU's own, {_unsupported(capability)}."
            )
            yield Finding("cuda", message, subject.other_cuda())


def _named(subject: Subject) -> tuple[Architecture, ...]:
    """Return the architectures that the spec asks for. The rules above judge those that follow the GPUs."""
    return () if follows_gpus(subject.pool) else parse(subject.picks.cuda_arch)


def _without(subject: Subject, unwanted: Iterable[Architecture]) -> list[str]:
    names, entries = {arch.name for arch in unwanted}, subject.picks.cuda_arch
    kept = [entry for entry in entries if target_name(entry) not in names]
    # PyTorch's list would read as CMake's once it had lost its +PTX.
    if kept and WITH_PTX in "".join(entries) and WITH_PTX not in "".join(kept):
        kept[-1] = target_name(kept[-1]) + WITH_PTX
    return kept


@cuda_rule("arch-unsupported")
def arch_unsupported(subject: Subject, cuda: CudaRelease, series: CudaSeries) -> Iterator[Finding]:
    odd = [arch for arch in _named(subject) if not arch.is_built_by(cuda.series)]
    if not odd:
        return
    first, dropped = odd[0], [{"cuda_arch": _without(subject, odd) or None}]
    able = [name for name in catalog.load().cuda if first.is_built_by(name)]
    is_too_new = bool(able) and not fits.at_least(cuda.series, able[0])
    if is_too_new:
        reason = f"{first.name} came with CUDA {able[0]}, after {cuda.series}"
    elif able:
        reason = f"the last CUDA that builds for {first.name} is {able[-1]}, before {cuda.series}"
    else:
        reason = f"no CUDA in the catalog builds for {first.name}"
        if first.suffix and first.capability in series.capabilities:
            plain = [entry.replace(first.name, first.capability) for entry in subject.picks.cuda_arch]
            dropped.insert(0, {"cuda_arch": in_order(plain)})
    message = (
        f"cuda_arch has {', '.join(arch.name for arch in odd)}, and {reason}: {_unsupported(first.name)}."
    )
    # A newer toolkit keeps what the list asks for. An older one is seldom what is wanted.
    fixes = chain(each("cuda", able), dropped) if is_too_new else chain(dropped, each("cuda", reversed(able)))
    yield Finding("cuda_arch", message, fixes)


@cuda_rule("arch-conflict")
def arch_conflict(subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    built = {
        arch.name: arch for arch in _named(subject) if arch.machine_code and arch.is_built_by(cuda.series)
    }
    twice = [arch for name, arch in built.items() if f"{name}f" in built]
    if not twice:
        return
    message = (
        f"cuda_arch asks for the machine code of both {twice[0].name} and {twice[0].name}f: nvcc would stop at "
        f'"The same GPU code (`sm_{twice[0].number}f`) generated for non family-specific and family-specific '
        'GPU arch".'
    )
    entries = [*_without(subject, twice), *(arch.name + VIRTUAL for arch in twice if arch.ptx)]
    yield Finding("cuda_arch", message, [{"cuda_arch": in_order(entries)}])


@cuda_rule("arch-native-no-gpu")
def native_without_gpu(subject: Subject, _cuda: CudaRelease, _series: CudaSeries) -> Iterator[Finding]:
    if subject.pool.cuda_arch == (NATIVE,) and not subject.target.gpus:
        message = f"cuda_arch is native, but {subject.pool.instance[0]} has no NVIDIA GPU to take it from."
        hint = "Or name the GPUs that will run the build, such as [8.6, 8.9]."
        yield Finding("cuda_arch", message, [{"cuda_arch": "all-major"}], hint)


def _without_machine_code(subject: Subject, *, has_ptx: bool) -> tuple[Machine, str] | None:
    """Find a GPU that no machine code runs on, among those that some PTX reaches or those that none does."""
    archs = _named(subject)
    for gpu, capability in _with_capability(subject) if archs else ():
        if any(arch.machine_code_runs_on(capability) for arch in archs):
            continue
        if any(arch.ptx_runs_on(capability) for arch in archs) == has_ptx:
            return gpu, capability
    return None


def _covering(subject: Subject, series: CudaSeries) -> Iterator[Fix]:
    entries = subject.picks.cuda_arch
    missed = [gpu for gpu in subject.target.capabilities if not native_arch(gpu, entries)]
    added = (native_arch(gpu, series.capabilities) or gpu for gpu in missed)
    yield {"cuda_arch": in_order([*entries, *added])}
    yield {"cuda_arch": None}


def _why_not(arch: Architecture, capability: str) -> str:
    if not fits.at_least(capability, arch.capability):
        return f"it starts at {arch.name}"
    if arch.suffix:
        return f"{arch.name} runs only on {'its own family' if arch.suffix == 'f' else arch.capability}"
    return f"{arch.name} is built without PTX"


@cuda_rule("arch-misses-gpu")
def arch_misses_gpu(subject: Subject, _: CudaRelease, series: CudaSeries) -> Iterator[Finding]:
    if not (missed := _without_machine_code(subject, has_ptx=False)):
        return
    (gpu, capability), archs = missed, _named(subject)
    older = [arch for arch in archs if fits.at_least(capability, arch.capability)]
    message = (
        f"{gpu} has compute capability {capability}, and nothing in cuda_arch runs on it, since "
        f"{_why_not(older[-1] if older else archs[0], capability)}: kernels would stop at "
        '"no kernel image is available for execution on the device".'
    )
    yield Finding("cuda_arch", message, _covering(subject, series))


def _driver_rejects_ptx(subject: Subject, cuda: CudaRelease) -> bool:
    driver = subject.picks.driver
    return driver is not None and not fits.at_least(driver.branch, fits.ptx_branch(cuda))


@cuda_rule("arch-ptx-driver")
def arch_ptx_driver(subject: Subject, cuda: CudaRelease, series: CudaSeries) -> Iterator[Finding]:
    if _driver_rejects_ptx(subject, cuda) and (missed := _without_machine_code(subject, has_ptx=True)):
        message = (
            f"cuda_arch reaches {missed[0]} ({missed[1]}) only through PTX, and that of CUDA {cuda.version} needs "
            f"driver {fits.ptx_branch(cuda)} or newer: kernels would stop at "
            '"the provided PTX was compiled with an unsupported toolchain".'
        )
        yield Finding("cuda_arch", message, chain(_covering(subject, series), [{"driver": None}]))


@cuda_rule("arch-needs-ptx", "warning")
def arch_needs_ptx(subject: Subject, cuda: CudaRelease, series: CudaSeries) -> Iterator[Finding]:
    if (missed := _without_machine_code(subject, has_ptx=True)) and not _driver_rejects_ptx(subject, cuda):
        message = (
            f"cuda_arch has no machine code for {missed[0]} ({missed[1]}), so the driver compiles "
            "every kernel from PTX when it is first used."
        )
        yield Finding("cuda_arch", message, _covering(subject, series))
