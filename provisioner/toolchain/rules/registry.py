"""The rule registry, a rule's input and output, and helpers that suggest fixes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from provisioner import catalog
from provisioner.catalog import CudaRelease, CudaSeries
from provisioner.spec.diagnostics import Fix, Severity
from provisioner.spec.models import Pool
from provisioner.toolchain.picks import LIBRARIES, Toolchain
from provisioner.toolchain.target import Target


@dataclass(frozen=True)
class Subject:
    """What a rule checks: a pool, its machines and its picks."""

    pool: Pool
    target: Target
    picks: Toolchain

    def changed(self, fields: dict[str, Any], **picks: Any) -> "Subject":
        return Subject(self.pool.model_copy(update=fields), self.target, replace(self.picks, **picks))

    def with_only_cuda(self, typed: str, release: CudaRelease | None, archs: tuple[str, ...]) -> "Subject":
        """The libraries go with the default toolkit, so it has none."""
        fields = {"cuda": typed, **dict.fromkeys(LIBRARIES)}
        return self.changed(fields, cuda=release, cuda_arch=archs, other_cudas=(), libraries={})

    def other_cuda(self) -> Iterator[Fix]:
        """Suggest the other CUDA series, nearest first."""
        typed = self.picks.cuda.series if self.picks.cuda else self.pool.default_cuda
        yield from each("cuda", nearest_first(catalog.load().cuda, typed))

    def other_os(self) -> Iterator[Fix]:
        systems = catalog.load().systems.values()
        return each("os", (system.name for system in systems if system.windows == self.pool.is_windows))

    def missing_package(self, apt_name: str = "") -> str:
        """Say how the package manager of a Linux pool fails on a package that no repository has."""
        if self.target.system.package_manager == "dnf":
            return 'dnf would stop at "Unable to find a match"'
        words = f"Unable to locate package {apt_name}".strip()
        return f'apt would stop at "{words}"'


@dataclass(frozen=True)
class Finding:
    """A problem that a rule found. `fixes` are candidates, smallest first; only one that clears it is offered."""

    field: str
    message: str
    fixes: Iterable[Fix] = ()
    hint: str = ""
    unsure: bool = False  # it depends on an unconfirmed fact, so it only warns


# A rule yields what it finds, and the first is reported.
Check = Callable[[Subject], Iterator[Finding]]


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    findings: Check
    waivable: bool  # False where the workers would be left with nothing to install
    types_only: bool  # it reads only `instance`, and so runs even if other fields are malformed
    each_cuda: bool = False  # it runs for every version in a list of CUDA versions

    def check(self, subject: Subject) -> Finding | None:
        return next(self.findings(subject), None)


RULES: dict[str, Rule] = {}


def rule(
    name: str,
    severity: Severity = "error",
    *,
    waivable: bool = True,
    types_only: bool = False,
    each_cuda: bool = False,
) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        RULES[name] = Rule(name, severity, check, waivable, types_only, each_cuda)
        return check

    return register


def cuda_rule(
    name: str, severity: Severity = "error", *, waivable: bool = True
) -> Callable[[Callable[[Subject, CudaRelease, CudaSeries], Iterator[Finding]]], Check]:
    """Register a rule that runs only on pools with CUDA, and also gets the release and its series."""

    def register(check: Callable[[Subject, CudaRelease, CudaSeries], Iterator[Finding]]) -> Check:
        def with_cuda(subject: Subject) -> Iterator[Finding]:
            cuda = subject.picks.cuda
            return check(subject, cuda, catalog.load().cuda[cuda.series]) if cuda else iter(())

        return rule(name, severity, waivable=waivable, each_cuda=True)(with_cuda)

    return register


def nearest_first(versions: Iterable[str], to: str | None) -> list[str]:
    """Sort versions by their distance from `to`. Of two at the same distance, the newer comes first."""
    here = catalog.version_key(to or "9999")
    ordered = sorted({*map(catalog.version_key, known := set(versions)), here})
    steps = {key: index - ordered.index(here) for index, key in enumerate(ordered)}
    return sorted(known, key=lambda v: (abs(steps[catalog.version_key(v)]), -steps[catalog.version_key(v)]))


def same_release_first(versions: Iterable[str], to: str | None) -> list[str]:
    """Sort as `nearest_first` does, but put those first that share more leading numbers with `to`."""
    here = (to or "").split(".")

    def differences(version: str) -> list[bool]:
        return [version.split(".")[:count] != here[:count] for count in range(1, len(here))]

    return sorted(nearest_first(versions, to), key=differences)


def each(field: str, values: Iterable[object]) -> Iterator[Fix]:
    """Suggest each value for the field in turn."""
    return ({field: value} for value in values)
