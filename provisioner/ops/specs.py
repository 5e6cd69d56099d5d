"""Reads the spec for an operation, and refuses one that has errors."""

from collections import Counter
from pathlib import Path

from provisioner.check import check
from provisioner.errors import FleetError
from provisioner.ops.operator import Operator
from provisioner.spec.diagnostics import Diagnostic, did_you_mean, quote
from provisioner.spec.load import Loaded, Reader, load
from provisioner.spec.models import Spec
from provisioner.text import counted
from provisioner.toolchain.picks import Fleet, ResolvedPool


class InvalidSpecError(FleetError):
    """The spec or its lock file has errors. `diagnostics` lists them, with any warnings."""

    def __init__(self, file: Path, diagnostics: list[Diagnostic]) -> None:
        errors = Counter(d.file for d in diagnostics if d.severity == "error") or {str(file): 0}
        counts = (f"{name} has {counted(count, 'error')}" for name, count in errors.items())
        super().__init__(f"{', and '.join(counts)}.")
        self.diagnostics = diagnostics


def load_fleet(
    file: Path, operator: Operator, read: Reader | None = None, *, budget: bool = True, pins: bool = True
) -> Fleet:
    checked = check(file, read, budget=budget, pins=pins)
    operator.show_diagnostics(checked.diagnostics)
    if checked.fleet is None:
        raise InvalidSpecError(file, checked.diagnostics)
    return checked.fleet


def load_top_level(file: Path, operator: Operator) -> Spec:
    """Reads the spec without its pools, so that one that no longer validates cannot stop `status` or `destroy`."""
    loaded = load(file)
    if loaded.spec is None or loaded.identity_in_doubt:
        raise refuse(file, loaded, operator)
    return loaded.spec


def refuse(file: Path, loaded: Loaded, operator: Operator) -> InvalidSpecError:
    """Shows what is wrong with a file, and gives the error to raise."""
    operator.show_diagnostics(loaded.diagnostics())
    return InvalidSpecError(file, loaded.diagnostics())


def pick_pool(fleet: Fleet, name: str) -> ResolvedPool:
    if name not in fleet.pools:
        raise FleetError(f"The spec has no pool {quote(name)}.", did_you_mean(name, fleet.pools))
    return fleet.pools[name]
