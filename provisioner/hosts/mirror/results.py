"""This machine's side of `--pull` and `fleet cp`. `transfer.py` has what both ends do."""

import errno
import os
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError
from typing import Protocol

from provisioner.errors import FleetError
from provisioner.hosts.mirror.git import Git
from provisioner.hosts.mirror.program import Destination, talking_to
from provisioner.hosts.mirror.transfer import Outcome, Taker, landing, offer, read_record
from provisioner.spec.find import repository_root
from provisioner.text import counted, listed_briefly

_RECORD = "pulled.json"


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
        folder = path.parent if os.path.isfile(path) else path  # noqa: PTH113 (Path's can raise)
        if (real := Path(os.path.realpath(folder))) != folder:
            raise FleetError(
                f"--pull {each} leads through a link, to {real}, and a pull never writes through one.",
                "Run it on a host that stays (--keep), and then `fleet cp HOST:PATH REAL_FOLDER`.",
            )
        patterns.append(path.relative_to(root).as_posix())
    return patterns


def _committed(files: Mapping[Path, str]) -> set[Path]:
    """Those that have HEAD's content. Any other object of git's may be only staged, or about to be pruned."""
    roots = {folder: repository_root(folder) for folder in {path.parent for path in files}}
    ids: dict[Path, str] = {}
    for root in filter(None, set(roots.values())):
        with suppress(CalledProcessError, FileNotFoundError):
            ids |= {root / name: id for name, id in Git(root).committed().items()}
    return {path for path, digest in files.items() if ids.get(path) == digest}


def as_pulled(files: Mapping[Path, str], cache: Path) -> set[Path]:
    """Those of these files, each with its digest, that a pull wrote and nobody has edited or committed since."""
    record = read_record(cache / _RECORD)
    found = {path: digest for path, digest in files.items() if record.get(str(path)) == digest}
    return found.keys() - _committed(found)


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
    taker = Taker(folder, cache / _RECORD, overwrite=overwrite, rename=rename, recoverable=_committed)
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
    # On Windows the tree's copy is not in the home folder, and `fleet cp` looks in both.
    base = order.get("from", "" if source.is_windows else "work")
    path = posixpath.join(base, min(outcome["lacking"], key=len, default=""))
    hint = f"`fleet cp {source.name}:{path} REAL_FOLDER` fetches it. Rename a forbidden name there first."
    _report(outcome, source.name, "on this machine", listener, hint)


def send(to: Destination, source: Path, path: str, listener: Listener, *, overwrite: bool) -> None:
    """Copies a file or a folder to any path of the host's."""
    source = Path(os.path.normpath(source.expanduser().absolute()))
    with talking_to(to, "transfer", f"The files could not be copied to {to.name}.") as channel:
        channel.await_greeting()
        channel.send({"to": path or ".", "patterns": [source.name], "overwrite": overwrite})
        offer(channel, source.parent, [source.name])
        outcome = channel.receive()
    _report(
        outcome, str(source.parent), f"on {to.name}", listener, "Copy them to a real folder, or rename them."
    )


def _report(outcome: Outcome, source: str, where: str, listener: Listener, hint: str) -> None:
    why = f"since they lead through a link or out of the folder, or cannot have that name {where}"
    if links := sorted(set(outcome["refused"]) - set(outcome["lacking"])):
        listener.warn(f"Left out these links, {why}: {listed_briefly(links)}.")
    if lacking := outcome["lacking"]:
        if outcome["kept"]:
            listener.warn(EditsKeptError(outcome["kept"], where).message)
        # An error, so that a host which has the only copy is not ended.
        raise FleetError(f"These were not copied, {why}: {listed_briefly(lacking)}.", hint)
    if outcome["kept"]:
        raise EditsKeptError(outcome["kept"], where)
    if missing := outcome["missing"]:
        raise _MissingError(f"{source} has no {listed_briefly(missing)}.", "Anything else was copied.")
    same = f", and {outcome['same']:,} had not changed" if outcome["same"] else ""
    listener.note(f"Copied {counted(outcome['written'], 'file')}{same}.")
