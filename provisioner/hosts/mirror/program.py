"""Starts one of this package's modules on a host, and talks to it.

The host's Python is given the source each time, so nothing is installed and the two ends are always of one release.
"""

import errno
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from provisioner.errors import FleetError
from provisioner.hosts.mirror.wire import Channel, program_text

# What each program imports, each module after those that it imports itself.
_IMPORTS = {
    "receive": ("git", "receive_files", "receive_history"),
    "transfer": ("left_out",),
    "detached": (),
}
SSH_FAILED = 255


@dataclass(frozen=True)
class Destination:
    name: str  # for messages
    command: list[str]  # runs a Python there with wire.PYTHON_ARGUMENTS
    folder: str
    is_windows: bool = False
    place: str = ""  # where a new copy really lies, from the folder's parent


class ConnectionLostError(FleetError):
    def __init__(self, host: str, consequence: str = "No file is half written.") -> None:
        super().__init__(
            f"The connection to {host} was lost. {consequence}",
            f"Repeat the command. If `fleet hosts` shows it as stopped, first `fleet start {host}`.",
        )


@contextmanager
def talking_to(
    to: Destination, module: str, failure: str, hint: str = "", arguments: Sequence[str] = ()
) -> Iterator[Channel]:
    """Runs the module's `main` there. It starts up while the block does its own work, until `await_greeting`."""
    names, here = ("wire", "serving", *_IMPORTS[module], module), Path(__file__).parent
    sources = {f".{name}": (here / f"{name}.py").read_text("utf-8") for name in names}
    with (
        suppress(BrokenPipeError, EOFError),
        subprocess.Popen(to.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        assert process.stdin
        assert process.stdout
        process.stdin.write(program_text(sources, "main", to.folder, *arguments))
        process.stdin.flush()
        yield Channel(process.stdout, process.stdin)
        return
    if process.returncode == SSH_FAILED:
        raise ConnectionLostError(to.name)
    if process.returncode == errno.ENOSPC:
        raise FleetError(
            f"The disk of {to.name} is full. No file is half written.",
            "Make room there, then repeat the command.",
        )
    needs = " It takes the Python that the boot's step `conda` installs." if to.is_windows else ""
    raise FleetError(failure, f"The lines above say why.{needs} {hint}".rstrip())
