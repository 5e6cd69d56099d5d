"""A further CI system that gives each worker one job needs one file of the agent, and no other."""

import sys

import agent.ci
from provisioner.contract import keys

MADE_UP = """
from agent.one_job import OneJobSystem

class System(OneJobSystem):
    runner_title, job_process, order_keys = "The made-up runner", "made-up-job", ("job", "token")
    programs = {"linux": "run.sh", "windows": "run.cmd"}

    def variables(self, order):
        return {"MADE_UP_TOKEN": order.config["token"]}

    def is_listening(self, output):
        return "polling" in output

    def has_taken_job(self, output):
        return "acquired" in output

    def why_runner_ended(self, output):
        return output
"""


def test_its_job_goes_from_order_to_done(rig, tmp_path_factory, monkeypatch, request):
    folder = tmp_path_factory.mktemp("ci")
    (folder / "made_up.py").write_text(MADE_UP)
    monkeypatch.setattr(agent.ci, "__path__", [*agent.ci.__path__, str(folder)])
    request.addfinalizer(lambda: sys.modules.pop("agent.ci.made_up"))
    machine, started, output = rig.launch("made_up").machine, {}, ["polling"]
    machine.start_runner = lambda program, variables: started.update(variables)
    machine.runner_is_active, machine.runner_output = lambda: "exit" not in output, lambda: " ".join(output)

    rig.start_listening(config={"job": "0190-a1b2", "token": "head.body.signature"})
    assert started["MADE_UP_TOKEN"] == "head.body.signature"
    output.append("acquired")
    rig.send(keys.DRAIN, "")
    rig.skip(15)
    rig.reach("busy")
    output.append("exit")
    assert rig.reach("done").error is None
