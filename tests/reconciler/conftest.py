import pytest

from tests.reconciler.scenarios import cpu
from tests.reconciler.simulation import Simulation


@pytest.fixture
def world(monkeypatch):
    def make(*pools, repositories=1, faults=(), **options):
        pools = pools or [cpu()]
        return Simulation(
            monkeypatch, repositories=repositories, groups=pools, faults={*faults}, **options
        ).run(5)

    return make
