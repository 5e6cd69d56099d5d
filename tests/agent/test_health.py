"""A ready worker that loses a GPU or fills a disk says so, spares its job, and leaves CI."""

import json

import pytest

from agent.machine import Disk
from provisioner.contract import keys
from provisioner.contract.messages import FORMAT, Health
from tests.agent.world import LOST_GPU

ONE_OF_TWO = "nvidia-smi finds 1 of the machine's 2 GPUs."


@pytest.fixture
def gpu_worker(rig, world):
    world.set_gpus("2")
    return rig.launch("github", driver={"version": "580.65.06"})


def check_gpus(rig, *answers):
    for answer in answers:
        rig.world.set_gpus(answer)
        rig.checks(1)


def test_two_failures_cost_no_worker_and_a_lost_gpu_ends_an_idle_one(gpu_worker, rig, world):
    rig.start_listening()
    check_gpus(rig, "fails", "fails", "2", "1", "1")
    assert (rig.job().state, rig.health()) == ("idle", Health())
    check_gpus(rig, "1")
    # An error would tell the reconciler that the pool is broken.
    assert rig.reach("done").error is None
    assert json.loads(rig.report(keys.HEALTH)) == {
        "format": FORMAT,
        "fault": ONE_OF_TWO,
        "has_left": True,
        "erased_by_stop": [],
        "must_save": False,
    }
    assert f"This worker has left CI: {ONE_OF_TWO}" in rig.report(keys.LOG)
    assert not world.runner_is_alive()
    rig.check_job("has_fault")


def test_gpu_count_outlasts_a_restart_of_the_agent_and_no_reboot(gpu_worker, rig):
    rig.rounds(2)
    # A stopped worker can come back as another instance type.
    rig.reboot()
    check_gpus(rig, "1", "1", "1")
    assert rig.health() == Health()
    rig.reboot()
    check_gpus(rig, "2")
    rig.restart_agent()
    check_gpus(rig, "1", "1", "1")
    assert rig.health().fault == ONE_OF_TWO


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ("hangs", "nvidia-smi gives no answer within 60 s."),
        ("fails", f"nvidia-smi fails with exit code 15: {LOST_GPU}"),
    ],
    ids=["hangs", "fails"],
)
def test_job_runs_to_its_end_beside_a_lost_gpu(gpu_worker, rig, world, answer, fault):
    rig.start_job()
    # A hung one that can be killed takes three checks' time for each answer.
    check_gpus(rig, *[answer] * 9)
    assert (rig.health(), rig.job().state) == (Health(fault), "busy")
    assert rig.finish_job() == "succeeded"
    rig.reach("done")
    assert rig.health() == Health(fault, has_left=True)


def test_full_disk_is_reported_although_nothing_can_be_written(github):
    github.start_job()
    with github.full_disk(), github.full_work_disk():
        github.checks(3)
        assert "is full: 0 MiB of" in github.health().fault
        github.finish_job()
        github.reach("done")
        assert github.health().has_left
        assert "This machine has a fault: The disk of" in github.report(keys.LOG)
        assert "This worker has left CI: The disk of" in github.report(keys.LOG)


def test_disk_without_inodes_is_full_and_a_small_one_is_not(github):
    github.machine.disks = lambda: [Disk("small", 2**20, 2**24), Disk("many", 2**40, 2**41, 999, 10**6)]
    github.checks(3)
    assert github.health().fault == "The disk of many is full: 999 of its 1000000 inodes are free."


@pytest.mark.parametrize("then", ["quiet", "another build"])
def test_jenkins_is_disconnected_after_the_job_that_filled_the_disk(jenkins, world, then):
    # A job that cleans up after itself costs no worker.
    with jenkins.full_work_disk():
        jenkins.checks(3)
        assert jenkins.health().fault
    jenkins.checks(1)
    assert jenkins.health() == Health()

    with jenkins.full_work_disk():
        jenkins.checks(3)
        jenkins.skip(60)
        assert (jenkins.health().has_left, world.jenkins_is_connected()) == (False, True)
        assert jenkins.admits_controller()
        if then == "quiet":
            assert world.finish_builds()
            # A pipeline's next step could follow.
            jenkins.skip(27)
            assert world.jenkins_is_connected()
        else:
            world.start_build("next")
        jenkins.rounds()
        assert (jenkins.health().has_left, world.jenkins_is_connected()) == (True, False)
    jenkins.reboot()
    jenkins.checks(1)
    assert (jenkins.health().has_left, jenkins.admits_controller()) == (True, False)
    assert "This worker has left CI: The disk of" in jenkins.report(keys.LOG)


def test_jenkins_is_disconnected_although_a_full_disk_keeps_its_key(jenkins, world):
    world.finish_builds()
    with jenkins.full_disk(), jenkins.full_work_disk():
        jenkins.checks(4)
        assert (jenkins.health().has_left, world.jenkins_is_connected()) == (True, False)
