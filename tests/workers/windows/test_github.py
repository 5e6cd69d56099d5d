"""What only Windows shows of a GitHub worker: the runner's logon, and how its task is stopped."""

from collections.abc import Iterator

import pytest

from provisioner.contract import keys
from tests.workers.windows.driver import WindowsDriver


@pytest.fixture
def idle(windows_github_worker: WindowsDriver) -> Iterator[WindowsDriver]:
    worker = windows_github_worker
    worker.finish_boot()
    worker.clear_downloads()
    worker.send_order()
    worker.start_agent()
    worker.reach("idle")
    yield worker
    worker.reset()


def test_runner_has_the_logon_of_the_jobs_user_and_is_killed_by_a_drain(idle: WindowsDriver) -> None:
    (listener,) = idle.machine.events("listener")
    assert listener["arguments"] == ["/c/w/runner"]
    variables = listener["variables"]
    assert (variables["USERNAME"], variables["TEMP"]) == ("fleet", "/c/Users/fleet/Temp")
    assert variables["CONDA_PREFIX"] == "/c/fleet/envs/job"
    assert "/c/Program Files/Git/bin" in variables["PATH"].split(":")

    idle.send(keys.DRAIN, "")
    idle.skip(15)
    idle.reach("done")
    assert idle.machine.read("tasks")["fleet-runner"]["LastTaskResult"] == -9
    assert idle.machine.calls("shutdown") == []
