"""Unpacks GitHub's runner, ahead of its order where it can. A builder runs this file as it seals its disk."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from machine import BUNDLE, JOB_USER, SETTINGS, log_to_bucket, read_object, run, write

FOLDER = Path(f"/home/{JOB_USER}/runner")
# Outside the home folder, which the bootstrap may be copying to the instance store. No runner ever ran here.
_UNPACKED = Path("/opt/fleet/runner")
_UNPACKED_SHA256 = Path("/opt/fleet/runner.sha256")
_RELEASE_KEY = f"runner/linux-{SETTINGS['arch']}.json"
_LIMIT_SECONDS = 600


class Release(NamedTuple):
    url: str
    sha256: str


class Unpacking:
    """A run of get-runner.sh, beside which the agent goes on."""

    def __init__(self, release: Release, is_ordered: bool) -> None:
        self.release, self.is_ordered = release, is_ordered
        _UNPACKED_SHA256.unlink(missing_ok=True)
        self._errors = tempfile.TemporaryFile("w+", errors="replace", dir="/run")  # noqa: SIM115
        limit = ["timeout", "--verbose", str(_LIMIT_SECONDS)]
        script = ["bash", f"{BUNDLE}/agent/get-runner.sh", *release, str(_UNPACKED)]
        self._process = subprocess.Popen([*limit, *script], stderr=self._errors, start_new_session=True)

    def has_ended(self, patience: float | None) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        return self._process.returncode is not None

    def finish(self) -> None:
        """Records the runner as unpacked, or raises with the reason why it is not."""
        if self._process.returncode:
            self._errors.seek(0)
            lines = self._errors.read().strip().splitlines()
            raise RuntimeError(lines[-1] if lines else f"Could not unpack {self.release.url}")
        write(_UNPACKED_SHA256, self.release.sha256)

    def cancel(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


_unpacking: Unpacking | None = None
_has_looked_ahead = False


def _is_unpacked(release: Release) -> bool:
    return _UNPACKED_SHA256.exists() and _UNPACKED_SHA256.read_text() == release.sha256


def _current_release() -> Release:
    if (text := read_object(_RELEASE_KEY)) is None:
        raise LookupError(f"The bucket has no {_RELEASE_KEY}.")
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        fields = json.loads(text)
        return Release(fields["url"].strip(), fields["sha256"].lower())
    raise ValueError(f"{_RELEASE_KEY} is not JSON with a url and a sha256.")


def unpack_ahead(patience: float | None = 0) -> None:
    """Unpacks the runner that the bucket names as current, once. A failure costs only time."""
    global _unpacking, _has_looked_ahead
    try:
        if not _has_looked_ahead:
            _has_looked_ahead = True
            if not _is_unpacked(release := _current_release()):
                _unpacking = Unpacking(release, is_ordered=False)
        if _unpacking and not _unpacking.is_ordered and _unpacking.has_ended(patience):
            ended, _unpacking = _unpacking, None
            ended.finish()
            log_to_bucket(f"GitHub's runner is unpacked: {ended.release.url}")
    except Exception as error:
        log_to_bucket(f"GitHub's runner is not unpacked ahead of its order. {error}")


def unpack(release: Release) -> bool:
    """Works for up to a second towards having this runner unpacked, and returns whether it is."""
    global _unpacking, _has_looked_ahead
    _has_looked_ahead = True
    if _unpacking and _unpacking.release.sha256 != release.sha256:
        _unpacking.cancel()
        _unpacking = None
    if _is_unpacked(release):
        return True
    _unpacking = _unpacking or Unpacking(release, is_ordered=True)
    if not _unpacking.has_ended(patience=1):
        return False
    if not _unpacking.is_ordered:
        # If that attempt has failed, the order gets one of its own.
        unpack_ahead()
        return _is_unpacked(release)
    ended, _unpacking = _unpacking, None
    ended.finish()
    return True


def move_into_place() -> None:
    """Moves the unpacked runner to the home folder, since it keeps the job's files below its own."""
    _UNPACKED_SHA256.unlink()
    run("rm", "-rf", str(FOLDER))
    if FOLDER.parent.stat().st_dev == _UNPACKED.stat().st_dev:
        _UNPACKED.rename(FOLDER)
        return
    # The home folder is on the instance store. Most of the runner is the Node releases in externals/, and a
    # volume that is still loading from its snapshot would take long to give them.
    FOLDER.mkdir()
    shutil.chown(FOLDER, JOB_USER, JOB_USER)
    small = [str(entry) for entry in _UNPACKED.iterdir() if entry.name != "externals"]
    run("cp", "--archive", *small, str(FOLDER))
    (FOLDER / "externals").symlink_to(_UNPACKED / "externals")


if __name__ == "__main__":
    unpack_ahead(patience=None)
