"""The host's side: makes a repository stand where the sender's does. See `receive.py`."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import Any

from .git import Git, RepositoryState, lines, state_of
from .receive_files import WINDOWS, remove
from .wire import Channel, stamp_of

# So many names fit on a command line.
_FEW = 50


class Repository:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        # By name, or git would take the repository above for one that is not there.
        self._git = Git(self._folder, "--git-dir=.git")

    def position(self) -> RepositoryState | None:
        try:
            return state_of(self._git) if (self._folder / ".git").exists() else None
        except subprocess.CalledProcessError:
            # A copy was cut short while git made it.
            return None

    def index_stamp(self) -> str:
        index = self._folder / ".git/index"
        return stamp_of(index.stat()) if index.exists() else ""

    def update(self, before: RepositoryState | None, wanted: dict[str, Any], channel: Channel) -> None:
        git, after = self._git, wanted["position"]
        if before and before["format"] != after["format"]:
            remove(str(self._folder / ".git"))
            before = None
        if before is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            Git(self._folder).run("init", "--quiet", f"--object-format={after['format']}")
        if channel.receive():  # whether a pack follows
            with git.streaming("index-pack", "--stdin", stdout=subprocess.DEVNULL) as process:
                assert process.stdin
                channel.receive_stream(process.stdin)
        self._move(before or state_of(git), after)
        self._configure(wanted["config"], wanted["submodules"])
        self._fill_index(wanted)

    def refresh(self, written: list[str]) -> None:
        """Without it, `git diff-index` would call a file changed that is back at the index's version."""
        prefix = "" if self._folder == Path() else f"{self._folder.as_posix()}/"
        own = [name.removeprefix(prefix) for name in written if name.startswith(prefix)]
        if len(own) > _FEW or (own and self._has_indexed_version(own)):
            self._git.attempt("update-index", "-q", "--ignore-submodules", "--refresh")

    def _has_indexed_version(self, names: list[str]) -> bool:
        """With a filter or autocrlf, a file's id is not its content's, so git is asked for it."""
        indexed = self._git.fields("--literal-pathspecs", "ls-files", "-z", "--stage", "--", *names)
        if any(line.startswith("120000") for line in indexed):
            return True
        tracked = [line.partition("\t")[2] for line in indexed]
        ids = self._git.attempt("hash-object", "--", *tracked).split() if tracked else []
        return any(line.split()[1] in ids for line in indexed)

    def _move(self, before: RepositoryState, after: RepositoryState) -> None:
        """Touches only what differs, since builds that stamp a version depend on these files."""
        git, old, new = self._git, before["refs"], after["refs"]
        if before["shallow"] != after["shallow"]:
            shallow = git.path_of("shallow")
            shallow.unlink(missing_ok=True)
            if after["shallow"]:
                shallow.write_bytes(lines(after["shallow"]).encode())
        # Apart, since one transaction cannot put the branch a/b in the place of a.
        for orders in (
            [f"delete {name}\n" for name in old if name not in new],
            [f"update {name} {target}\n" for name, target in new.items() if old.get(name) != target],
        ):
            if orders:
                git.run("update-ref", "--no-deref", "--stdin", given="".join(orders))
        if after["branch"] and after["branch"] != before["branch"]:
            git.run("symbolic-ref", "HEAD", after["branch"])
        elif not after["branch"] and (before["branch"] or before["commit"] != after["commit"]):
            git.run("update-ref", "--no-deref", "HEAD", after["commit"])

    def _configure(self, config: dict[str, str], submodules: dict[str, bool]) -> None:
        for name, value in config.items():
            # Git has found out what Windows's disk can do.
            if not (WINDOWS and name in ("core.filemode", "core.symlinks")):
                self._git.run("config", name, value)
        self._git.attempt("config", "--unset-all", "submodule.active")
        for path, is_checked_out in submodules.items():
            (self._folder / path).mkdir(parents=True, exist_ok=True)
            if is_checked_out:
                self._git.run("config", "--add", "submodule.active", f":(literal){path}")

    def _fill_index(self, wanted: dict[str, Any]) -> None:
        git = self._git
        # Or Git for Windows would refuse the whole commit for one name that the copy has left out.
        lenient = ("-c", "core.protectNTFS=false")
        git.run(
            *lenient, "read-tree", *(("--reset", "HEAD") if wanted["position"]["commit"] else ("--empty",))
        )
        if wanted["staged"]:
            git.run(*lenient, "update-index", "-z", "--index-info", given="\0".join([*wanted["staged"], ""]))
        if wanted["sparse"]:
            git.run(
                "update-index", "-z", "--skip-worktree", "--stdin", given="\0".join([*wanted["sparse"], ""])
            )
        # Without it, `git diff-index` calls every file changed.
        git.attempt("update-index", "-q", "--ignore-submodules", "--refresh")
