"""Waits until nothing holds the given locks: wait_for_locks.py SECONDS FILE...

A FILE that ends in .pid is dnf's kind of lock, which names its holder. Any other is locked with fcntl.
"""

import fcntl
import sys
import time
from pathlib import Path


def is_held(lock: Path) -> bool:
    try:
        if lock.suffix == ".pid":
            return Path(f"/proc/{int(lock.read_text())}").exists()
        with lock.open("r+") as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    # To save space, an image may come without the folder of its package lists.
    except (FileNotFoundError, ValueError):
        return False
    except BlockingIOError:
        return True
    return False


seconds, *locks = sys.argv[1:]
deadline = time.monotonic() + int(seconds)
for lock in filter(is_held, map(Path, locks)):
    print(f"Waiting for another program to release {lock}", flush=True)
    while is_held(lock):
        if time.monotonic() > deadline:
            sys.exit(f"{lock} is still held after {seconds} s")
        time.sleep(1)
