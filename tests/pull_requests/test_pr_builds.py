"""The builds of a pull request: which pools are chosen, the workflow's own shell steps, and the comment."""

import json
import os
import subprocess
import sys
from pathlib import Path

import flask
import pytest
import yaml

from provisioner.github_api import GitHubClient
from provisioner.pull_requests.comment import PullRequest, publish, publish_builds
from provisioner.review import markdown, pr_builds, pr_builds_formats
from provisioner.review.pr_builds import BuildResult, PoolBuild, plan_builds, with_results
from provisioner.sandbox import conda
from tests.support import check_spec, serving, spec_of

CPU = {"os": "ubuntu-24.04", "instance": "c7i.large"}
ARM = CPU | {"instance": "c7g.large"}
WINDOWS = CPU | {"os": "windows-2022"}
RUNNERS = {"x86_64": "intel", "arm64": "graviton"}
LOCK = b"version: 1\nregion: us-east-1\npools: {a: {picks: {gcc: '12'}}}\n"


def fleet_of(pools, files=None, **top):
    return check_spec(spec_of(pools, **top), {"setup.sh": b"true\n", **(files or {})}).fleet


@pytest.mark.parametrize(
    ("pool", "others", "changed"),
    [
        ({"packages": ["swig"]}, {}, True),
        ({"env": {"CFLAGS": "-O2"}}, {}, True),
        ({}, {"files": {"setup.sh": b"false\n"}}, True),
        ({}, {"files": {"fleet.lock": LOCK}}, True),
        ({}, {"defaults": {"cache": "none"}}, True),
        ({}, {"mirror": "https://mirror.example.com"}, True),
        ({}, {"files": {"setup.sh": b"\xef\xbb\xbftrue\r\n"}}, False),
        ({"gcc": 13}, {}, False),
        ({"instance": "m7i.xlarge", "size": 3, "spot": True, "disk": 300}, {}, False),
        ({}, {"name": "other"}, False),
    ],
)
def test_a_pool_is_changed_when_its_workers_install_something_else(pool, others, changed):
    before = CPU | {"setup": ["setup.sh"]}
    (build,) = plan_builds(fleet_of({"a": before | pool}, **others), fleet_of({"a": before}), RUNNERS)
    assert build.outcome is (BuildResult.TO_TRY if changed else BuildResult.UNCHANGED)


def test_each_pool_is_tried_once_or_has_a_reason(monkeypatch):
    monkeypatch.setattr(pr_builds, "MATRIX_LIMIT", 2)
    pools = {"a": CPU, "arm": ARM, "b": CPU | {"size": 2}, "old": CPU, "w": WINDOWS, "z": CPU | {"gcc": 12}}
    head = fleet_of(pools | {"own": CPU | {"image": "ami-0123456789abcdef0"}})
    found = pr_builds_formats.as_json(plan_builds(head, fleet_of({"old": CPU}), RUNNERS))
    assert [(job["pool"], job["runner"]) for job in found["matrix"]] == [("a", "intel"), ("arm", "graviton")]
    assert found["verdict"] == "3 pools to try, 3 pools not tried, 1 pool unchanged."
    for pool, words in {"w": "Windows", "own": "own image", "z": "at most 2"}.items():
        assert words in found["pools"][pool]["reason"]
    (build,) = plan_builds(fleet_of({"arm": ARM}), None, {"x86_64": "intel"})
    assert (build.outcome, build.reason) == (BuildResult.NOT_TRIED, "the workflow has no arm64 runner")


@pytest.mark.parametrize(
    ("code", "log", "outcome", "words"),
    [
        ("0\n", "", BuildResult.BUILT, "passed"),
        ("1\n", "ok\nerror: The step cuda-13-0 failed:\n  E: no", BuildResult.FAILED, "`cuda-13-0`"),
        ("1\n", "error: The step `@all`|<b> failed", BuildResult.FAILED, "outside the steps"),
        ("1\n", "error: The step cuda failed: No space left on device", BuildResult.UNFINISHED, "disk"),
        ("1\n", "error: Interrupted.", BuildResult.UNFINISHED, "cancelled"),
        ("137\n", "", BuildResult.UNFINISHED, "cancelled"),
        ("unfinished\n", "The self-test passed.", BuildResult.UNFINISHED, "timed out"),
        ("", "", BuildResult.UNFINISHED, "timed out"),
        (None, None, BuildResult.UNFINISHED, "never started"),
    ],
)
def test_only_exit_code_0_reads_as_built(tmp_path, code, log, outcome, words):
    if code is not None:
        (tmp_path / "k.exit").write_text(code)
        (tmp_path / "k.log").write_text(log)
    (build,) = with_results([PoolBuild(("a",), BuildResult.TO_TRY, key="k")], tmp_path)
    assert (build.outcome, words in build.reason) == (outcome, True)


@pytest.fixture
def github():
    app = flask.Flask(__name__)
    app.comments = []

    @app.get("/user")
    def user():
        return {"message": "Resource not accessible by integration"}, 403

    @app.get("/repos/o/r/issues/1/comments")
    def listing():
        return [{"id": n, "body": body, "user": {"type": "Bot"}} for n, body in enumerate(app.comments)]

    @app.post("/repos/o/r/issues/1/comments")
    @app.patch("/repos/o/r/issues/comments/<int:number>")
    def write(number=None):
        if len(body := flask.request.json["body"]) > 65_536:
            return {"message": "Body is too long"}, 422
        number = len(app.comments) if number is None else number
        app.comments[number : number + 1] = [body]
        return {"html_url": "there"}

    with serving(app) as app.url:
        yield app


def test_the_builds_fit_under_the_longest_report_and_go_with_it(github):
    pull, report = PullRequest(GitHubClient(github.url, "t"), "o/r", 1), "x" * markdown.LIMIT
    builds = [PoolBuild((f"pool-{n}",), BuildResult.FAILED, "at the step `setup`", "k") for n in range(256)]
    publish(pull, "<!-- m -->", report)
    for commit in ("first", "second"):
        publish_builds(
            pull, "<!-- m -->", lambda room, at=commit: pr_builds_formats.as_markdown(builds, at, room)
        )
    (body,) = github.comments
    assert all(words in body for words in (report, "`second`: 256 pools failed", "`pool-0`", "Cut to fit"))
    assert "first" not in body
    publish(pull, "<!-- m -->", "the next push")
    assert github.comments == ["<!-- m -->\nthe next push"]


# The real command, less the containers of `fleet try`, which has tests of its own.
FLEET_COMMAND = f"""#!{sys.executable}
import os, signal, sys
from provisioner.cli.main import main

def try_pool(file, fleet, pool, *_):
    if pool == "broken":
        raise StepError("setup", ["@everyone"], file)
    if pool == "slow":
        os.kill(os.getppid(), signal.SIGTERM)
    return 0

if sys.argv[1] == "try":
    from provisioner.containers.build import StepError
    from provisioner.ops import trying

    trying.try_pool = try_pool
main()
"""


class Workflow:
    """Runs the review workflow's shell steps as GitHub's runner does."""

    def __init__(self, project, scratch, api):
        self.project, self.scratch = project, scratch
        self.file = yaml.safe_load((project.folder / ".github/workflows/fleet-review.yml").read_text())
        (scratch / "fleet").write_text(FLEET_COMMAND)
        (scratch / "fleet").chmod(0o755)
        self.env = os.environ | {
            "PATH": f"{scratch}:{conda.install('jq=1.8.1') / 'bin'}:{os.environ['PATH']}",
            "SPEC": self.file["env"]["SPEC"],
            "RUNNER_TEMP": str(scratch),
            "GITHUB_WORKSPACE": str(project.folder),
            "GITHUB_OUTPUT": str(scratch / "output"),
            "GITHUB_API_URL": api,
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_REF": "refs/pull/1/merge",
        }

    def run(self, job, step, **env):
        """Gives the step's exit code and its outputs."""
        (script,) = (each["run"] for each in self.file["jobs"][job]["steps"] if each.get("id") == step)
        output = Path(self.env["GITHUB_OUTPUT"])
        output.write_text("")
        done = subprocess.run(["bash", "-e", "-c", script], cwd=self.project.folder, env=self.env | env)
        return done.returncode, dict(line.split("=", 1) for line in output.read_text().splitlines())


@pytest.mark.slow
def test_the_workflows_steps_take_a_pull_request_to_one_comment(project, github, tmp_path_factory):
    project.commit(spec_of({"same": CPU}))
    project.run("init", "--github", "--package", "./ours.whl")
    project.commit()
    flow = Workflow(project, tmp_path_factory.mktemp("runner"), github.url)
    project.commit(spec_of({"same": CPU | {"size": 2}}))
    assert flow.run("diff", "proof") == (0, {"base": "HEAD^", "changed": "false", "matrix": "[]"})

    pools = {name: CPU | {"packages": [name]} for name in ("good", "broken", "slow")}
    project.commit(spec_of(pools | {"good-too": pools["good"], "same": CPU, "win": WINDOWS}))
    assert flow.run("diff", "diff", GITHUB_TOKEN="t") == (0, {"changed": "true"})
    _, chosen = flow.run("diff", "proof")
    codes = {
        job["pool"]: flow.run("try", "try", POOL=job["pool"], KEY=job["key"])[0]
        for job in json.loads(chosen["matrix"])
    }
    assert codes == {"broken": 1, "good": 0, "slow": -15}
    assert flow.run("proof", "proof", BASE=chosen["base"], COMMIT="abc123", GITHUB_TOKEN="t")[0] == 0
    (comment,) = github.comments
    for words in (
        "5 pools to add",
        "Builds of `abc123`",
        "| `broken` | ❌ failed | at the step `setup` |",
        "| `slow` | ⚠️ did not finish |",
        "| `good`, `good-too` | ✅ built |",
        "| `win` | not tried | Windows",
        "| `same` | unchanged |",
    ):
        assert words in comment
    assert "@everyone" not in comment

    (project.folder / ".github/actions/fleet/requirements.txt").write_text("./newer.whl\n")
    project.commit()
    _, chosen = flow.run("diff", "proof")
    assert (chosen["base"], len(json.loads(chosen["matrix"]))) == ("", 4)
