"""Runs the reconciler from an operator's machine."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from provisioner.aws.account import Account, cloud_of
from provisioner.aws.connection import FleetClients
from provisioner.aws.lambda_function import function_environment
from provisioner.aws.storage import read_ledger, write_ledger
from provisioner.bucket.lease import Lease
from provisioner.errors import FleetError
from provisioner.ops.session import Session
from provisioner.reconciler.handler import job_queue
from provisioner.reconciler.monitor import Monitor
from provisioner.reconciler.run_pass import Outcome, run_pass
from provisioner.reconciler.service import PASS_SECONDS
from provisioner.spec.models import Spec
from provisioner.workers.control import FleetControl
from provisioner.workers.launch import applied_group


def reconcile_once(session: Session, *, dry_run: bool, retry: str | None = None) -> Outcome:
    """Makes one pass. `retry` is a pool whose launches were suspended, to let launch again first."""
    spec = session.spec()
    with session.account(spec) as account:
        if retry and not dry_run:
            allow_launches(account, spec, retry)
        return reconcile(account, spec, dry_run=dry_run)


def reconcile(account: Account, spec: Spec, *, dry_run: bool) -> Outcome:
    """Uses the deployed function's settings, so that an unreviewed spec cannot send a token elsewhere."""
    environment, clients = function_environment(account, spec), cloud_of(account, spec)
    if environment is None:
        raise FleetError(f"{spec.name} has no reconciler in {account}.", "`fleet apply` creates it.")
    monitor = Monitor.deployed(environment, clients, account.client, is_sandbox=bool(account.sandbox_url))
    with nullcontext() if dry_run else _leased(clients):
        return run_pass(
            clients, lambda: job_queue(environment, clients, account.client), dry_run=dry_run, monitor=monitor
        )


def withdraw_runner(account: Account, spec: Spec, instance: str) -> bool | None:
    """Removes a worker's registration before it is drained. The result is that of `JobQueue.withdraw`."""
    queue = job_queue(function_environment(account, spec) or {}, cloud_of(account, spec), account.client)
    return queue.withdraw(None, instance) if queue else None


def allow_launches(account: Account, spec: Spec, pool: str) -> None:
    """Forgets the pool's failed boots, and every job's refusal of workers."""
    clients, group = cloud_of(account, spec), applied_group(account, spec.name, pool)
    with _leased(clients):
        ledger, etag = read_ledger(clients, repair=True)
        others = {name: streak for name, streak in ledger.streaks.items() if name != pool}
        if not write_ledger(clients, replace(ledger, streaks=others).supplemented(refusals={}), etag):
            raise _busy_error()
        FleetControl(clients, {pool: group}).resume_launches(pool)


@contextmanager
def _leased(clients: FleetClients) -> Iterator[None]:
    lease = Lease(clients, time.time() + 2 * PASS_SECONDS)
    if not lease.wait_for_turn(PASS_SECONDS):
        raise _busy_error()
    try:
        yield
    finally:
        lease.release()


def _busy_error() -> FleetError:
    return FleetError("The reconciler was in the middle of a pass.", "Repeat the command.")
