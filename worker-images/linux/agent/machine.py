"""What the agent's handlers share: settings, the log, flags on the disk, and the machine's folders in S3."""

from __future__ import annotations

import json
import os
import subprocess
import time
from contextlib import suppress
from datetime import datetime
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError

import aws

JOB_USER = "fleet"
BUNDLE = Path(__file__).parents[1]
SETTINGS = json.loads((BUNDLE / "settings.json").read_text())
CI = SETTINGS["ci"] or {}
INSTANCE = os.environ["FLEET_INSTANCE"]
# Keyed by instance, so that state which came with an image is ignored.
STATE = Path("/var/lib/fleet/machines", INSTANCE)
# The bootstrap creates it after the self-test, at every boot.
READY = Path("/run/fleet/ready")
# The bootstrap's log, which `fleet logs` shows, and the sign that S3 lacks its latest lines.
LOG = Path("/var/log/fleet/log.txt")
LOG_UNSENT = Path("/run/fleet/log.unsent")
RESEND_SECONDS = 600
SPOT_NOTICE_SECONDS = 120


class Process(NamedTuple):
    id: int
    parent: int
    user: str
    name: str
    command: str


class Timer:
    def __init__(self, seconds: float, is_due: bool = True) -> None:
        self._seconds = seconds
        self._due = time.monotonic() + (0 if is_due else seconds)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def restart(self) -> None:
        self._due = time.monotonic() + self._seconds

    def take(self) -> bool:
        """Returns whether it is due, and restarts it if so."""
        if is_due := self.is_due():
            self.restart()
        return is_due


_BUCKET = os.environ["FLEET_REGION"], os.environ["FLEET_BUCKET"]
_last_logged: dict[str, str] = {}
_published: dict[str, tuple[str, Timer]] = {}
_unsaved: dict[str, str] = {}
_unlogged: list[str] = []
_spot_deadline: float | None = None
# Several duties ask in one round.
_spot_poll = Timer(0.5)


def log(text: str) -> None:
    with suppress(OSError):  # a full disk
        os.write(1, _log_line(text).encode(errors="replace"))


def log_to_bucket(text: str) -> None:
    """Adds the text to the log that `fleet logs` shows."""
    try:
        with LOG.open("a", errors="replace") as file:
            file.write(_log_line(text))
    except OSError:
        _unlogged.append(_log_line(text))
    write(LOG_UNSENT, "")


def read_log() -> str:
    """The log that `fleet logs` shows, with the lines that a full disk had no room for."""
    return (LOG.read_text(errors="replace") if LOG.exists() else "") + "".join(_unlogged)


def _log_line(text: str) -> str:
    return f"{time.strftime('[%F %T]')} {text}\n"


def log_once(subject: str, text: str) -> None:
    """Logs the text unless it repeats the last one on this subject, so that polling does not fill the log."""
    if _last_logged.get(subject) != text:
        _last_logged[subject] = text
        log(f"{subject}: {text}")


def run(*command: str, seconds: int = 120) -> str:
    """Runs a command and returns its output. A failure raises with the last line of its stderr."""
    result = subprocess.run(command, capture_output=True, errors="replace", timeout=seconds)
    if result.returncode:
        lines = result.stderr.strip().splitlines()
        raise RuntimeError(lines[-1] if lines else f"{command[0]} failed with exit code {result.returncode}")
    return result.stdout


def write(file: Path, text: str) -> bool:
    """Replaces the file atomically, and returns whether its content changed."""
    if file.exists() and file.read_bytes() == text.encode():
        return False
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = file.with_name(f".{file.name}.next")
    with temporary.open("wb") as stream:
        stream.write(text.encode())
        stream.flush()
        os.fsync(stream)
    temporary.replace(file)
    return True


def write_state(name: str, text: str) -> None:
    """Writes a file of the agent's state to the disk, where it survives a power cut."""
    if write(STATE / name, text):
        run("sync", str(STATE))
    _unsaved.pop(name, None)


def save_state(name: str, text: str) -> None:
    """Like `write_state`, but keeps the text in memory if the disk is full, so that it can still be reported."""
    try:
        write_state(name, text)
    except (OSError, RuntimeError) as error:
        _unsaved[name] = text
        log_once(f"{name} is kept in memory", str(error))


def read_state(name: str) -> str | None:
    if name in _unsaved:
        return _unsaved[name]
    return (STATE / name).read_text() if (STATE / name).exists() else None


def set_flag(name: str) -> None:
    save_state(name, "")


def has_flag(name: str) -> bool:
    return read_state(name) is not None


def all_processes() -> list[Process]:
    found = []
    for line in run("ps", "-eww", "-o", "user:32=,pid=,ppid=,stat=,comm:16=,args=").splitlines():
        user, process, parent, state, *words = line.split()
        if words and not state.startswith("Z"):
            found.append(Process(int(process), int(parent), user, words[0], " ".join(words[1:])))
    return found


def spot_deadline() -> float | None:
    """When AWS takes this machine back, in Unix seconds. None until it has given notice."""
    global _spot_deadline
    if _spot_deadline is None and _spot_poll.take():
        try:
            notice = aws.metadata("spot/instance-action")
        except (OSError, HTTPException):  # 404 until there is one
            return None
        try:
            _spot_deadline = datetime.strptime(json.loads(notice)["time"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
        except (ValueError, KeyError, TypeError):
            _spot_deadline = time.time() + SPOT_NOTICE_SECONDS
    return _spot_deadline


def read_object(key: str) -> str | None:
    """Reads an object of the fleet's bucket. None if it is missing, which S3 can answer with 403."""
    try:
        with aws.s3("GET", *_BUCKET, key) as response:
            return response.read().decode(errors="replace")
    except HTTPError as error:
        if error.code in (403, 404):
            return None
        raise


def read_inbox(name: str) -> str | None:
    """Reads a file of the inbox. None if it is missing or S3 fails: either way there is nothing to act on."""
    try:
        return read_object(f"{os.environ['FLEET_INBOX']}/{name}")
    except (OSError, HTTPException) as error:
        log_once(f"Nothing read from inbox/{name}", str(error))
        return None


def upload(name: str, text: str) -> None:
    aws.s3("PUT", *_BUCKET, f"{os.environ['FLEET_REPORTS']}/{name}", text.encode()).close()


def publish_change(name: str, text: str) -> None:
    """Uploads a report, unless S3 was given this text within RESEND_SECONDS."""
    sent, resend = _published.get(name, (None, None))
    if sent != text or not resend or resend.is_due():
        # A put that fails may have landed all the same.
        _published.pop(name, None)
        upload(name, text)
        _published[name] = text, Timer(RESEND_SECONDS, is_due=False)
