"""Records what a release's workers write: its bootstraps in throwaway roots, and its agent in process.

It needs root. See record.py for how to run it.
"""

import json
import tempfile
from pathlib import Path

from provisioner.contract import keys
from tests.agent.fake_world import FakeLinux, FakeWindows
from tests.agent.rig import Rig
from tests.compat.release import LATEST
from tests.conftest import isolate_environment
from tests.workers.linux.driver import LinuxDriver
from tests.workers.linux.fleet import applied_fleet
from tests.workers.windows.machine import Machine
from tests.workers.windows.pools import SMALL_POOL, SMALL_SETUP, render


def linux_statuses(folder):
    with applied_fleet() as fleet, fleet.worker("plain", ci="github") as worker:
        driver = LinuxDriver(fleet, worker)

        def status(state):
            driver.wait_for(lambda: (found := driver.status()) and found.state == state)
            return driver.report(keys.STATUS)

        driver.boot_into_setup()
        yield status("booting")
        driver.steer_setup("fail")
        driver.restart()
        driver.finish_boot()
        yield status("failed")
        worker.path("/etc/steer/fail").unlink()
        driver.retry_boot()
        yield status("ready")


def windows_statuses(folder):
    machine = Machine.create(folder / "machine")
    user_data = render(SMALL_POOL, SMALL_SETUP).launch(machine)
    machine.line_up("hello", "do-nothing")
    machine.power_on(user_data)
    machine.power_on()
    return [event["status"] for event in machine.events("s3") if "status" in event]


def agent_reports(world, folder):
    def worker():
        return Rig(world(Path(tempfile.mkdtemp(dir=folder)))).launch("github")

    def job(state):
        rig.reach(state)
        return rig.report(keys.JOB)

    rig = worker()
    yield "job-waiting", job("waiting")
    yield "health-good", rig.report(keys.HEALTH)
    rig.send_order()
    yield "job-idle", job("idle")
    rig.start_job()
    yield "job-busy", job("busy")
    rig.finish_job()
    yield "job-done", job("done")

    rig = worker()
    rig.send_order(sha256="0" * 64)
    yield "job-error", job("done")

    rig = worker()
    rig.start_job()
    rig.give_spot_notice()
    yield "job-interrupted", job("busy")

    rig = worker()
    rig.start_job()
    with rig.full_work_disk():
        rig.checks(3)
        yield "health-fault", rig.report(keys.HEALTH)
        rig.finish_job()
        yield "job-fault", job("done")
        yield "health-left", rig.report(keys.HEALTH)


def reports(statuses, world):
    with tempfile.TemporaryDirectory(prefix="fleet-") as scratch:
        found = {f"status-{json.loads(text)['state']}": text for text in statuses(Path(scratch))}
        return found | dict(agent_reports(world, scratch))


if __name__ == "__main__":
    isolate_environment()
    for statuses, world in ((windows_statuses, FakeWindows), (linux_statuses, FakeLinux)):
        text = json.dumps(reports(statuses, world), indent=1)
        (LATEST.folder / f"reports-{world.system}.json").write_text(f"{text}\n")
