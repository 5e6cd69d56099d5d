"""Which of the working tree's files a copy has."""

# A Path for each file would slow a large tree.
# ruff: noqa: PTH114, PTH118

import os
import re
import stat
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Self

from provisioner.errors import FleetError
from provisioner.hosts.mirror.git import Git, reason_of
from provisioner.hosts.mirror.left_out import looks_secret
from provisioner.spec.find import repository_root
from provisioner.text import counted, listed_briefly


@dataclass(frozen=True)
class CopyOptions:
    """What the user has asked of a copy."""

    include: Collection[str] = ()  # patterns of files to copy although they look like secrets
    history: bool = True
    overwrite: bool = False


@dataclass
class Checkout:
    """The root's repository, or one within it."""

    git: Git
    submodules: dict[str, bool] = field(default_factory=dict)  # by path, whether it is checked out
    sparse: list[str] = field(default_factory=list)  # the paths that git is told not to look at


@dataclass
class Tree:
    """Names have slashes, and start at the root."""

    root: Path
    folder: Path  # where the command starts, from the root
    options: CopyOptions
    # Each with a number that stays the same while the file does.
    files: dict[str, int] = field(default_factory=dict)
    executables: set[str] = field(default_factory=set)  # by git's word, for Windows's disks have none
    withheld: list[str] = field(default_factory=list)
    checkouts: dict[str, Checkout] = field(default_factory=dict)  # by folder; the root's is "."

    @classmethod
    def around(cls, here: Path, options: CopyOptions) -> Self:
        """Takes what git does not ignore or, outside a repository, all of this folder."""
        root = repository_root(here)
        if not root and Path.home().resolve().is_relative_to(here):
            raise FleetError(
                f"{here} is not in a git repository, and holds too much to copy.",
                "Change to your project's folder, and name the spec with -f.",
            )
        tree = cls(root or here, here.relative_to(root or here), options)
        with git_explained("Make `git status` work there, then repeat the command."):
            untracked = tree._add_checkout("") if root else tree._add_files("", _all_files(here))[0]
        included = {name for pattern in options.include for name in tree._matching(pattern, tree.files)}
        tree.withheld = sorted(n for n in untracked if n not in included and looks_secret(tree.root, n))
        for name in tree.withheld:
            del tree.files[name]
        return tree

    def warning(self) -> str | None:
        if not self.withheld:
            return None
        return (
            f"Left out {counted(len(self.withheld), 'untracked file')} that may hold a secret: "
            f"{listed_briefly(self.withheld)}. `--include PATH` copies one."
        )

    def _matching(self, typed: str, names: Collection[str]) -> list[str]:
        """A pattern starts at the current folder or else at the root. A folder stands for all that is in it."""
        for start in (self.folder, Path()):
            pattern = os.path.relpath(self.root / start / typed, self.root).replace(os.sep, "/")
            inside = "" if pattern == "." else f"{pattern}/"
            if found := [n for n in names if n == pattern or n.startswith(inside) or fnmatchcase(n, pattern)]:
                return found
        raise FleetError(
            f"--include {typed} matches no file of the tree.", "A file that git ignores is never copied."
        )

    def _add_checkout(self, prefix: str) -> list[str]:
        """Adds its files, and gives those that git does not track."""
        checkout = self.checkouts[prefix.rstrip("/") or "."] = Checkout(Git(self.root / prefix))
        # Git looks for untracked files while this looks at the others.
        with ThreadPoolExecutor(1) as beside:
            others = beside.submit(checkout.git.fields, "ls-files", "-z", "--others", "--exclude-standard")
            folders, modules = self._add_tracked(checkout, prefix)
        untracked, more = self._add_files(prefix, (name.rstrip("/") for name in others.result()))
        for name in dict.fromkeys((*folders, *more)):
            is_checkout = (self.root / prefix / name / ".git").exists()
            if name in modules:
                checkout.submodules[name] = is_checkout
            if is_checkout:
                untracked += self._add_checkout(f"{prefix}{name}/")
        return untracked

    def _add_tracked(self, checkout: Checkout, prefix: str) -> tuple[list[str], list[str]]:
        """Gives the names that are folders on the disk, and those that are submodules in the index."""
        listed = "\0" + checkout.git.run("ls-files", "-z", "-t", "--stage")

        def names_after(sign: str, start: str) -> list[str]:
            """A loop over the lines would be much of the time that a large tree takes."""
            return re.findall(f"\0{start}[^\t]+\t([^\0]+)", listed) if sign in listed else []

        tracked, checkout.sparse = names_after("", ""), names_after("\0S ", "S ")
        if sys.platform == "win32":
            self.executables.update(prefix + name for name in names_after("", ". 100755"))
        top = os.path.join(self.root, prefix)

        @cache
        def is_real(folder: str) -> bool:
            """The index can list files in a folder whose place a link has taken."""
            return not folder or (is_real(folder.rpartition("/")[0]) and not os.path.islink(top + folder))

        if not all(map(is_real, {name.rpartition("/")[0] for name in tracked})):
            tracked = [name for name in tracked if is_real(name.rpartition("/")[0])]
        return self._add_files(prefix, tracked)[1], names_after(" 160000 ", ". 160000")

    def _add_files(self, prefix: str, names: Iterable[str]) -> tuple[list[str], list[str]]:
        """Gives the full names of those that are files or links, and the names of those that are folders."""
        top, found, folders = os.path.join(self.root, prefix), {}, []
        for name in names:
            try:
                status = os.lstat(top + name)
            except (FileNotFoundError, NotADirectoryError):
                continue
            if stat.S_ISREG(mode := status.st_mode) or stat.S_ISLNK(mode):
                # No program can set the time of the last change back.
                stamp = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
                found[prefix + name] = hash(stamp)
            elif stat.S_ISDIR(mode):
                folders.append(name)
        self.files |= found
        return list(found), folders


@contextmanager
def git_explained(hint: str) -> Iterator[None]:
    try:
        yield
    except subprocess.CalledProcessError as error:
        raise FleetError(f"git failed in {error.cmd[2]}: {reason_of(error)}", hint) from None


def _all_files(root: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in (".fleet", ".git")]
        for path in (Path(folder, name) for name in (*folders, *files) if name != ".git"):
            if path.is_symlink() or path.is_file():
                yield path.relative_to(root).as_posix()
