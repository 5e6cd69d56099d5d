"""Commands for throwaway hosts."""

import os
import re
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from provisioner.cli import options, output
from provisioner.cli.options import (
    DEFAULT_FILE,
    File,
    Format,
    Output,
    PassesCommand,
    Sandbox,
    Spot,
    Worker,
    Yes,
)
from provisioner.cli.terminal import session

if TYPE_CHECKING:
    from provisioner.contract.messages import BootStatus
    from provisioner.hosts.lifecycle import Host
    from provisioner.ops.hosts import Hosts, NewHost

app = typer.Typer()
PANEL = "Throwaway hosts"


def _ttl(text: str) -> timedelta:
    return timedelta(seconds=options.time_within(text, "1m", "7d"))


def _idle(text: str | None) -> int | None:
    if text is None:
        return None
    return 0 if text.lower() in ("never", "off", "0") else options.time_within(text, "1m", "7d")


def _forward(text: str) -> str:
    """As ssh takes it. A port alone is the same on both ends."""
    if not re.fullmatch(r"[0-9]{1,5}|\S+:\S+", text) or (text.isdigit() and not 0 < int(text) < 2**16):
        raise typer.BadParameter("Write -L 8888, or -L 9000:localhost:8888.")
    return re.sub(r"^(\d+):(\d+)$", r"\1:localhost:\2", f"{text}:{text}" if text.isdigit() else text)


PoolName = Annotated[str, typer.Argument(help="The pool whose toolchain the host gets.")]
HostName = Annotated[str, typer.Argument(help="A host's name or id.")]
NewName = Annotated[str | None, typer.Option("--name", help="Default: the pool's name and a few letters.")]
_TTL = "How long from now until the host stops, such as 90m or 4h."
Ttl = Annotated[str, typer.Option("--ttl", help=_TTL)]
OptionalTtl = Annotated[str | None, typer.Option("--ttl", help=f"{_TTL} Default: 4h.")]
Idle = Annotated[
    str | None, typer.Option("--idle", help="Stop it after this long without use, or `never`. Default: 1h.")
]
InstanceType = Annotated[
    str | None, typer.Option("--instance", metavar="TYPE", help="Any type that the pool's toolchain suits.")
]


def new_host(
    name: str | None, ttl: str | None, idle: str | None, instance: str | None, spot: bool
) -> "NewHost":
    from provisioner.ops.hosts import DEFAULT_TTL, NewHost

    return NewHost(
        name, DEFAULT_TTL if ttl is None else _ttl(ttl), _idle(idle), instance and instance.lower(), spot
    )


def _show_started(fleet: "Hosts", host: "Host", report: "BootStatus | None", format: Format) -> None:
    if format is Format.json:
        output.result_json(fleet.describe([host])[0])
    else:
        output.result(f"{host.name} {host.id}")
    if report and report.state == "failed":
        raise fleet.failure(host, report)
    if report:
        fleet.prepare_login(host)
    output.note(fleet.why_emulated(host.pool) or f"Ready: {fleet.login_command(host)}")


@app.command(rich_help_panel=PANEL, epilog="Example: fleet up windows-gpu --name debug --ttl 2h")
def up(
    pool: PoolName,
    name: NewName = None,
    ttl: Ttl = "4h",
    idle: Idle = None,
    instance: InstanceType = None,
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    yes: Yes = False,
    format: Output = Format.text,
    spot: Spot = False,
) -> None:
    """Start one host with a pool's toolchain. It never joins CI."""
    from provisioner.ops.hosts import open_hosts

    new = new_host(name, ttl, idle, instance, spot)
    with open_hosts(session(file, sandbox, yes)) as fleet:
        _show_started(fleet, *fleet.up(pool, new), format)


@app.command(rich_help_panel=PANEL, epilog="Example: fleet stop debug")
def stop(name: HostName, file: File = DEFAULT_FILE, sandbox: Sandbox = False, yes: Yes = False) -> None:
    """Stop a host. Its disk stays for a day, or until its deadline if that is later."""
    from provisioner.ops import host_power
    from provisioner.ops.hosts import open_hosts

    with open_hosts(session(file, sandbox, yes)) as fleet:
        host = host_power.stop(fleet, name)
    output.result(
        f"{host.name} is stopped. It is deleted at {host.deleted:%Y-%m-%d %H:%M} UTC, unless you start or extend it."
    )


@app.command(rich_help_panel=PANEL, epilog="Example: fleet start debug --ttl 8h")
def start(
    name: HostName,
    ttl: OptionalTtl = None,
    idle: Idle = None,
    instance: InstanceType = None,
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    yes: Yes = False,
    format: Output = Format.text,
) -> None:
    """Start a stopped host with its disk, as another of the pool's types if there is no room for its own."""
    from provisioner.ops import host_power
    from provisioner.ops.hosts import open_hosts

    new = new_host(name, ttl, idle, instance, spot=False)
    with open_hosts(session(file, sandbox, yes)) as fleet:
        started = host_power.start(fleet, name, new.ttl if ttl else None, new.idle, new.instance)
        _show_started(fleet, *started, format)


@app.command(rich_help_panel=PANEL, epilog="Example: fleet hold i-0123456789abcdef0 --ttl 2h")
def hold(
    worker: Worker,
    name: NewName = None,
    ttl: Ttl = "4h",
    force: Annotated[
        bool, typer.Option("--force", help="Do not wait for a Jenkins job to end. That job fails.")
    ] = False,
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    yes: Yes = False,
    format: Output = Format.text,
) -> None:
    """Keep a CI worker after its job, out of CI, as a host that you can log in to."""
    from provisioner.ops.hold import hold_worker
    from provisioner.ops.hosts import open_hosts

    lifetime = _ttl(ttl)
    with open_hosts(session(file, sandbox, yes)) as fleet:
        host = hold_worker(fleet, worker, name, lifetime, force=force)
        if format is Format.json:
            output.result_json(fleet.describe([host])[0])
        else:
            output.result(f"{host.name} {host.id}")
        output.note(fleet.why_emulated(host.pool) or f"Held: {fleet.login_command(host)}")


@app.command(rich_help_panel=PANEL, epilog="Example: fleet hosts")
def hosts(file: File = DEFAULT_FILE, sandbox: Sandbox = False, format: Output = Format.text) -> None:
    """List the hosts, with their owner, time left and cost so far."""
    from provisioner.cli.status_text import hosts_text
    from provisioner.ops.hosts import open_hosts

    with open_hosts(session(file, sandbox)) as fleet:
        found = fleet.describe(fleet.all())
    format.show({"hosts": found}, hosts_text(found) if found else "No hosts.")


@app.command(rich_help_panel=PANEL, epilog="Example: fleet extend debug --ttl 8h")
def extend(
    name: HostName, ttl: Ttl, file: File = DEFAULT_FILE, sandbox: Sandbox = False, yes: Yes = False
) -> None:
    """Move a host's deadline, or a stopped one's deletion, to that long from now. It asks if that is sooner."""
    from provisioner.ops.hosts import open_hosts

    lifetime = _ttl(ttl)
    with open_hosts(session(file, sandbox, yes)) as fleet:
        host = fleet.find(name)
        expires = fleet.extend(host, lifetime)
    before = host.deleted if host.is_stopped else host.expires
    sooner = ", which is sooner than before" if expires < before else ""
    verb = "stops" if host.can_stop and not host.is_stopped else "ends"
    output.result(f"{host.name} now {verb} at {expires:%Y-%m-%d %H:%M} UTC{sooner}.")


@app.command(rich_help_panel=PANEL, epilog="Example: fleet down debug")
def down(name: HostName, file: File = DEFAULT_FILE, sandbox: Sandbox = False, yes: Yes = False) -> None:
    """End a host. It cannot end a worker, or anything of another fleet's."""
    from provisioner.ops.hosts import open_hosts

    with open_hosts(session(file, sandbox, yes)) as fleet:
        fleet.down(name)


@app.command(cls=PassesCommand, rich_help_panel=PANEL, epilog="Example: fleet ssh debug -- nvidia-smi")
def ssh(
    name: HostName,
    command: Annotated[
        list[str] | None, typer.Argument(help="After --, a command in place of a shell.")
    ] = None,
    forward: Annotated[
        list[str] | None,
        typer.Option(
            "-L", "--forward", metavar="PORT", help="Forward this port, or LOCAL:HOST:PORT as in ssh."
        ),
    ] = None,
    config: Annotated[
        bool, typer.Option("--config", help="Print its entry for ssh's configuration.")
    ] = False,
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
) -> None:
    """Log in to a host through Session Manager."""
    from provisioner.ops.hosts import open_hosts

    if config and command:
        raise typer.BadParameter("Give --config or a command, not both.")
    forwards = [_forward(each) for each in forward or ()]
    with open_hosts(session(file, sandbox)) as fleet:
        fleet.require_ssh()
        host = fleet.find(name)
        if config:
            output.verbatim(fleet.connect(host).config_entry())
        else:
            raise typer.Exit(fleet.log_in(host, command or [], forwards))


@app.command(hidden=True)
def tunnel(instance: str, region: str, profile: str = "") -> None:
    """The ProxyCommand of `fleet ssh`."""
    from provisioner.aws.account import Account
    from provisioner.aws.errors import explained
    from provisioner.hosts import ssh

    if profile:
        os.environ.setdefault("AWS_PROFILE", profile)
    with explained():
        raise typer.Exit(ssh.tunnel(Account(region), instance))
