"""What each program on a host starts with. Like them, it has only Python 3.9's standard library."""

from __future__ import annotations

import errno
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .wire import GREETING, Channel


def state_folder(folder: str) -> Path:
    """Beside the tree's copy."""
    root = Path(folder).absolute()
    return root.with_name(f".{root.name}.fleet")


@contextmanager
def serving(folder: str) -> Iterator[Channel]:
    gc.disable()  # A large tree makes many objects, and no garbage.
    state = state_folder(folder)
    # A full disk must not keep anyone from fetching their results.
    with suppress(OSError):
        state.mkdir(parents=True, exist_ok=True)
        # The agent counts this as use of the host.
        (state / "used").touch()
    try:
        sys.stdout.buffer.write(b"\n" + GREETING)
        sys.stdout.buffer.flush()
        yield Channel(sys.stdin.buffer, sys.stdout.buffer)
    except (EOFError, BrokenPipeError):
        os._exit(1)  # The other end has stopped, and says why.
    except OSError as error:
        if error.errno == errno.ENOSPC:
            sys.exit(errno.ENOSPC)
        sys.exit(f"{error.filename2 or error.filename or folder}: {error.strerror}")


def lock(path: Path, *, wait: bool = True) -> int:
    """Gives a descriptor, with which or with the process the lock ends. Raises OSError if it is taken."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
