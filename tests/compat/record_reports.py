"""Records what a release's workers write, by booting them in that release's own throwaway roots.

It needs root. See record.py for how to run it.
"""

import json
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from provisioner.contract import keys
from tests.compat.release import LATEST
from tests.conftest import isolate_environment
from tests.workers.contract.test_github import start_job
from tests.workers.linux.driver import LinuxDriver
from tests.workers.linux.fleet import applied_fleet
from tests.workers.windows.driver import CI_SETTINGS, WindowsDriver
from tests.workers.windows.live import with_purpose
from tests.workers.windows.machine import Machine
from tests.workers.windows.pools import SMALL_POOL, SMALL_SETUP, render


@contextmanager
def linux(folder):
    with applied_fleet(folder) as fleet, fleet.worker("plain", ci="github") as worker:
        driver = LinuxDriver(fleet, worker)

        def break_boot():
            driver.steer_setup("fail")
            driver.restart()

        yield driver, break_boot, worker.path("/etc/steer/fail").unlink


@contextmanager
def windows(folder):
    builder = Machine.create(folder / "builder")
    pool = render(SMALL_POOL, SMALL_SETUP, ci={"jenkins": CI_SETTINGS["jenkins"]})
    builder.power_on(with_purpose(pool.launch(builder), "builder"))
    (folder / "worker").mkdir()
    with closing(WindowsDriver(builder, folder / "worker", "github")) as driver:
        broken = driver.broken_selftest()
        yield driver, broken.__enter__, lambda: broken.__exit__(None, None, None)


def boot_reports(worker, break_boot, mend_boot):
    def status(state):
        worker.wait_for(lambda: (found := worker.status()) and found.state == state)
        return worker.report(keys.STATUS)

    worker.boot_into_setup()
    yield "status-booting", status("booting")
    break_boot()
    worker.finish_boot()
    yield "status-failed", status("failed")
    mend_boot()
    worker.retry_boot()
    yield "status-ready", status("ready")


def job_reports(worker):
    def job(state):
        worker.reach(state)
        return worker.report(keys.JOB)

    worker.reset()
    worker.start_agent()
    yield "job-waiting", job("waiting")
    worker.wait_for(worker.health)
    yield "health-good", worker.report(keys.HEALTH)
    worker.send_order()
    yield "job-idle", job("idle")
    worker.let("assigned", "renewed")
    yield "job-busy", job("busy")
    worker.let("finished", "acknowledged")
    yield "job-done", job("done")

    worker.reset()
    worker.send_order(sha256="0" * 64)
    worker.start_agent()
    yield "job-error", job("done")

    worker.reset()
    start_job(worker)
    worker.set_spot_notice(True)
    worker.wait_for(lambda: worker.job().interrupted)
    yield "job-interrupted", job("busy")

    worker.reset()
    start_job(worker)
    with worker.full_work_disk():
        worker.wait_for_disk(is_full=True)
        yield "health-fault", worker.report(keys.HEALTH)
        worker.let("finished", "acknowledged")
        yield "job-fault", job("done")
        yield "health-left", worker.report(keys.HEALTH)


if __name__ == "__main__":
    isolate_environment()
    for system in (windows, linux):
        with (
            tempfile.TemporaryDirectory(prefix="fleet-") as scratch,
            system(Path(scratch)) as (driver, *steering),
        ):
            found = dict(boot_reports(driver, *steering)) | dict(job_reports(driver))
        (LATEST.folder / f"reports-{system.__name__}.json").write_text(json.dumps(found, indent=1) + "\n")
