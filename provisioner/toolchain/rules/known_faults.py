"""Rules that report the rows of the catalog's table of known faults."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from provisioner import catalog
from provisioner.catalog import CudaRelease, CudaSeries
from provisioner.catalog.faults import Fault, covers
from provisioner.spec.diagnostics import Fix
from provisioner.toolchain import fits, known_faults
from provisioner.toolchain.picks import LIBRARIES
from provisioner.toolchain.rules.compilers import other_gcc, other_msvc
from provisioner.toolchain.rules.drivers import other_drivers
from provisioner.toolchain.rules.registry import Finding, Subject, cuda_rule, each, rule


def _finding(field: str, what: str, faults: Sequence[Fault], fixes: Iterable[Fix]) -> Finding:
    """Report the first fault, which is the worst."""
    fault = faults[0]
    quote = "'" if '"' in fault.error else '"'
    error = f" The error is {quote}{fault.error}{quote}." if fault.error else ""
    hint = f"{fault.fix} See {fault.sources[0]}.".strip()
    return Finding(field, f"{what}: {fault.cause}.{error}", fixes, hint, unsure=fault.severity == "warning")


def _with_flags(subject: Subject, fault: Fault) -> list[Fix]:
    env = {}
    for variable, flags in known_faults.missing_flags(subject.pool, fault).items():
        name, own = known_faults.own_value(subject.pool, variable)
        env[name] = f"{own or ''} {flags}".strip()
    return [{"env": env}] if env else []


def _has_fault(subject: Subject, part: str, fault: Fault) -> str:
    """Say which of the pool's parts meet in the fault."""
    picks, target = subject.picks, subject.target
    gpus = fault.when.get("capability", ())
    sides = {
        "cuda": f"CUDA {picks.cuda and picks.cuda.version}",
        **{name: f"{LIBRARIES[name]} {build.version}" for name, build in picks.libraries.items()},
        "container_toolkit": f"Container Toolkit {picks.container_toolkit}",
        "driver": f"driver {picks.driver and picks.driver.version}",
        "gcc": f"GCC {picks.gcc}",
        "msvc": f"MSVC {picks.msvc and picks.msvc.toolset}",
        "glibc": f"glibc {target.system.glibc} of {target}",
        "variable": " or ".join(fault.when.get("variable", ())),
        "capability": " and ".join(
            str(gpu) for gpu in target.gpus if gpu.capability and any(covers(c, gpu.capability) for c in gpus)
        ),
    }
    others = " and ".join(text for name, text in sides.items() if name in fault.when and name != part)
    return f"{sides[part]} has a known fault{f' with {others}' if others else ''}"


def part_fault(subject: Subject, part: str, field: str, others: Iterable[Fix]) -> Iterator[Finding]:
    """Report a fault of a library or of the container toolkit. `others` suggests its other versions."""
    if not (faults := known_faults.part_faults(subject.pool, subject.picks, part)):
        return
    when = faults[0].when
    fixes = chain(
        _with_flags(subject, faults[0]),
        others,
        other_drivers(subject) if "driver" in when else (),
        subject.other_cuda() if "cuda" in when else (),
    )
    yield _finding(field, _has_fault(subject, part, faults[0]), faults, fixes)


@cuda_rule("cuda-known-fault")
def cuda_fault(subject: Subject, cuda: CudaRelease, series: CudaSeries) -> Iterator[Finding]:
    pool, picks, target = subject.pool, subject.picks, subject.target
    faults = known_faults.unmended(pool, known_faults.cuda_faults(target, cuda, picks.gcc, picks.msvc))
    if picks.gcc and not fits.gcc_fits(picks.gcc, cuda) and "gcc-cuda" not in pool.allow:
        # nvcc's own check of the compiler comes first.
        faults = [fault for fault in faults if "gcc" not in fault.when]
    if not faults:
        return
    when = faults[0].when
    fixes = chain(
        _with_flags(subject, faults[0]),
        other_gcc(subject) if "gcc" in when else other_msvc(subject) if "msvc" in when else (),
        each("cuda", [series.series]),
        subject.other_cuda(),
        subject.other_os(),
    )
    field = next((name for name in ("gcc", "msvc") if name in when and getattr(pool, name)), "cuda")
    yield _finding(field, _has_fault(subject, "cuda", faults[0]), faults, fixes)


@rule("driver-kernel")
def driver_kernel(subject: Subject) -> Iterator[Finding]:
    pool, pick, target = subject.pool, subject.picks.driver, subject.target
    if not pick:
        return
    # A lock file's older version goes with its older image, whose kernel the catalog does not know.
    version = (
        pick.version if pick.is_exact else fits.driver_version(catalog.load().drivers[pick.branch], target)
    )
    faults = known_faults.driver_faults(pool, target, version or pick.version, pick.flavour)
    if not faults:
        return
    image = "the pool's image" if pool.image else f"today's image of {pool.os}"
    what = (
        f"Driver {version} does not build on Linux {known_faults.kernel(pool, target)}, the kernel of {image}"
    )
    fixes = chain(other_drivers(subject), subject.other_os())
    yield _finding("driver" if pool.driver else "os", what, faults, fixes)
