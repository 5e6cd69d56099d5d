"""The real ssh reads the entries through a ~/.ssh/config of the test's own."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from provisioner.hosts import ssh_entries
from provisioner.hosts.connection import Connection
from provisioner.ops.host_entries import HostEntries
from provisioner.ops.operator import Operator

OWN = b"# caf\xe9\nUser me\n\nHost work\n  HostName work.example"


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "my state [1]"))
    (tmp_path / ".ssh").mkdir()
    (tmp_path / "dotfile").write_bytes(OWN)
    (tmp_path / "dotfile").chmod(0o640)
    (tmp_path / ".ssh/config").symlink_to(tmp_path / "dotfile")
    return tmp_path / ".ssh/config"


def connection(name, id):
    return Connection(name, {"HostName": id, "User": "fleet"})


def resolved(config, name):
    done = subprocess.run(["ssh", "-G", "-F", config, name], capture_output=True, text=True, check=True)
    read = dict(line.split(" ", 1) for line in done.stdout.splitlines())
    return f"{read['user']}@{read['hostname']}"


def offer(tmp_path, answer):
    """Gives the questions that were asked."""
    asked, operator = [], Operator(agreed=True)
    operator.ask = lambda question: asked.append(question) or answer
    account, spec = SimpleNamespace(sandbox_folder=tmp_path), SimpleNamespace(name="ci", region="us-east-1")
    HostEntries(tmp_path / "fleet.yaml", spec, account).offer(connection("box", "i-1"), operator)
    return asked


def test_a_yes_adds_one_line_and_changes_nothing_else(config, tmp_path):
    assert [len(offer(tmp_path, answer)) for answer in (None, True, True)] == [1, 1, 0]
    assert config.read_bytes() == f"{ssh_entries.include_line()}\n\n".encode() + OWN
    assert (config.is_symlink(), config.stat().st_mode & 0o777) == (True, 0o640)
    assert [resolved(config, name) for name in ("box", "work", "x")] == [
        "fleet@i-1",
        "me@work.example",
        "me@x",
    ]


def test_a_no_is_remembered(config, tmp_path):
    assert [len(offer(tmp_path, answer)) for answer in (False, True)] == [1, 0]
    assert config.read_bytes() == OWN


def test_a_read_only_file_is_left_and_a_missing_one_is_made(config, tmp_path, caplog):
    config.chmod(0o444)
    offer(tmp_path, True)
    assert (config.read_bytes(), "read-only" in caplog.text) == (OWN, True)
    shutil.rmtree(config.parent)
    ssh_entries.include()
    assert (resolved(config, "box"), config.stat().st_mode & 0o777) == ("fleet@i-1", 0o600)


def test_fleets_and_checkouts_share_the_file_and_take_no_name_that_is_in_use(config, tmp_path):
    (other := tmp_path / "other checkout").mkdir()
    hosts = [
        ("a", "box", tmp_path),
        ("b", "box", other),
        ("a", "Work", tmp_path),
        ("a", "github.com", tmp_path),
    ]
    names = [
        ssh_entries.add(fleet, fleet, connection(name, f"i-{number}"), checkout)
        for number, (fleet, name, checkout) in enumerate(hosts)
    ]
    assert names == ["box", "box.b.fleet", "Work.a.fleet", "github.com.a.fleet"]
    ssh_entries.include()
    assert [resolved(config, name) for name in ("box", "box.b.fleet")] == ["fleet@i-0", "fleet@i-1"]
    ssh_entries.keep_only("a", ["i-2"])
    assert [resolved(config, name) for name in ("box", "i-0")] == ["fleet@i-1", "me@i-0"]
    other.rmdir()
    ssh_entries.keep_only("a", ["i-2"])
    assert resolved(config, "box") == "me@box"


def test_names_in_included_files_and_patterns_stay_the_users(config, tmp_path):
    config.write_text('Include "my hosts/*" ~/more # Host note\nHost *\nHost dev* !devbox # note\n')
    (config.parent / "my hosts").mkdir()
    (config.parent / "my hosts/a").write_text("Include config\nhost=Lab\n")
    (tmp_path / "more").write_text("Host gpu?\n")
    ssh_entries.include()
    names = ["note", "devbox", "dev1", "lab", "gpu1"]
    for _ in range(2):  # The second time, fleet's own file has them.
        given = [ssh_entries.add("a", "a", connection(name, f"i-{name}"), tmp_path) for name in names]
        assert given == ["note", "devbox", "i-dev1", "lab.a.fleet", "gpu1.a.fleet"]
