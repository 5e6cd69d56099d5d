import pytest

from provisioner.workers.lifecycle import SILENT, Phase, Worker, retirement


@pytest.mark.parametrize(
    ("facts", "phase"),
    [
        ({"boot": SILENT}, Phase.BOOTING),
        ({"boot": "booting"}, Phase.BOOTING),
        ({"boot": "failed"}, Phase.FAILED),
        ({}, Phase.READY),
        ({"job": "waiting"}, Phase.IDLE),
        ({"job": "idle"}, Phase.IDLE),
        ({"job": "busy"}, Phase.BUSY),
        ({"job": "busy", "draining": True}, Phase.DRAINING),
        ({"job": "done", "draining": True}, Phase.DONE),
        ({"job": "done", "job_error": "no runner"}, Phase.FAILED),
    ],
)
def test_phases(facts, phase):
    assert Worker("i-1", 0, "bundle", **{"boot": "ready"} | facts).phase is phase


@pytest.mark.parametrize("single_use", [True, False])
def test_only_a_worker_that_is_sure_to_have_no_job_is_terminated(single_use):
    terminated = {
        (job, can_get_job)
        for job in ("waiting", "idle", "busy", "done")
        for can_get_job in (True, False)
        if retirement(job, can_get_job=can_get_job, single_use=single_use) == "terminate"
    }
    assert terminated == {("done", True), ("done", False), ("waiting", False), ("idle", False)}
    assert retirement("busy", can_get_job=True, single_use=single_use) == ("wait" if single_use else "drain")
