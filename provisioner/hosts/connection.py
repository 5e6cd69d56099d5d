"""An SSH connection to a host, which can stay open for the next command. It loads nothing of AWS's or the spec's."""

import json
import os
import re
import stat
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Self

from provisioner.text import time_left
from provisioner.workspace import local_folder, replacing

_OPEN_FOR = "30m"
# A socket's path has 104 bytes on macOS, and ssh adds 17 while it makes one.
_LONGEST_SOCKET = 85


@dataclass(frozen=True)
class Connection:
    alias: str
    options: dict[str, str]
    is_windows: bool = False
    deadline: float = 0  # Unix seconds
    keeps_disk: bool = False
    socket: str | None = None  # of the open connection that its commands share
    checkout_folder: str = ""  # the CI system's, if the tree's copy may lie there

    def command(self, *remote: str, flags: tuple[str, ...] = ()) -> list[str]:
        shared = {"ControlPath": self.socket} if self.socket else {}
        options = [f"-o{name}={value}" for name, value in (self.options | shared).items()]
        return ["ssh", "-F", "none", *options, *flags, "--", self.alias, *remote]

    def config_entry(self, *aliases: str) -> str:
        lines = (f"  {name} {value}" for name, value in self.options.items())
        return "\n".join([f"Host {' '.join(aliases or [self.alias])}", *lines])

    def fate(self) -> str:
        left = time_left(self.deadline - time.time())
        return f"{self.alias} {f'stops in {left}' if self.keeps_disk else f'is deleted in {left}, with its disk'}."

    def opened(self) -> Self:
        """Logs in once for all later commands. Without that, as on Windows, each does so itself and shows any error."""
        if not (socket := _socket_for(self.options)):
            return self
        shared = replace(self, socket=socket)
        flags = ("-C", "-oControlMaster=auto", f"-oControlPersist={_OPEN_FOR}")
        return shared if _succeeds(shared.command("exit", flags=flags)) else self

    def is_open(self) -> bool:
        return bool(self.socket) and _succeeds(self.command(flags=("-O", "check")))

    def close(self) -> None:
        if self.socket:
            _succeeds(self.command(flags=("-O", "exit")))


def _succeeds(command: list[str]) -> bool:
    nowhere = subprocess.DEVNULL
    return subprocess.run(command, stdin=nowhere, stdout=nowhere, stderr=nowhere).returncode == 0


def _socket_for(options: dict[str, str]) -> str | None:
    if sys.platform == "win32":
        return None
    parent = os.environ.get("XDG_RUNTIME_DIR") or os.environ.get("TMPDIR") or "/tmp"
    folder = Path(parent, f"fleet-{os.getuid()}")
    socket = str(folder / sha256(json.dumps(options).encode()).hexdigest()[:16])
    if not re.fullmatch(rf"/[\w/.-]{{1,{_LONGEST_SOCKET}}}", socket, re.ASCII):
        return None
    with suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        # Whoever can reach the socket is logged in.
        if ((status := folder.lstat()).st_uid, status.st_mode) == (os.getuid(), stat.S_IFDIR | 0o700):
            return socket
    return None


@dataclass(frozen=True)
class OpenConnections:
    """Those of one spec. While one is open its host is up, so a repeated command has nothing to ask AWS."""

    file: Path
    sandbox: bool

    def find(self, name: str) -> Connection | None:
        """None also after an edit of the spec, so that the command says how that differs from the host."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            saved = json.loads(self._place(name).read_bytes())
            connection = Connection(**saved["connection"])
            if saved["for"] == self._circumstances() and connection.deadline > time.time():
                return connection if connection.is_open() else None
        return None

    def keep(self, name: str, connection: Connection) -> None:
        if connection.socket:
            with replacing(self._place(name)) as draft:
                draft.write_text(json.dumps({"for": self._circumstances(), "connection": asdict(connection)}))

    def forget(self, instance: str, *, close: bool) -> None:
        for file in local_folder(self.file, "ssh").glob("*.open"):
            with suppress(OSError, ValueError, TypeError, KeyError):
                connection = Connection(**json.loads(file.read_bytes())["connection"])
                if connection.options["HostName"] == instance:
                    file.unlink()
                    if close:
                        connection.close()

    def _place(self, name: str) -> Path:
        return self.file.parent / ".fleet/ssh" / f"{sha256(os.fsencode(name)).hexdigest()[:16]}.open"

    def _circumstances(self) -> list[object]:
        account = [os.environ.get(name) for name in ("AWS_PROFILE", "AWS_ACCESS_KEY_ID")]
        spec = sha256(self.file.read_bytes() + json.dumps(account).encode()).hexdigest()
        return [spec, self.sandbox]
