"""What a pull writes on this machine, whatever the host offers and however it ends."""

import errno
import io
import json
import sys
from dataclasses import replace

import pytest

from provisioner.errors import FleetError
from provisioner.hosts.mirror import results
from provisioner.hosts.mirror.program import Destination
from provisioner.hosts.mirror.transfer import Taker
from provisioner.hosts.mirror.wire import PYTHON_ARGUMENTS, Channel
from provisioner.ops.operator import Operator
from tests.hosts.test_mirror import Pair, commit, contents, git, write


@pytest.fixture
def here(tmp_path):
    for name in ("here", "outside"):
        (tmp_path / name).mkdir()
    return tmp_path / "here"


def take(here, offered, patterns=(".",)):
    """`offered` has each name's kind and content."""

    class Scripted(Channel):
        def send(self, wanted):
            answer = Channel(io.BytesIO(), stream := io.BytesIO())
            for name in wanted:
                answer.send_stream(io.BytesIO(offered[name][1].encode()))
            answer.send("that is all")
            self._incoming = io.BytesIO(stream.getvalue())

    offer = {"entries": {name: f"{kind} digest" for name, (kind, _) in offered.items()}, "missing": []}
    channel = Scripted(io.BytesIO(json.dumps(offer).encode() + b"\n"), io.BytesIO())
    return Taker(here, here.with_name("record.json"), overwrite=True).take(channel, patterns)


@pytest.mark.parametrize(
    "name",
    [
        "../outside/a",
        "out/../../outside/a",
        "OUTSIDE/a",
        "a//b",
        "",
        ".git/hooks/x",
        "a/.GIT/config",
        ".fleet/a",
        "a\0",
    ],
)
def test_a_name_that_leads_out_or_into_gits_folder_is_refused(here, tmp_path, name):
    name = name.replace("OUTSIDE", str(tmp_path / "outside"))
    assert take(here, {name: ("644", "x")})["refused"] == [name]
    assert (contents(here), contents(tmp_path / "outside")) == ({}, {})


def test_only_what_was_asked_for_is_taken(here):
    offered = dict.fromkeys(("out/a", "outer", "Makefile", "a.log"), ("644", "x"))
    assert take(here, offered, ["out", "*.log"])["refused"] == ["outer", "Makefile"]


def test_nothing_is_written_through_a_link_of_either_side(here, tmp_path):
    write(tmp_path / "outside", {"file": "mine"})
    (here / "folder").symlink_to(tmp_path / "outside")
    (here / "file").symlink_to(tmp_path / "outside/file")
    links = {"up": "../outside", "absolute": str(tmp_path / "outside"), "lib.so": "lib.so.1", "self": "."}
    files = dict.fromkeys(("folder/file", "file", "self/a"), ("755", "theirs"))
    outcome = take(here, {name: ("link", target) for name, target in links.items()} | files)
    assert sorted(outcome["refused"]) == ["absolute", "folder/file", "self/a", "up"]
    assert [path.read_text() for path in (tmp_path / "outside").iterdir()] == ["mine"]
    assert ((here / "lib.so").readlink().name, (here / "file").stat().st_mode & 0o100) == ("lib.so.1", 0o100)


@pytest.fixture
def pull(here, tmp_path):
    source = Destination("box", [sys.executable, *PYTHON_ARGUMENTS], str(tmp_path / "work"))

    def pull(**changes):
        results.pull(replace(source, **changes), here, ["out"], tmp_path, Operator())

    write(tmp_path / "work", {"out/a": "old"})
    pull()
    write(tmp_path / "work", {"out/a": "new" * 100_000})
    return pull


def test_an_edit_that_is_saved_during_the_pull_stays(here, pull, monkeypatch):
    receive = Channel.receive_stream
    monkeypatch.setattr(Channel, "receive_stream", lambda *a: (write(here, {"out/a": "mine"}), receive(*a)))
    with pytest.raises(results.EditsKeptError):
        pull()
    assert (here / "out/a").read_text() == "mine"


@pytest.mark.parametrize("fault", ["connection", "disk", "ctrl-c"])
def test_a_pull_that_is_cut_short_says_why_loses_nothing_and_can_be_repeated(here, pull, monkeypatch, fault):
    def fail(_, file):
        file.write(b"half")
        raise KeyboardInterrupt if fault == "ctrl-c" else OSError(errno.ENOSPC, "No space left on device")

    before, changes = contents(here), {}
    with monkeypatch.context() as patch:
        if fault == "connection":
            # dd closes the connection in the middle of the file.
            line = '{ "$@"; } | { dd bs=1 count=5000 status=none; }; exit 255'
            changes = {"command": ["sh", "-c", line, "-", sys.executable, *PYTHON_ARGUMENTS]}
        else:
            patch.setattr(Channel, "receive_stream", fail)
        said = {"connection": "connection to box was lost", "disk": "is full", "ctrl-c": None}[fault]
        with pytest.raises(FleetError if said else KeyboardInterrupt, match=said):
            pull(**changes)
    assert contents(here) == before
    pull()
    assert (here / "out/a").read_text().startswith("new")


@pytest.fixture
def pair(tmp_path):
    made = Pair(tmp_path)
    commit(made.here, {"a.c": "a", "b.c": "b"})
    made.copy()
    made.pull = lambda *names, **how: results.pull(made.to, made.here, names, made.cache, Operator(), **how)
    return made


def test_a_result_that_is_refused_is_an_error_and_a_link_is_not(pair, tmp_path, caplog):
    write(pair.there, {"out/model": "only copy"})
    (pair.there / "out/up").symlink_to("../a.c")
    (pair.here / "out").symlink_to(pair.cache)
    for typed in ("out", "out/*.log"):
        with pytest.raises(FleetError, match="through a link"):
            results.pull_patterns(pair.here, [str(pair.here / typed)])
    with pytest.raises(FleetError, match="not copied") as error:
        pair.pull("out", has_failed=True)
    assert "`fleet cp box:work/out REAL_FOLDER`" in error.value.hint
    (pair.here / "out").unlink()
    caplog.clear()
    pair.pull("out")
    assert "out/up" in caplog.text


def test_a_pull_replaces_what_is_committed_and_not_what_is_staged(pair):
    write(pair.here, {"a.c": "staged"})
    git(pair.here, "add .")
    pair.copy()
    pair.pull("a.c")
    write(pair.there, {"a.c": "theirs", "b.c": "theirs"})
    with pytest.raises(results.EditsKeptError):
        pair.pull("*.c")
    assert [(pair.here / name).read_text() for name in ("a.c", "b.c")] == ["staged", "theirs"]


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_pulled_file_neither_blocks_a_copy_nor_replaces_a_newer_one(pair, is_recorded):
    write(pair.there, {"ck/last": "1"})
    pair.pull("ck/last")
    if is_recorded:
        pair.copy()
    write(pair.there, {"ck/last": "newer"})
    for overwrite in (False, True):
        write(pair.here, {"a.c": str(overwrite)})
        pair.copy(overwrite=overwrite)
        assert [(pair.there / name).read_text() for name in ("ck/last", "a.c")] == ["newer", str(overwrite)]
    write(pair.here, {"ck/last": "edited"})
    assert pair.refusal() == "ck/last."
    (pair.here / "ck/last").unlink()
    pair.copy()
    assert (pair.there / "ck/last").read_text() == "newer"
