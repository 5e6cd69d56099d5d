"""Results go to stdout; progress, questions and problems go to stderr. Text is wrapped to fit the terminal."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator
from typing import NoReturn

import typer

from provisioner.errors import FleetError
from provisioner.spec.diagnostics import Diagnostic
from provisioner.text import strip_control_codes, wrapped

_COLOURS = {"error": "red", "warning": "yellow"}
_NARROWEST = 40
YES = ("y", "yes")


def width() -> int:
    """COLUMNS, or else the terminal's width, or else 80."""
    return max(shutil.get_terminal_size().columns, _NARROWEST)


def fitted(text: str) -> str:
    return wrapped(strip_control_codes(text), width())


def result(text: str) -> None:
    typer.echo(fitted(text))


def verbatim(text: str) -> None:
    """A result whose lines must stay as they are: a file's contents, a log, or input for another program."""
    typer.echo(strip_control_codes(text))


def result_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def note(text: str) -> None:
    typer.echo(fitted(text), err=True)


def _problem(severity: str, text: str, place: str = "") -> None:
    label = f"{severity}:"
    coloured = typer.style(label, fg=_COLOURS[severity], bold=True)
    typer.echo(fitted(f"{place}{label} {text}").replace(label, coloured, 1), err=True)


def warn(text: str) -> None:
    _problem("warning", text)


def fail(error: FleetError) -> NoReturn:
    _problem("error", error.message)
    if error.hint:
        note(f"  {error.hint}")
    raise typer.Exit(1)


def answer_to(question: str) -> str:
    typer.echo(fitted(f"{question} [y/N]") + " ", err=True, nl=False)
    answer = sys.stdin.readline()
    if not answer.endswith("\n") or not sys.stdin.isatty():
        note("")
    return answer


def confirm(question: str, yes: bool) -> None:
    if not yes and (answer := answer_to(question)).strip().lower() not in YES:
        raise FleetError(
            "Not confirmed, so nothing was changed.", "" if answer else "With no terminal, pass --yes."
        )


def show_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    """A problem that many pools inherit from one line is shown once."""
    pools: dict[tuple[object, ...], list[Diagnostic]] = {}
    for d in diagnostics:
        pools.setdefault((d.file, d.line, d.column, d.message, d.hint), []).append(d)
    for first, *others in pools.values():
        pool = f"pool {first.pool}{f' and {len(others)} more' if others else ''}: " if first.pool else ""
        place = f"{first.file}:{first.line}:{first.column}: "
        _problem(first.severity, f"{pool}{first.message} [{first.rule}]", place)
        if first.text.strip():
            typer.echo("\n".join(_source_lines(first)), err=True)
        note(f"  {first.hint}")


def _source_lines(diagnostic: Diagnostic) -> Iterator[str]:
    """The spec's line, in as many pieces as the width needs, with a caret under the fault."""
    text, margin = strip_control_codes(diagnostic.text), f"  {diagnostic.line:>4} | "
    blank = f"{'| ':>{len(margin)}}"
    # A fault can lie just past the line's end.
    pieces = textwrap.wrap(
        f"{text} ", width() - len(margin), expand_tabs=False, drop_whitespace=False, break_on_hyphens=False
    )
    caret = diagnostic.column
    for piece in pieces:
        yield (margin + piece).rstrip()
        if 0 < caret <= len(piece):
            yield blank + "^".rjust(caret)
        margin, caret = blank, caret - len(piece)


def annotation(diagnostic: Diagnostic) -> str:
    """A GitHub Actions workflow command."""

    def data(text: str) -> str:
        return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")

    d = diagnostic
    file = data(d.file).replace(":", "%3A").replace(",", "%2C")
    message = data(f"{f'{d.pool}: ' if d.pool else ''}{d.message}\n{d.hint}")
    return f"::{d.severity} file={file},line={d.line},col={d.column},title={d.rule}::{message}"
