"""A machine that stays on while the test talks to it."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.workers.windows.machine import PATIENCE, Machine

HOUR = 3600


def with_purpose(user_data: str, purpose: str, seconds: int = HOUR) -> str:
    """As `fleet up` and `fleet bake` do."""
    assert user_data.count("fleet-purpose:worker:0") == 1
    return user_data.replace(
        "fleet-purpose:worker:0", f"fleet-purpose:{purpose}:{int(time.time()) + seconds}"
    )


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE / 2
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.3)


def wait_for_polls(machine: Machine, name: str) -> None:
    """Returns once the agent has gone through at least one whole round, in which it asks for this."""

    def count() -> int:
        return sum(event["Key"].endswith(f"/{name}") for event in machine.events("s3"))

    target = count() + 3
    wait_until(lambda: count() >= target)


def is_off(machine: Machine) -> bool:
    return machine.read("machine")["off"]


def state_of(machine: Machine) -> str | None:
    return machine.report("status.json") and machine.status["state"]


@contextmanager
def running(machine: Machine, user_data: str | None = None) -> Iterator[None]:
    """Leaving the block pulls the plug."""
    plug = machine.world / "unplugged"
    plug.unlink(missing_ok=True)
    (machine.world / "attended").touch()
    with ThreadPoolExecutor(1) as pool:
        boots = pool.submit(machine.power_on, user_data)
        try:
            yield
        finally:
            plug.touch()
            boots.result()
    plug.unlink()
    (machine.world / "attended").unlink()
