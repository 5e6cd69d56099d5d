"""The controller's key comes after the self-test, and goes with a spot notice."""

from collections.abc import Iterator

import pytest

from provisioner.contract import keys
from tests.workers.contract.driver import Driver


@pytest.fixture
def worker(system: str, request: pytest.FixtureRequest) -> Iterator[Driver]:
    driver = request.getfixturevalue(f"{system}_jenkins_worker")
    yield driver
    driver.reset()


def test_controller_is_let_in_only_after_the_self_test(worker: Driver) -> None:
    starts = worker.times_logged(r"starts\.")
    worker.boot_into_setup()
    worker.wait_for(lambda: worker.times_logged(r"starts\.") > starts)
    assert worker.refuses_controller()

    with worker.broken_selftest():
        worker.finish_boot()
        assert worker.status().error.step == "selftest"
        assert worker.refuses_controller()

    worker.retry_boot()
    worker.wait_for(worker.admits_controller)
    worker.wait_for(lambda: worker.status().state == "ready")


def test_emptied_bucket_gets_the_reports_again(worker: Driver) -> None:
    worker.finish_boot()
    worker.start_agent()
    worker.wait_for_rounds()
    before = worker.status()
    for name in (keys.STATUS, keys.LOG):
        worker.delete(keys.WORKERS, name)
    worker.skip(600)
    worker.wait_for(worker.status)
    assert (worker.status(), "The worker is ready." in worker.report(keys.LOG)) == (before, True)


def test_spot_notice_removes_the_key_spares_a_job_and_stops_the_idle_agent(worker: Driver) -> None:
    worker.finish_boot()
    worker.start_agent()
    worker.wait_for(worker.admits_controller)
    with worker.jenkins_agent() as agent:
        worker.wait_for(lambda: worker.has_happened("started"))
        worker.set_spot_notice(True)
        worker.wait_for(lambda: worker.times_logged("a job is running") or agent.has_exited())
        assert (worker.authorized_keys(), worker.refuses_controller()) == ("", True)
        assert agent.responds()
        worker.let("finished")
        worker.wait_for(agent.has_exited)
    assert worker.has_happened("completed")
