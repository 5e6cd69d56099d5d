"""Follows the tutorial and then each task page in one sandbox, typing what the page says. The tests run in order."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from provisioner.contract import keys
from provisioner.sandbox import conda
from provisioner.workers.inventory import groups
from tests.ci.github.app import App
from tests.ci.github.browser import chromium
from tests.forked import write_forking_program
from tests.manual import TEXTS, blocks, tutorial_actions, typed_lines, whole_spec
from tests.reconciler.actions import Actions
from tests.reconciler.bare import report
from tests.support import serving

pytestmark = pytest.mark.slow

FLEET, REPOSITORY = "app-ci", "octocat/app"
EXPLORING, CLEAN_UP = TEXTS["tutorial.md"].partition("## Make it yours")[2].split("## Remove the fleet")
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
    "pipx install": "tests/e2e/test_installed.py",
    "aws login": "tests/aws/test_profiles.py",
    "fleet try": "tests/workers/",
    "fleet ssh": "tests/workers/",
    **dict.fromkeys(("fleet run", "fleet follow", "fleet cp"), "tests/workers/sandbox/test_day.py"),
}


@pytest.fixture(scope="module")
def github():
    actions = Actions(REPOSITORY)
    app = App(actions, exists=False)
    with serving(actions.app) as app.url:
        yield app
    assert actions.mismatches == []


@pytest.fixture(scope="module")
def reader(shared_project, tmp_path_factory):
    programs = tmp_path_factory.mktemp("bin")
    write_forking_program(programs / "fleet")
    shared_project.env = {
        "FLEET_SANDBOX": "1",
        "COLUMNS": "80",
        "BROWSER": "true",
        "PATH": os.pathsep.join(map(str, [programs, Path(sys.executable).parent, os.environ["PATH"]])),
        **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
    }
    shared_project.commit()
    server = tmp_path_factory.mktemp("server")
    shared_project.remote = server / f"{REPOSITORY}.git"
    shared_project.git("init", "--bare", shared_project.remote)
    # In ssh's place, so that origin has an address like GitHub's and is a folder here.
    shared_project.git("config", "core.sshCommand", f"""sh -c 'cd {server} && eval "$2"' ssh""")
    shared_project.git("config", "ssh.variant", "simple")
    shared_project.git("remote", "add", "origin", f"git@github.invalid:{REPOSITORY}.git")
    shared_project.git("push", "--set-upstream", "origin", "main")
    return shared_project


def follow(reader, text):
    for language, body in blocks(text):
        if language == "yaml":
            reader.write(whole_spec(body, reader.first_spec))
        elif language == "yml":
            save_workflow(reader, body)
        for line in typed_lines(language, body):
            if not line.startswith(tuple(BEYOND_THE_SANDBOX)):
                type_in(reader, line)


def save_workflow(reader, text):
    path = reader.folder / ".github/workflows/gpu.yml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    lint_workflow(path)


def lint_workflow(path):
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
    assert done.returncode == 0
    if line.startswith("fleet"):
        assert_fits(printed)


def assert_fits(printed):
    too_wide = [each for each in printed.splitlines() if len(each) > 80]
    assert [each for each in too_wide if len(re.findall(r"[^\s\\]+", each)) > 1] == []


class Newcomer:
    """Does what an action of the tutorial says, and nothing else. The set-up runs across several."""

    def __init__(self, reader, github, tab, stack):
        self._reader, self._github, self._tab, self._stack = reader, github, tab, stack
        self._running, self.printed = None, ""

    def act(self, action):
        typed = [line for block in blocks(action) for line in typed_lines(*block)]
        if typed:
            self._type(*typed)
        elif action.startswith("Answer `y`"):
            self._read_up_to(r"\[y/N\]")
            self._running.stdin.write("y\n")
            self._running.stdin.flush()
        elif button := re.search(r"lick \*\*(.*?)\*\*", action):
            self._click(button[1])
        else:
            assert action.startswith("Wait")
            self._await_worker()

    def _type(self, line):
        if self._running:
            self._read_up_to(None)
            assert self._running.wait() == 0, self.printed
            self._running = None
        if line.startswith("fleet"):
            self._running = self._stack.enter_context(
                subprocess.Popen(
                    [
                        sys.executable,
                        "-m",
                        "provisioner",
                        *shlex.split(line)[1:],
                        "--api-url",
                        self._github.url,
                    ],
                    cwd=self._reader.folder,
                    env=os.environ | self._reader.env,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
            )
            self._stack.callback(self._running.terminate)
        elif not line.startswith(tuple(BEYOND_THE_SANDBOX)):
            type_in(self._reader, line)

    def _read_up_to(self, pattern):
        """None reads to the end. Only what an action answers may be asked."""
        said, found = "", None
        while not found and (letter := self._running.stdout.read(1)):
            said += letter
            print(letter, end="")
            found = pattern and letter in "]\n" and re.search(pattern, said)
            assert found or not said.endswith("[y/N]")
        assert found or not pattern, said
        self.printed += said
        return found

    def _click(self, label):
        if label == "Create GitHub App":
            # The command opens it in the browser.
            self._tab.call("Page.navigate", url=self._read_up_to(r"To create the App, open\s+(\S+)\n")[1])
        self._tab.wait_for(label)
        self._tab.click("button")

    def _await_worker(self):
        """GitHub queues the pushed workflow's job, and the reconciler makes a pass. Here no worker boots."""
        show = ["git", "-C", self._reader.remote, "show", "main:.github/workflows/gpu.yml"]
        (job,) = yaml.safe_load(subprocess.check_output(show))["jobs"].values()
        assert self._reader.groups()["linux-gpu"]["Instances"] == []
        queued = self._github.actions.queue(*job["runs-on"])
        self._reader.run("reconcile")
        assert len(self._reader.groups()["linux-gpu"]["Instances"]) == 1
        del self._github.actions.jobs[queued]


def test_the_tutorials_ten_actions_end_with_a_worker_for_the_first_job(reader, github, tmp_path):
    with ExitStack() as stack:
        newcomer = Newcomer(reader, github, stack.enter_context(chromium(tmp_path)), stack)
        for action in tutorial_actions():
            newcomer.act(action)
    reader.first_spec = reader.file.read_text()
    assert_fits(newcomer.printed)
    assert (github.installed_on, "fleet-is-not-applied" in github.hook["url"]) == ("octocat", False)
    pushed = subprocess.check_output(
        ["git", "-C", reader.remote, "ls-tree", "-r", "--name-only", "main"], text=True
    )
    assert pushed.split() == [".github/workflows/gpu.yml", "fleet.lock", "fleet.yaml"]
    lint_workflow(reader.folder / pushed.split()[0])


def test_a_repeat_asks_and_changes_nothing(reader):
    assert "[y/N]" not in reader.run("github", "quickstart").stderr
    reader.git("diff", "--exit-code", "HEAD")


def test_the_tutorials_other_commands(reader):
    follow(reader, EXPLORING)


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
    group = groups(autoscaling, FLEET)["linux-gpu"]
    autoscaling.set_desired_capacity(AutoScalingGroupName=group.name, DesiredCapacity=1)
    group = groups(autoscaling, FLEET)["linux-gpu"]
    report(reader.client("s3"), group, group.instances[0], "busy")
    reader.client("s3").put_object(**group.place(keys.WORKERS, group.instances[0], keys.HEALTH), Body="{}")
    return group.instances[0]


def test_the_tutorials_clean_up(reader):
    follow(reader, CLEAN_UP)
    assert reader.groups() == {}
