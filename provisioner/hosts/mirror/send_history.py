"""Sends a checkout's branches, tags and index. Its remotes, hooks and other settings stay here, with any token."""

import subprocess
from collections.abc import Iterator

from provisioner.hosts.mirror.git import Git, RepositoryState, lines, state_of
from provisioner.hosts.mirror.left_out import fit_for_windows
from provisioner.hosts.mirror.tree import Checkout
from provisioner.hosts.mirror.wire import Channel

# These say how the files on disk compare with the commit. Each has git's own default.
_SETTINGS = {"core.autocrlf": "false", "core.filemode": "true", "core.symlinks": "true"}
_SUBMODULE, _NO_FILE = "160000", "000000"


def send_history(
    channel: Channel, checkout: Checkout, theirs: RepositoryState | None, *, to_windows: bool
) -> None:
    git, ours = checkout.git, state_of(checkout.git)
    if to_windows:
        fit = fit_for_windows(sorted(ours["refs"], key=lambda name: name != ours["branch"]))
        ours["refs"] = {name: ours["refs"][name] for name in fit}
        ours["branch"] = ours["branch"] if ours["branch"] in fit or not ours["commit"] else ""
    staged = list(_staged(git, ours["commit"]))
    # Of a setting that several files have, the last counts.
    settings = dict(line.partition("\n")[::2] for line in git.fields("config", "-z", "--list"))
    channel.send(
        {
            "position": ours,
            "staged": [f"{mode} {id}\t{name}" for mode, id, name in staged],
            "sparse": checkout.sparse,
            "submodules": checkout.submodules,
            "config": {name: settings.get(name, default) or "true" for name, default in _SETTINGS.items()},
        }
    )
    blobs = {id for mode, id, _ in staged if mode not in (_SUBMODULE, _NO_FILE)}
    is_partial = any(name.endswith((".promisor", ".partialclone")) for name in settings)
    revisions = _revisions(git, ours, theirs)
    if is_partial and (revisions or blobs or ours != theirs):
        _send_pack(channel, git, [], [*_held_by_partial_clone(git, revisions, ours["commit"]), *blobs])
    else:
        _send_pack(channel, git, ["--revs"], [*revisions, *blobs])


def _send_pack(channel: Channel, git: Git, options: list[str], wanted: list[str]) -> None:
    channel.send(bool(wanted))
    if not wanted:
        return
    command = ("pack-objects", "--quiet", "--stdout", "--delta-base-offset", *options)
    with git.streaming(*command, stdout=subprocess.PIPE) as process:
        assert process.stdin
        assert process.stdout
        process.stdin.write(lines(wanted).encode())
        process.stdin.close()
        channel.send_stream(process.stdout)


def _revisions(git: Git, ours: RepositoryState, theirs: RepositoryState | None) -> list[str]:
    """The history that they lack."""
    wanted, had = _tips(ours), set()
    # A commit stands for its history only if both ends cut that at the same place.
    if theirs and (theirs["format"], theirs["shallow"]) == (ours["format"], ours["shallow"]):
        had = (_tips(theirs) & wanted) | git.known(_tips(theirs) - wanted)
    return [*(wanted - had), *(f"^{each}" for each in had)] if wanted - had else []


def _held_by_partial_clone(git: Git, revisions: list[str], commit: str) -> list[str]:
    """Such a clone is sure to have only its commits, and the files of the one that is checked out."""
    listing = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any")
    commits = git.run(*listing, "--filter=tree:0", "--stdin", given=lines(revisions))
    return (commits + (git.run(*listing, f"{commit}^{{tree}}") if commit else "")).split()


def _tips(position: RepositoryState) -> set[str]:
    return {position["commit"], *position["refs"].values()} - {""}


def _staged(git: Git, commit: str) -> Iterator[tuple[str, str, str]]:
    """The mode, object and name of each entry in which the index differs from the commit."""
    base = commit or git.empty_tree()
    fields = git.fields("diff-index", "--cached", "--raw", "-z", "--ignore-submodules=none", base, "--")
    for about, name in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, id, change = about.split()
        # A file with a merge conflict has no one version, and keeps the commit's.
        if change != "U":
            yield mode, id, name


def recently_deleted(git: Git) -> list[str]:
    """The names that git has lost within a host's lifetime, in commits or since the last."""
    deletions = ("-z", "--name-only", "--no-renames", "--diff-filter=D")
    committed = git.attempt("log", "--all", "--since=30.days", "--format=", *deletions)
    uncommitted = git.attempt("diff-index", *deletions, "HEAD", "--")
    return [name for name in f"{committed}\0{uncommitted}".split("\0") if name]
