"""Runs commands that outlive their connection, and follows their output. It has only Python 3.9's standard library.

Each has a numbered folder, whose lock its supervisor holds. A free lock with no exit code means that the host stopped.
"""

from __future__ import annotations

import io
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .serving import lock, serving, state_folder
from .wire import PYTHON_ARGUMENTS, Channel, program_text

_POLL_SECONDS = 0.2
_CHUNK = 1 << 20
_POLLS_BEFORE_FORCE = 50


def main(folder: str) -> None:
    with serving(folder) as channel:
        order, runs = channel.receive(), state_folder(folder) / "runs"
        numbers = sorted(int(each.name) for each in runs.glob("[0-9]*"))
        if "start" in order:
            channel.send(_start(runs, max(numbers, default=0) + 1, order["start"]))
            return
        number = order["follow"] or max(numbers, default=0)
        channel.send({"number": number, "numbers": numbers})
        if number in numbers:
            if order["kill"]:
                (runs / f"{number}/kill").touch()
            _follow(runs / str(number), channel)


def _start(runs: Path, number: int, line: str) -> int:
    run = runs / str(number)
    try:
        run.mkdir(parents=True)
    except FileExistsError:
        return _start(runs, number + 1, line)
    (run / "command").write_text(line, "utf-8")
    # Now, since a command that fills the disk would leave no room for it.
    (run / "exit").write_bytes(b" " * 16)
    if sys.platform == "win32":
        # sshd ends all that is left in the session's job object.
        flags = subprocess.CREATE_BREAKAWAY_FROM_JOB | subprocess.CREATE_NO_WINDOW
    else:
        flags = 0
    with (run / "output").open("ab") as output:
        supervisor = subprocess.Popen(
            [sys.executable, *PYTHON_ARGUMENTS],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            start_new_session=True,
            creationflags=flags,
        )
    assert supervisor.stdin
    assert supervisor.stdout
    supervisor.stdin.write(program_text(vars(sys.modules["mirror"])["sources"], "supervise", str(run)))
    supervisor.stdin.close()
    if not supervisor.stdout.readline():
        sys.exit((run / "output").read_text(errors="replace"))
    return number


def supervise(folder: str) -> None:
    run = Path(folder)
    lock(run / "lock")
    end_job = _own_job()
    command = subprocess.Popen(
        (run / "command").read_text("utf-8"),
        shell=True,
        executable=None if sys.platform == "win32" else os.environ.get("SHELL", "/bin/bash"),
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        # Or Python would show nothing until it has a buffer's worth.
        env={"PYTHONUNBUFFERED": "1", **os.environ},
        start_new_session=True,
    )
    print("started", flush=True)
    signals = [signal.SIGTERM, *[0] * _POLLS_BEFORE_FORCE]
    while command.poll() is None:
        time.sleep(_POLL_SECONDS)
        if not (run / "kill").exists():
            continue
        if sys.platform == "win32":
            _note_exit(run, 128 + signal.SIGTERM)
            end_job()
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(command.pid, signals.pop(0) if signals else signal.SIGKILL)
    _note_exit(run, command.returncode if command.returncode >= 0 else 128 - command.returncode)


def _note_exit(run: Path, code: int) -> None:
    with (run / "exit").open("r+b") as file:
        file.write(b"%d" % code)


def _own_job() -> Callable[[], object]:
    """Windows has no process groups. Gives the function that ends this process and all that it starts from now on."""
    if sys.platform != "win32":
        return lambda: None
    import ctypes

    kernel = ctypes.WinDLL("kernel32")
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
    kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))  # this process
    return lambda: kernel.TerminateJobObject(job, 1)


def _is_running(run: Path) -> bool:
    try:
        os.close(lock(run / "lock", wait=False))
    except OSError:
        return True
    return False


def _follow(run: Path, channel: Channel) -> None:
    """It writes even when there is no output, and so notices a connection that has gone."""
    with (run / "output").open("rb") as output:
        while True:
            is_running = _is_running(run)
            chunk = output.read(_CHUNK)
            if not (chunk or is_running):
                break
            channel.send({})
            channel.send_stream(io.BytesIO(chunk))
            time.sleep(0 if chunk else _POLL_SECONDS)
    code = (run / "exit").read_text().strip()
    channel.send({"exit": int(code) if code else None})
