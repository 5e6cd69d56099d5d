"""The person or the CI job that runs a command."""

import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from provisioner.cli import output
from provisioner.ops.operator import Operator

if TYPE_CHECKING:
    from provisioner.ops.session import Session
    from provisioner.review.report import Report
    from provisioner.terraform.engine import Event, Listener


class Terminal(Operator):
    note, warn, result = staticmethod(output.note), staticmethod(output.warn), staticmethod(output.result)
    show_diagnostics = staticmethod(output.show_diagnostics)

    def __init__(self, yes: bool = False, show_report: "Callable[[Report], None] | None" = None) -> None:
        super().__init__(yes)
        self._show_report = show_report

    def show_report(self, report: "Report") -> None:
        if self._show_report:
            self._show_report(report)

    def terraform_event(self, event: "Event") -> None:
        self._progress(event)

    def confirm(self, question: str) -> None:
        output.confirm(question, self.agreed)

    def ask(self, question: str) -> bool | None:
        if self.agreed or not (sys.stdin.isatty() and sys.stderr.isatty()):
            return None
        return output.answer_to(question).strip().lower() in output.YES

    @cached_property
    def _progress(self) -> "Listener":
        from provisioner.cli.progress import TerraformProgress

        return TerraformProgress()


def session(
    file: Path, sandbox: bool, yes: bool = False, show_report: "Callable[[Report], None] | None" = None
) -> "Session":
    # Here, so that commands that need no account do not wait for boto3 to load.
    from provisioner.ops.session import Session

    return Session(file, sandbox, Terminal(yes, show_report))
