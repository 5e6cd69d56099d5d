"""The product as pip installs it, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
import yaml

from provisioner.contract import tags
from tests.manual import TEXTS, blocks, typed_lines
from tests.support import REPOSITORY, Project, tags_of

pytestmark = pytest.mark.slow

# Like XGBoost's: images of another account, both systems and both architectures.
RUNNERS = """
images:
  x64: {platform: linux, arch: x64, owner: "210987654321", name: "ci-linux-amd64-*"}
  arm: {platform: linux, arch: arm64, owner: "210987654321", name: "ci-linux-arm64-*"}
  win: {platform: windows, arch: x64, owner: "210987654321", name: "ci-windows-*"}
runners:
  gpu: {family: [g4dn.12xlarge], image: x64, spot: "false"}
  graviton: {cpu: 16, family: [c6g, c7g], image: arm}
  windows: {cpu: 32, family: [c7i-flex, c7a, c5], image: win, spot: "false"}
"""


class Environment:
    """A new environment that borrows only the dependencies from this one."""

    def __init__(self, folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        (self.site,) = folder.glob("lib/*/site-packages")
        (self.site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        pip = folder / "bin" / "pip"
        pip.write_text(f'#!/bin/sh\nexec "{folder}/bin/python" -m pip "$@"\n')
        pip.chmod(0o755)
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "PIP_NO_INDEX": "1",
            "PIP_NO_DEPS": "1",
            "PIP_IGNORE_INSTALLED": "1",
            # Most of these installs run one short command, or none.
            "PIP_COMPILE": "0",
        }

    def run(self, *command, cwd=None, **variables):
        done = subprocess.run(
            command, cwd=cwd, env=self.variables | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def install(self, *requirement):
        self.run("pip", "install", "--no-build-isolation", *requirement)
        return self

    def contents(self):
        paths = (path for path in (self.site / "provisioner").rglob("*") if path.is_file())
        return {
            str(path.relative_to(self.site)): path.read_bytes() for path in paths if path.suffix != ".pyc"
        }


@pytest.fixture(scope="module")
def installs(tmp_path_factory):
    """By how fleet was installed. Only the editable one still has its source."""
    folder = tmp_path_factory.mktemp("installs")
    source, dist = folder / "source", folder / "dist"
    for part in ("provisioner", "infra", "worker-images"):
        shutil.copytree(REPOSITORY / part, source / part, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / file, source)
    Project(source).commit()
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", dist, source], check=True)
    requirements = {
        "wheel": [next(dist.glob("*.whl"))],
        "git": [f"git+{source.as_uri()}"],
        "clone": [source],
        "index": ["--find-links", dist, "gpu-fleet"],
    }
    made = {way: Environment(folder / way).install(*each) for way, each in requirements.items()}
    shutil.rmtree(dist)
    source = source.rename(folder / "checkout")
    made["editable"] = Environment(folder / "editable").install("--editable", source)
    return made


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_it_has_every_file_of_the_checkout(installs, way):
    """So the jobs that tests/workers/sandbox runs from the checkout run from these too."""
    listing = ["git", "-C", REPOSITORY, "ls-files", "provisioner", "infra", "worker-images"]
    contents = installs[way].contents()
    for name in subprocess.check_output(listing, text=True).splitlines():
        packaged = name if name.startswith("provisioner/") else f"provisioner/assets/{name}"
        assert contents.get(packaged) == (REPOSITORY / name).read_bytes(), name


def converges(environment, project, *commands):
    for command in (*commands, "fleet apply --sandbox --yes", "fleet plan --sandbox --check"):
        environment.run(*command.split(), cwd=project.folder)


def test_init_and_apply_converge(installs, project):
    converges(installs["git"], project, "fleet init")
    assert project.groups().keys() == {"linux-gpu", "windows-gpu"}


def test_an_imported_fleet_applies_and_then_plans_empty(installs, project):
    (project.folder / "runs-on.yml").write_text(RUNNERS)
    converges(
        installs["wheel"],
        project,
        "fleet import runs-on.yml --region us-west-2 --repo acme/app --out fleet.yaml",
    )
    assert project.groups("us-west-2").keys() == {"gpu", "graviton", "windows"}


def test_the_readmes_first_commands_run_as_typed(installs, project):
    """`installs` has done what its first two lines do, and its last line runs these tests.

    tests/workers/sandbox has the two that need an engine.
    """
    (language, commands), _, (_, spec) = blocks(TEXTS["README.md"])[:3]
    _, install, *lines, stop, test = typed_lines(language, commands)
    lines = [line for line in lines if not line.startswith(("fleet sandbox boot", "fleet sandbox job"))]
    assert (install, test) == ("pip install .", "make test")
    shutil.copytree(REPOSITORY / "examples", project.folder / "examples")
    installs["clone"].run("bash", "-ec", "\n".join(lines), cwd=project.folder)
    assert project.file.read_text() == spec
    assert {
        pool: "self-hosted" in tags_of(group)[tags.LABELS]
        for pool, group in project.groups("us-west-2").items()
    } == dict.fromkeys(("build", "test", "windows"), True)
    installs["clone"].run("bash", "-ec", stop, cwd=project.folder)
    assert project.sandbox is None


@pytest.mark.parametrize("way", ["wheel", "git", "clone", "index", "editable"])
def test_the_workflows_install_the_same_fleet(installs, tmp_path, way):
    author = Project(tmp_path / "author")
    author.folder.mkdir()
    (author.folder / ".gitignore").write_text("*.whl\n")
    (author.folder / ".gitattributes").write_text("* text eol=lf\n")
    author.commit()
    installs[way].run("fleet", "init", "--github", cwd=author.folder)
    author.commit()

    checkout, runner = tmp_path / "checkout", Environment(tmp_path / "runner")
    author.git("clone", ".", checkout)
    action = checkout / ".github/actions/fleet"
    for step in yaml.safe_load((action / "action.yml").read_text())["runs"]["steps"]:
        if "run" in step:
            runner.run("bash", "-ec", step["run"], cwd=checkout, GITHUB_ACTION_PATH=str(action))
    assert "provisioner/assets/infra/main.tf" in runner.contents()
    assert runner.contents() == installs["wheel"].contents()
    assert "is valid" in runner.run("fleet", "validate", cwd=checkout).stdout


@pytest.mark.parametrize(
    "url",
    # pip records the first for https://USER:TOKEN@git.example/fleet.git too.
    [
        "https://git.example/fleet.git",
        "https://${TOKEN}@git.example/fleet.git",
        "ssh://git@git.example/fleet.git",
    ],
)
def test_no_server_is_taken_to_be_open_to_ci(installs, project, url):
    (record,) = installs["git"].site.glob("gpu_fleet-*/direct_url.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"url": url}))
    installs["git"].run("fleet", "init", "--github", cwd=project.folder)
    requirements = (project.folder / ".github/actions/fleet/requirements.txt").read_text()
    assert "git.example" not in requirements
    assert (project.folder / requirements.splitlines()[-1]).is_file()
