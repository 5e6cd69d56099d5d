"""Follows the tutorial and then each task page in one sandbox, typing what the page says. The tests run in order."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from provisioner.contract import keys
from provisioner.sandbox import conda
from provisioner.workers.inventory import groups
from tests.forked import write_forking_program
from tests.manual import TEXTS, blocks, typed_lines
from tests.reconciler.bare import report

pytestmark = pytest.mark.slow

TUTORIAL, CLEAN_UP = TEXTS["tutorial.md"].split("## Remove the fleet")
TASKS = (
    "how-to/ecr-and-s3.md",
    "how-to/upgrade-cuda.md",
    "how-to/upgrade-fleet.md",
    "how-to/own-image.md",
    "how-to/cut-the-wait.md",
    "how-to/queued-job.md",
    "how-to/failed-worker.md",
    "how-to/work-on-a-host.md",
    "alerts.md",
    # Last, since it adds a pool that the other pages would remove.
    "how-to/cut-the-bill.md",
)
EXAMPLE_WORKER = "i-0123456789abcdef0"
BEYOND_THE_SANDBOX = {
    "pip install": "tests/e2e/test_installed.py",
    "fleet try": "tests/workers/",
    "fleet sandbox boot": "tests/workers/sandbox/",
    "fleet sandbox job": "tests/workers/sandbox/",
    "fleet ssh": "tests/workers/",
    **dict.fromkeys(("fleet run", "fleet follow", "fleet cp"), "tests/workers/sandbox/test_day.py"),
    "fleet github setup": "tests/ci/github/test_setup.py",
    "fleet status --watch": "tests/ops/test_status.py",
    "git push": "GitHub",
}
# No App was created, so its key is missing.
FAIL_FOR_THE_KEY = ("fleet doctor", "fleet reconcile", "fleet status --check")


@pytest.fixture(scope="module")
def reader(shared_project, tmp_path_factory):
    programs = tmp_path_factory.mktemp("bin")
    write_forking_program(programs / "fleet")
    shared_project.env = {
        "FLEET_SANDBOX": "1",
        "COLUMNS": "80",
        "PATH": os.pathsep.join(map(str, [programs, Path(sys.executable).parent, os.environ["PATH"]])),
        **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
    }
    shared_project.commit()
    return shared_project


def follow(reader, text):
    for language, body in blocks(text):
        if language == "yaml":
            reader.write(body)
        elif language == "yml":
            save_workflow(reader, body)
        for line in typed_lines(language, body):
            if not line.startswith(tuple(BEYOND_THE_SANDBOX)):
                type_in(reader, line)


def save_workflow(reader, text):
    path = reader.folder / ".github/workflows/gpu.yml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    # Its check of labels knows only GitHub's own runners.
    actionlint = [
        conda.install("actionlint=1.7.12") / "bin/actionlint",
        "-ignore",
        'label "linux-gpu" is unknown',
    ]
    done = subprocess.run([*actionlint, path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def type_in(reader, line):
    if EXAMPLE_WORKER in line:
        line = line.replace(EXAMPLE_WORKER, reader.worker)
    environment = os.environ | reader.env
    done = subprocess.run(
        line, shell=True, cwd=reader.folder, env=environment, input="y\n", capture_output=True, text=True
    )
    printed = done.stdout + done.stderr
    print(f"$ {line}\n{printed}")
    assert "Traceback" not in printed
    lacks_key = line.startswith(FAIL_FOR_THE_KEY) and "/fleet/gpu-ci/github-app-key" in printed
    assert done.returncode == 0 or lacks_key
    if line.startswith("fleet"):
        too_wide = [each for each in printed.splitlines() if len(each) > 80]
        assert [each for each in too_wide if len(re.findall(r"[^\s\\]+", each)) > 1] == []


def test_the_tutorial(reader):
    follow(reader, TUTORIAL)
    assert reader.groups()["linux-gpu"]["MaxSize"] == 2


def test_every_task_page_is_followed():
    assert {page for page in TEXTS if page.startswith("how-to/")} <= set(TASKS)


@pytest.mark.parametrize("page", TASKS)
def test_a_task(reader, page):
    if EXAMPLE_WORKER in "".join(body for _, body in blocks(TEXTS[page])):
        reader.worker = busy_worker(reader)
    follow(reader, TEXTS[page])


def busy_worker(reader):
    """The sandbox's instances do not boot, so this reports for one."""
    autoscaling = reader.client("autoscaling")
    group = groups(autoscaling, "gpu-ci")["linux-gpu"]
    autoscaling.set_desired_capacity(AutoScalingGroupName=group.name, DesiredCapacity=1)
    group = groups(autoscaling, "gpu-ci")["linux-gpu"]
    report(reader.client("s3"), group, group.instances[0], "busy")
    reader.client("s3").put_object(**group.place(keys.WORKERS, group.instances[0], keys.HEALTH), Body="{}")
    return group.instances[0]


def test_the_tutorials_clean_up(reader):
    follow(reader, CLEAN_UP)
    assert reader.groups() == {}
