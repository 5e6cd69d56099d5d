"""What can be checked of an account before any money is spent."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace

from provisioner.aws.account import Account
from provisioner.hosts.ssh import PLUGIN, PLUGIN_HINT
from provisioner.images.store import LockStore
from provisioner.ops.doctor.alerts import alert_checks
from provisioner.ops.doctor.caches import cache_checks
from provisioner.ops.doctor.ci import ci_checks
from provisioner.ops.doctor.launching import (
    encryption_checks,
    image_checks,
    plan_checks,
    reservation_checks,
    route_checks,
    zone_checks,
)
from provisioner.ops.doctor.quotas import (
    concurrency_checks,
    host_quota_checks,
    quota_checks,
    resource_quota_checks,
)
from provisioner.ops.doctor.remedies import Remedies
from provisioner.ops.doctor.results import Check, guarded, if_allowed
from provisioner.ops.session import Session
from provisioner.sandbox.tools import TERRAFORM_VERSION
from provisioner.terraform.engine import users_engine, users_program
from provisioner.toolchain.picks import Fleet


def run_checks(
    session: Session, show: Callable[[list[Check]], None], trusted_api_url: str | None, *, fix: bool
) -> list[Check]:
    """Checks the account and this machine. A failed check is a result, and hides no other.

    With `fix`, it offers to ask AWS for what the account lacks, once the results have been shown.
    """
    fleet = session.fleet()

    def in_account() -> Iterator[Check]:
        nonlocal session
        with session.account(fleet.spec) as account:
            session = replace(session, signed_in=account)
            session.stand_in(fleet, account)
            pinned = LockStore(session.file, fleet, account).fleet()
            yield from account_checks(account, pinned, trusted_api_url, session.operator.note)

    show(checks := [*guarded("credentials", in_account), *machine_checks(session.sandbox)])
    if not any(check.remedy for check in checks):
        return checks
    if not fix:
        session.operator.note("`fleet doctor --fix` makes those requests to AWS for you.")
        return checks
    with session.account(fleet.spec) as account:
        remedies = Remedies(account, checks, session.operator)
        if remedies.deeds:
            session.operator.confirm(f"In {account}, {', and '.join(remedies.deeds)}?")
            remedies.carry_out()
    return checks


def engine_checks(sandbox: bool) -> Iterator[Check]:
    if sandbox:
        yield Check("engine", "ok", "the sandbox brings its own")
    elif program := users_program():
        yield Check("engine", "ok", users_engine(program).version)
    else:
        yield Check("engine", "ok", f"none is on PATH, so a plan fetches Terraform {TERRAFORM_VERSION}")


def machine_checks(sandbox: bool) -> Iterator[Check]:
    yield from guarded("engine", lambda: engine_checks(sandbox))
    if shutil.which(PLUGIN):
        yield Check("session manager", "ok", f"{PLUGIN} is on PATH")
    else:
        yield Check("session manager", "warning", "`fleet ssh` and `fleet run` need its plugin", PLUGIN_HINT)


def account_checks(
    account: Account,
    fleet: Fleet,
    trusted_api_url: str | None = None,
    note: Callable[[str], None] = lambda _: None,
) -> Iterator[Check]:
    """`trusted_api_url` is an address that the operator has named as one that may get the CI system's credential."""
    yield from launch_checks(account, fleet, note)
    if fleet.spec.ci:
        note("Checking the CI system...")
    yield from if_allowed("alerts", lambda: alert_checks(account, fleet.spec))
    yield from ci_checks(account, fleet.spec, trusted_api_url)


def launch_checks(account: Account, fleet: Fleet, note: Callable[[str], None]) -> Iterator[Check]:
    """Whether the account can run the fleet's machines. None of it needs a secret or an apply."""
    yield Check("credentials", "ok", f"{account.user} in {account}")
    if account.sandbox_url:
        yield Check("quota", "skipped", "the sandbox has no quotas")
    else:
        note("Checking quotas...")
        quotas = account.client("service-quotas")
        yield from if_allowed("account plan", lambda: plan_checks(account, fleet))
        yield from guarded("quota", lambda: quota_checks(quotas, fleet))
        yield from if_allowed("quota", lambda: host_quota_checks(quotas, fleet))
        yield from if_allowed("quota", lambda: resource_quota_checks(quotas, account, fleet))
        yield from if_allowed("quota", lambda: concurrency_checks(account, fleet.spec))
        yield from if_allowed("disk encryption", lambda: encryption_checks(account))
        yield from if_allowed("reservation", lambda: reservation_checks(account, fleet))
        yield from if_allowed("caches", lambda: cache_checks(account, fleet))
    note("Checking zones, the network and images...")
    yield from guarded("zones", lambda: zone_checks(account, fleet))
    yield from if_allowed("network", lambda: route_checks(account, fleet))
    yield from guarded("images", lambda: image_checks(account, fleet))
