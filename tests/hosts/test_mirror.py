"""Both ends of a copy, with real git. The receiver runs as it does on a host, but on this machine."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from provisioner.errors import FleetError
from provisioner.hosts.mirror import send
from provisioner.hosts.mirror.program import Destination
from provisioner.hosts.mirror.send import Copied, mirror
from provisioner.hosts.mirror.tree import CopyOptions, Tree
from provisioner.hosts.mirror.wire import PYTHON_ARGUMENTS, Channel

GIT = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always"]
VIEWS = (
    "status --porcelain",
    "log --all --format=%H%d",
    "describe --tags --dirty --always",
    "rev-parse --abbrev-ref HEAD --is-shallow-repository",
    "ls-files -t --stage",
    "submodule status",
    "diff HEAD",
)


def git(folder, line):
    command = [*GIT, "-C", folder, *line.split()]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode(errors="replace")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def commit(folder, files):
    write(folder, files)
    for line in ("init -b main", "add .", "commit --allow-empty -m change"):
        git(folder, line)


def contents(folder):
    found = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {
        str(path.relative_to(folder)): os.readlink(path)  # noqa: PTH115 (the text as it is)
        if path.is_symlink()
        else path.is_file() and (path.read_bytes(), path.stat().st_mode)
        for path in found
    }


class Pair:
    def __init__(self, folder):
        self.here, self.there, self.cache = folder / "here", folder / "host/work", folder / "cache"
        self.cache.mkdir()
        self.to = Destination("box", [sys.executable, *PYTHON_ARGUMENTS], str(self.there))
        self.warnings = []

    def copy(self, **choice):
        return mirror(
            Tree.around(self.here, CopyOptions(**choice)), self.to, self.cache, self.warnings.append
        )

    def assert_same(self, views=VIEWS):
        assert contents(self.there) == contents(self.here)
        assert [git(self.there, view) for view in views] == [git(self.here, view) for view in views]

    def refusal(self, **choice):
        before = contents(self.there)
        with pytest.raises(FleetError) as refused:
            self.copy(**choice)
        assert contents(self.there) == before
        assert "--overwrite" in refused.value.hint
        return refused.value.message.split(" on box: ")[1]


@pytest.fixture
def pair(tmp_path):
    made = Pair(tmp_path)
    commit(made.here, {".gitignore": "*.o\n", "main.c": "1", "old.h": "old", "src/a.c": "a"})
    return made


def test_modes_links_and_odd_names_survive_and_git_sees_the_same(pair):
    odd = ["-rf", "a b", "line\nbreak", "tab\t", 'q"\\', "grüße", "$(id)", os.fsdecode(b"\xff"), "x" * 255]
    commit(pair.here, dict.fromkeys(odd, "odd") | {"empty": ""})
    git(pair.here, "tag -a v1.0 -m release")
    git(pair.here, "checkout -b feature/x")
    commit(pair.here, {"large": "0123456789" * 300_000})
    write(pair.here, {"run.sh": "", "staged": "one", "main.c": "edited", "read-only": ""})
    git(pair.here, "add staged")
    write(pair.here, {"staged": "two"})
    (pair.here / "run.sh").chmod(0o750)
    (pair.here / "read-only").chmod(0o444)
    for name, target in {"file": "./main.c", "folder": "src/", "nowhere": "/not/there"}.items():
        (pair.here / name).symlink_to(target)
    pair.copy()
    pair.assert_same()
    git(pair.there, "fsck --strict --no-dangling")


def test_what_goes_here_goes_there_and_outputs_stay(pair):
    commit(
        pair.here, {"gone/deep/x": "x", "becomes-file/x": "x", "becomes-folder": "", "becomes-link/a.c": "z"}
    )
    git(pair.here, "branch topic")
    git(pair.here, "tag dropped")
    pair.copy()
    write(pair.there, {"src/a.o": "built", "result.txt": "built"})
    for line in ("rm -r old.h gone", "mv src/a.c src/b.c", "branch -m topic topic/a", "tag -d dropped"):
        git(pair.here, line)
    for name in ("becomes-file", "becomes-link"):
        shutil.rmtree(pair.here / name)
    (pair.here / "becomes-folder").unlink()
    (pair.here / "becomes-link").symlink_to("src")
    write(pair.here, {"becomes-file": "", "becomes-folder/x": "", "src/a.c": "again"})
    pair.copy()
    for name in ("src/a.o", "result.txt"):
        assert (pair.there / name).read_text() == "built"
        (pair.there / name).unlink()
    pair.assert_same()


def test_make_rebuilds_exactly_what_changed_whatever_this_machines_clock_says(pair):
    def make():
        return subprocess.run(
            ["make", "-s"], cwd=pair.there, capture_output=True, text=True, check=True
        ).stdout

    write(pair.here, {"Makefile": "all: main.o src/a.o\n%.o: %.c\n\tcp $< $@; echo $@\n"})
    os.utime(pair.here / "src/a.c", (2**32, 2**32))
    pair.copy()
    assert make() == "main.o\nsrc/a.o\n"
    # As if the next run came after a login, and not within the same tick.
    for name in ("main.c", "src/a.c", "main.o", "src/a.o"):
        os.utime(pair.there / name, (1000, 1000))
    before = (pair.here / "main.c").stat()
    write(pair.here, {"main.c": "2"})
    os.utime(pair.here / "main.c", ns=(before.st_atime_ns, before.st_mtime_ns))
    (pair.here / "src/a.c").chmod(0o755)
    assert pair.copy() == Copied(sent=1, removed=0)
    assert (make(), (pair.there / "main.o").read_text()) == ("main.o\n", "2")
    assert os.access(pair.there / "src/a.c", os.X_OK)


def test_what_a_changed_link_leads_to_counts_as_changed(pair):
    (pair.here / "config.h").symlink_to("main.c")
    pair.copy()
    for name in ("main.c", "old.h"):
        os.utime(pair.there / name, (1000, 1000))
    (pair.here / "config.h").unlink()
    (pair.here / "config.h").symlink_to("old.h")
    pair.copy()
    assert [(pair.there / name).stat().st_mtime > 1000 for name in ("main.c", "config.h")] == [False, True]
    assert pair.copy() == Copied(0, 0)


def test_a_repeated_copy_reads_and_sends_only_what_changed(pair, monkeypatch, tmp_path):
    commit(pair.here, {f"many/{number}": os.urandom(500).hex() for number in range(300)})
    monkeypatch.setattr(send, "_SETTLED_NS", 0)
    pair.copy()
    stamps = {name: (pair.there / name).stat().st_mtime_ns for name in (".git/HEAD", ".git/index", "main.c")}
    assert pair.copy() == Copied(0, 0)
    assert stamps == {name: (pair.there / name).stat().st_mtime_ns for name in stamps}

    commit(pair.here, {"main.c": "2"})
    read, digest_of = [], send.digest_of
    monkeypatch.setattr(send, "digest_of", lambda path, status: read.append(path) or digest_of(path, status))
    tapped = ["sh", "-c", f'echo welcome; tee {tmp_path}/up | "$@" | tee {tmp_path}/down', "-"]
    pair.to = replace(pair.to, command=[*tapped, *pair.to.command])
    pair.copy()
    assert read == [str(pair.here / "main.c")]
    after_program = (tmp_path / "up").read_bytes().partition(b"\n")[2]
    assert len(after_program) + (tmp_path / "down").stat().st_size < 3000
    pair.assert_same()


def test_an_edit_on_the_host_stops_the_copy_by_name(pair):
    write(pair.here, {"agreed": "1", "deleted": "1", "touched": "1"})
    pair.copy()
    edits = dict.fromkeys(("main.c", "old.h", "new.c", "lib", "out/x", "agreed"), "2")
    before = (pair.there / "main.c").stat()
    write(pair.there, edits)
    os.utime(pair.there / "main.c", ns=(before.st_atime_ns, before.st_mtime_ns))
    (pair.there / "deleted").unlink()
    (pair.there / "touched").touch()
    git(pair.here, "rm old.h")
    write(pair.here, {"new.c": "3", "lib/x": "3", "out": "3", "agreed": "2"})
    assert pair.refusal() == "lib, main.c, new.c, old.h, out/."
    pair.copy(overwrite=True)
    pair.assert_same()


def test_nothing_is_written_or_removed_through_a_link_on_the_host(pair, tmp_path):
    pair.copy()
    (pair.there / "src").rename(tmp_path / "elsewhere")
    (pair.there / "src").symlink_to(tmp_path / "elsewhere")
    git(pair.here, "mv src/a.c src/b.c")
    assert pair.refusal() == "src."
    pair.copy(overwrite=True)
    pair.assert_same()
    assert list(contents(tmp_path / "elsewhere")) == ["a.c"]


def test_a_commit_on_the_host_stops_the_copy_until_it_is_fetched(pair):
    pair.copy()
    git(pair.there, "commit --allow-empty -m there")
    for choice in ({}, {"history": False}):
        assert pair.refusal(**choice) == f"the commit {git(pair.there, 'rev-parse HEAD')[:10]}."
    git(pair.here, f"fetch {pair.there} main:saved")
    pair.copy()
    pair.assert_same()
    pair.copy(history=False)
    assert not (pair.there / ".git").exists()


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_copy_that_was_cut_short_is_not_taken_for_an_edit(pair, monkeypatch, is_killed):
    pair.copy()
    write(pair.here, {"main.c": "2", "old.h": "2"})
    send_stream, started, popen = Channel.send_stream, [], subprocess.Popen

    tree = Tree.around(pair.here, CopyOptions())

    def has_arrived():
        try:
            return (pair.there / "main.c").read_text() == "2"
        except FileNotFoundError:  # the old file has gone, and the new one is not in its place yet
            return False

    def cut(channel, source):
        if source.name.endswith("old.h"):
            channel._outgoing.flush()
            while not has_arrived():
                assert started[0].poll() is None
            if is_killed:
                started[0].kill()
            raise KeyboardInterrupt
        send_stream(channel, source)

    with monkeypatch.context() as patch:
        patch.setattr(Channel, "send_stream", cut)
        patch.setattr(subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1])
        with pytest.raises(KeyboardInterrupt):
            mirror(tree, pair.to, pair.cache, print)
    write(pair.here, {"main.c": "3"})
    pair.copy()
    pair.assert_same()


def test_a_tree_that_tar_left_is_taken_over_and_only_what_git_lacks_is_an_edit(pair):
    shutil.copytree(pair.here, pair.there, ignore=shutil.ignore_patterns(".git"))
    write(pair.there, {"main.o": "built", "src/a.c": "edited"})
    git(pair.here, "rm old.h")
    commit(pair.here, {"main.c": "2"})
    assert pair.refusal() == "src/a.c."
    write(pair.there, {"src/a.c": "a"})
    assert pair.copy() == Copied(sent=1, removed=1)
    (pair.there / "main.o").unlink()
    pair.assert_same()


def test_submodules_have_their_own_history_and_go_with_it(pair, tmp_path):
    commit(tmp_path / "library", {"lib.c": "1"})
    git(tmp_path / "library", "tag v2")
    for name in ("third/used", "third/unused"):
        git(pair.here, f"submodule add {tmp_path}/library {name}")
    commit(pair.here, {})
    git(pair.here, "submodule deinit third/unused")
    write(pair.here, {"third/used/lib.c": "edited"})
    pair.copy()
    pair.assert_same()
    assert git(pair.there / "third/used", "describe --tags --dirty") == "v2-dirty\n"
    git(pair.here, "rm --force third/used")
    pair.copy()
    pair.assert_same()


@pytest.mark.parametrize(
    "making",
    [
        "worktree add --detach {new} HEAD~1",
        "worktree add -b linked {new}",
        "clone --depth=1 file://{old} {new}",
        "clone --shared {old} {new}",
        "clone --sparse {old} {new}",
        "clone --filter=blob:none file://{old} {new}",
        "clone --filter=tree:0 file://{old} {new}",
    ],
)
def test_each_kind_of_checkout_becomes_a_repository_that_stands_alone(pair, tmp_path, making):
    git(pair.here, "tag v1")
    git(pair.here, "config uploadpack.allowFilter true")
    commit(pair.here, {"main.c": "2", "src/a.c": "2"})
    git(pair.here, making.format(old=pair.here, new=tmp_path / "new"))
    pair.here = tmp_path / "new"
    views = [view for view in VIEWS if "--all" not in view] + ["log --format=%H"]
    pair.copy()
    pair.assert_same(views)
    commit(pair.here, {"main.c": "3"})
    if "--depth" in making:
        git(pair.here, "fetch --unshallow")
    pair.copy()
    pair.assert_same(views)
    assert (pair.there / ".git").is_dir()
    assert not (pair.there / ".git/objects/info/alternates").exists()


def test_another_repository_takes_the_place_of_the_first_even_before_its_first_commit(pair, tmp_path):
    pair.copy()
    pair.here = tmp_path / "other"
    write(pair.here, {"staged": "", "untracked": ""})
    git(pair.here, "init -b trunk --object-format=sha256")
    git(pair.here, "add staged")
    pair.copy()
    pair.assert_same(["status --porcelain --branch"])


def test_no_credential_hook_or_stash_leaves_this_machine(pair):
    git(pair.here, "remote add origin https://user:hunter2@example.com/r")
    git(pair.here, "config http.extraheader hunter2")
    write(pair.here, {".git/hooks/pre-push": "hunter2", ".env": "hunter2"})
    git(pair.here, "stash --include-untracked")
    write(pair.here, {".env": "hunter2"})
    pair.copy()
    assert "hunter2" not in git(pair.there, "cat-file --batch-all-objects --batch")
    assert [
        path for path in pair.there.parent.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ] == []


def test_untracked_secrets_are_withheld_and_named(pair):
    secrets = """.env .ENV.local prod.env .envrc a/key.pem tls.key token .token github_token.txt api-key.json
        id_ed25519 deploy_rsa .netrc .npmrc .pypirc credentials secrets.yaml a/.aws/config cert.pfx
        terraform.tfstate service-account-1.json""".split()  # noqa: SIM905
    others = """token.h tokenizer.json tokens.txt secrets.py .env.example id_rsa.pub environment.yml keys.c
        token/lexer.go""".split()  # noqa: SIM905
    commit(pair.here, {"tests/fixture.pem": ""})
    write(pair.here, dict.fromkeys(secrets, "") | {f"src/{name}": "" for name in others})
    by_content = {"notes": f"-----BEGIN OPENSSH PRIVATE KEY-----\r\n{'A' * 64}", "go.sh": f"T=ghp_{'a' * 36}"}
    write(pair.here, by_content)
    tree = Tree.around(pair.here, CopyOptions())
    assert tree.withheld == sorted([*secrets, *by_content])
    assert "tests/fixture.pem" in tree.files
    assert "23 untracked files that may hold a secret: .ENV.local, .env, " in tree.warning()
    included = Tree.around(pair.here / "a", CopyOptions(include=["./.aws", "*.pem", ".env"]))
    assert set(included.files) - set(tree.files) == {"a/.aws/config", "a/key.pem", ".env"}
    write(pair.here, {"ignored.o": ""})
    with pytest.raises(FleetError, match="matches no file"):
        Tree.around(pair.here, CopyOptions(include=["ignored.o"]))


def test_the_folder_that_the_command_starts_in_exists_though_git_ignores_it(pair):
    write(pair.here, {"build/x.o": ""})
    pair.here /= "build"
    pair.copy()
    assert list((pair.there / "build").iterdir()) == []


def test_names_that_windows_cannot_have_are_left_out_and_named(pair):
    write(pair.here, dict.fromkeys(("a:b", "aux.c", "dot./x", "src/A.c", "auxiliary.c"), ""))
    for branch in ("Main", "a|b", "other"):
        git(pair.here, f"branch {branch}")
    pair.to = replace(pair.to, is_windows=True)
    pair.copy()
    assert git(pair.there, "branch") == "* main\n  other\n"
    assert pair.warnings[0].endswith(": a:b, aux.c, dot./x, src/a.c.")
    assert contents(pair.here).keys() - contents(pair.there).keys() == {
        "a:b",
        "aux.c",
        "dot.",
        "dot./x",
        "src/a.c",
    }


def test_a_host_without_git_gets_the_files_and_one_without_python_is_an_error(pair):
    pair.to = replace(pair.to, command=["env", "PATH=/nowhere", *pair.to.command])
    pair.copy()
    pair.assert_same(views=())
    assert "has no git" in pair.warnings[0]
    pair.to = replace(pair.to, command=["false"])
    with pytest.raises(FleetError, match="could not be copied to box"):
        pair.copy()


def test_edits_are_noticed_before_and_after_the_record_is_written_whole(pair):
    for files in ({"main.c": "2"}, {f"many/{number}": "" for number in range(1001)}, {"main.c": "3"}):
        write(pair.here, files)
        pair.copy()
        write(pair.there, {"main.c": "edited"})
        assert pair.refusal() == "main.c."
        assert pair.copy(overwrite=True) == Copied(1, 0)
    pair.assert_same()
