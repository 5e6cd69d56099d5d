"""What git knows of the repository that holds a spec, without asking its server."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from provisioner.errors import FleetError


def _git(folder: Path, *arguments: str) -> str:
    return subprocess.run(["git", "-C", folder, *arguments], capture_output=True, text=True).stdout.strip()


def root_of(file: Path) -> Path:
    """The repository's top folder, or the current one if there is no repository yet."""
    folder = file.resolve().parent
    root = Path(_git(folder, "rev-parse", "--show-toplevel") or Path.cwd()).resolve()
    if not folder.is_relative_to(root):
        raise FleetError(f"{file} is not in a git repository.", "Run `git init` first.")
    return root


def default_branch(root: Path) -> str:
    """The server's default branch. Only a clone records it, so in a new repository it is inferred."""
    if recorded := _git(root, "symbolic-ref", "refs/remotes/origin/HEAD"):
        return recorded.removeprefix("refs/remotes/origin/")
    pushed = _git(root, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/origin").split()
    branches = pushed or _git(root, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()
    # GitHub makes the first branch that is pushed the default.
    if len(branches) == 1:
        return branches[0]
    usual = [name for name in ("main", "master", "trunk", "develop") if name in branches]
    return usual[0] if usual else _git(root, "branch", "--show-current") or "main"


def stage(root: Path, files: Iterable[Path]) -> bool:
    """False if git would not add them all, as when one is ignored."""
    command = ["git", "-C", root, "--literal-pathspecs", "add", "--", *(file.resolve() for file in files)]
    return subprocess.run(list(map(str, command)), capture_output=True).returncode == 0


def github_name(root: Path) -> str | None:
    """OWNER/NAME, from the address of origin, without any password in it."""
    url = _git(root, "remote", "get-url", "origin")
    match = re.fullmatch(r"(?:(?:https?|ssh)://[^/]+/|[^/]+:)([\w-]+/[\w.-]+?)(?:\.git)?/?", url, re.ASCII)
    return match[1] if match else None
