"""The host's side: finds how its files differ from the sender's, and changes them. See `receive.py`."""

# A Path for each file would slow a large tree.
# ruff: noqa: PTH101, PTH103, PTH105, PTH108, PTH112, PTH118, PTH120, PTH123, PTH211

from __future__ import annotations

import io
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from .wire import LINK, Channel, digest_of, is_folder, kind_of, stamp_of

WINDOWS = os.name == "nt"
_FOLDER, _SPECIAL = "folder -", "special -"
_INCOMING = ".fleet-incoming"


@dataclass
class Work:
    """What a copy has to do. Names are relative to the current folder, which is the tree's root."""

    keep: dict[str, str] = field(default_factory=dict)  # the content is right, and perhaps the mode is not
    write: list[str] = field(default_factory=list)
    remove: set[str] = field(default_factory=set)
    # What no copy put here, and this one would destroy, with its digest.
    conflicts: dict[str, str] = field(default_factory=dict)


class Files:
    def __init__(self, copied: dict[str, list[str]], underway: dict[str, list[str]]) -> None:
        """`copied` has each file's entry and stamp. `underway` has the digests that unfinished copies were sending."""
        self.copied, self.underway = copied, underway
        self.plain_links: list[str] = []
        self._stamps: dict[str, str] = {}  # from before each file was read, so that a later edit is noticed
        self._blockers: dict[str, str | None] = {"": None}

    def touched(self) -> set[str]:
        """The files that may no longer be as a copy left them. All others need no second look."""
        found, lstat = set(self.underway), os.lstat
        for name, (_, stamp) in self.copied.items():
            try:
                if stamp_of(lstat(name)) != stamp:
                    found.add(name)
            except OSError:
                found.add(name)
        folders = {name.rpartition("/")[0] for name in self.copied}
        if blocked := {folder for folder in folders if self.blocker(folder)}:
            found.update(name for name in self.copied if name.rpartition("/")[0] in blocked)
        return found

    def compare(self, wanted: dict[str, str], names: set[str]) -> Work:
        """`wanted` has the entries of those of the names that are to be here."""
        work, folders = Work(), []
        for name in names:
            found, entry = self._look(name), wanted.get(name)
            if entry and found and _same_content(found, entry):
                work.keep[name] = found
                continue
            if entry:
                work.write.append(name)
            if found == _FOLDER:
                folders += [name] if entry else []
            elif found:
                work.remove.add(name)
                if not self._was_sent(name, found):
                    work.conflicts[name] = _digest_in(found)
        if WINDOWS:
            self._follow_changes_of_case(work, wanted)
        for name in work.write:
            blocker = self.blocker(name.rpartition("/")[0])
            if blocker and blocker not in work.remove:
                work.remove.add(blocker)
                work.conflicts[blocker] = ""
        for folder in folders:
            if any(name not in work.remove for name in _files_in(folder)):
                work.conflicts[f"{folder}/"] = ""
            work.remove.add(folder)
        work.write.sort()
        return work

    def _follow_changes_of_case(self, work: Work, wanted: dict[str, str]) -> None:
        """After a rename that changes only the case, the old name and the new lead to one file."""
        old = {name.lower(): name for name in work.remove if name not in wanted}
        for name in [name for name in wanted if name.lower() in old]:
            work.conflicts.pop(name, None)
            if work.keep.pop(name, None):
                work.write.append(name)

    def _was_sent(self, name: str, found: str) -> bool:
        sent = [_digest_in(self.copied[name][0])] if name in self.copied else []
        return _digest_in(found) in (*sent, *self.underway.get(name, ()))

    def _look(self, name: str) -> str | None:
        """The entry of what has this name here. Nothing is reached through a link, which may lead anywhere."""
        if self.blocker(name.rpartition("/")[0]):
            return None
        try:
            status = os.lstat(name)
        except FileNotFoundError:
            return None
        stamp = self._stamps[name] = stamp_of(status)
        if name in self.copied and self.copied[name][1] == stamp:
            return self.copied[name][0]
        if is_folder(status):
            return _FOLDER
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            return f"{kind_of(status)} {digest_of(name, status)}"
        return _SPECIAL

    def blocker(self, folder: str) -> str | None:
        """The file or link, if any, that stands in the place of this folder or of one above it."""
        if folder not in self._blockers:
            found = self.blocker(folder.rpartition("/")[0])
            with suppress(FileNotFoundError):
                found = found or (None if is_folder(os.lstat(folder)) else folder)
            self._blockers[folder] = found
        return self._blockers[folder]

    def leave(self, work: Work, names: set[str]) -> None:
        """These stay as they are, and from now on count as a build's outputs."""
        work.write = [name for name in work.write if name not in names]
        work.remove -= names
        for name in names:
            self.copied.pop(name, None)

    def remove(self, work: Work, wanted: dict[str, str], names: set[str]) -> None:
        # What is in a folder sorts after it.
        for name in sorted(work.remove, reverse=True):
            remove(name)
        for name in names - wanted.keys():
            self.copied.pop(name, None)
        for name in work.remove - wanted.keys():
            remove_empty_folders(os.path.dirname(name))

    def keep(self, work: Work, wanted: dict[str, str]) -> None:
        for name, found in work.keep.items():
            entry = wanted[name]
            if found != entry and not WINDOWS:
                os.chmod(name, int(entry.split()[0], 8))
            self.copied[name] = [entry, self._stamps[name]]

    def write(self, name: str, kind: str, channel: Channel, moment: int) -> None:
        """Puts the next stream in place once it is whole."""
        folder = os.path.dirname(name) or "."
        os.makedirs(folder, exist_ok=True)
        incoming = os.path.join(folder, _INCOMING)
        remove(incoming)
        try:
            if kind == LINK:
                channel.receive_stream(target := io.BytesIO())
                self._link(name, incoming, target.getvalue())
            else:
                with open(incoming, "wb") as file:
                    channel.receive_stream(file)
                os.utime(incoming, ns=(moment, moment))
            # Of what came, which is not what was announced if the file was saved in between.
            digest = digest_of(incoming, os.lstat(incoming))
            if kind != LINK and not WINDOWS:
                os.chmod(incoming, int(kind, 8))
            os.replace(incoming, name)
        except BaseException:
            remove(incoming)
            raise
        self.copied[name] = [f"{kind} {digest}", stamp_of(os.lstat(name))]

    def renew_targets(self, links: list[str], moment: int) -> None:
        """A build goes by the time of a link's target, so it would miss that the link leads somewhere else."""
        root = os.path.join(os.path.realpath("."), "")
        targets = tuple(
            os.path.realpath(link).removeprefix(root).replace(os.sep, "/") + "/" for link in links
        )
        for name, (entry, _) in self.copied.items() if targets else ():
            if f"{name}/".startswith(targets) and not entry.startswith(LINK):
                os.utime(name, ns=(moment, moment))

    def _link(self, name: str, path: str, target: bytes) -> None:
        leads_to = os.fsdecode(target).replace("/", os.sep)
        try:
            os.symlink(leads_to, path, os.path.isdir(os.path.join(os.path.dirname(path), leads_to)))
        except OSError:
            if not WINDOWS:
                raise
        # Windows lets only administrators make links. Git's checkout then writes such a file too.
        if not os.path.lexists(path):
            with open(path, "wb") as file:
                file.write(target)
            self.plain_links.append(name)


def _digest_in(entry: str) -> str:
    return entry.partition(" ")[2]


def _same_content(found: str, entry: str) -> bool:
    same_sort = WINDOWS or found.startswith(LINK) == entry.startswith(LINK)
    return found == entry or (same_sort and _digest_in(found) == _digest_in(entry))


def _files_in(folder: str) -> Iterator[str]:
    for entry in list(os.scandir(folder)):
        if not entry.is_dir(follow_symlinks=False):
            yield f"{folder}/{entry.name}"
        elif entry.name != ".git":
            yield from _files_in(f"{folder}/{entry.name}")


def remove(name: str) -> None:
    def again(action: Callable[[str], object], path: str, _: object = None) -> None:
        """Windows does not delete a file that is read-only, as git's objects are."""
        if not WINDOWS:
            raise
        os.chmod(path, stat.S_IWRITE)
        action(path)

    with suppress(FileNotFoundError, NotADirectoryError):
        if is_folder(os.lstat(name)):
            shutil.rmtree(name, onerror=again)
        else:
            try:
                os.unlink(name)
            except PermissionError:
                again(os.unlink, name)


def remove_empty_folders(folder: str) -> None:
    with suppress(OSError):
        os.removedirs(folder)
