"""Commands that pin and bake images."""

from typing import Annotated

import typer

from provisioner.cli import output
from provisioner.cli.options import DEFAULT_FILE, File, Sandbox, Spot, Yes
from provisioner.cli.terminal import session

app = typer.Typer()
_PANEL = "Images"


@app.command(rich_help_panel=_PANEL, epilog="Example: fleet lock --update")
def lock(
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    update: Annotated[bool, typer.Option("--update", help="Move to the latest images and picks.")] = False,
    solve: Annotated[bool, typer.Option(help="Check that the conda packages solve for each worker.")] = True,
    downloads: Annotated[
        bool | None,
        typer.Option(
            "--downloads/--no-downloads",
            help="Check that each download is served. By default, the sandbox asks only this machine.",
        ),
    ] = None,
) -> None:
    """Check what the pools download, and pin base images and the resolver's picks in a file beside the spec."""
    from provisioner.ops import images

    path = images.lock(session(file, sandbox), update=update, solve=solve, downloads=downloads)
    output.result(f"Wrote {path}." + (" The sandbox's image ids stay out of it." if sandbox else ""))


@app.command(rich_help_panel=_PANEL, epilog="Example: fleet bake windows-gpu")
def bake(
    pool: Annotated[str | None, typer.Argument(help="One pool. Default: all.")] = None,
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    yes: Yes = False,
    prune: Annotated[bool, typer.Option("--prune", help="Remove unused images, and bake nothing.")] = False,
    parallel: Annotated[int, typer.Option(min=1, help="How many builders run at once.")] = 4,
    spot: Spot = False,
    force: Annotated[
        bool, typer.Option("--force", help="Bake an unchanged toolchain too, for a current runner and probe.")
    ] = False,
    fetch: Annotated[bool, typer.Option(help="With --prune, see what the remotes' branches pin.")] = True,
) -> None:
    """Make an image with each toolchain installed and tested, and pin it in the lock file."""
    from provisioner.ops import images

    if prune and pool:
        raise typer.BadParameter("--prune takes no pool, since pools share images.")
    if prune:
        images.prune(session(file, sandbox, yes), fetch=fetch)
    else:
        path = images.bake(session(file, sandbox, yes), pool, parallel, spot=spot, force=force)
        output.note(f"Commit {path}; the next apply launches from these images.")
