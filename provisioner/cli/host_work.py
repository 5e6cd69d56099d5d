"""Commands that work on a host. Where a connection is still open, they load neither the spec nor AWS's SDK."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from provisioner.cli.hosts import PANEL, HostName, Idle, InstanceType, NewName, OptionalTtl, new_host
from provisioner.cli.options import (
    DEFAULT_FILE,
    File,
    History,
    Include,
    PassesCommand,
    Pull,
    Sandbox,
    Spot,
    Yes,
)
from provisioner.cli.terminal import Terminal, session
from provisioner.errors import FleetError

if TYPE_CHECKING:
    from provisioner.ops.host_work import Work

app = typer.Typer()


def _open_work(file: Path, sandbox: bool, name: str) -> "Work | None":
    from provisioner.hosts.connection import OpenConnections
    from provisioner.ops.host_work import Work

    connection = OpenConnections(file, sandbox).find(name)
    return Work(connection, file, Terminal()) if connection else None


@contextmanager
def _working(file: Path, sandbox: bool, name: str) -> Iterator["Work"]:
    if work := _open_work(file, sandbox, name):
        yield work
        return
    from provisioner.ops.hosts import open_hosts

    with open_hosts(session(file, sandbox)) as fleet:
        fleet.require_ssh()
        yield fleet.work_on(fleet.find(name), name)


@app.command(cls=PassesCommand, rich_help_panel=PANEL, epilog="Example: fleet run linux-gpu -- make test")
def run(
    pool: Annotated[str, typer.Argument(help="A pool, for a new host, or a host that is up, which stays.")],
    command: Annotated[list[str], typer.Argument(help="After --, the command.")],
    pull: Pull = None,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return at once. `fleet follow` shows the output.")
    ] = False,
    name: NewName = None,
    ttl: OptionalTtl = None,
    idle: Idle = None,
    instance: InstanceType = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep a new host, as `fleet up` does.")] = False,
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    yes: Yes = False,
    spot: Spot = False,
    include: Include = None,
    history: History = True,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Discard the edits that were made in the host's copy.")
    ] = False,
) -> None:
    """Run a command on a host, in a copy of the working tree, and exit with its code."""
    from provisioner.hosts.mirror.tree import CopyOptions
    from provisioner.ops.host_work import Run

    if detach and pull:
        raise typer.BadParameter("Give --detach or --pull. `fleet cp` fetches a detached command's results.")
    wanted = Run(command, CopyOptions(include or (), history, overwrite), pull or (), detach)
    if not (ttl or idle or instance) and (work := _open_work(file, sandbox, pool)):
        raise typer.Exit(work.run(wanted))
    from provisioner.ops.host_run import run_on
    from provisioner.ops.hosts import open_hosts

    new = new_host(name, ttl, idle, instance, spot)
    with open_hosts(session(file, sandbox, yes)) as fleet:
        code = run_on(fleet, pool, wanted, new, keep=keep)
    raise typer.Exit(code)


@app.command(rich_help_panel=PANEL, epilog="Example: fleet follow debug")
def follow(
    name: HostName,
    number: Annotated[int | None, typer.Argument(min=1, help="The command's. Default: the latest.")] = None,
    kill: Annotated[bool, typer.Option("--kill", help="End the command.")] = False,
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
) -> None:
    """Show all the output of a detached command, wait for its end, and exit with its code."""
    with _working(file, sandbox, name) as work:
        code = work.follow(number, kill=kill)
    raise typer.Exit(code)


def _on_host(text: str) -> tuple[str, str] | None:
    """A drive's letter is no host."""
    found = re.fullmatch(r"([A-Za-z0-9][\w.-]*):(.*)", text, re.DOTALL)
    return (found[1], found[2]) if found and not Path(text).drive else None


@app.command(rich_help_panel=PANEL, epilog="Example: fleet cp debug:work/results .")
def cp(
    source: Annotated[str, typer.Argument(help="A file or a folder, here or as HOST:PATH.")],
    target: Annotated[str, typer.Argument(help="Its new name, or a folder to put it in.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that were changed there.")
    ] = False,
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
) -> None:
    """Copy files from a host, or to one."""
    origin, destination = _on_host(source), _on_host(target)
    if origin and not destination:
        with _working(file, sandbox, origin[0]) as work:
            work.fetch(origin[1], target, overwrite=overwrite)
    elif destination and not origin:
        if not Path(source).expanduser().exists():
            raise FleetError(f"There is no {source}.", "Name a file or a folder of this machine.")
        with _working(file, sandbox, destination[0]) as work:
            work.send(Path(source), destination[1], overwrite=overwrite)
    else:
        raise typer.BadParameter(
            "Write just one of the two as HOST:PATH. Start a local name that has a colon with ./"
        )
