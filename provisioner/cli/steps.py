"""The progress of `fleet try`: one live line in a terminal, and plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from provisioner.cli import output
from provisioner.text import strip_control_codes


class StepProgress:
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._live: Live | None = None

    def note(self, text: str) -> None:
        output.note(text)

    def warn(self, text: str) -> None:
        if self._live:
            self._live.stop()
        output.warn(text)
        if self._live:
            self._live.start()

    @contextmanager
    def working(self, title: str) -> Iterator[Callable[[str], None]]:
        if self._verbose or not sys.stderr.isatty() or os.environ.get("CI"):
            output.note(f"{title}...")
            yield _print_indented if self._verbose else lambda _: None
            return
        began, latest = time.monotonic(), ""

        def show(line: str) -> None:
            nonlocal latest
            latest = " ".join(strip_control_codes(line).split()) or latest

        def render() -> Text:
            heading = f"{title} ({time.monotonic() - began:.0f} s) "
            return Text.assemble(heading, (latest, "dim"), no_wrap=True, overflow="ellipsis")

        self._live = Live(
            console=Console(stderr=True),
            get_renderable=render,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        try:
            with self._live:
                yield show
        finally:
            self._live = None


def _print_indented(line: str) -> None:
    # The bar keeps GitHub's runner from taking a line of a script's output for a workflow command.
    print(f"  | {strip_control_codes(line)}", file=sys.stderr, flush=True)
