"""The progress of Terraform and of `fleet try`: one live line in a terminal, and as plain lines anywhere else."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live
from rich.status import Status
from rich.text import Text

from provisioner.cli import output
from provisioner.text import strip_control_codes

if TYPE_CHECKING:
    from provisioner.terraform.engine import Event

_DOING = {"init": "Preparing Terraform", "plan": "Planning", "show": "Reading the plan", "apply": "Applying"}
_DONE = {"create": "created", "update": "updated", "delete": "deleted"}


def _may_draw() -> bool:
    return sys.stderr.isatty() and not os.environ.get("CI")


class TerraformProgress:
    def __init__(self) -> None:
        self._status = Status("", console=Console(stderr=True)) if _may_draw() else None
        self._doing = ""
        self._planned = self._finished = 0

    def __call__(self, event: "Event") -> None:
        hook = event.get("hook", {})
        address = hook.get("resource", {}).get("addr", "")
        match event.get("type"):
            case "command":
                self._start(_DOING.get(event["command"], "Running Terraform"))
            case "command_end" if self._status:
                self._status.stop()
            case "interrupt":
                self._doing = "Stopping"
                output.note("Letting Terraform finish what it has begun, so that the state stays whole...")
            case "planned_change":
                self._planned += {"replace": 2, **dict.fromkeys(_DONE, 1)}.get(event["change"]["action"], 0)
            case "apply_start" | "refresh_start" if self._status:
                self._show(address)
            case "apply_progress" if not self._status:
                output.note(f"  still at {address} ({hook['elapsed_seconds']:.0f} s)")
            case "apply_complete" if hook["action"] in _DONE:
                self._finished += 1
                if not self._status:
                    output.note(f"  [{self._count}] {_DONE[hook['action']]} {address}")

    @property
    def _count(self) -> str:
        return f"{self._finished}/{max(self._planned, self._finished)}"

    def _start(self, doing: str) -> None:
        self._doing, self._planned, self._finished = doing, 0, 0
        if self._status:
            self._show("")
            self._status.start()
        else:
            output.note(f"{doing}...")

    def _show(self, address: str) -> None:
        count = f" {self._count}" if self._finished else ""
        line = Text.assemble(f"{self._doing}{count} ", (address, "dim"), no_wrap=True, overflow="ellipsis")
        if self._status:
            self._status.update(line)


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
        if self._verbose or not _may_draw():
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
