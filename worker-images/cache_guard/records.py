"""Remembers what each compile read, so that a hit needs the state of those files and no run of the preprocessor.

A record is only a short cut. One that is missing, damaged or out of date costs a new survey.
"""

from __future__ import annotations

import marshal
import os

# What hashlib.blake2b is, without loading OpenSSL.
from _blake2 import blake2b

# In each of 256 folders.
_MAX_RECORDS = 100

Stamp = tuple[int, ...]
File = tuple[str, Stamp, str]  # with its digest
Folder = tuple[str, Stamp, list[str]]  # with what it has of the record's names


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=20).hexdigest()


def digest_of(*values: object) -> str:
    return digest(ascii(values).encode())


def stamp(path: str) -> Stamp:
    """What changes when a file or a folder does, times first. It is empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def content(path: str) -> bytes:
    """A #line can name a file that does not exist."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read()


def entries(folder: str, names: frozenset[str]) -> list[str]:
    """List what the folder has of `names`, which are in lower case."""
    try:
        return sorted(entry for entry in os.listdir(folder) if entry.lower() in names)
    except OSError:
        return []


def cpu() -> str:
    """Describe the processor, without what differs between its cores or from one moment to the next."""
    if os.name == "nt":
        return os.environ.get("PROCESSOR_IDENTIFIER", "")
    wanted = ("vendor_id", "cpu family", "model", "stepping", "cache size", "flags", "Features", "CPU ")
    lines = []
    with open("/proc/cpuinfo", encoding="latin-1") as file:
        for line in file:
            if not line.strip():
                break
            if line.startswith(wanted):
                lines.append(line)
    return "".join(lines)


class Record:
    """What a compile read, and where a new file would make it read something else."""

    def __init__(self, key: str, files: list[File], folders: list[Folder], names: frozenset[str]) -> None:
        self.key = key  # a digest of all that it read
        self.files, self.folders, self.names = files, folders, names

    def is_current(self) -> bool:
        """A fresh checkout has new stamps and the same contents."""
        return all(
            stamp(path) == then or digest(content(path)) == held for path, then, held in self.files
        ) and all(
            stamp(path) == then or entries(path, self.names) == held for path, then, held in self.folders
        )


def recall(name: str) -> Record | None:
    try:
        return Record(*marshal.loads(content(_path(name))))
    except (OSError, EOFError, ValueError, TypeError):
        return None


def keep(name: str, record: Record) -> None:
    path = _path(name)
    folder, part = os.path.dirname(path), f"{path}.{os.getpid()}"
    try:
        os.makedirs(folder, exist_ok=True)
        others = [os.path.join(folder, entry) for entry in os.listdir(folder)]
        for oldest in sorted(others, key=stamp, reverse=True)[_MAX_RECORDS:]:
            os.remove(oldest)
        with open(part, "wb") as file:
            marshal.dump((record.key, record.files, record.folders, record.names), file)
        os.replace(part, path)
    except OSError:
        # The home folder is full or read-only, or another compile was quicker.
        pass


def _path(name: str) -> str:
    base = (
        os.environ.get("LOCALAPPDATA") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    )
    return os.path.join(base, "fleet-cache-guard", name[:2], name[2:])
