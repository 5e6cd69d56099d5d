from pathlib import Path

import pytest

from tests.workers.windows.machine import Machine
from tests.workers.windows.pools import (
    GPU_POOL,
    JENKINS,
    SETUP,
    SMALL_POOL,
    SMALL_SETUP,
    Pool,
    render,
    with_purpose,
)


@pytest.fixture
def machine(tmp_path: Path) -> Machine:
    return Machine.create(tmp_path / "machine")


@pytest.fixture(scope="session")
def gpu_pool() -> Pool:
    return render(GPU_POOL, SETUP)


@pytest.fixture(scope="session")
def bare_pool() -> Pool:
    return render(SMALL_POOL)


@pytest.fixture(scope="session")
def worker(gpu_pool: Pool, tmp_path_factory: pytest.TempPathFactory) -> Machine:
    """The GPU pool's worker after its first boot. Tests only read it."""
    machine = Machine.create(tmp_path_factory.mktemp("worker"))
    assert machine.power_on(gpu_pool.launch(machine)).returncode == 0
    return machine


@pytest.fixture
def same_worker(worker: Machine, tmp_path: Path) -> Machine:
    return worker.copy(tmp_path / "copy")


@pytest.fixture
def baked(worker: Machine, tmp_path: Path) -> Machine:
    return worker.new_instance(tmp_path / "instance")


@pytest.fixture(scope="session")
def jenkins_pool() -> Pool:
    return render(SMALL_POOL, SMALL_SETUP, ci=JENKINS)


@pytest.fixture(scope="session")
def builder(jenkins_pool: Pool, tmp_path_factory: pytest.TempPathFactory) -> Machine:
    """A builder that has powered itself off. Tests only read it."""
    machine = Machine.create(tmp_path_factory.mktemp("builder"))
    machine.power_on(with_purpose(jenkins_pool.launch(machine), "builder"))
    return machine


@pytest.fixture
def from_image(builder: Machine, tmp_path: Path) -> Machine:
    return builder.new_instance(tmp_path / "instance")
