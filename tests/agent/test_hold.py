"""A worker that is sent a deadline finishes its job, takes no other, lets its owner in, and ends on time."""

import sys

import pytest

from agent.main import keep_running
from provisioner.contract import keys
from tests.agent.rig import HOUR, OWNER_KEY


def test_worker_that_is_held_before_its_order_starts_no_runner(github, world):
    github.send_deadline()
    github.send_order()
    assert (github.reach("done").error, world.listeners()) == (None, [])


def test_jenkins_keeps_its_job_and_its_key_gives_way_to_the_owners(jenkins, world):
    jenkins.send_deadline()
    jenkins.skip(30)
    assert not jenkins.admits_controller()
    jenkins.authorize(OWNER_KEY)
    jenkins.rounds(2)
    assert (world.authorized_keys(), world.jenkins_is_connected()) == (OWNER_KEY, True)
    assert (world.finish_builds(), jenkins.sudo_is_granted) == (True, False)


def test_worker_of_no_ci_system_can_be_held(rig):
    rig.launch(None).rounds()
    assert rig.report_names() == {keys.STATUS, keys.LOG, keys.HEALTH}
    rig.send_deadline()
    rig.skip(30)
    rig.authorize(OWNER_KEY)
    assert rig.sudo_is_granted


def test_held_worker_finishes_its_job_stays_up_and_powers_off_at_its_deadline(github, world):
    github.start_job()
    github.send(keys.AUTHORIZED_KEYS, OWNER_KEY)
    world.remove_ssh_server()
    github.skip(30)
    assert (github.report(keys.HOST_KEY), github.paths.reserve.exists()) == (None, True)
    github.send_deadline()
    github.skip(30)
    github.authorize(OWNER_KEY)
    assert github.report(keys.HOST_KEY) == github.paths.host_key.read_bytes().decode()
    assert (github.job().state, world.sshd_is_running()) == ("busy", True)
    assert (github.sudo_is_granted, github.paths.reserve.exists()) == (False, False)

    assert github.finish_job() == "succeeded"
    github.reach("done")
    assert "Installing the SSH server" in github.report(keys.LOG)
    # Another worker would have powered off by now.
    github.skip(300)
    assert github.sudo_is_granted

    deadline = github.send_deadline(6)
    github.skip(5)
    assert (f"The deadline is now {deadline}" in github.agent_log, world.is_off()) == (True, False)
    github.rounds()
    assert (world.is_off(), len(world.listeners())) == (True, 1)


def test_failed_install_of_the_ssh_server_is_reported_and_tried_again(github, world):
    def fail():
        raise OSError("the mirror said no")

    world.remove_ssh_server()
    install, github.machine.install_ssh_server = github.machine.install_ssh_server, fail
    github.send_deadline()
    github.rounds(5)
    assert github.report(keys.LOG).count("could not be installed: the mirror said no") == 1
    github.machine.install_ssh_server = install
    github.skip(60)
    github.authorize(OWNER_KEY)


def test_deadline_holds_after_a_restart_with_s3_down(github, world):
    deadline = github.send_deadline()
    github.reach("done")
    assert int(github.machine.state_file("held").read_text()) == deadline
    with github.s3_outage():
        github.reboot()
        github.rounds()
        assert not world.is_off()
        github.skip(HOUR)
    assert world.is_off()


def test_deadline_holds_after_the_agent_has_run_out_of_memory(github):
    def make_agent():
        if "MemoryError" not in github.agent_log:
            raise MemoryError
        return github.agent

    github.send_deadline(5)
    github.machine.power_off = sys.exit
    with pytest.raises(SystemExit):
        keep_running(make_agent, github.machine, github.clock)
