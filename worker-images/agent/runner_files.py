"""Downloads, verifies and unpacks a CI system's runner, ahead of its order where it can."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent.context import Context
from provisioner.contract import keys

PAUSES = (0, 1, 3, 9)


class Release(NamedTuple):
    url: str
    sha256: str


class RunnerFiles:
    def __init__(self, context: Context, title: str, program: str) -> None:
        self._context, self._machine, self._paths = context, context.machine, context.machine.paths
        self._title, self._program = title, program
        self._work: Future[None] | None = None
        self._ordered: Release | None = None

    def unpack_current(self, say: Callable[[str], None]) -> None:
        """Unpacks the runner that the bucket names as current. A failure costs only time."""
        try:
            if not self._is_unpacked(release := self._current_release()):
                self._unpack(release)
                say(f"{self._title} is unpacked: {release.url}")
        except Exception as error:
            say(f"{self._title} is not unpacked ahead of its order. {error}")

    def unpack_ahead(self) -> None:
        """Does that once, beside the agent."""
        context = self._context
        self._work = self._work or context.clock.in_background(
            lambda: self.unpack_current(context.log.to_bucket)
        )

    def prepare(self, release: Release) -> bool:
        """Returns whether this runner is unpacked, and otherwise sets about it. Raises if that has failed."""
        if self._work and not self._work.done():
            return False
        if self._work and self._ordered == release:
            self._work.result()
        if self._is_unpacked(release):
            return True
        self._ordered, self._work = release, self._context.clock.in_background(lambda: self._unpack(release))
        return False

    def move_into_place(self) -> None:
        self._paths.unpacked_sha256.unlink()
        self._machine.move_runner()

    def _is_unpacked(self, release: Release) -> bool:
        record = self._paths.unpacked_sha256
        return record.exists() and record.read_text().lower() == release.sha256

    def _current_release(self) -> Release:
        key = keys.runner_release(self._machine.system, self._machine.settings["arch"])
        if (text := self._context.mailbox.read_object(key)) is None:
            raise LookupError(f"The bucket has no {key}.")
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            fields = json.loads(text)
            return Release(fields["url"].strip(), fields["sha256"].lower())
        raise ValueError(f"{key} is not JSON with a url and a sha256.")

    def _unpack(self, release: Release) -> None:
        archive = self._paths.unpacked_runner.with_name("runner.download")
        self._paths.unpacked_sha256.unlink(missing_ok=True)
        try:
            self._fetch(release, archive)
            self._machine.extract_runner(archive)
        finally:
            with suppress(OSError):  # a virus scanner may still hold it
                archive.unlink()
        if not (self._paths.unpacked_runner / self._program).exists():
            raise LookupError(f"{release.url} holds no {self._program}.")
        self._machine.write(self._paths.unpacked_sha256, release.sha256)

    def _fetch(self, release: Release, archive: Path) -> None:
        try:
            with (
                self._context.bucket.get(keys.runner_archive(release.sha256)) as copy,
                archive.open("wb") as file,
            ):
                shutil.copyfileobj(copy, file)
            return _verify(archive, release.sha256)
        except Exception as error:
            self._context.log.write(f"The bucket has no good copy of the runner: {error}")
        mirror = self._machine.settings["mirror"]
        url = f"{mirror.rstrip('/')}/{release.url.removeprefix('https://')}" if mirror else release.url
        for pause in PAUSES:
            self._context.clock.sleep(pause)
            try:
                self._machine.download(url, archive)
                return _verify(archive, release.sha256)
            except Exception as error:
                self._context.log.write(f"No good copy came of {release.url}: {error}")
        raise LookupError(f"Could not get a verified copy of {release.url}")


def _verify(file: Path, sha256: str) -> None:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(2**20):
            digest.update(block)
    if digest.hexdigest() != sha256:
        raise ValueError(f"Wrong SHA-256: expected {sha256}, got {digest.hexdigest()}")
