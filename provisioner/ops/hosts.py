"""Starts, reaches and ends throwaway hosts."""

import os
import re
import secrets
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from provisioner.aws.account import Account
from provisioner.contract import tags
from provisioner.contract.messages import BootStatus
from provisioner.errors import FleetError
from provisioner.hosts import lifecycle, remote, ssh
from provisioner.hosts.connection import Connection, OpenConnections
from provisioner.hosts.costs import describe_hosts
from provisioner.hosts.lifecycle import Host
from provisioner.ops import host_guards
from provisioner.ops.host_entries import HostEntries
from provisioner.ops.host_work import Work
from provisioner.ops.operator import Operator
from provisioner.ops.session import Session
from provisioner.ops.unapplied import warn_if_unapplied
from provisioner.sandbox import process
from provisioner.sandbox import tunnel as sandbox_tunnel
from provisioner.sandbox.boot import reports
from provisioner.spec.diagnostics import quote
from provisioner.spec.models import Spec
from provisioner.text import time_left
from provisioner.toolchain.target import machine
from provisioner.workers import inventory
from provisioner.workers.inventory import Group
from provisioner.workers.launch import Launcher, LaunchRequest, applied_group
from provisioner.workers.reports import read_report
from provisioner.workspace import local_folder

DEFAULT_TTL, DEFAULT_IDLE_SECONDS = timedelta(hours=4), 3600


@dataclass(frozen=True)
class NewHost:
    """What the user has asked of a host."""

    name: str | None = None
    ttl: timedelta = DEFAULT_TTL
    idle: int | None = None  # in seconds; 0 for never, and None for the default
    instance: str | None = None
    spot: bool = False


@dataclass(frozen=True)
class Hosts:
    """A fleet's throwaway hosts, in an account that is connected."""

    file: Path
    spec: Spec
    account: Account
    operator: Operator
    _groups: dict[str, Group] = field(default_factory=dict)

    def launcher(self) -> Launcher:
        return Launcher(self.account, self.operator.note)

    def group(self, pool: str) -> Group:
        if pool not in self._groups:
            self._groups[pool] = applied_group(self.account, self.spec.name, pool)
        return self._groups[pool]

    def is_windows(self, pool: str) -> bool:
        return inventory.runs_windows(self.group(pool).tags)

    @property
    def connections(self) -> OpenConnections:
        return OpenConnections(self.file, bool(self.account.sandbox_url))

    def all(self) -> list[Host]:
        hosts = lifecycle.list_hosts(self.account, self.spec.name)
        self.entries.keep_only({host.id for host in hosts})
        return hosts

    def forget(self, host: Host) -> None:
        """Removes what this machine has of a host that has been ended."""
        self.connections.forget(host.id, close=True)
        self.entries.keep_only({each.id for each in self.all()} - {host.id})

    def find(self, name: str) -> Host:
        return lifecycle.find_host(self.account, self.spec.name, name)

    def require_free_name(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
            raise FleetError(
                f"{quote(name)} cannot name a host.", "Use up to 63 letters, digits, '.', '-' and '_'."
            )
        # `fleet run` takes any of these in the same place.
        if re.fullmatch(r"(?i)i-[0-9a-f]{8,17}", name):
            raise FleetError(f"{name} is an instance's id, and cannot name a host.", "Choose another --name.")
        pools = {*inventory.groups(self.account.autoscaling, self.spec.name), *self.spec.pools}
        if name.lower() in {pool.lower() for pool in pools}:
            raise FleetError(f"{name} is a pool's name, and cannot name a host.", "Choose another --name.")
        if any(host.name == name for host in self.all()):
            raise FleetError(f"There is a host named {name} already.", "Choose another --name.")

    def tell_price(self, pool: str, types: list[str], ttl: timedelta, *, stops: bool = True) -> None:
        prices, hours = self.account.prices(types), ttl / timedelta(hours=1)
        for instance_type in types:
            hourly = prices.hourly.get((instance_type, self.is_windows(pool)))
            price = (
                "price unknown"
                if hourly is None
                else f"${hourly:.2f} an hour, ${hourly * hours:,.2f} until it ends"
            )
            self.operator.note(f"{'' if instance_type == types[0] else 'or else '}{instance_type}: {price}")
        at = f"{lifecycle.now() + ttl:%Y-%m-%d %H:%M} UTC"
        fate = (
            f"stops at {at}, and keeps its disk for a day" if stops else f"is deleted at {at}, with its disk"
        )
        self.operator.note(f"It {fate}. Prices: {prices.source}.")

    def require_budget(self, pool: str, types: Sequence[str], ttl: timedelta, instead_of: str = "") -> None:
        host_guards.require_budget(
            self.file, self.spec, self.account, self.group(pool), types, ttl, instead_of
        )

    def launch(self, launcher: Launcher, pool: str, new: NewHost) -> Host:
        """Shows the price, asks, and starts one."""
        account, operator = self.account, self.operator
        group, name = self.group(pool), new.name or f"{pool[:58]}-{secrets.token_hex(2)}"
        self.require_free_name(name)
        warn_if_unapplied(self.file, account, group, operator)
        types = [new.instance] if new.instance else group.types
        if new.instance:
            host_guards.require_fit(self.file, account, pool, new.instance, operator)
            group = host_guards.where_offered(account, group, new.instance)
        idle = self._idle_limit(launcher, group, new)
        self.require_budget(pool, types, new.ttl)
        self.tell_price(pool, types, new.ttl, stops=idle is not None)
        if idle:
            operator.note(f"It also stops when nobody has used it for {time_left(idle)}.")
        operator.confirm(f"Start {name} in {account}?")
        deadline = lifecycle.now() + new.ttl
        own = {"Name": name, tags.HOST: name, tags.OWNER: account.user}
        if idle is not None:
            own |= lifecycle.stop_tags(deadline, idle) | lifecycle.types_tag([*types, *group.types])
        request = LaunchRequest("host", deadline, own, types, spot=new.spot, keeps_disk=idle is not None)
        host = Host(launcher.launch(group, request))
        lifecycle.send_stop_order(account, group, host.id, name, idle)
        operator.note(f"Started {host.id}, a {host.instance.type} in {host.instance.zone}.")
        return host

    def _idle_limit(self, launcher: Launcher, group: Group, new: NewHost) -> int | None:
        """None for a host that cannot stop."""
        if new.spot:
            why, more = (
                "A spot host cannot stop.",
                "It costs at most the price below, and AWS can end it sooner.",
            )
        elif not launcher.can_restart(group):
            why, more = (
                "An older release applied this pool, so its hosts cannot stop.",
                "`fleet apply` mends that.",
            )
        else:
            return DEFAULT_IDLE_SECONDS if new.idle is None else new.idle
        if new.idle:
            raise FleetError(why, "Leave --idle out." if new.spot else more)
        self.operator.warn(f"{why} {more}")
        return None

    def follow(self, host: Host) -> BootStatus:
        return lifecycle.follow_boot(self.account, self.group(host.pool), host.instance, self.operator.note)

    def why_emulated(self, pool: str | None = None) -> str | None:
        """Why the sandbox does not boot this pool's instances, or those of any pool. None if they boot."""
        if not self.account.sandbox_url:
            return None
        folder = local_folder(self.file, "sandbox")
        if pool is None:
            return process.why_emulated(folder, "linux")
        group = self.group(pool)
        arch = machine(group.types[0]).instance.arch if group.types else None
        return process.why_emulated(folder, group.tags.get(tags.OS, ""), arch)

    def require_ssh(self, pool: str | None = None) -> None:
        if reason := self.why_emulated(pool):
            raise FleetError(reason, "So nothing can log in to one.")
        ssh.require_programs(plugin=not self.account.sandbox_url)

    def connect(self, host: Host) -> Connection:
        if host.is_stopped:
            raise FleetError(
                f"{host.name} is stopped.", f"`{self._command('start', host)}` starts it, with its disk."
            )
        tunnel = [sys.executable, "-P", "-m", "provisioner", "tunnel", host.id, self.spec.region]
        # An editor does not have this shell's variables.
        tunnel += [f"--profile={profile}"] if (profile := os.environ.get("AWS_PROFILE")) else []
        if self.account.sandbox_url:
            self.require_ssh(host.pool)
            report = read_report(self.account.s3, self.group(host.pool).reports, host.id)
            if report and self._never_started(report):
                raise self.failure(host, report)
            tunnel = sandbox_tunnel.command(local_folder(self.file, "sandbox"), host.id)
        folder = local_folder(self.file, "ssh")
        connection = ssh.connect(
            self.account, self.group(host.pool), host, folder, tunnel, self.operator.note
        )
        self.entries.add_if_possible(connection)
        return connection

    def work_on(self, host: Host, typed: str) -> Work:
        """Leaves the connection open for the next command that names the host so."""
        connection = self.connect(host)
        # On a held worker that folder is its job's, even if the job has not made it yet.
        if not host.was_worker:
            connection = replace(connection, checkout_folder=self.spec.ci_block.checkout_folder)
        report = lifecycle.report_of_this_boot(self.account, self.group(host.pool), host.instance)
        # A login from before the end of the boot would lack the job's environment for good.
        if report and report.state == "ready":
            connection = connection.opened()
            self.connections.keep(typed, connection)
        return Work(connection, self.file, self.operator)

    @property
    def entries(self) -> HostEntries:
        return HostEntries(self.file, self.spec, self.account)

    def failure(self, host: Host, report: BootStatus) -> FleetError:
        """For a host that is kept after its boot has failed."""
        hint = f"It stays up for `{self.login_command(host)}` until it expires."
        if self._never_started(report):
            hint = f"It never started. `fleet down {host.name} --sandbox` ends it."
        return FleetError(lifecycle.boot_failure(host.id, report), hint)

    def _never_started(self, report: BootStatus) -> bool:
        return bool(self.account.sandbox_url) and (report.state, report.step) == ("failed", reports.STEP)

    def login_command(self, host: Host) -> str:
        return self._command("ssh", host)

    def _command(self, verb: str, host: Host) -> str:
        return f"fleet {verb} {host.name}{' --sandbox' if self.account.sandbox_url else ''}"

    def log_in(self, host: Host, command: list[str], forwards: Sequence[str] = ()) -> int:
        """Runs a command, or else a shell, and gives its exit code."""
        line = [remote.shell_line(command, self.is_windows(host.pool))] if command else []
        connection = self.connect(host)
        self.operator.note(connection.fate())
        flags = ("-oExitOnForwardFailure=yes", *(f"-L{each}" for each in forwards)) if forwards else ()
        return subprocess.run(connection.command(*line, flags=flags)).returncode

    def up(self, pool: str, new: NewHost) -> tuple[Host, BootStatus | None]:
        """Starts a host and follows its boot. It stays up if that fails, and ends if the wait is interrupted."""
        with self.launcher() as launcher:
            host = self.launch(launcher, pool, new)
            status = self.follow_if_booting(host)
            launcher.keep(host.id)
        return host, status

    def follow_if_booting(self, host: Host) -> BootStatus | None:
        return self.follow(host) if self.account.boots(host.instance.tags) else None

    def prepare_login(self, host: Host) -> None:
        """Gives a ready host this checkout's key, and its SSH entry. It is of use even if that fails."""
        try:
            self.require_ssh(host.pool)
            self.entries.offer(self.connect(host), self.operator)
        except FleetError as error:
            self.operator.warn(f"{error.message} {error.hint}")

    def warn_if_outdated(self, host: Host) -> None:
        group = self.group(host.pool)
        warn_if_unapplied(self.file, self.account, group, self.operator)
        if host.instance.tags.get(tags.BUNDLE, group.bundle) != group.bundle:
            self.operator.warn(
                f"{host.name} was started before the last change to the pool {host.pool}, and does not have it. "
                f"`fleet up {host.pool}` starts a host that does."
            )

    def extend(self, host: Host, ttl: timedelta) -> datetime:
        """Moves a host's deadline, or a stopped host's deletion, and gives the new time."""
        self.confirm_if_sooner(host, ttl)
        expires = lifecycle.now() + ttl
        if not host.is_stopped and expires > host.expires:
            self.require_budget(host.pool, [host.instance.type], ttl, instead_of=host.id)
        lifecycle.extend(self.account, self.group(host.pool), host, expires)
        self.connections.forget(host.id, close=False)
        return expires

    def confirm_if_sooner(self, host: Host, ttl: timedelta) -> None:
        until, stops = (
            host.deleted if host.is_stopped else host.expires,
            host.can_stop and not host.is_stopped,
        )
        if (expires := lifecycle.now() + ttl) < until:
            self.operator.confirm(
                f"{host.owner}'s host {host.name} has until {until:%Y-%m-%d %H:%M} UTC. "
                f"{'Stop' if stops else 'End'} it sooner, at {expires:%Y-%m-%d %H:%M} UTC"
                f"{'' if stops else ', with all that is on its disk'}?"
            )

    def down(self, name: str) -> None:
        host = self.find(name)
        self.operator.confirm(f"End {host.owner}'s host {host.name}, and all that is on its disk?")
        self.launcher().terminate(host.id)
        self.forget(host)

    def describe(self, hosts: list[Host]) -> list[dict[str, Any]]:
        groups = inventory.groups(self.account.autoscaling, self.spec.name) if hosts else {}
        return describe_hosts(self.account, groups, hosts)


@contextmanager
def open_hosts(session: Session) -> Iterator[Hosts]:
    spec = session.spec()
    with session.account(spec) as account:
        yield Hosts(session.file, spec, account, session.operator)
