"""The host's side of a copy, the same on Linux and Windows.

`program.py` starts it. It and the modules that it imports have only Python 3.9's standard library.

A record beside the tree says what earlier copies put there. Only that is ever replaced or removed without consent, so
a build's outputs stay, and an edit is noticed. Until the sender says to go on, nothing changes.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from .git import RepositoryState, branch_tips, reason_of
from .receive_files import WINDOWS, Files, Work, remove, remove_empty_folders
from .receive_history import Repository
from .serving import lock, serving, state_folder
from .wire import LINK, Channel, fingerprint

_MOST_RECENT = 1000


class Receiver:
    def __init__(self, state: Path, channel: Channel) -> None:
        self._state, self._channel = state, channel
        record = self._read("record.json")
        # What has changed since is in a small file, so that a copy of one edit does not write a large tree's record.
        recent = self._read("recent.json")
        self._has_record = bool(record or recent)
        self._base = record.get("base", "")
        changed = recent["files"] if recent.get("base") == self._base else None
        self._changed = set(changed or ())
        copied = record.get("files", {})
        for name, known in (changed or {}).items():
            copied.update({name: known}) if known else copied.pop(name, None)
        record = record if changed is None else recent
        self._files = Files(copied, record.get("underway", {}))
        self._repositories: dict[str, dict[str, Any]] = record.get("repositories", {})
        # The sender's name for its listing, if that is just what is here.
        self._version: str = record.get("version", "")

    def serve(self, real_folder: str) -> None:
        channel, has_git, copied = self._channel, bool(shutil.which("git")), self._files.copied
        has_unrecorded_files = not self._has_record and any(Path().iterdir())
        # While the sender looks at its own.
        touched = self._files.touched()
        channel.send({"version": self._version, "git": has_git, "unrecorded": has_unrecorded_files})
        if channel.receive()["wants_listing"]:
            channel.send({name: entry for name, (entry, _) in copied.items()})

        order = channel.receive()
        entries = {name: copied[name][0] if name in copied else None for name in touched} | order["changes"]
        wanted = {name: entry for name, entry in entries.items() if entry}
        work = self._files.compare(wanted, set(entries))
        positions = {
            folder: Repository(folder).position()
            for folder in {*order["repositories"], *self._repositories}
            if has_git and not self._files.blocker(folder)
        }
        commits = {folder: self._own_commits(folder, at) for folder, at in positions.items() if at}
        channel.send({"write": work.write, "conflicts": work.conflicts, "at": positions, "commits": commits})

        self._files.leave(work, set(channel.receive()["leave"]))
        self._changed.update(entries)
        before, self._version = (self._version, json.dumps(self._repositories)), ""
        try:
            for folder in positions.keys() - set(order["repositories"]):
                remove(f"{folder}/.git")
                remove_empty_folders(folder)
                del self._repositories[folder]
            self._change_files(work, wanted, set(entries))
            for folder in order["repositories"]:
                self._update(folder, positions.get(folder), work.write)
            Path(order["folder"]).mkdir(parents=True, exist_ok=True)
            if all(name in copied and copied[name][0] == entry for name, entry in wanted.items()):
                self._version = order["version"]
        finally:
            if entries or before != (self._version, json.dumps(self._repositories)):
                self._save()
        channel.receive()
        removed = len(work.remove - wanted.keys())
        channel.send({"removed": removed, "plain_links": self._files.plain_links, "real_folder": real_folder})

    def _own_commits(self, folder: str, position: RepositoryState) -> list[str]:
        return sorted(branch_tips(position) - set(self._repositories.get(folder, {}).get("tips", ())))

    def _change_files(self, work: Work, wanted: dict[str, str], names: set[str]) -> None:
        files = self._files
        if work.write:
            # First, so that the next copy does not take these for edits if this one is killed.
            for name in work.write:
                files.underway.setdefault(name, []).append(wanted[name].split()[1])
            self._save()
        files.remove(work, wanted, names)
        files.keep(work, wanted)
        # By the disk's own clock, so later than all that was built. One time for all, so that no generated file
        # that is under version control seems older than its source.
        (clock := self._state / "clock").touch()
        moment = clock.stat().st_mtime_ns
        for name in work.write:
            files.write(name, wanted[name].split()[0], self._channel, moment)
        files.renew_targets(
            [n for n in work.write if n in work.remove and wanted[n].startswith(LINK)], moment
        )
        files.underway.clear()

    def _update(self, folder: str, before: RepositoryState | None, written: list[str]) -> None:
        repository, wanted = Repository(folder), self._channel.receive()
        known = self._repositories.get(folder, {})
        version = [fingerprint(wanted), repository.index_stamp()]
        if before == wanted["position"] and known.get("version") == version:
            self._channel.receive()  # that no pack follows
            repository.refresh(written)
        else:
            repository.update(before, wanted, self._channel)
        self._repositories[folder] = {
            "tips": sorted(branch_tips(wanted["position"])),
            "version": [version[0], repository.index_stamp()],
        }

    def _save(self) -> None:
        files = self._files
        rest = {"underway": files.underway, "repositories": self._repositories, "version": self._version}
        if len(self._changed) <= _MOST_RECENT:
            changed = {name: files.copied.get(name) for name in self._changed}
            self._write("recent.json", {"base": self._base, "files": changed, **rest})
        else:
            # With another base, the small file no longer counts.
            self._write("record.json", {"base": os.urandom(8).hex(), "files": files.copied, **rest})

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self._state / name).read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}

    def _write(self, name: str, value: object) -> None:
        (draft := self._state / "record.new").write_text(json.dumps(value, check_circular=False))
        draft.replace(self._state / name)


def _lead(link: Path, place: str) -> None:
    """Makes a new folder there, and the link to it. Where that fails, the copy is only slower to build."""
    real = link.parent / place
    with suppress(OSError):
        real.mkdir(parents=True)
        if sys.platform == "win32":
            import _winapi

            # Unlike a symbolic link, it needs no privilege. But a process can be forbidden to follow it.
            _winapi.CreateJunction(str(real), str(link))
            if not link.is_dir():
                link.rmdir()
        else:
            link.symlink_to(place)


def main(folder: str, place: str) -> None:
    state = state_folder(folder)
    with serving(folder) as channel:
        state.mkdir(parents=True, exist_ok=True)
        lock(state / "lock")
        named = state.parent.resolve() / Path(folder).name
        if place and not os.path.lexists(named):
            _lead(named, place)
        (real := named.resolve()).mkdir(parents=True, exist_ok=True)
        os.chdir(real)
        if WINDOWS:
            # Or Windows would run a git.exe of the tree's in place of its own.
            os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"
        try:
            Receiver(state, channel).serve("" if real == named else str(real))
        except subprocess.CalledProcessError as error:
            sys.exit(f"git failed in the copy of {error.cmd[2]}: {reason_of(error)}")
