"""Records the latest release's public surface, and the files that it writes, in the folder named after its commit.

The recordings stand for what users hold, so they are never made again from a later commit. Add the commit to
RELEASES, write its specs, copy tests/compat into a checkout of it, and there run:

    PYTHONPATH=worker-images python -m tests.compat.record_reports
    python -m tests.compat.record

The surface of the release before it can then go, since this one has been held to it.
"""

import json
import shutil
import tempfile
from dataclasses import asdict
from datetime import date
from pathlib import Path

import pytest

from provisioner.contract import keys
from provisioner.contract.usage import date_of
from provisioner.ops.usage import last_days, usage
from provisioner.spec.lock import Lock
from tests.compat import surface, tours
from tests.compat.passes import group_of, inbox, report, run_pass
from tests.compat.release import LATEST
from tests.conftest import isolate_environment
from tests.reconciler.actions import TOKEN, Actions
from tests.reconciler.simulation import Simulation
from tests.support import Project, serving

HOUR = 3600
# Attributes of results below which the manual shows nothing.
UNDESCRIBED = {
    ".settings",
    ".before",
    ".after",
    ".makes_stale",
    ".prices",
    ".effects",
    ".stuck",
    ".drift",
    ".resources",
    ".image_driver",
    ".other_cudas",
    ".installer",
}
# The catalog's records, of which it shows only the version.
VERSIONED = {".cuda", ".cudas", ".msvc", ".libraries"}


def keep(name, value, indent=1):
    (LATEST.folder / name).write_text(json.dumps(value, indent=indent) + "\n")


def keep_state(project, bucket, name):
    (state,) = project.objects(bucket).values()
    keep(name, json.loads(state), indent=None)


def documented(shape, is_versioned=False):
    return {
        key: documented(inner, is_versioned or key in VERSIONED) if isinstance(inner, dict) else inner
        for key, inner in shape.items()
        if key not in UNDESCRIBED and not (is_versioned and key.startswith(".") and key != ".version")
    }


def record_surface():
    keep("commands.json", surface.commands())
    keep("spec-fields.json", surface.spec_fields())
    keep("python-api.json", documented(surface.python_api()))


def record_busy_reconciler():
    """What it stores over three days of troubles: each object as it is when a field first has a value."""
    samples, used = [], set()

    def look():
        stored = {
            key: json.loads(text)
            for folder, objects in done.s3.folders.items()
            for key, (text, _) in objects.items()
            if folder.startswith("reconciler")
        }
        for key, fields in stored.items():
            kind = keys.EVENTS if key.startswith(keys.EVENTS) else key
            if (now_used := {(kind, name) for name, value in fields.items() if value}) - used:
                samples.append([key, fields])
                used.update(now_used)
        return stored

    def run(seconds):
        for _ in range(int(seconds) // 20):
            done.run(19).clock.sleep(1)
            look()

    with pytest.MonkeyPatch.context() as patches:
        done = Simulation(patches, repositories=3)
        done.github.start_run("acme/r1", [["self-hosted", "tpu"]])
        done.github.left_out = {"acme/r2"}
        done.github.start_run("acme/r2", [["self-hosted", "cpu"]])
        run(HOUR)
        done.github.left_out = set()
        for _ in range(2):
            done.tick_seconds, done.look_seconds = 60, 5
            run(done.submit(20, a_minute=2) + HOUR)
            done.tick_seconds, done.look_seconds = 240, 60
            done.run(23 * HOUR)
        done.tick_seconds, done.look_seconds = 60, 5
        done.cause_troubles(seconds := done.submit(150, a_minute=1))
        run(seconds / 2)
        done.github.start_run("acme/r0", [["self-hosted", "gpu", "cuda"]] * 2)
        while len(busy := [each for each in done.compute.groups["gpu"].machines.values() if each.job]) < 2:
            run(20)
        busy[0].interrupt()
        busy[1].find_fault("nvidia-smi finds 0 of the machine's 1 GPUs.")
        run(seconds / 2)
        now, records = done.clock.now, {key: each for key, each in look().items() if keys.USAGE in key}
        figures = asdict(usage(done.clients, last_days(30, date.fromisoformat(date_of(now))), now))
    keep("stored-objects.json", [each for each in samples if keys.USAGE not in each[0]], indent=None)
    keep("usage.json", {"now": now, "records": records, "figures": figures}, indent=None)


def record_reconciler(project):
    """A ledger with every field in use: a failed boot, a registered runner, a queued job and a problem."""
    actions, package = Actions("acme/torch"), LATEST.rendered_file("reconciler.zip")
    project.client("ssm").put_parameter(Name="/ci/token", Value=TOKEN, Type="SecureString")
    (linux,), (windows,) = (group_of(project, pool).instances for pool in ("linux", "windows"))
    report(LATEST, project, "linux", linux, "status-ready", "job-waiting")
    report(LATEST, project, "windows", windows, "status-failed")
    actions.queue("linux")
    with serving(actions.app) as actions.url:
        run_pass(project, package, actions)
    keep("order.json", json.loads(inbox(project, linux)["runner.json"]))
    project.client("ssm").delete_parameter(Name="/ci/token")
    stored = project.objects(project.bucket(), "reconciler/")
    keep("reconciler.json", {key: json.loads(data) for key, data in stored.items()})


def record_fleet(project):
    LATEST.lay_out(project)
    project.run("plan", "--sandbox", "--out", "reviewed.plan")
    shutil.copy(project.folder / "reviewed.plan", LATEST.folder)
    project.run("apply", "--sandbox", "--yes", "--plan", "reviewed.plan")
    project.run("bake", "--sandbox", "--yes")
    (pins,) = project.folder.glob(".fleet/sandbox/fleet-*.json")
    (LATEST.folder / "fleet.lock").write_text(Lock.model_validate_json(pins.read_text()).as_text())
    images = project.client("ec2").describe_images(Owners=["self"])["Images"]
    keep("images.json", {image["ImageId"]: image["Tags"] for image in images if image.get("Tags")})
    project.run("apply", "--sandbox", "--yes")
    keep_state(project, project.bucket(state=True), "fleet.tfstate")
    keep("explained.json", project.json("explain"))
    record_reconciler(project)
    keep("account-tour.json", tours.account_tour(project))
    project.run("apply", "-f", "jenkins.yaml", "--sandbox", "--yes")
    keep_state(project, "acme-state", "jenkins.tfstate")


if __name__ == "__main__":
    isolate_environment()
    record_surface()
    record_busy_reconciler()
    with tempfile.TemporaryDirectory() as folder, Project(Path(folder)) as project:
        keep("offline-tour.json", tours.offline_tour(project))
    with tempfile.TemporaryDirectory() as folder, Project(Path(folder)) as project:
        record_fleet(project)
