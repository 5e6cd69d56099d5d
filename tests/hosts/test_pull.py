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
from tests.hosts.test_mirror import contents, write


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
