"""The controller's key comes after the self-test, and goes with a spot notice."""

from provisioner.contract import keys


def test_controller_is_let_in_only_while_the_self_test_has_passed(rig):
    rig.launch("jenkins", ends=None).rounds()
    assert not rig.admits_controller()
    for state in ("failed", "ready", "failed", "ready"):
        rig.end_boot(state)
        rig.rounds()
        assert rig.admits_controller() == (state == "ready")
    rig.reboot(ends=None)
    rig.rounds()
    assert rig.world.authorized_keys() == ""


def test_emptied_bucket_gets_the_reports_again(jenkins):
    before = jenkins.report(keys.STATUS)
    jenkins.delete_reports(keys.STATUS, keys.LOG)
    jenkins.skip(590)
    assert jenkins.report(keys.STATUS) is None
    jenkins.skip(10)
    assert (jenkins.report(keys.STATUS), "The worker is ready." in jenkins.report(keys.LOG)) == (before, True)


def test_line_of_the_log_outlasts_an_outage_and_a_restart_of_the_agent(jenkins):
    with jenkins.s3_outage(), jenkins.full_work_disk():
        jenkins.checks(3)
    jenkins.restart_agent()
    jenkins.rounds()
    assert jenkins.report(keys.LOG).count("This machine has a fault") == 1


def test_spot_notice_removes_the_key_spares_a_job_and_stops_the_idle_agent(jenkins, world):
    jenkins.give_spot_notice()
    jenkins.rounds(2)
    assert "a job is running" in jenkins.agent_log
    assert (world.authorized_keys(), world.jenkins_is_connected()) == ("", True)
    assert world.finish_builds()
    jenkins.rounds()
    assert not world.jenkins_is_connected()
