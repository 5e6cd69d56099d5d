"""Whoever asked for an operation: it tells them how things go, and asks before it changes anything."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from provisioner.errors import FleetError
from provisioner.spec.diagnostics import Diagnostic

if TYPE_CHECKING:
    from provisioner.review.report import Report
    from provisioner.terraform.engine import Event

_log = logging.getLogger("provisioner")


class Operator:
    """Writes to the logger `provisioner`, and agrees only if it has `agreed` beforehand."""

    def __init__(self, agreed: bool = False) -> None:
        self.agreed = agreed

    def note(self, text: str) -> None:
        _log.info(text)

    def warn(self, text: str) -> None:
        _log.warning(text)

    def result(self, text: str) -> None:
        """A part of the outcome, from an operation that gives them one by one."""
        _log.info(text)

    def show_diagnostics(self, diagnostics: Iterable[Diagnostic]) -> None:
        for each in diagnostics:
            if each.severity == "warning":
                self.warn(f"{each.file}:{each.line}: {each.message} [{each.rule}]")

    def show_report(self, report: "Report") -> None:
        """Called with a plan's report before anything is asked or refused."""

    def terraform_event(self, event: "Event") -> None:
        _log.debug(event.get("@message", event.get("type")))

    def ask(self, question: str) -> bool | None:
        """About something optional, which no consent given beforehand covers. None if nobody is there to answer."""
        return None

    def confirm(self, question: str) -> None:
        """Returns only if the answer is yes."""
        if not self.agreed:
            raise FleetError("Not confirmed, so nothing was changed.")
