"""Our own share of a job's wait, from the signed webhook to the runner's start, beside the released commit's."""

import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path

from tests.bench.function import TICK_SECONDS
from tests.bench.live_fleet import POOL, LiveFleet
from tests.bench.measure import head, row
from tests.bench.releases import RELEASED, TODAY, released_product, todays_product
from tests.bench.runner_archive import runner_archive
from tests.workers.linux.image import install_host_tools

SAMPLES = 5
TARGET_SECONDS, TARGET_SHARE = 10, 0.2
PATIENCE_SECONDS = 300
# cloud-init runs this just before the user data. With a log there, some of our work would have gone uncounted.
BEFORE_USER_DATA = "#!/bin/sh\ntest -e /var/log/fleet/log.txt || touch /srv/ci/user-data\n"
MILESTONES = ("/srv/ci/user-data", "/run/fleet/ready", "/srv/ci/listeners")


@dataclass(frozen=True)
class Wait:
    webhook_to_launch: float
    user_data_to_ready: float
    ready_to_runner: float
    launch_to_user_data: float  # EC2's and the OS's, so not ours

    @property
    def ours(self):
        return self.webhook_to_launch + self.user_data_to_ready + self.ready_to_runner


def measure(*_):
    if os.geteuid() != 0:
        sys.exit(
            "The wait is measured on throwaway machines, which needs root. As root: make bench ONLY=wait"
        )
    install_host_tools()
    # A short path, for gpg's sockets.
    with tempfile.TemporaryDirectory(prefix="fleet-") as name, ExitStack() as cleanup:
        folder = Path(name)
        products = {RELEASED: released_product(folder / "old"), TODAY: todays_product(folder / "new")}
        archive = runner_archive()
        fleets = {each: cleanup.enter_context(LiveFleet(folder / each, archive)) for each in products}
        with ThreadPoolExecutor() as threads:
            list(threads.map(LiveFleet.prepare, fleets.values(), products.values()))
        _print_table(_take_turns(fleets))
    print(f"\nThe runner's archive has {archive.stat().st_size / 1e6:.0f} MB.")


def _take_turns(fleets):
    """One job at a time. Each release's jobs arrive at evenly spaced seconds of its schedule's minute."""
    waits = {name: [] for name in fleets}
    for fleet in fleets.values():
        # A fleet at rest has a warm process, from its last tick.
        fleet.function.invoke({})
    due = [(name, (number + 0.5) * TICK_SECONDS / SAMPLES) for name in fleets for number in range(SAMPLES)]
    while due:
        pause, name, second = min((fleets[name].function.until(second), name, second) for name, second in due)
        due.remove((name, second))
        time.sleep(pause)
        waits[name].append(wait := one_job(fleets[name]))
        parts = " + ".join(f"{seconds:.1f}" for seconds in astuple(wait)[:3])
        print(
            f"{name}, {second:.0f} s after a tick: {parts} s, load {os.getloadavg()[0]:.1f}", file=sys.stderr
        )
    return waits


def one_job(fleet):
    assert fleet.group().instances == [], "The pool is not at zero."
    job = fleet.github.queue("self-hosted", POOL)
    sent = time.time()
    fleet.announce(job)
    launched = _when(lambda: fleet.group().instances, fleet.function.log.read_text)
    (id,) = fleet.group().instances
    with fleet.machine(id) as worker:
        worker.write("/var/lib/cloud/scripts/per-instance/note-the-time", BEFORE_USER_DATA, 0o755)
        worker.power_on()
        listeners = worker.path("/srv/ci/listeners")
        _when(
            lambda: listeners.exists() and listeners.read_text(),
            lambda: worker.log() + fleet.function.log.read_text(),
        )
        began, ready, started = map(float, worker.run(f"stat -c %.3Y {' '.join(MILESTONES)}").split())
        assert fleet.start_job(worker) == job
        fleet.finish_job(worker, job)
    assert fleet.function.errors == [], fleet.function.errors
    return Wait(launched - sent, ready - began, started - ready, began - launched)


def _when(condition, read_log):
    deadline = time.time() + PATIENCE_SECONDS
    while not condition():
        assert time.time() < deadline, f"Waited in vain.\n{read_log()[-3000:]}"
        time.sleep(0.1)
    return time.time()


def _print_table(waits):
    head(
        f"Median of {SAMPLES}, and range",
        "Webhook to launch",
        "User data to ready",
        "Ready to runner",
        f"Our share (target: {TARGET_SECONDS} s)",
        f"Of {RELEASED}'s (target: {TARGET_SHARE})",
        "Left out: launch to user data",
    )
    ours = {name: [wait.ours for wait in each] for name, each in waits.items()}
    for name, each in waits.items():
        *counted, left_out = map(_spread, zip(*map(astuple, each), strict=True))
        share = statistics.median(ours[name]) / statistics.median(ours[RELEASED])
        row(name, *counted, _spread(ours[name]), f"{share:.2f}", left_out)


def _spread(seconds):
    return f"{statistics.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})"
