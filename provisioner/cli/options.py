"""Options that several commands share."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from provisioner.cli import output
from provisioner.errors import FleetError
from provisioner.spec.find import SPEC_NAMES, find_spec

DEFAULT_FILE = Path(SPEC_NAMES[0])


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
    if context.command.name == "init" and file.name == DEFAULT_FILE.name and not os.path.lexists(file):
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
