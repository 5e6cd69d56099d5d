"""The Python API. Each function does what the command of its name does, with the same guards.

A failure raises FleetError, with a `message` and a `hint`. Progress and warnings go to the logger `provisioner`.
With `sandbox=None`, the variable FLEET_SANDBOX decides whether the emulator stands in for AWS, as for the commands.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from provisioner.check import check
from provisioner.errors import FleetError
from provisioner.ops import specs
from provisioner.ops.operator import Operator
from provisioner.ops.specs import InvalidSpecError
from provisioner.ops.status_model import FleetStatus
from provisioner.review.report import Report
from provisioner.spec.diagnostics import Diagnostic
from provisioner.toolchain.picks import Fleet

# Each function imports its operation, so that one that needs no AWS does not wait for boto3.
if TYPE_CHECKING:
    from provisioner.ops.session import Session

__all__ = [
    "Diagnostic",
    "Fleet",
    "FleetError",
    "FleetStatus",
    "InvalidSpecError",
    "Report",
    "apply",
    "diff",
    "load",
    "plan",
    "status",
    "validate",
]

_Path = str | os.PathLike[str]


def validate(file: _Path) -> list[Diagnostic]:
    """Lists every error and warning of a spec. It is valid if none has the severity "error"."""
    return check(Path(file)).diagnostics


def load(file: _Path) -> Fleet:
    """Reads a spec, and resolves each pool's toolchain. Raises InvalidSpecError if it has an error."""
    return specs.load_fleet(Path(file), Operator())


def diff(file: _Path, base: str, *, head: str | None = None) -> Report:
    """Compares a spec, in the working tree or at the git revision `head`, with the revision `base`."""
    from provisioner.ops import diff as compare

    return compare.diff(Path(file), Operator(), base, head)


def plan(file: _Path, *, sandbox: bool | None = None, out: _Path | None = None) -> Report:
    """Finds what an apply would change, risk and cost. `out` saves the plan for `apply`."""
    from provisioner.ops import apply as operations

    return operations.plan(_session(file, sandbox, Operator()), Path(out) if out else None)


def apply(
    file: _Path,
    *,
    approve: bool | Callable[[Report], bool],
    sandbox: bool | None = None,
    allow_destroy: bool = False,
    saved_plan: _Path | None = None,
) -> Report:
    """Plans a spec, or opens `saved_plan`, and applies exactly that. Returns the report of what it applied.

    `approve` stands for the prompt: True, or a function that is shown the report and answers. A plan with a loss
    also needs `allow_destroy`. Without either, it raises FleetError and has changed nothing.
    """
    from provisioner.ops import apply as operations

    session = _session(file, sandbox, _Approver(approve))
    return operations.apply(session, Path(saved_plan) if saved_plan else None, allow_destroy=allow_destroy)


def status(file: _Path, *, sandbox: bool | None = None) -> FleetStatus:
    """Reads each pool's workers and jobs."""
    from provisioner.ops.status import fleet_status

    return fleet_status(_session(file, sandbox, Operator()))


class _Approver(Operator):
    def __init__(self, approve: bool | Callable[[Report], bool]) -> None:
        super().__init__(approve is True)
        self._approve = approve

    def show_report(self, report: Report) -> None:
        self._report = report

    def confirm(self, question: str) -> None:
        if callable(self._approve):
            self.agreed = bool(self._approve(self._report))
        super().confirm(question)


def _session(file: _Path, sandbox: bool | None, operator: Operator) -> "Session":
    from provisioner.ops.session import Session

    if sandbox is None:
        try:
            sandbox = TypeAdapter(bool).validate_python(os.environ.get("FLEET_SANDBOX") or False)
        except ValidationError:
            raise FleetError("FLEET_SANDBOX is neither true nor false.", "Set it to 1 or 0.") from None
    return Session(Path(file), sandbox, operator)
