"""The agent with Buildkite's, which is started for one certain job."""

from types import SimpleNamespace

import pytest

from agent.machine import RUNNER_ARGUMENT, Process
from provisioner.contract import keys

CONFIG = {"token": "bkjat_a-b_c.d", "job": "0190-a1b2", "queue": "gpu_1", "endpoint": "https://agent.test/v3"}
ACQUIRING = "2027-01-31 12:00:00 INFO   i-1 Attempting to acquire job 0190-a1b2...\n"
GONE = "2027-01-31 12:00:01 INFO   i-1 Disconnecting...\n2027-01-31 12:00:01 INFO   i-1 Disconnected\n"


@pytest.fixture
def started(rig):
    """It stands in for the runner's part of any world's machine, and has started the agent."""
    machine = rig.launch("buildkite", env={"BUILDKITE_HOOKS_PATH": "/etc/hooks"}).machine
    kite = SimpleNamespace(starts=[], output=ACQUIRING, is_active=True, processes=[], killed=[])

    def extract(_):
        machine.paths.unpacked_runner.mkdir(parents=True, exist_ok=True)
        (machine.paths.unpacked_runner / rig.agent.ci.programs[machine.system]).touch()

    machine.extract_runner, machine.move_runner = extract, lambda: None
    machine.start_runner = lambda program, variables: kite.starts.append(variables)
    machine.stop_runner = lambda _: setattr(kite, "is_active", False)
    machine.runner_is_active, machine.runner_output = lambda: kite.is_active, lambda: kite.output
    machine.processes, machine.kill_tree = lambda: kite.processes, kite.killed.append
    rig.send_order(config=CONFIG, job_seconds=600)
    rig.rounds(3)
    return kite


def test_it_is_given_its_job_and_neither_a_drain_nor_a_new_order_stops_it(rig, started):
    rig.send_order(config=CONFIG | {"job": "another"}, replaces=True)
    rig.rounds(5)
    rig.send(keys.DRAIN, "")
    rig.skip(20)
    (variables,) = started.starts
    names = RUNNER_ARGUMENT, "BUILDKITE_AGENT_TOKEN", "BUILDKITE_AGENT_ACQUIRE_JOB", "BUILDKITE_HOOKS_PATH"
    assert [*map(variables.get, names)] == ["start", CONFIG["token"], CONFIG["job"], None]
    assert (rig.job().state, started.is_active) == ("waiting", True)
    started.output += (
        "2027-01-31 12:00:01 INFO   i-1 Starting job at https://buildkite.com/a/b/builds/1#0190\n"
    )
    rig.reach("busy")
    started.is_active = False
    assert rig.reach("done").error is None


@pytest.mark.parametrize(
    ("said", "error"),
    [
        ("ERROR  Buildkite rejected the call to acquire the job: 422\n", None),
        (
            "WARN   Buildkite rejected the registration (401 Invalid token)\n",
            "rejected the registration (401",
        ),
    ],
)
def test_a_job_that_is_gone_is_no_fault_of_the_worker_and_a_refused_token_is(rig, started, said, error):
    started.output, started.is_active = said + GONE, False
    rig.rounds(6)
    found = rig.reach("done").error
    assert error in found if error else found is None


def test_at_the_timeout_the_real_bootstrap_is_ended_and_the_last_hook_spared(rig, started):
    command = started.starts[0]["BUILDKITE_BOOTSTRAP_SCRIPT_PATH"].replace('"', "")
    for name, path in {
        "STARTED_HOOK": rig.paths.started_hook,
        "END_REASON_FILE": rig.paths.end_reason,
    }.items():
        assert f" FLEET_{name}={path}" in command
    started.processes = [
        Process(2, 1, "buildkite-agent", "buildkite-agent start", True),
        Process(3, 2, "python3", command, True),
        Process(4, 3, "buildkite-agent", "buildkite-agent bootstrap", True),
        Process(5, 3, "bash", f"bash -e {rig.paths.job_hook}", True),
    ]
    rig.reach("busy")
    rig.skip(500)
    assert started.killed == []
    rig.skip(101)
    assert [each.id for each in started.killed] == [4]
    assert "job_timeout" in rig.paths.end_reason.read_text()
