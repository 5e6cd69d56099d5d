"""Options that several commands share."""

import os
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from provisioner.cli import output
from provisioner.errors import FleetError
from provisioner.spec.find import SPEC_NAMES, find_spec

DEFAULT_FILE = Path(SPEC_NAMES[0])
Include = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH", help="Copy this untracked file although it may hold a secret. It can have *."
    ),
]
Pull = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="Afterwards, bring back this file or folder. It can have *."),
]
History = Annotated[bool, typer.Option(help="Give the copy git's branches and tags, with their history.")]


class Format(StrEnum):
    text = "text"
    json = "json"

    def show(self, as_json: object, as_text: str) -> None:
        """Prints the result in this one of its two forms."""
        if self is Format.json:
            output.result_json(as_json)
        else:
            output.result(as_text)


class ReportFormat(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"


def default_spec() -> Path:
    """The spec of a command that was given no file. Says which on stderr, unless it is ./fleet.yaml."""
    found = find_spec() or DEFAULT_FILE
    if found != DEFAULT_FILE:
        output.note(f"Using {found}.")
    if found.name == DEFAULT_FILE.name and os.path.lexists(other := found.with_name(SPEC_NAMES[1])):
        output.warn(f"{other} is not read, because {found} is beside it.")
    return found


def _spec_file(context: typer.Context, file: Path) -> Path:
    source = context.get_parameter_source("file")
    if source and source.name == "DEFAULT":
        return default_spec()
    writes_spec = context.command.name in ("init", "quickstart")
    if writes_spec and file.name == DEFAULT_FILE.name and not os.path.lexists(file):
        other = file.with_name(SPEC_NAMES[1])
        if os.path.lexists(other):
            raise FleetError(
                f"A new {file} would hide {other}.", "Use that spec, or name another file with -f."
            )
    return file


def time_within(typed: str, shortest: str, longest: str) -> int:
    """An option's length of time in seconds. It is written as in the spec."""
    from provisioner.spec.capacity import parse_seconds
    from provisioner.spec.values import InvalidValueError

    try:
        total = parse_seconds(typed)
    except InvalidValueError as error:
        raise typer.BadParameter(f"{error} {error.hint}") from None
    if not parse_seconds(shortest) <= total <= parse_seconds(longest):
        raise typer.BadParameter(f"Write a time from {shortest} to {longest}.")
    return total


def short_time(typed: str | int) -> int:
    """The parser of an option for which a bare number means seconds."""
    text = str(typed).strip()
    return time_within(f"{text}s" if text.isdigit() else text, "1s", "1h")


_FILE = "The spec. Without it, the nearest fleet.yaml or fleet.yml up to the repository's root."
File = Annotated[Path, typer.Option("--file", "-f", help=_FILE, callback=_spec_file)]
Sandbox = Annotated[
    bool, typer.Option("--sandbox", envvar="FLEET_SANDBOX", help="Use an emulated AWS on this machine.")
]
Worker = Annotated[
    str, typer.Argument(help="An instance id from `fleet status`, or the runner's name in a job's log.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Spot = Annotated[bool, typer.Option("--spot", help="Use spot capacity, which has a quota of its own.")]
Output = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print the result.")]
ReportOutput = Annotated[
    ReportFormat, typer.Option("--format", case_sensitive=False, help="How to print the report.")
]
Resources = Annotated[bool, typer.Option("--resources", help="List each of Terraform's resources.")]

_COMMENT = "Pull request (found from GitHub Actions' or Jenkins's variables if not given)"
Comment = Annotated[
    bool, typer.Option("--comment", help="Keep the report in one comment.", rich_help_panel=_COMMENT)
]
Repository = Annotated[str | None, typer.Option("--repo", help="OWNER/NAME.", rich_help_panel=_COMMENT)]
PullNumber = Annotated[int | None, typer.Option("--pr", min=1, help="Its number.", rich_help_panel=_COMMENT)]
ApiUrl = Annotated[
    str | None,
    typer.Option("--api-url", help="For GitHub Enterprise or Gitea.", rich_help_panel=_COMMENT),
]
Token = Annotated[
    str | None, typer.Option("--token", help="Better given as GITHUB_TOKEN.", rich_help_panel=_COMMENT)
]


class PassesCommand(TyperCommand):
    """Its arguments are a name and then `command`, none of whose flags may be taken for ours."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = args[: args.index("--")] if "--" in args else args
        start = len(own) - len(self._from_first_argument(ctx, self._from_first_argument(ctx, own)[1:]))
        command = args[start:]
        if start < len(own) and any(word.startswith("-") for word in command) and not ctx.resilient_parsing:
            ctx.fail(
                "It is not clear which flags are the command's. Put fleet's own first, and then --: "
                f"{ctx.command_path} {shlex.join([*args[:start], '--', *command])}"
            )
        return super().parse_args(ctx, args)

    def _from_first_argument(self, ctx: Any, words: list[str]) -> list[str]:
        """What is left after the options, with their values, that these words begin with."""
        parser = self.make_parser(ctx)
        parser.allow_interspersed_args = False
        found = parser.parse_args(list(words))[0]
        command = found.get("command")
        first = next(found.get(each.name or "") for each in self.params if each.param_type_name == "argument")
        return [first, *(command if isinstance(command, tuple) else ())] if isinstance(first, str) else []
