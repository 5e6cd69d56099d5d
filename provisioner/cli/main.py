"""The `fleet` command."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from provisioner.ci import registry
from provisioner.cli import (
    apply,
    caches,
    host_work,
    hosts,
    images,
    importing,
    jobs,
    review,
    sandbox,
    specs,
    trying,
    upkeep,
    usage,
    workers,
)
from provisioner.cli.output import fail
from provisioner.errors import FleetError


def _hide_type_of_flags(command: Any, ctx: Any) -> None:
    """Typer's help shows `<bool>` beside a flag, as if it took a value."""
    for parameter in command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for each in getattr(command, "commands", {}).values():
        _hide_type_of_flags(each, ctx)


class _Commands(TyperGroup):
    """The one place where a failure becomes a message and an exit code."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _hide_type_of_flags(self, ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except FleetError as error:
            fail(error)
        except KeyboardInterrupt:
            fail(FleetError("Interrupted.", "Repeat the command to carry on."))
        except BrokenPipeError:
            raise
        except OSError as error:
            where = f": {error.filename}" if error.filename else ""
            fail(FleetError(f"{error.strerror or error}{where}.", "Fix that, then repeat the command."))


app = typer.Typer(
    cls=_Commands,
    help="Windows and Linux GPU build workers on AWS, from one YAML file.",
    epilog="Start with: fleet init && fleet apply --sandbox",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    specs,
    trying,
    importing,
    jobs,
    review,
    apply,
    upkeep,
    workers,
    usage,
    hosts,
    host_work,
    images,
):
    app.add_typer(module.app)
app.add_typer(caches.app, name="cache", rich_help_panel="Workers")
app.add_typer(sandbox.app, name="sandbox", rich_help_panel="Fleet")
for system in registry.systems_with("commands"):
    app.add_typer(registry.load(system, "commands").app, name=system, rich_help_panel="Fleet")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"fleet {version('gpu-fleet')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _keep_only_group_of(command: str) -> None:
    """Typer builds every command before it runs one. An unknown word keeps them all, for its suggestions."""
    for group in app.registered_groups:
        members = group.typer_instance.registered_commands if group.typer_instance else []
        names = [each.name or getattr(each.callback, "__name__", None) for each in members]
        if command in ([group.name] if isinstance(group.name, str) else names):
            app.registered_groups = [group]


def main() -> None:
    # Most of a short run is imports, which make many objects and no garbage; nor need they be collected at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # pydantic would read the metadata of every installed package in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # A CI system that cancels a job deserves the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Python sets a stream that the caller closed to None.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115 (open until the process ends)
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    if sys.argv[1:]:
        _keep_only_group_of(sys.argv[1])
    # On Windows, Typer does the shell's work on * and $NAME. A command that is passed on must stay as it was typed.
    app(
        prog_name="fleet",
        windows_expand_args=sys.argv[1:2] not in (["try"], ["run"], ["ssh"], ["cp"], ["sandbox"]),
    )
