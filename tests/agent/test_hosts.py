"""A throwaway host lets its owner in even after a failed boot, and keeps its deadline where the timer reads it."""

import errno
from pathlib import Path

import pytest

from agent.machine import Machine
from provisioner.contract import keys
from tests.agent.rig import HOUR, OWNER_KEY


@pytest.fixture
def host(rig):
    """Its boot has failed, in a fleet that serves Jenkins."""
    return rig.launch("jenkins", "host", ends="failed")


def test_keys_are_installed_and_written_back_exactly(host):
    for text in (OWNER_KEY, OWNER_KEY.lower(), ""):
        host.authorize(text)
    assert host.report(keys.HOST_KEY) == host.paths.host_key.read_bytes().decode()
    assert host.report_names() == {keys.STATUS, keys.LOG, keys.HEALTH, keys.HOST_KEY, keys.AUTHORIZED_KEYS}


def test_report_is_sent_again_after_a_put_that_failed_and_yet_landed(host):
    host.authorize(OWNER_KEY)
    host.bucket.loses_answers = True
    host.authorize("")
    host.bucket.loses_answers = False
    host.authorize(OWNER_KEY)


def test_controller_is_never_let_in(host):
    host.end_boot("ready")
    host.rounds(2)
    assert not host.admits_controller()
    host.authorize("")


def test_host_with_a_full_disk_says_so_and_stays(host):
    host.end_boot("ready")
    with host.full_work_disk():
        host.checks(3)
        host.authorize(OWNER_KEY)
        assert (host.health().has_left, host.health().fault in host.report(keys.LOG)) == (False, True)
    host.checks(1)
    assert host.health().fault is None


def test_deadline_moves_and_survives_a_bad_value_a_restart_and_an_outage(host, world):
    host.authorize(OWNER_KEY)
    host_key, later = host.report(keys.HOST_KEY), host.send_deadline(9 * HOUR)
    host.rounds(2)
    assert host.agent_log.count(f"The deadline is now {later}") == 1
    for text in ("soon", "-1"):
        host.send(keys.EXPIRES, text)
        host.rounds()
        assert int(host.paths.deadline.read_text()) == later
    assert host.agent_log.count("expires is not a time") == 1

    with host.s3_outage():
        host.reboot("failed")
        host.rounds()
        assert "update_access: HTTP Error 503" in host.agent_log
        assert (int(host.paths.deadline.read_text()), world.sshd_is_running()) == (later, True)
    sooner = host.send_deadline(5)
    host.rounds()
    assert (world.authorized_keys(), host.report(keys.HOST_KEY)) == (OWNER_KEY, host_key)
    assert int(host.paths.deadline.read_text()) == sooner


def test_builder_only_moves_its_deadline(rig, world):
    deadline = rig.send_deadline()
    rig.send_order()
    rig.send(keys.AUTHORIZED_KEYS, OWNER_KEY)
    rig.launch("github", "builder").rounds(3)
    assert (int(rig.paths.deadline.read_text()), rig.bucket.requests) == (deadline, [keys.EXPIRES] * 3)
    assert (world.listeners(), world.sshd_is_running()) == ([], False)


def test_agent_that_came_with_an_image_waits_for_the_network_and_then_does_nothing(host):
    del host.metadata["instance-id"]
    host.clock.sleep = lambda seconds: host.metadata.update({"instance-id": "i-another"})
    host.agent.run()
    assert ("metadata service does not answer" in host.agent_log, host.bucket.requests) == (True, [])


def test_deadline_moves_on_a_disk_with_no_room_for_a_new_file(host, monkeypatch):
    def on_full_disk(file, mode="r", *more, **options):
        if "w" in mode and file.parent == host.paths.deadline.parent:
            raise OSError(errno.ENOSPC, "No space left on device")
        return opened(file, mode, *more, **options)

    host.send_deadline(HOUR)
    host.rounds()
    opened, later = Path.open, host.send_deadline(9 * HOUR)
    monkeypatch.setattr(Path, "open", on_full_disk)
    host.machine.write = lambda *arguments: Machine.write(host.machine, *arguments)  # not the stand-in's
    host.rounds()
    assert host.paths.deadline.read_text() == f"{later}\n"
