"""The sandbox's Buildkite and its agent, between the reconciler's client and the workers' bootstrap."""

import os
import signal
import subprocess
import sys
from unittest.mock import MagicMock

import pytest

from agent.one_job import SPOT_REASON
from provisioner.ci.buildkite.api import StacksApi
from provisioner.ci.buildkite.releases import Platform, published_checksums
from provisioner.ci.deployed import deployed_queue
from provisioner.render.variables import fleet_variables
from tests.ci.local_sandbox import PATIENCE_SECONDS, LocalSandbox, until
from tests.support import bundle_files, spec_of

POOLS = {
    "gpu": {"os": "debian-12", "instance": "c5.large", "env": {"CHANNEL": "a b", "CC": "/opt/cc", "OWN": "1"}}
}
# Around the bundle's Python, and without what the real hooks do to a machine.
STARTED = '"$PYTHON" -I -B "$BUNDLE/agent/job_started.py"\necho MINE=1 >>"$FLEET_JOB_ENV"\n'
COMPLETED = """echo the last hook
"$PYTHON" -I -B -c "import os, sys; sys.path.insert(0, '$BUNDLE')
from agent.ci.buildkite_steps import add_to_summary; add_to_summary(os.environ, 'a report')"
"""


class Sandbox(LocalSandbox):
    def __init__(self, project, folder):
        aws = MagicMock(
            **{"exceptions.NoSuchBucket": OSError, "list_objects_v2.return_value": {"KeyCount": 0}}
        )
        super().__init__(project, spec_of(POOLS, ci={"buildkite": {"token_parameter": "/t"}}), lambda *_: aws)
        deployed = {"FLEET_BUILDKITE": fleet_variables(self.fleet)["queue"]["settings"], "FLEET_BUCKET": "b"}
        self.settings = deployed_queue(self.systems.variables("us-east-1", deployed)).settings
        self.api = StacksApi(self.settings["api_url"], aws.put_parameter.call_args.kwargs["Value"], "b")
        self.api.register("gpu")
        self.folder, self.stand_in = folder, self.systems._stand_in("buildkite")
        subprocess.run(["tar", "-xz"], cwd=folder, input=aws.put_object.call_args.kwargs["Body"], check=True)
        program = folder / "buildkite-agent"
        program.write_text(program.read_text().replace("/usr/bin/python3", sys.executable))
        for name, data in bundle_files(self.fleet, self.fleet.pools["gpu"]).items():
            (folder / "bundle" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "bundle" / name).write_bytes(data)

    def token(self):
        until(lambda: self.api.scheduled_jobs("gpu").jobs)
        (self.job,) = (each.id for each in self.api.scheduled_jobs("gpu").jobs)
        assert self.api.acquisition_token(self.job) is None
        assert self.api.reserve([self.job], 60) == {self.job}
        return self.api.acquisition_token(self.job)

    def agent(self, token, started=STARTED):
        folder = self.folder
        (folder / "started").write_text(started)
        (folder / "completed").write_text(COMPLETED)
        settings = {
            "TOKEN": token,
            "ACQUIRE_JOB": self.job,
            "ENDPOINT": self.settings["api_url"],
            "NAME": "i-1",
        }
        env = {f"BUILDKITE_AGENT_{name}": value for name, value in settings.items()}
        env |= {f"FLEET_{name.upper()}_HOOK": folder / name for name in ("started", "completed")}
        env |= {"FLEET_END_REASON_FILE": folder / "reason", "FLEET_START_URL": self.serve(self._grant)}
        env |= {"PATH": os.defpath, "PYTHON": sys.executable, "BUNDLE": folder / "bundle"}
        env["BUILDKITE_BOOTSTRAP_SCRIPT_PATH"] = (
            f"{sys.executable} -I -B {folder}/bundle/agent/ci/buildkite_steps.py"
        )
        command = [folder / "buildkite-agent", "start"]
        return self.enter_context(subprocess.Popen(command, cwd=folder, env=env, stderr=-1, text=True))

    @staticmethod
    def _grant(environ, start_response):
        environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        start_response("200 OK", [])
        return [b"s3://b/scratch/secret"]


@pytest.fixture
def buildkite(project, tmp_path_factory):
    with Sandbox(project, tmp_path_factory.mktemp("worker")) as sandbox:
        yield sandbox


def test_a_job_runs_between_the_hooks_and_its_containers_can_have_the_pools_variables(buildkite):
    script = """echo "$MINE ${BUILDKITE_AGENT_TOKEN:-none} $BUILDKITE_REDACTED_VARS $FLEET_SCRATCH"
    grep -v ^BUILDKITE "$BUILDKITE_ENV_FILE"; exit 7"""
    job = buildkite.queue(script, env={"OWN": "2"})
    buildkite.agent(token := buildkite.token())
    assert (job.exit_code, job.instance, "the last hook" in job.log) == (7, "i-1", True), job.log
    assert job.output.splitlines() == [
        "1 none FLEET_SCRATCH s3://b/scratch/secret",
        *('CI="true"', 'OWN="2"', 'CHANNEL="a b"', 'FLEET_SCRATCH="s3://b/scratch/secret"'),
    ]
    assert buildkite.stand_in.annotations == {buildkite.job: "a report"}
    assert buildkite.api.states([buildkite.job]) == {buildkite.job: "finished"}
    assert buildkite.agent(token).wait(PATIENCE_SECONDS) == 27
    assert Platform("linux", "arm64").file in published_checksums(buildkite.settings["releases_url"])


def test_a_first_hook_that_fails_fails_the_job_before_its_command(buildkite):
    job = buildkite.queue("echo ran")
    buildkite.agent(buildkite.token(), started="exit 3")
    assert (job.exit_code, job.output, "the last hook" in job.log) == (3, "", True)


@pytest.mark.parametrize(("reason", "exit_status"), [(SPOT_REASON, -1), ("job_timeout", 1)])
def test_only_a_job_that_spot_has_ended_gets_the_status_on_which_pipelines_retry(
    buildkite, reason, exit_status
):
    job = buildkite.queue("echo $PPID $$; exec sleep 60")
    buildkite.agent(buildkite.token())
    until(lambda: job.output)
    (buildkite.folder / "reason").write_text(reason)
    # As the agent ends a job: the real bootstrap, and its command.
    for process in job.output.split():
        os.kill(int(process), signal.SIGKILL)
    assert job.exit_code == exit_status % 256
    assert buildkite.stand_in.stacks.jobs[buildkite.job].exit_status == exit_status


def test_a_cancelled_job_still_runs_the_last_hook(buildkite):
    job = buildkite.queue("echo begun; sleep 60")
    agent = buildkite.agent(buildkite.token())
    until(lambda: job.output)
    job.interrupt()
    assert "Finished job" in agent.communicate(timeout=PATIENCE_SECONDS)[1]
    assert (buildkite.api.states([buildkite.job]), buildkite.stand_in.annotations) == (
        {buildkite.job: "canceled"},
        {buildkite.job: "a report"},
    )
