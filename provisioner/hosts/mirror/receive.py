"""The host's side of a copy, the same on Linux and Windows.

`send.py` passes this program to the host's Python with each copy, so nothing is installed and the two ends are always
of one release. It and the modules that it imports have only Python 3.9's standard library.

A record beside the tree says what earlier copies put there. Only that is ever replaced or removed without consent, so
a build's outputs stay, and an edit is noticed. Until the sender says to go on, nothing changes.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from .git import RepositoryState, branch_tips, reason_of
from .receive_files import WINDOWS, Files, Work, remove, remove_empty_folders
from .receive_history import Repository
from .wire import GREETING, LINK, Channel, fingerprint


class Receiver:
    def __init__(self, state: Path, channel: Channel) -> None:
        self._state, self._channel = state, channel
        self._saved = ""
        try:
            self._saved = (state / "record.json").read_text()
            record = json.loads(self._saved)
        except (FileNotFoundError, ValueError):
            record = {}
        self._has_record = bool(record)
        self._files = Files(record.get("files", {}), record.get("underway", {}))
        self._repositories: dict[str, dict[str, Any]] = record.get("repositories", {})

    def serve(self) -> None:
        channel, has_git = self._channel, bool(shutil.which("git"))
        listing = {name: entry for name, (entry, _) in self._files.copied.items()}
        has_unrecorded_files = not self._has_record and any(Path().iterdir())
        channel.send({"listing": fingerprint(listing), "git": has_git, "unrecorded": has_unrecorded_files})
        if channel.receive()["wants_listing"]:
            channel.send(listing)

        order = channel.receive()
        wanted = {name: entry for name, entry in {**listing, **order["changes"]}.items() if entry}
        work = self._files.compare(wanted, [name for name, entry in order["changes"].items() if not entry])
        positions = {
            folder: Repository(folder).position()
            for folder in {*order["repositories"], *self._repositories}
            if has_git and not self._files.blocker(folder)
        }
        commits = {folder: self._own_commits(folder, at) for folder, at in positions.items() if at}
        channel.send({"write": work.write, "conflicts": work.conflicts, "at": positions, "commits": commits})

        channel.receive()
        try:
            for folder in positions.keys() - set(order["repositories"]):
                remove(f"{folder}/.git")
                remove_empty_folders(folder)
                del self._repositories[folder]
            self._change_files(work, wanted)
            for folder in order["repositories"]:
                self._update(folder, positions.get(folder), has_new_files=bool(work.write))
            Path(order["folder"]).mkdir(parents=True, exist_ok=True)
        finally:
            self._save()
        channel.receive()
        channel.send({"removed": len(work.remove - wanted.keys()), "plain_links": self._files.plain_links})

    def _own_commits(self, folder: str, position: RepositoryState) -> list[str]:
        return sorted(branch_tips(position) - set(self._repositories.get(folder, {}).get("tips", ())))

    def _change_files(self, work: Work, wanted: dict[str, str]) -> None:
        files = self._files
        if work.write:
            # First, so that the next copy does not take these for edits if this one is killed.
            for name in work.write:
                files.underway.setdefault(name, []).append(wanted[name].split()[1])
            self._save()
        files.remove(work, wanted)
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

    def _update(self, folder: str, before: RepositoryState | None, *, has_new_files: bool) -> None:
        repository, wanted = Repository(folder), self._channel.receive()
        known = self._repositories.get(folder, {})
        version = [fingerprint(wanted), repository.index_stamp()]
        if before == wanted["position"] and known.get("version") == version and not has_new_files:
            self._channel.receive()  # that no pack follows
            return
        repository.update(before, wanted, self._channel)
        self._repositories[folder] = {
            "tips": sorted(branch_tips(wanted["position"])),
            "version": [version[0], repository.index_stamp()],
        }

    def _save(self) -> None:
        files = self._files
        text = json.dumps(
            {"files": files.copied, "underway": files.underway, "repositories": self._repositories}
        )
        if text != self._saved:
            (draft := self._state / "record.new").write_text(text)
            draft.replace(self._state / "record.json")
            self._saved = text


def _lock(path: Path) -> None:
    """Waits for any other copy to the same folder. The lock ends with this process."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT)
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX)


def main(folder: str) -> None:
    root = Path(folder).absolute()
    state = root.with_name(f".{root.name}.fleet")
    try:
        for each in (root, state):
            each.mkdir(parents=True, exist_ok=True)
        _lock(state / "lock")
        os.chdir(root)
        if WINDOWS:
            # Or Windows would run a git.exe of the tree's in place of its own.
            os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"
        sys.stdout.buffer.write(b"\n" + GREETING)
        Receiver(state, Channel(sys.stdin.buffer, sys.stdout.buffer)).serve()
    except EOFError:
        sys.exit(1)  # The sender has stopped, and says why.
    except subprocess.CalledProcessError as error:
        sys.exit(f"git failed in the copy of {error.cmd[2]}: {reason_of(error)}")
    except OSError as error:
        sys.exit(f"{error.filename2 or error.filename or root}: {error.strerror}")
