"""The images that the spec's repository names anywhere: on any branch, fetched or not, and in any worktree."""

import re
import subprocess
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from provisioner.errors import FleetError
from provisioner.hosts.mirror.git import Git, lines, reason_of
from provisioner.hosts.mirror.tree import git_explained
from provisioner.spec.find import repository_root

_IMAGE = re.compile(r"\bami-[0-9a-f]{8,17}\b", re.IGNORECASE)


def named_in_git(spec_file: Path, tell: Callable[[str], None], *, fetch: bool) -> set[str]:
    """Any lock file or spec counts, since a branch may have moved or renamed them."""
    if not (root := repository_root(spec_file.resolve().parent)):
        return set()
    git, patterns = Git(root, fetches=True), ["*.lock", "*.yaml", "*.yml", f"*{spec_file.name}"]
    with git_explained("No image was removed. Mend the repository, then repeat the command."):
        remotes = git.run("remote").splitlines() if fetch else []
        tips = {commit for remote in remotes for commit in _branches_of(git, remote, tell)}
        texts = [_committed(git, tips, patterns), *_in_worktrees(git, patterns)]
    return {id.lower() for text in texts for id in _IMAGE.findall(text)}


def _branches_of(git: Git, remote: str, tell: Callable[[str], None]) -> set[str]:
    """The commits of its branches. Those that this clone lacks are downloaded, and no ref changes."""
    try:
        tips = {line.split()[0] for line in git.run("ls-remote", "--heads", "--", remote).splitlines()}
        if missing := tips - Git(git.folder).known(tips):
            tell(f"Fetching the branches of {remote}, to see what they pin...")
            options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--stdin")
            git.run("fetch", *options, "--", remote, given=lines(missing))
    except subprocess.CalledProcessError as error:
        # Git's words can have the remote's address, and that a token.
        reason = re.sub(r"://[^/@\s]*@", "://", reason_of(error))
        raise FleetError(
            f"No image was removed, since a branch of {remote} may pin it, and git cannot read those: {reason}",
            "Repeat the command when it can. With --no-fetch, only the branches that this clone has count.",
        ) from None
    return tips


def _committed(git: Git, tips: set[str], patterns: list[str]) -> str:
    """Reads each version of a file once, however many branches have it. --all has each worktree's HEAD too."""
    heads = ("--no-walk", "--exclude=refs/tags/*", "--all", "--stdin")
    listed = git.run("rev-list", "--format=%T", *heads, given=lines(tips)).splitlines()
    trees = [git.empty_tree(), *(line for line in listed if " " not in line)]
    # Each tree against the one before: what does not differ has been seen.
    pairs = lines(f"{before} {after}" for before, after in pairwise(trees))
    changes = git.run("diff-tree", "-r", "--stdin", "--diff-filter=AMT", "--", *patterns, given=pairs)
    blobs = {line.split()[3] for line in changes.split("\n") if line.startswith(":")}
    return git.run("cat-file", "--batch", given=lines(blobs))


def _in_worktrees(git: Git, patterns: list[str]) -> Iterator[str]:
    """A bake's pin is not yet committed."""
    for line in git.run("worktree", "list", "--porcelain").split("\n"):
        folder = Path(line.removeprefix("worktree "))
        if line.startswith("worktree ") and (folder / ".git").exists():
            listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns)
            paths = (folder / name for name in Git(folder).fields(*listing))
            yield from (path.read_text(errors="replace") for path in paths if path.is_file())
