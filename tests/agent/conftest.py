"""Runs each scenario in each world. These files need only the standard library, so Windows's Python runs them too."""

from contextlib import closing
from pkgutil import resolve_name

import pytest

from tests.agent.rig import Rig

FAKE_WORLDS = ["tests.agent.fake_world:FakeLinux", "tests.agent.fake_world:FakeWindows"]


def pytest_addoption(parser):
    parser.addoption(
        "--world", action="append", metavar="MODULE:CLASS", help="where the agent's scenarios run"
    )


def pytest_generate_tests(metafunc):
    if "world" in metafunc.fixturenames:
        names = metafunc.config.getoption("world", None) or FAKE_WORLDS
        metafunc.parametrize("world", names, ids=lambda name: name.partition(":")[2], indirect=True)


@pytest.fixture
def world(request, tmp_path):
    with closing(resolve_name(request.param)(tmp_path)) as world:
        yield world


@pytest.fixture
def rig(world):
    return Rig(world)


@pytest.fixture
def github(rig):
    return rig.launch("github")


@pytest.fixture
def jenkins(rig):
    """A ready worker on which Jenkins runs a build."""
    rig.launch("jenkins").rounds()
    assert rig.admits_controller(), rig.agent_log
    rig.world.connect_jenkins()
    rig.world.start_build("first")
    return rig
