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
STARTED = '"$FLEET_PYTHON" -I -B "$BUNDLE/agent/job_started.py"\necho MINE=1 >>"$FLEET_JOB_ENV"\n'
COMPLETED = """echo the last hook
"$FLEET_PYTHON" -I -B -c "import os, sys; sys.path.insert(0, '$BUNDLE')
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

    def agent(self, token, started=STARTED, completed=COMPLETED, **more):
        folder = self.folder
        (folder / "started").write_text(started)
        (folder / "completed").write_text(completed)
        settings = {
            "TOKEN": token,
            "ACQUIRE_JOB": self.job,
            "ENDPOINT": self.settings["api_url"],
            "NAME": "i-1",
        }
        env = {f"BUILDKITE_AGENT_{name}": value for name, value in settings.items()}
        fixed = {f"FLEET_{name.upper()}_HOOK": folder / name for name in ("started", "completed")}
        fixed |= {"FLEET_PYTHON": sys.executable}
        fixed |= {"FLEET_END_REASON_FILE": folder / "reason", "FLEET_START_URL": self.serve(self._grant)}
        env |= {"PATH": os.defpath, "BUNDLE": folder / "bundle", **more}
        arguments = " ".join(f"{name}={value}" for name, value in fixed.items())
        env["BUILDKITE_BOOTSTRAP_SCRIPT_PATH"] = (
            f"{sys.executable} -I -B {folder}/bundle/agent/ci/buildkite_steps.py {arguments}"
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
        "1 none *_PASSWORD,*_SECRET,*_TOKEN,FLEET_SCRATCH s3://b/scratch/secret",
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
    assert buildkite.stand_in.stacks.jobs[buildkite.job].exit_status == -1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_that_ends_the_real_bootstrap_ends_ours_after_the_last_hook(buildkite, number):
    job = buildkite.queue(f"kill -{number:d} $PPID")
    buildkite.agent(buildkite.token())
    assert (job.exit_code, "the last hook" in job.log) == (-1 % 256, True)


def test_what_the_first_hook_says_as_it_refuses_a_job_reaches_the_log(buildkite):
    job = buildkite.queue("echo ran")
    buildkite.agent(
        buildkite.token(),
        started="echo not admitted; kill -TERM $PPID; while kill -0 $PPID; do sleep 0.2; done",
    )
    assert (job.exit_code, job.output, "not admitted" in job.log) == (-1 % 256, "", True)


def test_the_hooks_output_is_masked(buildkite):
    job = buildkite.queue(
        "true", env={"A_KEY": "first line\nsecond line", "B_KEY": "true", "PLAIN": "in sight"}
    )
    started = 'env; echo C_KEY=of-the-hook >>"$FLEET_JOB_ENV"; printf "first "; sleep 0.1; printf line >&2'
    buildkite.agent(buildkite.token(), started, "env", BUILDKITE_REDACTED_VARS="*_KEY")
    assert job.exit_code == 0
    for line in ("BUILDKITE_AGENT_ACCESS_TOKEN=[REDACTED]", "B_KEY=true", "PLAIN=in sight"):
        assert job.log.splitlines().count(line) == 2
    assert "C_KEY=[REDACTED]" in job.log
    assert [each for each in ("first ", "second line", "of-the-hook") if each in job.log] == []


def test_a_steps_env_does_not_switch_the_hooks_off(buildkite):
    (own := buildkite.folder / "own.sh").write_text("[[ $BASH_EXECUTION_STRING ]] || exit 0\nOWN=sourced")
    names = (
        "FLEET_STARTED_HOOK",
        "FLEET_COMPLETED_HOOK",
        "FLEET_END_REASON_FILE",
        "FLEET_POOL_HOOK",
        "BASH_ENV",
    )
    env = dict.fromkeys(names, str(own)) | {"FLEET_PYTHON": "true", "FLEET_START_URL": ""}
    job = buildkite.queue('echo "$OWN $FLEET_SCRATCH"', env=env)
    buildkite.agent(buildkite.token(), completed=f"{COMPLETED}[[ -z $FLEET_POOL_HOOK ]]")
    assert (job.exit_code, job.output) == (0, "sourced s3://b/scratch/secret\n"), job.log
    assert buildkite.stand_in.annotations == {buildkite.job: "a report"}
    job = buildkite.queue("true", env={"SHELLOPTS": "noexec", "BASH_FUNC_exit%%": "() { :; }"})
    buildkite.agent(buildkite.token(), started="exit 3")
    assert job.exit_code == 3
