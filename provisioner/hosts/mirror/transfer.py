"""Copies named files, in either direction. It runs on hosts too, so it has only Python 3.9's standard library.

The taker trusts nothing in an offer: a held worker has run someone else's code.
"""

from __future__ import annotations

import glob
import io
import json
import os
import re
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import TypedDict

from .left_out import fit_for_windows
from .serving import serving, state_folder
from .wire import LINK, Channel, digest_of, is_folder, kind_of, link_target, stamp_of

FOLDER = "folder"
# Git and fleet run programs that these name. Windows also knows them by short names, and macOS ignores some letters.
_NEVER = re.compile(r"\.git|\.fleet|(git|fleet)~\d", re.IGNORECASE)
_IGNORED_LETTERS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


class Outcome(TypedDict):
    missing: list[str]  # the patterns that matched nothing
    written: int
    same: int
    kept: list[str]  # files that would have lost an edit
    refused: list[str]  # names and links that could lead outside the folder, or that this system forbids
    lacking: list[str]  # the files and folders among those


def offer(channel: Channel, base: Path, patterns: Sequence[str]) -> None:
    """Lists what the patterns name below `base`, and sends the files that the taker then asks for."""
    entries: dict[str, str] = {}
    paths: dict[str, str] = {}
    missing = []
    for pattern in patterns:
        found = _matches(base, pattern)
        missing += [] if found else [pattern]
        for each in found:
            # A link that is asked for by name stands for what it leads to.
            for name, path, entry in _walk(each.relative_to(base).as_posix(), os.path.realpath(each)):
                entries[name], paths[name] = entry, path
    channel.send({"entries": entries, "missing": missing})
    for name in channel.receive():
        is_link = entries[name].startswith(LINK)
        with io.BytesIO(link_target(paths[name])) if is_link else Path(paths[name]).open("rb") as source:
            channel.send_stream(source)
    channel.send("that is all")


def _matches(base: Path, pattern: str) -> list[Path]:
    if (base / pattern).exists():
        return [base / pattern]
    found = glob.glob(str(Path(glob.escape(str(base)), pattern)))  # noqa: PTH207 (Path's has ** and hidden files)
    return [path for path in map(Path, sorted(found)) if path.exists()]


def _walk(name: str, path: str) -> Iterator[tuple[str, str, str]]:
    with suppress(FileNotFoundError):  # A build may be at work there.
        status = os.lstat(path)
        if is_folder(status):
            if name != ".":
                yield name, path, FOLDER
            for child in sorted(Path(path).iterdir()):
                if not _NEVER.fullmatch(child.name):
                    yield from _walk(child.name if name == "." else f"{name}/{child.name}", str(child))
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            yield name, path, f"{kind_of(status)} {digest_of(path, status)}"


class Taker:
    """Writes below `folder`, never through a link, and each file only once it is whole."""

    def __init__(
        self,
        folder: Path,
        record: Path,
        *,
        overwrite: bool = False,
        rename: str | None = None,
        recoverable: Callable[[dict[Path, str]], Collection[Path]] = lambda _: (),
    ) -> None:
        """`record` has the digest of each file that a copy wrote. `rename` replaces each name's first part.

        `recoverable` gives those of some files, each with its digest, whose content is kept elsewhere.
        """
        self._folder, self._record, self._overwrite = folder.absolute(), record, overwrite
        self._rename, self._recoverable = rename, recoverable
        self._written = read_record(record)

    def take(self, channel: Channel, patterns: Sequence[str]) -> Outcome:
        offered = channel.receive()
        entries, missing = offered["entries"], [each for each in patterns if each in offered["missing"]]
        outcome: Outcome = {
            "missing": missing,
            "written": 0,
            "same": 0,
            "kept": [],
            "refused": [],
            "lacking": [],
        }
        wanted: dict[str, tuple[Path, str | None]] = {}
        edited: dict[str, str] = {}
        for name, entry in entries.items():
            path = self._place(name, patterns)
            status = _status(path) if path else None
            if path is None or (entry == FOLDER and status and stat.S_ISLNK(status.st_mode)):
                outcome["refused"].append(name)
            elif status and is_folder(status) != (entry == FOLDER):
                outcome["kept"].append(name)
            elif entry == FOLDER:
                path.mkdir(parents=True, exist_ok=True)
            elif status and not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                outcome["refused"].append(name)
            elif (digest := status and digest_of(str(path), status)) == entry.partition(" ")[2]:
                outcome["same"] += 1  # Not for the record: it may be the user's own work.
            else:
                wanted[name] = path, status and stamp_of(status)
                if digest and not self._overwrite and digest != self._written.get(str(path)):
                    edited[name] = digest
        safe = (
            self._recoverable({wanted[name][0]: digest for name, digest in edited.items()}) if edited else ()
        )
        for name in [name for name in edited if wanted[name][0] not in safe]:
            outcome["kept"].append(name)
            del wanted[name]
        channel.send(list(wanted))
        try:
            for name, (path, stamp) in wanted.items():
                self._write(channel, name, path, entries[name], stamp, outcome)
            channel.receive()
        finally:
            self._save()
        outcome["lacking"] = [name for name in outcome["refused"] if not entries[name].startswith(LINK)]
        return outcome

    def _place(self, name: str, patterns: Sequence[str]) -> Path | None:
        """None for a name that was not asked for, or that could lead elsewhere."""
        parts = name.split("/")
        if any(part in ("", ".", "..") or "\0" in part for part in parts):
            return None
        if any(_NEVER.fullmatch(_IGNORED_LETTERS.sub("", part)) for part in parts):
            return None
        if (os.name == "nt" and not fit_for_windows([name])) or not any(_is_in(parts, p) for p in patterns):
            return None
        path = self._folder.joinpath(self._rename or parts[0], *parts[1:])
        return path if self._has_real_folders(path) else None

    def _has_real_folders(self, path: Path) -> bool:
        above = list(path.parents)[: len(path.parts) - len(self._folder.parts) - 1]
        return all(status is None or is_folder(status) for status in map(_status, above))

    def _write(
        self, channel: Channel, name: str, path: Path, entry: str, stamp: str | None, outcome: Outcome
    ) -> None:
        # Again, since this very copy may have put a link there, also under a name that differs only in case.
        if not self._has_real_folders(path):
            with Path(os.devnull).open("wb") as nowhere:
                channel.receive_stream(nowhere)
            outcome["refused"].append(name)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        incoming = path.with_name(f".fleet-incoming-{os.getpid()}")
        try:
            if not _receive(channel, incoming, entry.partition(" ")[0]):
                outcome["refused"].append(name)
            elif ((status := _status(path)) and stamp_of(status)) != stamp:
                outcome["kept"].append(name)  # It was saved meanwhile, or is another name's in another case.
            else:
                digest = digest_of(str(incoming), incoming.lstat())
                incoming.replace(path)
                self._written[str(path)] = digest
                outcome["written"] += 1
        finally:
            incoming.unlink(missing_ok=True)

    def _save(self) -> None:
        """Without the record, a later copy only asks for more consent."""
        with suppress(OSError):
            draft = self._record.with_suffix(".new")
            draft.write_text(json.dumps({k: v for k, v in self._written.items() if os.path.lexists(k)}))
            draft.replace(self._record)


def read_record(record: Path) -> dict[str, str]:
    """The digest of each file that a copy wrote, by its path."""
    try:
        return dict(json.loads(record.read_bytes()))
    except (OSError, ValueError):
        return {}


def _receive(channel: Channel, path: Path, kind: str) -> bool:
    """False for a link that leads up or out, or that this system cannot make."""
    if kind != LINK:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        mode = 0o777 if kind[:1] in ("1", "3", "5", "7") else 0o666
        with os.fdopen(os.open(path, flags, mode), "wb") as file:
            channel.receive_stream(file)
        return True
    channel.receive_stream(text := io.BytesIO())
    target = PurePath(os.fsdecode(text.getvalue()))
    if not (target.anchor or ".." in target.parts):
        with suppress(OSError, ValueError):
            path.symlink_to(target)
    return os.path.lexists(path)


def _is_in(parts: list[str], pattern: str) -> bool:
    asked = [] if pattern == "." else pattern.split("/")
    pairs = ((parts[index].lower(), word.lower()) for index, word in enumerate(asked))
    return len(parts) >= len(asked) and all(part == word or fnmatchcase(part, word) for part, word in pairs)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def landing(typed: str, patterns: Sequence[str]) -> tuple[Path, str | None]:
    """The folder and the new name for a copy to that path. As with cp, a folder that exists takes it in."""
    path = Path(os.path.realpath(Path(typed).expanduser()))
    is_one = len(patterns) == 1 and patterns[0] != "." and not re.search(r"[*?]", patterns[0])
    if path.is_dir() or typed.endswith(("/", os.sep)) or not is_one:
        return path, None
    return path.parent, path.name


def main(folder: str) -> None:
    """The host's end. As with scp, a relative path starts at the home folder."""
    with serving(folder) as channel:
        order, tree = channel.receive(), Path(folder).absolute()
        patterns = order["patterns"]
        if "to" in order:
            os.chdir(Path.home())
            target, rename = landing(order["to"], patterns)
            record = state_folder(str(tree)) / "copied.json"
            channel.send(
                Taker(target, record, overwrite=order["overwrite"], rename=rename).take(channel, patterns)
            )
        elif "from" in order:
            bases = [start / Path(order["from"]).expanduser() for start in (Path.home(), tree)]
            offer(channel, next((each for each in bases if _matches(each, patterns[0])), bases[0]), patterns)
        else:
            offer(channel, tree, patterns)
