"""The real ssh reads what `connect` gives it. `ssh -G` prints its configuration and connects to nothing."""

import subprocess
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from provisioner.hosts import ssh


@pytest.mark.parametrize(
    "name", ["plain", "a b", "${x}", "${HOME}", "100%d", 'q"uote', "tab\there", "Zürich"]
)
def test_ssh_finds_the_keys_whatever_the_checkout_is_called(name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    folder = tmp_path / name
    folder.mkdir()

    def host_answers(_, place):
        if place["Key"] == "host_key.pub":
            return b"ssh-ed25519 HOSTKEY"
        return next(tmp_path.rglob("id_ed25519.pub")).read_bytes()

    monkeypatch.setattr(ssh, "read_tail", host_answers)
    group = SimpleNamespace(place=lambda *parts: {"Key": parts[-1]})
    host = SimpleNamespace(
        id="i-0123456789abcdef0",
        name="box",
        instance=SimpleNamespace(tags={}),
        expires=datetime.now(UTC),
        can_stop=True,
    )
    connection = ssh.connect(
        SimpleNamespace(s3=None), group, host, folder, [str(folder / "python"), "tunnel"]
    )

    (tmp_path / "config").write_text(connection.config_entry())
    for arguments in (connection.command()[1:], ["-F", tmp_path / "config", "box"]):
        done = subprocess.run(["ssh", "-G", *arguments], capture_output=True, text=True, check=True)
        read = dict(line.split(" ", 1) for line in done.stdout.splitlines())
        known_hosts = Path(read["userknownhostsfile"])
        assert known_hosts.read_text() == "i-0123456789abcdef0 ssh-ed25519 HOSTKEY\n"
        # ssh expands this path only when it connects.
        assert Path(read["identityfile"].replace("%%", "%")) == known_hosts.with_name("id_ed25519")
