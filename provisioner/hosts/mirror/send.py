"""This machine's side of a copy. `receive.py` is the other."""

# A Path for each file would slow a large tree.
# ruff: noqa: PTH118, PTH123

import io
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from provisioner import names
from provisioner.errors import FleetError
from provisioner.hosts.mirror.left_out import fit_for_windows
from provisioner.hosts.mirror.send_history import recently_deleted, send_history
from provisioner.hosts.mirror.tree import Tree, git_explained
from provisioner.hosts.mirror.wire import (
    GREETING,
    LINK,
    Channel,
    digest_of,
    fingerprint,
    kind_of,
    link_target,
    stamp_of,
)
from provisioner.text import counted, listed_briefly
from provisioner.workspace import replacing

# The arguments with which a Python becomes the receiver. They have nothing that cmd.exe would read as its own.
PYTHON_ARGUMENTS = ("-I", "-S", "-X", "utf8", "-c", "import sys; exec(sys.stdin.buffer.readline())")
# Each after those that it imports.
_RECEIVER = ("wire", "git", "receive_files", "receive_history", "receive")
_LOADER = """\
import sys, types
for name, source in {"": "", **sources}.items():
    module = sys.modules["mirror" + name] = types.ModuleType("mirror" + name)
    module.__package__ = "mirror"
    exec(compile(source, module.__name__, "exec"), vars(module))
module.main(folder)
"""
# A file can change again within one tick of a coarse disk's clock, and keep its stamp.
_SETTLED_NS = 2 * 10**9
_WITHOUT_HISTORY = "If it is git that fails, --no-history copies the files alone."


@dataclass(frozen=True)
class Destination:
    name: str  # for messages
    command: list[str]  # runs a Python there with PYTHON_ARGUMENTS
    folder: str
    is_windows: bool = False


@dataclass(frozen=True)
class Copied:
    sent: int
    removed: int


def mirror(tree: Tree, to: Destination, cache: Path, warn: Callable[[str], None]) -> Copied:
    """Makes the destination's tree this one. `cache` is a folder in which to remember the files' digests."""
    chosen = fit_for_windows(tree.files) if to.is_windows else tree.files
    if unfit := sorted(set(tree.files).difference(chosen)):
        warn(
            f"Left out, since Windows forbids these names or takes them for another: {listed_briefly(unfit)}."
        )
    listing = _Listing(tree, cache, chosen)
    sources = {f".{name}": (files(__package__) / f"{name}.py").read_text("utf-8") for name in _RECEIVER}
    given = {"sources": sources, "folder": to.folder}
    program = f"exec({_LOADER!a}, {given!a})\n"
    with (
        suppress(BrokenPipeError, EOFError),
        git_explained(_WITHOUT_HISTORY),
        subprocess.Popen(to.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        assert process.stdin
        assert process.stdout
        process.stdin.write(program.encode())
        process.stdin.flush()
        if GREETING in process.stdout:
            copied = _Sender(tree, to, listing, Channel(process.stdout, process.stdin), warn).send()
            listing.save()
            return copied
    needs = " It takes the Python that the boot's step `conda` installs." if to.is_windows else ""
    raise FleetError(
        f"The working tree could not be copied to {to.name}.",
        f"The lines above say why.{needs} {_WITHOUT_HISTORY}",
    )


class _Listing:
    """Each file's entry, now and as the last copy had it. Only a file with another stamp is read."""

    def __init__(self, tree: Tree, cache: Path, chosen: list[str]) -> None:
        self._path = cache / f"{names.digest(ascii(str(tree.root)))}.json"
        self._before: dict[str, list[str]] = {}
        with suppress(FileNotFoundError, ValueError):
            self._before = json.loads(self._path.read_bytes())
        self._now: dict[str, list[str]] = {}
        top, settled = os.path.join(tree.root, ""), time.time_ns() - _SETTLED_NS
        for name in chosen:
            # It may have gone since it was listed, which was before the host's boot.
            with suppress(FileNotFoundError):
                status = os.lstat(top + name)
                kind, stamp = kind_of(status), stamp_of(status)
                if sys.platform == "win32" and kind != LINK:
                    kind = "755" if name in tree.executables else "644"
                entry, old_stamp = self._before.get(name, ("", ""))
                digest = entry.partition(" ")[2] if stamp == old_stamp else digest_of(top + name, status)
                is_settled = max(status.st_ctime_ns, status.st_mtime_ns) < settled
                self._now[name] = [f"{kind} {digest}", stamp if is_settled else ""]
        self.before, self.now = ({n: e for n, (e, _) in each.items()} for each in (self._before, self._now))

    def save(self) -> None:
        if self._now != self._before:
            with replacing(self._path) as draft:
                draft.write_text(json.dumps(self._now))


@dataclass(frozen=True)
class _Sender:
    tree: Tree
    to: Destination
    listing: _Listing
    channel: Channel
    warn: Callable[[str], None]

    def send(self) -> Copied:
        tree, channel, ours = self.tree, self.channel, self.listing.now
        hello = channel.receive()
        checkouts = tree.checkouts if tree.options.history else {}
        if checkouts and not hello["git"]:
            self.warn(f"{self.to.name} has no git, so it gets the files without their history.")
            checkouts = {}
        theirs = self._their_listing(hello["listing"])
        gone = [*theirs, *(self._recently_deleted() if hello["unrecorded"] else ())]
        changes: dict[str, str | None] = {name: None for name in gone if name not in ours}
        changes |= {name: entry for name, entry in ours.items() if theirs.get(name) != entry}
        channel.send({"changes": changes, "repositories": list(checkouts), "folder": tree.folder.as_posix()})

        answer = channel.receive()
        if not tree.options.overwrite:
            self._require_no_loss(answer, is_unrecorded=hello["unrecorded"])
        channel.send("go on")
        for name in answer["write"]:
            path = os.path.join(tree.root, name)
            with io.BytesIO(link_target(path)) if ours[name].startswith(LINK) else open(path, "rb") as source:
                channel.send_stream(source)
        for folder, checkout in checkouts.items():
            send_history(channel, checkout, answer["at"].get(folder), to_windows=self.to.is_windows)
        channel.send("that is all")

        done = channel.receive()
        if links := done["plain_links"]:
            self.warn(
                f"Without `sudo`, {self.to.name} can make no symbolic link. As in git's own checkout, "
                f"these are files that hold the target's name: {listed_briefly(links)}."
            )
        return Copied(len(answer["write"]), done["removed"])

    def _their_listing(self, theirs: str) -> dict[str, str]:
        """Asks for it only if it is not the one that was last sent from here."""
        is_known = theirs == fingerprint(self.listing.before)
        self.channel.send({"wants_listing": not is_known})
        listing: dict[str, str] = self.listing.before if is_known else self.channel.receive()
        return listing

    def _recently_deleted(self) -> list[str]:
        """For a tree that has no record, which alone would tell a file that was copied from a build's output."""
        paths = (
            Path(folder, name)
            for folder, each in self.tree.checkouts.items()
            for name in recently_deleted(each.git)
        )
        found = (path.as_posix() for path in paths if not os.path.lexists(self.tree.root / path))
        return fit_for_windows(found) if self.to.is_windows else list(found)

    def _require_no_loss(self, answer: dict[str, Any], *, is_unrecorded: bool) -> None:
        conflicts, checkouts = answer["conflicts"], self.tree.checkouts
        # In a tree without a record, a file of which git has that very version is taken for an earlier copy's.
        in_git = set().union(
            *(each.git.known(conflicts.values()) for each in checkouts.values() if is_unrecorded)
        )
        lost = sorted(name for name, digest in conflicts.items() if digest not in in_git)
        for folder, commits in sorted(answer["commits"].items()):
            known = checkouts[folder].git.known(commits) if folder in checkouts else set()
            where = "" if folder == "." else f" of {folder}"
            lost += [f"the commit {commit[:10]}{where}" for commit in commits if commit not in known]
        if lost:
            raise FleetError(
                f"Nothing was copied, since that would undo {counted(len(lost), 'change')} made in "
                f"{self.to.folder} on {self.to.name}: {listed_briefly(lost)}.",
                f"Bring back what you want to keep: `fleet ssh {self.to.name} --config` prints an entry for scp. "
                "Or add --overwrite, which discards the changes there.",
            )
