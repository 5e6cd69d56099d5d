"""This machine's side of a copy. `receive.py` is the other."""

# A Path for each file would slow a large tree.
# ruff: noqa: PTH118, PTH123

import io
import marshal
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from provisioner.errors import FleetError
from provisioner.hosts.mirror.left_out import fit_for_windows
from provisioner.hosts.mirror.program import Destination, talking_to
from provisioner.hosts.mirror.send_history import recently_deleted, send_history
from provisioner.hosts.mirror.tree import Tree, git_explained
from provisioner.hosts.mirror.wire import LINK, Channel, digest_of, kind_of, link_target
from provisioner.text import counted, listed_briefly
from provisioner.workspace import replacing

# A file can change again within one tick of a coarse disk's clock, and keep its stamp.
_SETTLED_NS = 2 * 10**9
_WITHOUT_HISTORY = "If it is git that fails, --no-history copies the files alone."


@dataclass(frozen=True)
class Copied:
    sent: int
    removed: int
    real_folder: str = field(default="", compare=False)  # if the destination's is a link


def mirror(
    tree: Tree | Callable[[], Tree], to: Destination, cache: Path, warn: Callable[[str], None]
) -> Copied:
    """Makes the destination's tree this one. `cache` is a folder in which to remember the files' digests.

    The tree is looked at while the destination looks at its own. One that is given may be from before a long boot.
    """
    failure = f"The working tree could not be copied to {to.name}."
    with (
        git_explained(_WITHOUT_HISTORY),
        talking_to(to, "receive", failure, _WITHOUT_HISTORY, [to.place]) as channel,
    ):
        tree = tree() if callable(tree) else Tree.around(tree.root / tree.folder, tree.options)
        stamps = tree.files
        if to.is_windows:
            stamps = {name: stamps[name] for name in fit_for_windows(sorted(stamps))}
            if unfit := sorted(tree.files.keys() - stamps.keys()):
                warn(
                    "Left out, since Windows forbids these names or takes them for another: "
                    f"{listed_briefly(unfit)}."
                )
        listing = _Listing(tree, cache, stamps)
        channel.await_greeting()
        copied = _Sender(tree, to, listing, channel, warn, cache).send()
        listing.save()
        return copied


class _Listing:
    """Each file's entry, and the changes since the last copy. Only a file with another stamp is read."""

    def __init__(self, tree: Tree, cache: Path, stamps: dict[str, int]) -> None:
        self._path = cache / f"{sha256(os.fsencode(tree.root)).hexdigest()[:16]}.listing"
        self.old_version, self._stamps = "none", dict[str, int]()
        self.now: dict[str, str] = {}
        # It loads several times as fast as JSON.
        with suppress(FileNotFoundError, ValueError, EOFError, TypeError):
            self.old_version, self._stamps, self.now = marshal.loads(self._path.read_bytes())
        known = self._stamps.get
        stale = [name for name, stamp in stamps.items() if known(name) != stamp]
        if sys.platform == "win32":
            runnable = {name for name, entry in self.now.items() if entry.startswith("755")}
            stale += (runnable ^ tree.executables) & stamps.keys()
        self.changes: dict[str, str | None] = dict.fromkeys(self.now.keys() - stamps.keys())
        self._is_saved = not (stale or self.changes)
        top, settled = os.path.join(tree.root, ""), time.time_ns() - _SETTLED_NS
        for name in stale:
            try:
                status = os.lstat(top + name)
                kind = kind_of(status)
                if sys.platform == "win32" and kind != LINK:
                    kind = "755" if name in tree.executables else "644"
                entry = f"{kind} {digest_of(top + name, status)}"
            except FileNotFoundError:
                self.changes[name] = None
                continue
            self._stamps[name] = stamps[name] if max(status.st_ctime_ns, status.st_mtime_ns) < settled else 0
            if self.now.get(name) != entry:
                self.changes[name] = self.now[name] = entry
        for name in [name for name, entry in self.changes.items() if not entry]:
            self.now.pop(name, None)
            self._stamps.pop(name, None)
        self.version = os.urandom(12).hex() if self.changes else self.old_version

    def save(self) -> None:
        if not self._is_saved:
            with replacing(self._path) as draft:
                draft.write_bytes(marshal.dumps((self.version, self._stamps, self.now)))


@dataclass(frozen=True)
class _Sender:
    tree: Tree
    to: Destination
    listing: _Listing
    channel: Channel
    warn: Callable[[str], None]
    cache: Path

    def send(self) -> Copied:
        tree, channel, ours = self.tree, self.channel, self.listing.now
        hello = channel.receive()
        checkouts = tree.checkouts if tree.options.history else {}
        if checkouts and not hello["git"]:
            self.warn(f"{self.to.name} has no git, so it gets the files without their history.")
            checkouts = {}
        changes = self._changes(hello["version"])
        if hello["unrecorded"]:
            changes |= {name: None for name in self._recently_deleted() if name not in ours}
        order = {"changes": changes, "version": self.listing.version, "folder": tree.folder.as_posix()}
        channel.send({**order, "repositories": list(checkouts)})

        answer = channel.receive()
        if left := self._newer_there(answer["conflicts"]):
            answer["conflicts"] = {
                name: each for name, each in answer["conflicts"].items() if name not in left
            }
            answer["write"] = [name for name in answer["write"] if name not in left]
            self.warn(
                f"{self.to.name} keeps its own version of what you have pulled and not changed: "
                f"{listed_briefly(sorted(left))}. `fleet cp --overwrite` sends yours."
            )
        if not tree.options.overwrite:
            self._require_no_loss(answer, is_unrecorded=hello["unrecorded"])
        channel.send({"leave": sorted(left)})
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
        return Copied(len(answer["write"]), done["removed"], done["real_folder"])

    def _newer_there(self, conflicts: dict[str, str]) -> set[str]:
        """Results that were pulled, and that a job has written again since."""
        root, ours = self.tree.root, self.listing.now
        names = [name for name, digest in conflicts.items() if digest and name in ours]
        if not names:
            return set()
        from provisioner.hosts.mirror.results import as_pulled

        pulled = as_pulled({root / name: ours[name].split()[1] for name in names}, self.cache)
        return {name for name in names if root / name in pulled}

    def _changes(self, version: str) -> dict[str, str | None]:
        """Asks for their listing only if it is not the one that was last sent from here."""
        ours, is_known = self.listing.now, version == self.listing.old_version
        self.channel.send({"wants_listing": not is_known})
        if is_known:
            return dict(self.listing.changes)
        theirs = self.channel.receive()
        gone = dict.fromkeys(theirs.keys() - ours.keys())
        return gone | {name: entry for name, entry in ours.items() if theirs.get(name) != entry}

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
                f"Bring back what you want to keep, with `fleet cp {self.to.name}:PATH FOLDER`. "
                "Or add --overwrite, which discards the changes there.",
            )
