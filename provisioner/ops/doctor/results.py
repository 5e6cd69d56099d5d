"""A check's result, and what becomes of a check that cannot be made."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws import errors
from provisioner.aws.quotas import Quota
from provisioner.errors import FleetError
from provisioner.text import columns


@dataclass(frozen=True)
class Increase:
    quota: Quota
    value: int


@dataclass(frozen=True)
class PaidPlan:
    """Moves an account from AWS's Free plan."""


Remedy = Increase | PaidPlan


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "error", "skipped"]
    message: str
    hint: str = ""
    remedy: Remedy | None = None  # the hint, if fleet can carry it out


def as_table(checks: Iterable[Check]) -> str:
    return columns(
        [row for c in checks for row in ((c.status, c.name, c.message), *[("", "", c.hint)] * bool(c.hint))]
    )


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
