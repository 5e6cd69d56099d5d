"""The `fleet` command."""

import io
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from provisioner.ci import registry
from provisioner.cli.output import fail
from provisioner.errors import FleetError

# The modules of cli/ with commands, in the order of the help.
_MODULES = (
    "specs",
    "trying",
    "importing",
    "jobs",
    "review",
    "apply",
    "upkeep",
    "workers",
    "usage",
    "hosts",
    "host_work",
    "images",
)


def _groups() -> Iterator[tuple[typer.Typer, dict[str, Any]]]:
    """Each module's commands, with the arguments of `add_typer`. A module is imported when its turn comes."""
    for module in _MODULES:
        yield import_module(f"provisioner.cli.{module}").app, {}
    yield import_module("provisioner.cli.caches").app, {"name": "cache", "rich_help_panel": "Workers"}
    yield import_module("provisioner.cli.sandbox").app, {"name": "sandbox", "rich_help_panel": "Fleet"}
    for system in registry.systems_with("commands"):
        yield registry.load(system, "commands").app, {"name": system, "rich_help_panel": "Fleet"}


def _only(name: str) -> Iterator[tuple[typer.Typer, dict[str, Any]]]:
    """As `_groups`, for one word after `fleet`."""
    for group, placing in _groups():
        if placing.get("name") == name:
            yield group, placing
            return
        for each in () if placing else group.registered_commands:
            if name == (each.name or getattr(each.callback, "__name__", None)):
                alone = typer.Typer()
                alone.registered_commands.append(each)
                yield alone, placing
                return


def _built(groups: Iterable[tuple[typer.Typer, dict[str, Any]]]) -> dict[str, Any]:
    together = typer.Typer()
    for group, placing in groups:
        together.add_typer(group, **placing)
    return dict(get_group(together).commands)


def _hide_type_of_flags(command: Any, ctx: Any) -> None:
    """Typer's help shows `<bool>` beside a flag, as if it took a value."""
    for parameter in command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""


class _Commands(TyperGroup):
    """The one place where a failure becomes a message and an exit code. It builds only the command that runs."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._own = vars(self).pop("commands")

    @cached_property
    def commands(self) -> dict[str, Any]:  # type: ignore[override]
        return {**self._own, **_built(_groups())}

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        alone = {} if "commands" in vars(self) else _built(_only(cmd_name))
        if command := (alone or self.commands).get(cmd_name):
            for each in (command, *getattr(command, "commands", {}).values()):
                _hide_type_of_flags(each, ctx)
        return command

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
    epilog="Start with: fleet github quickstart. With no account: fleet init && fleet apply --sandbox",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


def main() -> None:
    # A CI system that cancels a job deserves the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Python sets a stream that the caller closed to None.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115 (open until the process ends)
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # On Windows, Typer does the shell's work on * and $NAME. A command that is passed on must stay as it was typed.
    app(
        prog_name="fleet",
        windows_expand_args=sys.argv[1:2] not in (["try"], ["run"], ["ssh"], ["cp"], ["sandbox"]),
    )
