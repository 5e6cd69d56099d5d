"""A host's programs as real Windows Python, which here is both ends. test_wine.py runs these under Wine."""

import io
import subprocess
import sys
from pathlib import Path

import pytest

from agent.activity import is_in_use
from agent.os import windows_api
from provisioner.hosts import remote
from provisioner.hosts.following import detach, follow
from provisioner.hosts.mirror import results
from provisioner.hosts.mirror.program import Destination
from provisioner.hosts.mirror.send import Copied, mirror
from provisioner.hosts.mirror.transfer import Taker
from provisioner.hosts.mirror.tree import CopyOptions, Tree
from provisioner.hosts.mirror.wire import PYTHON_ARGUMENTS
from tests.workers.windows.wine.world import SCRIPTS


class Quiet:
    note = warn = staticmethod(print)


@pytest.fixture
def host(tmp_path):
    return Destination("box", [sys.executable, *PYTHON_ARGUMENTS], str(tmp_path / "work"), is_windows=True)


def test_a_copy_a_detached_command_and_its_results(host, tmp_path):
    (here := tmp_path / "here").mkdir()
    for text, copied in (("first", Copied(1, 0)), ("second\n", Copied(1, 0)), ("second\n", Copied(0, 0))):
        (here / "a.txt").write_bytes(text.encode())
        assert mirror(Tree.around(here, CopyOptions(history=False)), host, tmp_path, print) == copied

    line = f'cd /d "{host.folder}" && mkdir out && copy /b a.txt out\\b.txt >nul && echo made&& exit 7'
    assert detach(host, line) == 1
    assert (follow(host, None, output := io.BytesIO()), output.getvalue()) == (7, b"made\r\n")

    results.pull(host, here, ["out"], tmp_path, Quiet)
    assert (here / "out/b.txt").read_bytes() == b"second\n"
    (here / "out/b.txt").write_text("mine")
    with pytest.raises(results.EditsKeptError):
        results.fetch(host, rf"{host.folder}\OUT\b.txt", str(here / "out"), tmp_path, Quiet, overwrite=False)
    results.send(host, here / "out", rf"{host.folder}\sent", Quiet, overwrite=False)
    assert Path(host.folder, "sent/b.txt").read_text() == "mine"


def test_a_detached_command_counts_as_use_until_it_is_killed(host):
    sleeper = remote.shell_line([sys.executable, "-c", "import time; time.sleep(600)"], windows=True)
    before = {each.id for each in windows_api.processes("fleet")}
    detach(host, sleeper)
    assert is_in_use([each for each in windows_api.processes("fleet") if each.id not in before])
    assert follow(host, None, io.BytesIO(), kill=True)


@pytest.mark.parametrize(
    "name", [r"..\up", "C:/a", "C:a", "a:stream", "nul", "a/COM1.txt", ".git./config", "GIT~1/config"]
)
def test_a_name_that_windows_would_take_for_another_is_refused(tmp_path, name):
    assert Taker(tmp_path, tmp_path / "record")._place(name, ["."]) is None


def test_a_warning_reaches_another_processs_console():
    read_screen = """
import _winapi, ctypes, sys
print(flush=True); sys.stdin.readline()
text = ctypes.create_unicode_buffer(2000)
handle = ctypes.c_void_p(_winapi.CreateFile("CONOUT$", 0xC0000000, 3, 0, _winapi.OPEN_EXISTING, 0, 0))
ctypes.WinDLL("kernel32").ReadConsoleOutputCharacterW(handle, text, 1999, 0, ctypes.byref(ctypes.c_uint32()))
print(text.value)
"""
    hidden = {"creationflags": subprocess.CREATE_NO_WINDOW, "text": True}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", read_screen], **pipes, **hidden) as session:
        session.stdout.readline()
        script, twice = SCRIPTS.parent / "agent/os/windows_consoles.py", [str(session.pid)] * 2
        subprocess.run([sys.executable, "-I", script, "It stops soon.", *twice], check=True, **hidden)
        assert session.communicate("\n")[0].count("It stops soon.") == 1
