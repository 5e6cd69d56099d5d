"""Rules on what reaches a worker through `env`, `packages` or `conda`, and not through its own field.

Each such part takes the place of the pool's own, and the other rules judge the result. No message quotes a
variable's value, since errors are shown in the pull request.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from provisioner import catalog
from provisioner.catalog.libraries import library
from provisioner.catalog.undeclared_software import kinds_of
from provisioner.spec.cuda_arch import CudaArchitectures
from provisioner.spec.diagnostics import Fix
from provisioner.toolchain import fits
from provisioner.toolchain.architectures import pick_architectures
from provisioner.toolchain.picks import LIBRARIES, DriverPick
from provisioner.toolchain.rules.registry import RULES, Finding, Subject, rule
from provisioner.toolchain.undeclared_software import PICKED, Undeclared, undeclared_in
from provisioner.toolchain.unlisted import described

_COMPILERS = ("gcc", "msvc", "compiler", "no-check")
_ARCHITECTURES = ("architectures", "gencode")
_TITLES = {
    "gcc": "GCC",
    "msvc": "MSVC",
    "toolkit": "CUDA",
    "runtime": "CUDA",
    "driver": "driver",
    **LIBRARIES,
}
_WITHOUT_VERSION = {
    **dict.fromkeys(("gcc", "msvc", "compiler"), "a compiler"),
    **dict.fromkeys(_ARCHITECTURES, "a list of architectures"),
    "toolkit": "a CUDA toolkit",
    "runtime": "CUDA's libraries",
    "driver": "a driver",
}
_FIELDS = {"toolkit": "cuda", "runtime": "cuda", **dict.fromkeys(_ARCHITECTURES, "cuda_arch")}
_LISTS = {"nvcc_flags", "cmake_arguments", "search_path"}
# These are about fleet's own way of installing a toolkit.
_OF_INSTALLING = ("cuda-not-served", "cuda-no-installer", "cuda-unknown")
_OF_DRIVERS = ("driver-too-old", "driver-gpu", "driver-ptx")


@rule("sideload-unfit")
def unfit(subject: Subject) -> Iterator[Finding]:
    """A part that builds may not use, such as a second compiler, only warns."""
    found = [(each, why) for each in undeclared_in(subject.pool) if (why := misfit(subject, each))]
    if not found:
        return
    first, why = min(found, key=lambda pair: pair[1].unsure)
    fixes = _without(subject, [each for each, _ in found])
    yield Finding(first.field, why.message, fixes, _hint(subject, first), why.unsure)


@rule("sideload-unchecked", "warning")
def unchecked(subject: Subject) -> Iterator[Finding]:
    found = [
        (each, doubt)
        for each in undeclared_in(subject.pool)
        if (doubt := _doubt(subject, each)) and not misfit(subject, each)
    ]
    if not found:
        return
    first = found[0][0]
    hint = f"{_hint(subject, first)} If it is as you want it, add allow: {{sideload-unchecked: REASON}}."
    message = " ".join(dict.fromkeys(doubt for _, doubt in found))
    yield Finding(first.field, message, _without(subject, [each for each, _ in found]), hint)


def misfit(subject: Subject, part: Undeclared) -> Finding | None:
    """Return the gravest finding that the pool would have with the part, and does not have without it."""
    if not _matters(subject, part):
        return None
    # A builder with no GPU only links against a driver's libraries.
    is_used = part.is_used and (part.kind != "driver" or bool(subject.target.gpus))
    found = [
        replace(
            finding,
            message=_consequence(own, part, finding),
            unsure=finding.unsure or RULES[name].severity != "error" or not is_used,
        )
        for own in _for_each_toolkit(subject, part)
        for changed in _with_part(own, part)
        for name in _rules_for(subject, part)
        if (finding := RULES[name].check(changed))
        and finding.message != getattr(RULES[name].check(own), "message", None)
    ]
    if gravest := min(found, key=lambda finding: finding.unsure, default=None):
        return gravest
    cuda = subject.picks.cuda
    if cuda and part.cuda and not fits.matches(part.cuda, cuda.version):
        message = f"{_brings(part)}, built for CUDA {part.cuda}, and the pool has CUDA {cuda.series}."
        return Finding(part.field, message, unsure=True)
    return None


def _consequence(subject: Subject, part: Undeclared, finding: Finding) -> str:
    """A second compiler does not reach nvcc by itself, so the failure that the finding names does not follow."""
    cuda, own = subject.picks.cuda, subject.picks.gcc or (subject.picks.msvc and subject.picks.msvc.toolset)
    if part.kind in ("gcc", "msvc") and not part.is_used and cuda and own:
        return (
            f"{_brings(part)}, which does not suit CUDA {cuda.series}. Workers point nvcc at the pool's own "
            f"{_TITLES[part.kind]} {own}, so this matters only to a build that hands nvcc the other one."
        )
    return f"{_brings(part)}. With that, {_uncapitalised(finding.message)}"


def _matters(subject: Subject, part: Undeclared) -> bool:
    picks, version = subject.picks, part.version
    if part.kind == "no-check":
        # Whoever has waived the compiler's rule needs that flag, and has given a reason.
        return bool(picks.cuda) and not subject.pool.allow.keys() & {"gcc-cuda", "msvc-cuda"}
    if part.kind in _COMPILERS:
        return bool(picks.cuda)
    if part.kind in ("toolkit", "runtime") and picks.cuda:
        # The worker pins conda's cuda-version to the default toolkit's.
        if part.field == "conda":
            return bool(version) and not _is_of(version or "", picks.cuda.series)
        return version != PICKED and not any(fits.matches(each.series, version or "") for each in picks.cudas)
    if part.kind == "toolkit" and (subject.pool.image or subject.pool.setup):
        return True
    # A pool with neither GPUs nor CUDA may inherit variables that are meant for others.
    return part.field != "env" or bool(picks.cuda or subject.target.gpus)


def _is_of(version: str, series: str) -> bool:
    return fits.matches(series, version) or fits.matches(version, series)


def _doubt(subject: Subject, part: Undeclared) -> str | None:
    """Say what no rule can tell about the part."""
    picks = subject.picks
    if not _matters(subject, part):
        return None
    if part.kind == "no-check":
        return f"{part.source} turns off nvcc's check of its host compiler."
    own = {
        "toolkit": picks.cuda,
        "runtime": picks.cuda if part.field == "conda" else None,
        "driver": picks.driver
        if picks.driver and not _is_of(part.version or "?", picks.driver.version)
        else None,
        **{
            name: build
            for name, build in picks.libraries.items()
            if not _is_of(part.version or "?", build.version)
        },
    }.get(part.kind)
    if own:
        return f"{_brings(part)} beside the pool's own {own.version}, and no rule can tell that they work together."
    if not any(_with_part(subject, part)):
        return f"{_brings(part)}, which no rule has checked."
    return None


def _for_each_toolkit(subject: Subject, part: Undeclared) -> Iterator[Subject]:
    """`env` holds for whichever of the pool's toolkits a job picks."""
    yield subject
    for other in subject.picks.other_cudas if part.kind in (*_COMPILERS, *_ARCHITECTURES) else ():
        if other.release:
            yield subject.with_only_cuda(other.release.version, other.release, other.archs)


def _with_part(subject: Subject, part: Undeclared) -> Iterator[Subject]:
    """Yield the pool as it would be with the part, or nothing if the catalog does not know it."""
    version, facts, cuda = part.version or "", catalog.load(), subject.picks.cuda
    major = version.partition(".")[0]
    if not version or version == PICKED:
        return
    if part.kind == "gcc" and not subject.pool.is_windows:
        yield subject.changed({"gcc": major}, gcc=major)
    elif part.kind == "msvc" and version in facts.toolsets:
        yield subject.changed({"msvc": version}, msvc=facts.toolsets[version])
    elif part.kind in ("toolkit", "runtime") and (series := facts.cuda.get(".".join(version.split(".")[:2]))):
        release = next((each for each in series.releases if each.version == version), series.releases[-1])
        archs = pick_architectures(subject.pool, subject.target, release)
        alone = subject.with_only_cuda(release.version, release, archs)
        yield alone.changed({}, gcc=None, msvc=None) if part.kind == "runtime" else alone
    elif part.kind == "driver":
        # A package that names only its branch gets the newest of it.
        driver = DriverPick(
            major, version if "." in version else f"{major}.999", "open", False, False, False, None
        )
        yield subject.changed({}, driver=driver)
    elif part.kind in _ARCHITECTURES and cuda and (entries := _read_architectures(version)):
        named = subject.changed({"cuda_arch": entries})
        yield named.changed({}, cuda_arch=pick_architectures(named.pool, subject.target, cuda))
    elif part.kind in LIBRARIES and cuda:
        builds = [
            build
            for build in facts.libraries[part.kind]
            if fits.matches(version, build.version) and _is_of(build.cuda.partition(".")[0], cuda.series)
        ]
        if not builds and "." in version and library(part.kind).support_of(version):
            builds = [described(part.kind, version, cuda.series, subject.target.platform)]
        if builds:
            yield subject.changed({}, libraries={**subject.picks.libraries, part.kind: builds[-1]})


@cache
def _architecture_reader() -> TypeAdapter[tuple[str, ...]]:
    return TypeAdapter(CudaArchitectures)


def _read_architectures(text: str) -> tuple[str, ...]:
    try:
        return _architecture_reader().validate_python(text)
    except ValidationError:
        return ()


def _rules_for(subject: Subject, part: Undeclared) -> list[str]:
    names: Iterable[str]
    if part.kind == "driver":
        names = _OF_DRIVERS
    elif part.kind == "gencode":
        # These targets are built beside the project's own, so they need not cover the pool's GPUs.
        names = ["arch-unsupported"]
    elif part.kind in LIBRARIES:
        names = [f"{part.kind}-gpu", f"{part.kind}-known-fault"]
    else:
        names = (name for name, each in RULES.items() if each.each_cuda and name not in _OF_INSTALLING)
    waived = set(subject.pool.allow)
    if any(each.kind == "no-check" for each in undeclared_in(subject.pool)):
        waived |= {"gcc-cuda", "msvc-cuda"}
    return [name for name in names if name not in waived]


def _brings(part: Undeclared) -> str:
    source = f"{part.source} in {part.field}"
    if part.kind in _TITLES and part.version not in (None, PICKED):
        return f"{source} brings {_TITLES[part.kind]} {part.version}"
    if part.kind in _ARCHITECTURES:
        return f"{source} {'takes the place of' if part.kind == 'architectures' else 'adds to'} cuda_arch"
    return f"{source} brings {_WITHOUT_VERSION.get(part.kind) or _TITLES[part.kind]}"


def _uncapitalised(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:] if sentence.startswith(("The ", "It ", "A ")) else sentence


def _hint(subject: Subject, part: Undeclared) -> str:
    compiler = "msvc" if subject.pool.is_windows else "gcc"
    field = compiler if part.kind in _COMPILERS else _FIELDS.get(part.kind, part.kind)
    is_list = kinds_of("env", part.source, subject.pool.is_windows).keys() & _LISTS
    keep = f"If {part.source} holds more, take only that part out. " if is_list else ""
    return f"{keep}Use the field {field}, which is checked and tested."


def _without(subject: Subject, parts: Sequence[Undeclared]) -> Iterator[Fix]:
    """Suggest leaving the parts out."""
    pool = subject.pool
    sources = {
        field: [each.source for each in parts if each.field == field]
        for field in ("env", "packages", "conda")
    }
    fix: dict[str, Any] = {"env": dict.fromkeys(sources["env"])} if sources["env"] else {}
    if sources["packages"]:
        fix["packages"] = [each for each in pool.packages if each not in sources["packages"]]
    if pool.conda and sources["conda"]:
        fix["conda"] = {"packages": [each for each in pool.conda.packages if each not in sources["conda"]]}
    yield fix
