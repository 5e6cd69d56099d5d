"""The lines that a host's shell is given: Bash on Linux, and cmd.exe on Windows."""

import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from provisioner.errors import FleetError
from provisioner.hosts.connection import Connection
from provisioner.hosts.mirror.git import Git
from provisioner.hosts.mirror.program import Destination
from provisioner.hosts.mirror.wire import PYTHON_ARGUMENTS

# Every machine has these, whatever its pool asks for. They are not the job's own Python, which may be any version.
LINUX_PYTHON, _WINDOWS_PYTHON = "/usr/bin/python3", r"C:\fleet\conda\python.exe"
_LINUX_WORK, _WINDOWS_WORK = "work", r"C:\w\work"
_CMD_SYNTAX = re.compile(r'[%^&|<>()!"]')


def work_folder(connection: Connection, root: Path | None = None) -> Destination:
    """A new copy of the tree at `root` goes where CI checks it out, since many cached objects name their folder."""
    windows = connection.is_windows
    python, folder = (_WINDOWS_PYTHON, _WINDOWS_WORK) if windows else (LINUX_PYTHON, _LINUX_WORK)
    command = connection.command(shell_line([python, *PYTHON_ARGUMENTS], windows), flags=("-C",))
    name = _repository_name(root) if root and connection.checkout_folder else None
    place = connection.checkout_folder.format(name=name) if name else ""
    return Destination(connection.alias, command, folder, windows, place)


def _repository_name(root: Path) -> str | None:
    with suppress(FileNotFoundError):
        url = Git(root).attempt("remote", "get-url", "origin")
        if (found := re.search(r"[/:]([\w.-]+?)(?:\.git)?/?$", url, re.ASCII)) and found[1].strip("."):
            return found[1]
    return None


def shell_line(command: list[str], windows: bool) -> str:
    """One word is a line for the host's shell; several are a program and its arguments."""
    if windows and any("\n" in word for word in command):
        raise FleetError(
            "The command has a line break, at which cmd.exe would drop the rest.",
            "Join its lines with &&, or put them in a script.",
        )
    if len(command) == 1:
        return command[0]
    return _for_cmd(*command) if windows else shlex.join(command)


def _for_cmd(program: str, *arguments: str) -> str:
    """Quotes for the program, and then for cmd.exe, which expands % and ends a quotation at \\" too."""
    quoted = ((word, subprocess.list2cmdline([word])) for word in arguments)
    escaped = (
        _CMD_SYNTAX.sub(r"^\g<0>", text) if _CMD_SYNTAX.search(word) else text for word, text in quoted
    )
    return " ".join([f'"{program}"' if re.search(r"[ &()^]", program) else program, *escaped])


def command_line(command: list[str], folder: Path, windows: bool, real: str = "") -> str:
    """Runs the command in that folder of the working tree's copy. Compilers would record a link, so not through one."""
    line = shell_line(command, windows)
    if windows:
        return 'cd /d "{}" && {}'.format("\\".join([real or _WINDOWS_WORK, *folder.parts]), line)
    return f"cd {shlex.quote(Path(real or _LINUX_WORK, folder).as_posix())} || exit; {line}"
