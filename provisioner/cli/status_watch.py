"""`fleet status --watch`: one screen in a terminal, and each changed status anywhere else."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace

from rich.console import Console
from rich.live import Live
from rich.text import Text

from provisioner.cli import output
from provisioner.cli.options import Format
from provisioner.cli.status_text import status_text
from provisioner.errors import FleetError
from provisioner.ops.status_model import FleetStatus
from provisioner.text import counted

Reading = FleetStatus | FleetError
View = Callable[[Reading], None]


def show(readings: Iterator[Reading], format: Format, *, until_concern: bool) -> FleetStatus | None:
    """Return the status whose concern ended the watch, or None after Ctrl-C."""
    console = Console()
    view = _screen(console) if console.is_interactive and format is Format.text else _log(format)
    with suppress(KeyboardInterrupt):
        # Before the screen is taken, since connecting may warn, or ask for an MFA code.
        reading = next(readings)
        with view as draw:
            while True:
                draw(reading)
                if until_concern and isinstance(reading, FleetStatus) and reading.concerns():
                    return reading
                if until_concern and isinstance(reading, FleetError):
                    raise reading
                reading = next(readings)
    return None


@contextmanager
def _screen(console: Console) -> Iterator[View]:
    """Under a failed reading, the last status stays with its time."""
    shown: list[tuple[FleetStatus, str]] = []

    def draw(reading: Reading) -> None:
        if isinstance(reading, FleetStatus):
            shown[:] = [(reading, _clock())]
        found, read_at = shown[0]
        failure = f"{reading.message} {reading.hint}" if isinstance(reading, FleetError) else found.ci_problem
        heading = f"As of {read_at}. Ctrl-C ends it." + (f"\n! {failure}" if failure else "")
        live.update(Text(one_screen(heading, found, console.height - 1)), refresh=True)

    with Live(console=console, auto_refresh=False) as live:
        yield draw


def one_screen(heading: str, found: FleetStatus, height: int) -> str:
    whole = output.fitted(f"{heading}\n{status_text(found)}")
    if whole.count("\n") < height:
        return whole
    lines = output.fitted(f"{heading}\n{status_text(found, brief=True)}").split("\n")
    cut = f" and {counted(len(lines) - height + 1, 'more line')}" if len(lines) >= height else ""
    return "\n".join([*lines[: height - 1], f"`fleet status` has each worker{cut}."])


@contextmanager
def _log(format: Format) -> Iterator[View]:
    """With JSON, each status is one line."""
    last: object = None

    def draw(reading: Reading) -> None:
        nonlocal last
        now = _without_clocks(reading) if isinstance(reading, FleetStatus) else reading.message
        if now == last:
            return
        last = now
        if isinstance(reading, FleetError):
            output.warn(f"{reading.message} Trying again.")
            return
        if reading.ci_problem:
            output.warn(reading.ci_problem)
        if format is Format.json:
            output.verbatim(json.dumps(asdict(reading)))
        else:
            output.result(f"As of {_clock()}\n{status_text(reading)}\n")

    yield draw


def _without_clocks(found: FleetStatus) -> FleetStatus:
    hosts = [host | {"seconds_left": None, "cost": None} for host in found.hosts]
    return replace(found, last_pass=None, hosts=hosts)


def _clock() -> str:
    return time.strftime("%H:%M:%S")
