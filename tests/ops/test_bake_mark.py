"""Two applies at once, of which the first is baking."""

from types import SimpleNamespace

import pytest

from provisioner.errors import FleetError
from provisioner.ops import bake_mark


class Store:
    exists, mark = True, None

    def bake_mark(self):
        return self.mark

    def set_bake_mark(self, mark):
        self.mark = mark


@pytest.fixture
def world(monkeypatch):
    world = SimpleNamespace(store=Store(), account=SimpleNamespace(sandbox_url=None, user="ada"), now=1)

    def sleep(seconds):
        world.now += seconds
        world.meanwhile()

    for module in ("provisioner.waiting", "provisioner.ops.bake_mark"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(monotonic=lambda: world.now, sleep=sleep))
    return world


def test_the_second_is_refused_until_the_first_has_ended(world):
    with bake_mark.baking(world) as world.meanwhile:
        world.meanwhile()
        with pytest.raises(FleetError, match="An apply of ada's is baking"):
            bake_mark.require_no_other_bake(world, print)
    before = world.now
    bake_mark.require_no_other_bake(world, print)
    assert world.now == before


def test_the_mark_of_one_that_was_killed_costs_a_minute_once(world):
    world.store.mark, world.meanwhile = {"who": "ada", "beat": "0"}, lambda: None
    bake_mark.require_no_other_bake(world, print)
    assert (world.store.mark, world.now) == (None, 61)
