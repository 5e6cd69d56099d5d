"""Runs git in one repository. It runs on hosts too, so it has only Python 3.9's standard library."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

# A hook of git's has these, and they would lead every command to the hook's own repository.
_OF_ONE_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class Git:
    """A command that fails raises CalledProcessError."""

    def __init__(self, folder: Path, *options: str, fetches: bool = False) -> None:
        """`fetches` lets a partial clone download the objects that it is asked about."""
        self.folder = folder
        self._command = ["git", "-C", str(folder), *options]
        self._environment = {k: v for k, v in os.environ.items() if k not in _OF_ONE_REPOSITORY}
        if not fetches:
            self._environment["GIT_NO_LAZY_FETCH"] = "1"

    def run(self, *arguments: str, given: str = "") -> str:
        command, data = [*self._command, *arguments], given.encode(errors="surrogateescape")
        done = subprocess.run(command, input=data, capture_output=True, env=self._environment, check=True)
        return done.stdout.decode(errors="surrogateescape")

    def attempt(self, *arguments: str) -> str:
        """The one line that it prints, or nothing if it fails."""
        try:
            return self.run(*arguments).removesuffix("\n")
        except subprocess.CalledProcessError:
            return ""

    def fields(self, *arguments: str) -> list[str]:
        """The output of a command that is given -z."""
        return self.run(*arguments).split("\0")[:-1]

    @contextmanager
    def streaming(self, *arguments: str, stdout: int) -> Iterator[subprocess.Popen[bytes]]:
        command = [*self._command, *arguments]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=stdout, env=self._environment
        ) as process:
            yield process
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)

    def path_of(self, name: str) -> Path:
        return self.folder / self.run("rev-parse", "--git-path", name).removesuffix("\n")

    def empty_tree(self) -> str:
        return self.run("hash-object", "-t", "tree", "--stdin").strip()

    def committed(self) -> dict[str, str]:
        """The id of each of HEAD's files."""
        listed = (each.partition("\t") for each in self.fields("ls-tree", "-rz", "HEAD"))
        return {name: about.split()[2] for about, _, name in listed}

    def known(self, ids: Iterable[str]) -> set[str]:
        """Those of these objects that the repository has."""
        asked = lines(filter(None, ids))
        answers = self.run("cat-file", "--batch-check=%(objectname)", given=asked) if asked else ""
        return {line for line in answers.splitlines() if " " not in line}


def lines(items: Iterable[str]) -> str:
    return "".join(f"{each}\n" for each in items)


def reason_of(error: subprocess.CalledProcessError) -> str:
    said = (error.stderr or b"").decode(errors="replace").splitlines()
    return next((line for line in said if line.startswith(("fatal:", "error:"))), "it exited with an error")


class RepositoryState(TypedDict):
    """Where a repository stands."""

    format: str  # of its objects' ids
    branch: str  # empty if HEAD is detached
    commit: str  # empty before the first
    refs: dict[str, str]  # branches and tags; not the stash, which is nobody's history
    shallow: list[str]


def state_of(git: Git) -> RepositoryState:
    listed = git.run(
        "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"
    )
    shallow = git.path_of("shallow")
    return {
        "format": git.run("rev-parse", "--show-object-format").strip(),
        "branch": git.attempt("symbolic-ref", "--quiet", "HEAD"),
        "commit": git.attempt("rev-parse", "--quiet", "--verify", "HEAD"),
        "refs": {name: id for id, name in (line.split(" ") for line in listed.split("\n")[:-1])},
        "shallow": sorted(shallow.read_text().split()) if shallow.exists() else [],
    }


def branch_tips(position: RepositoryState) -> set[str]:
    """Where a commit that was made in this repository would be."""
    branches = (id for name, id in position["refs"].items() if name.startswith("refs/heads/"))
    return {position["commit"], *branches} - {""}
