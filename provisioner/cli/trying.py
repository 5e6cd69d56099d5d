"""The command that tries a pool in a local container."""

from enum import StrEnum
from typing import Annotated

import typer

from provisioner.cli import output
from provisioner.cli.options import DEFAULT_FILE, File, History, Include, PassesCommand, Pull
from provisioner.cli.terminal import Terminal

app = typer.Typer()


class EngineName(StrEnum):
    podman = "podman"
    docker = "docker"


Engine = Annotated[
    EngineName | None,
    typer.Option(envvar="FLEET_ENGINE", case_sensitive=False, help="Default: the first that answers."),
]


@app.command("try", cls=PassesCommand, rich_help_panel="Spec", epilog="Example: fleet try linux-gpu -- make")
def try_(
    context: typer.Context,
    pool: Annotated[str | None, typer.Argument(help="A Linux pool.")] = None,
    command: Annotated[
        list[str] | None, typer.Argument(help="After --, a command to run in a copy of the working tree.")
    ] = None,
    file: File = DEFAULT_FILE,
    image: Annotated[
        str | None,
        typer.Option(metavar="BASE", help="The container image to start from. Default: the bare OS."),
    ] = None,
    tag: Annotated[str | None, typer.Option(metavar="NAME", help="Keep the result as this image.")] = None,
    engine: Engine = None,
    gpu: Annotated[
        bool | None,
        typer.Option("--gpu/--no-gpu", help="Pass this machine's GPU in. Default: for a pool with GPUs."),
    ] = None,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Run every step again, and build from nothing.")
    ] = False,
    clear_cache: Annotated[
        bool,
        typer.Option(
            "--clear-cache", help="First remove all pools' cached steps and build folders. Needs no pool."
        ),
    ] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Print each step's log.")] = False,
    pull: Pull = None,
    include: Include = None,
    history: History = True,
) -> None:
    """Build a Linux pool's worker in Podman or Docker, and run a command in it. Needs no AWS."""
    from provisioner.cli.progress import StepProgress
    from provisioner.hosts.mirror.tree import CopyOptions
    from provisioner.ops import trying
    from provisioner.ops.specs import load_fleet

    if pool is None and not clear_cache:
        context.fail("Missing argument 'POOL'.")
    if pull and not command:
        context.fail("--pull needs a command, after --.")
    if clear_cache:
        output.note(trying.clear_cache(engine))
    if pool is not None:
        # What an earlier command changed in the tracked files gives way.
        copy = CopyOptions(include or (), history, overwrite=True)
        options = trying.Options(image, tag, engine, gpu, use_cache=not no_cache, copy=copy, pull=pull or ())
        fleet = load_fleet(file, Terminal(), budget=False)
        raise typer.Exit(trying.try_pool(file, fleet, pool, command or [], options, StepProgress(verbose)))
