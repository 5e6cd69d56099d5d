"""The machines that several files share, and the groups that xdist runs side by side."""

import re
from collections.abc import Iterator
from contextlib import closing

import pytest

from tests.workers.linux.driver import LinuxDriver
from tests.workers.linux.fleet import Fleet, applied_fleet
from tests.workers.linux.owner import Owner
from tests.workers.linux.worker import Worker
from tests.workers.windows.driver import CI_SETTINGS, WindowsDriver
from tests.workers.windows.live import with_purpose
from tests.workers.windows.machine import Machine
from tests.workers.windows.pools import SMALL_POOL, SMALL_SETUP, Pool, render

# Tests that share machines stay in one process and in their order. The first pattern that fits a test's id
# names its group, and else its folder does. A process applies the fleet and bakes once, whatever groups it runs.
GROUPS = {
    r"linux/test_conda_worker": "linux-conda",
    r"linux/test_nvidia_worker": "linux-nvidia",
    r"linux/test_bare_worker": "linux-bare",
    r"linux/test_(amazon_linux|package_verbs)": "linux-packages",
    r"linux/test_(builders|grid_driver|recovery)|bench/.*::test_boots": "linux-boots",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        fitting = (group for pattern, group in GROUPS.items() if re.search(pattern, item.nodeid))
        item.add_marker(pytest.mark.xdist_group(next(fitting, item.path.parent.name)))


@pytest.fixture(scope="session")
def linux_fleet() -> Iterator[Fleet]:
    with applied_fleet() as fleet:
        yield fleet


@pytest.fixture(scope="session")
def owner(linux_fleet: Fleet) -> Owner:
    return Owner(linux_fleet)


@pytest.fixture(scope="session")
def baked(owner: Owner) -> Iterator[Worker]:
    """A sealed builder of the pool `plain`, for other machines to start from."""
    with owner.baked("plain") as builder:
        yield builder


@pytest.fixture(scope="session")
def linux_github_worker(linux_fleet: Fleet, baked: Worker) -> Iterator[LinuxDriver]:
    with linux_fleet.worker("plain", image=baked, ci="github") as worker:
        yield LinuxDriver(linux_fleet, worker)


@pytest.fixture(scope="session")
def linux_jenkins_worker(linux_fleet: Fleet, baked: Worker) -> Iterator[LinuxDriver]:
    with linux_fleet.worker("shared", image=baked, ci="jenkins") as worker:
        yield LinuxDriver(linux_fleet, worker)


@pytest.fixture(scope="session")
def jenkins_pool() -> Pool:
    return render(SMALL_POOL, SMALL_SETUP, ci={"jenkins": CI_SETTINGS["jenkins"]})


@pytest.fixture(scope="session")
def builder(jenkins_pool: Pool, tmp_path_factory: pytest.TempPathFactory) -> Machine:
    """A builder that has powered itself off. Tests only read it."""
    machine = Machine.create(tmp_path_factory.mktemp("builder"))
    machine.power_on(with_purpose(jenkins_pool.launch(machine), "builder"))
    return machine


@pytest.fixture(scope="session")
def windows_github_worker(
    builder: Machine, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[WindowsDriver]:
    with closing(WindowsDriver(builder, tmp_path_factory.mktemp("github"), "github")) as worker:
        yield worker


@pytest.fixture(scope="session")
def windows_jenkins_worker(
    builder: Machine, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[WindowsDriver]:
    with closing(WindowsDriver(builder, tmp_path_factory.mktemp("jenkins"), "jenkins")) as worker:
        yield worker
