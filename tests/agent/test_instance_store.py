"""A held worker moves its folders off the instance store before it stops. Its root volume has 50 GiB free."""

import pytest

from provisioner.contract import keys
from provisioner.contract.messages import StopOrder
from tests.agent.rig import HOUR

GIB = 2**30
HOME, DOCKER = ("/home/fleet",), ("/var/lib/docker", "/var/lib/containerd")


def order(rig, *, keeps_disk=True, idle=0, save=0):
    rig.send(keys.STOP, StopOrder("crash", keeps_disk, idle, save).as_json())


def wait(rig, minutes):
    for _ in range(minutes):
        if not rig.world.is_off():
            rig.skip(60)


@pytest.fixture
def held(github, world):
    world.store = {HOME: 30 * GIB, DOCKER: 10 * GIB}
    github.send(keys.AUTHORIZED_KEYS, "ssh-ed25519 OWNER\n")
    github.send_deadline(9 * HOUR)
    github.reach("done")
    return github


@pytest.fixture
def failing(held):
    def fail(folders):
        raise OSError("No space left on device")

    held.machine.leave_store = fail
    return held


def test_an_idle_stop_keeps_all(held, world):
    order(held, idle=120)
    wait(held, 8)
    assert (world.is_off(), world.store) == (True, {})
    assert "Moved /home/fleet to the root volume." in held.report(keys.LOG)


@pytest.mark.parametrize(("home", "docker", "lost"), [(30, 30, DOCKER), (50, 10, HOME)])
def test_what_does_not_fit_is_named_and_only_the_deadline_erases_it(held, world, home, docker, lost):
    world.store = {HOME: home * GIB, DOCKER: docker * GIB}
    order(held, idle=120)
    held.send_deadline(600)
    wait(held, 8)
    assert (world.is_off(), len(world.store), held.health().erased_by_stop) == (False, 2, list(lost))
    assert f"but has no room for {lost[0]}" in held.report(keys.LOG)
    world.spawn("make", "make")
    wait(held, 4)
    assert (world.is_off(), list(world.store)) == (True, [lost])


def test_fleet_stop_has_it_move_and_its_owner_can_log_in_again(held, world):
    order(held)
    wait(held, 1)
    assert (held.health().must_save, held.health().erased_by_stop) == (True, [])
    order(held, save=1)
    wait(held, 2)
    assert (world.is_off(), world.store, held.health().must_save) == (False, {}, False)
    assert "OWNER" in world.authorized_keys()


def test_a_failed_copy_is_reported_and_that_order_ends_no_later_session(failing, world):
    order(failing, save=1)
    wait(failing, 1)
    assert (failing.health().must_save, failing.health().erased_by_stop) == (False, [*HOME, *DOCKER])
    assert "No space left on device" in failing.report(keys.LOG)
    world.spawn("make", "make")
    wait(failing, 15)
    assert world.find("make")


def test_a_failed_copy_prevents_an_idle_stop_and_not_the_deadlines(failing, world):
    order(failing, idle=120)
    failing.send_deadline(1800)
    wait(failing, 28)
    assert not world.is_off()
    wait(failing, 5)
    assert world.is_off()


def test_one_that_is_deleted_at_its_deadline_copies_nothing(held, world):
    order(held, keeps_disk=False)
    held.send_deadline(90)
    wait(held, 2)
    assert (world.is_off(), len(world.store)) == (True, 2)
