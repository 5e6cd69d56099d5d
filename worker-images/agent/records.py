"""The agent's logs and state. What a full disk has no room for stays in memory, so that it is still reported."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agent.machine import Machine


class Log:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._last: dict[str, str] = {}
        # Lines for the bootstrap's log: those that S3 lacks too, and those that only the disk lacks.
        self._waiting: list[str] = []
        self._unsaved: list[str] = []
        # Linux's memory guard makes it too.
        self._unsent = machine.boot_file("log.unsent")

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._machine.log(self._machine.log_line(text))

    def once(self, subject: str, text: str) -> None:
        """Logs the text unless it repeats the last one on this subject, so that polling does not fill the log."""
        if self._last.get(subject) != text:
            self._last[subject] = text
            self.write(f"{subject}: {text}")

    def to_bucket(self, text: str) -> None:
        """Also adds the text to the bootstrap's log, which `fleet logs` shows."""
        self.write(text)
        self._waiting.append(self._machine.log_line(text))

    def has_unsent(self) -> bool:
        return bool(self._waiting) or self._unsent.exists()

    def send(self, upload: Callable[[str], None]) -> None:
        """Call it only when the bootstrap has ended: on Windows, its log is one program's at a time."""
        # Work in the background may add lines meanwhile.
        file, lines = self._machine.paths.boot_log, self._waiting[:]
        with suppress(OSError):
            self._machine.update(self._unsent, "")
            self._machine.append(file, "".join(lines))
            del self._waiting[: len(lines)]
            lines = []
        saved = file.read_bytes().decode(errors="replace") if file.exists() else ""
        upload("".join([saved, *self._unsaved, *lines]))
        self._unsaved += lines
        del self._waiting[: len(lines)]
        self._unsent.unlink(missing_ok=True)


class State:
    """Texts by name, each in a file. A flag is an empty one."""

    def __init__(self, machine: Machine, locate: Callable[[str], Path], log: Log) -> None:
        self._machine, self._locate, self._log = machine, locate, log
        self._unsaved: dict[str, str] = {}

    def read(self, name: str) -> str | None:
        if name in self._unsaved:
            return self._unsaved[name]
        file = self._locate(name)
        return file.read_bytes().decode() if file.exists() else None

    def has(self, name: str) -> bool:
        return self.read(name) is not None

    def save(self, name: str, text: str = "") -> None:
        try:
            self._machine.update(self._locate(name), text)
            self._unsaved.pop(name, None)
        except OSError as error:
            self._unsaved[name] = text
            self._log.once(f"{name} is kept in memory", str(error))
