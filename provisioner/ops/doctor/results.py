"""A check's result, and what becomes of a check that cannot be made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws import errors
from provisioner.errors import FleetError


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "error", "skipped"]
    message: str
    hint: str = ""


def guarded(name: str, checks: Callable[[], Iterator[Check]]) -> Iterator[Check]:
    """Runs checks, and reports a failure to make them as an error, so that it hides no others."""
    try:
        yield from checks()
    except (BotoCoreError, ClientError, FleetError) as failure:
        error = failure if isinstance(failure, FleetError) else errors.explain(failure)
        yield Check(name, "error", error.message, error.hint)


def if_allowed(name: str, checks: Callable[[], Iterator[Check]]) -> Iterator[Check]:
    """Runs checks that need rights which an operator can do without. A failure to make them only warns."""
    try:
        yield from checks()
    except (BotoCoreError, ClientError) as failure:
        error = errors.explain(failure)
        yield Check(name, "warning", f"not checked: {error.message}", error.hint)
