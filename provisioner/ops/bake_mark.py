"""Keeps a second apply from ending the builders of one that is baking, which holds no lock of Terraform's."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from provisioner.errors import FleetError
from provisioner.ops.terraform_run import Deployment
from provisioner.waiting import wait_until

# A mark that no longer changes is a killed apply's. That needs no clock in common, and no unlocking by hand.
_MISSED_BEATS = 3


def _beat_seconds(deployment: Deployment) -> int:
    return 1 if deployment.account.sandbox_url else 20


@contextmanager
def baking(deployment: Deployment) -> Iterator[Callable[[], None]]:
    """Gives a function to call every few seconds."""
    store, due = deployment.store, 0.0

    def beat() -> None:
        nonlocal due
        if store.exists and time.monotonic() >= due:
            store.set_bake_mark({"who": deployment.account.user, "beat": secrets.token_hex(8)})
            due = time.monotonic() + _beat_seconds(deployment)

    try:
        yield beat
    finally:
        if due:
            store.set_bake_mark(None)


def require_no_other_bake(deployment: Deployment, tell: Callable[[str], None]) -> None:
    store, seconds = deployment.store, _beat_seconds(deployment)
    if not (mark := store.bake_mark()):
        return
    tell(f"An apply of {mark['who']}'s was baking. Checking that it has ended...")
    if wait_until(lambda: store.bake_mark() != mark, seconds / 4, _MISSED_BEATS * seconds):
        raise FleetError(
            f"An apply of {mark['who']}'s is baking, so nothing was changed.",
            "Apply again once it has ended.",
        )
    store.set_bake_mark(None)
