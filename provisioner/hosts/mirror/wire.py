"""What the two ends of a copy share. It runs on hosts too, so it has only Python 3.9's standard library."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections.abc import Mapping
from typing import IO, Any

# A login script may print lines before the receiver starts.
GREETING = b"fleet-mirror\n"
# An entry describes a file as "KIND DIGEST". The kind is this word, or the file's permissions in octal.
LINK = "link"
_CHUNK = 1 << 20
# The arguments with which a Python waits for a program. They have nothing that cmd.exe would read as its own.
PYTHON_ARGUMENTS = ("-I", "-S", "-X", "utf8", "-c", "import sys; exec(sys.stdin.buffer.readline())")
_LOADER = """\
import sys, types
for name, source in {"": "", **sources}.items():
    module = sys.modules["mirror" + name] = types.ModuleType("mirror" + name)
    module.__package__, module.sources = "mirror", sources
    exec(compile(source, module.__name__, "exec"), vars(module))
getattr(module, function)(*arguments)
"""


def program_text(sources: Mapping[str, str], function: str, *arguments: str) -> bytes:
    """The line that loads these modules, and calls a function of the last."""
    given = {"sources": sources, "function": function, "arguments": arguments}
    return f"exec({_LOADER!a}, {given!a})\n".encode()


class Channel:
    """Lines of JSON, and streams of bytes, over a pair of pipes."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def await_greeting(self) -> None:
        if GREETING not in self._incoming:
            raise EOFError

    def send(self, message: object) -> None:
        self._outgoing.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")
        self._outgoing.flush()

    def receive(self) -> Any:
        return json.loads(self._line())

    def send_stream(self, source: IO[bytes]) -> None:
        """In counted chunks, since a pack's length is not known before its end and a file may grow."""
        while chunk := source.read(_CHUNK):
            self._outgoing.write(b"%d\n%b" % (len(chunk), chunk))
        self._outgoing.write(b"0\n")

    def receive_stream(self, target: IO[bytes]) -> None:
        while length := int(self._line()):
            target.write(self._incoming.read(length))

    def _line(self) -> bytes:
        line = self._incoming.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        return line


def link_target(path: str) -> bytes:
    return os.fsencode(os.readlink(path).replace(os.sep, "/"))  # noqa: PTH115 (a Path would tidy the text)


def digest_of(path: str, status: os.stat_result) -> str:
    """The id that git gives this content, so that git can be asked whether it has it."""
    if stat.S_ISLNK(status.st_mode):
        target = link_target(path)
        return hashlib.sha1(b"blob %d\0%b" % (len(target), target)).hexdigest()
    digest = hashlib.sha1(b"blob %d\0" % status.st_size)
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path for each file would slow a large tree)
        while chunk := file.read(min(status.st_size + 1, _CHUNK)):
            digest.update(chunk)
    return digest.hexdigest()


def kind_of(status: os.stat_result) -> str:
    return LINK if stat.S_ISLNK(status.st_mode) else f"{status.st_mode & 0o777:o}"


def is_folder(status: os.stat_result) -> bool:
    """Windows's junctions pass for folders, and are links."""
    return stat.S_ISDIR(status.st_mode) and getattr(status, "st_reparse_tag", 0) != 0xA0000003


def stamp_of(status: os.stat_result) -> str:
    """While this stays the same, so does the file. No program can set the time of the last change back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def fingerprint(value: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
