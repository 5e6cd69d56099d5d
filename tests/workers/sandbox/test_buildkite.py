"""A second fleet in the booted sandbox, with Buildkite's stand-in, and the real reconciler, agent and hooks."""

import yaml

from provisioner.workers import inventory

STARTED = 'echo "BEGUN_BY=$(whoami)" >>"$FLEET_JOB_ENV"\n'
FINDS = """
echo "$BEGUN_BY $CHANNEL ${PATH#*:/home/fleet/}" | cut -d: -f1
echo "$(command -v buildkite-agent) ${BUILDKITE_AGENT_TOKEN:-no token} ${FLEET_SCRATCH%%:*} $(ls kite.yaml)"
grep ^CHANNEL= "$BUILDKITE_ENV_FILE"
sleep 600
"""
POOL = {
    "labels": ["default"],
    "bake": False,
    "admit": {"forks": False},
    "path": "~/tools",
    "env": {"CHANNEL": "stable"},
    "hooks": {"started": "kite-started.sh", "completed": "completed.py"},
    "job_timeout": "1m",
}


def test_a_job_finds_its_things_and_is_ended_at_its_timeout_with_the_reason_and_its_report(booted):
    spec = yaml.safe_load(booted.file.read_text())
    spec |= {"name": "kite", "ci": {"buildkite": {"token_parameter": "/ci/token"}}, "pools": {"build": POOL}}
    files = {booted.folder / "kite.yaml": yaml.safe_dump(spec), booted.folder / "kite-started.sh": STARTED}
    for file, text in files.items():
        file.write_text(text)
    of_kite = "--file", "kite.yaml"
    try:
        booted.run("apply", "--sandbox", "--yes", *of_kite)
        refused = booted.run("sandbox", "job", "default", "--fork", *of_kite, "--", "true", expect=1)
        assert "its branch is written stranger:" in " ".join(refused.stderr.split())

        done = booted.run("sandbox", "job", "default", *of_kite, "--", "bash", "-c", FINDS, expect=1)
        assert done.stdout.splitlines() == [
            "fleet stable tools",
            "/home/fleet/runner/buildkite-agent no token s3 kite.yaml",
            'CHANNEL="stable"',
        ], done.stderr + booted.logs()
        for words in (
            "the job_timeout of its pool",
            "the last hook ran",
            "fleet's report of this job",
            "Wait ",
        ):
            assert words in done.stderr
        assert "could not" not in done.stderr
        booted.wait_for(lambda: not inventory.instances(booted.client("ec2"), "kite"))
        assert booted.json("usage", "--sandbox", *of_kite)["pools"]["build"]["jobs"] == 1
    finally:
        booted.run("destroy", "--sandbox", "--yes", *of_kite)
        for file in files:
            file.unlink()
