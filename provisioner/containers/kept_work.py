"""The volumes in which `fleet try` keeps its copy of the tree, and so the build folder, between runs."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from provisioner.containers.cache import StepCache
from provisioner.containers.engine import Engine
from provisioner.containers.job import WORK_FOLDERS

_PREFIX = "fleet-try-work-"


@contextmanager
def kept_work(
    cache: StepCache, owner: str, root: Path, toolchain: str, *, fresh: bool
) -> Iterator[list[str]]:
    """Gives the flags that mount them, or none while another try has them.

    Another toolchain starts afresh, since a build system remembers the compilers that it found.
    """
    family = f"{_PREFIX}{hashlib.sha256(owner.encode() + os.fsencode(root)).hexdigest()[:16]}-"
    lock = FileLock(cache.folder / f"{family}lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield []
        return
    try:
        volumes = {f"{family}{toolchain[:12]}-{index}": folder for index, folder in enumerate(WORK_FOLDERS)}
        remove_kept_work(cache.engine, family, but=() if fresh else tuple(volumes))
        yield [f"--volume={name}:{folder}" for name, folder in volumes.items()]
    finally:
        lock.release()


def remove_kept_work(engine: Engine, prefix: str = _PREFIX, but: tuple[str, ...] = ()) -> None:
    """Never by force, so one that a container uses stays."""
    listed = engine.call("volume", "ls", "--quiet").split()
    if volumes := [name for name in listed if name.startswith(prefix) and name not in but]:
        engine.attempt("volume", "rm", *volumes)
