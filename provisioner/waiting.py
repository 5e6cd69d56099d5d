"""The one way to wait for something that has to be asked about again and again."""

import itertools
import math
import time
from collections.abc import Callable, Iterator


def polls(every: float, timeout: float = math.inf) -> Iterator[int]:
    """Yields 0 at once, and the next number after each pause. Its last is the first to come after `timeout`."""
    deadline = time.monotonic() + timeout
    for number in itertools.count():
        is_last = time.monotonic() >= deadline
        yield number
        if is_last:
            return
        time.sleep(every)


def wait_until(condition: Callable[[], object], every: float, timeout: float = math.inf) -> bool:
    """Returns whether `condition` came true in time."""
    return any(condition() for _ in polls(every, timeout))
