"""This machine's side of `--pull` and `fleet cp`. `transfer.py` has what both ends do."""

import errno
import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError
from typing import Protocol

from provisioner.errors import FleetError
from provisioner.hosts.mirror.git import Git
from provisioner.hosts.mirror.program import Destination, talking_to
from provisioner.hosts.mirror.transfer import Outcome, Taker, landing, offer
from provisioner.spec.find import repository_root
from provisioner.text import counted, listed_briefly


class Listener(Protocol):
    def note(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...


class _MissingError(FleetError):
    pass


class EditsKeptError(FleetError):
    """All else was copied."""

    def __init__(self, names: Sequence[str], where: str) -> None:
        super().__init__(
            f"Left {counted(len(names), 'file')} {where} alone, since the copy would undo what was changed "
            f"there: {listed_briefly(names)}.",
            "Move them away or add --overwrite, then repeat the command.",
        )


def pull_patterns(root: Path, typed: Sequence[str]) -> list[str]:
    """The paths from the tree's root. They were typed from the current folder."""
    patterns = []
    for each in typed:
        path = Path(os.path.normpath(Path.cwd().resolve() / each))
        if not (each and path.is_relative_to(root)):
            raise FleetError(
                f"--pull {each} is not in the working tree.",
                "`fleet cp HOST:PATH FOLDER` fetches any other path.",
            )
        patterns.append(path.relative_to(root).as_posix())
    return patterns


def pull(
    source: Destination,
    root: Path,
    patterns: Sequence[str],
    cache: Path,
    listener: Listener,
    *,
    has_failed: bool = False,
) -> None:
    """Brings these paths of the tree's copy to their places. A command that `has_failed` need not have made them."""
    try:
        _fetch(source, {}, patterns, root, cache, listener)
    except _MissingError as error:
        if not has_failed:
            raise
        listener.warn(error.message)


def fetch(
    source: Destination, path: str, to: str, cache: Path, listener: Listener, *, overwrite: bool
) -> None:
    """Brings any path of the host's."""
    path = path.replace("\\", "/") if source.is_windows else path
    base, name = posixpath.split(path.rstrip("/") or path)
    if name in ("", "..", "~") or (name.endswith(":") and source.is_windows):
        base, name = path, "."
    folder, rename = landing(to, [name])
    _fetch(source, {"from": base}, [name], folder, cache, listener, overwrite=overwrite, rename=rename)


def _fetch(
    source: Destination,
    order: dict[str, str],
    patterns: Sequence[str],
    folder: Path,
    cache: Path,
    listener: Listener,
    *,
    overwrite: bool = False,
    rename: str | None = None,
) -> None:
    def in_git(digests: list[str]) -> set[str]:
        root = repository_root(folder)
        with suppress(CalledProcessError, FileNotFoundError):
            return Git(root).known(digests) if root else set()
        return set()

    taker = Taker(folder, cache / "pulled.json", overwrite=overwrite, rename=rename, recoverable=in_git)
    try:
        with talking_to(source, "transfer", f"The files could not be fetched from {source.name}.") as channel:
            channel.await_greeting()
            channel.send({**order, "patterns": patterns})
            outcome = taker.take(channel, patterns)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise FleetError(
            f"The disk of {folder} is full. No file is half written, and {source.name} still has them all.",
            "Make room, then repeat the command.",
        ) from None
    _report(outcome, source.name, "on this machine", listener)


def send(to: Destination, source: Path, path: str, listener: Listener, *, overwrite: bool) -> None:
    """Copies a file or a folder to any path of the host's."""
    source = Path(os.path.normpath(source.expanduser().absolute()))
    with talking_to(to, "transfer", f"The files could not be copied to {to.name}.") as channel:
        channel.await_greeting()
        channel.send({"to": path or ".", "patterns": [source.name], "overwrite": overwrite})
        offer(channel, source.parent, [source.name])
        outcome = channel.receive()
    _report(outcome, str(source.parent), f"on {to.name}", listener)


def _report(outcome: Outcome, source: str, where: str, listener: Listener) -> None:
    if refused := outcome["refused"]:
        listener.warn(
            "Left out, since they lead through a link or out of the folder, or cannot have that name "
            f"{where}: {listed_briefly(refused)}."
        )
    if outcome["kept"]:
        raise EditsKeptError(outcome["kept"], where)
    if missing := outcome["missing"]:
        raise _MissingError(f"{source} has no {listed_briefly(missing)}.", "Anything else was copied.")
    same = f", and {outcome['same']:,} had not changed" if outcome["same"] else ""
    listener.note(f"Copied {counted(outcome['written'], 'file')}{same}.")
