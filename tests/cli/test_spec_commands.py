import json
import os
import pty
import re
import subprocess
import sys

import jsonschema
import pytest
import yaml

from tests.support import REPOSITORY, spec_of

BAD = """\
name: a
region: us-east-1
pools:
  gpu:
    os: ubuntu-24.04
    instance: g5.xlarge
    cuda: 12.6
    gcc: 14
"""


def test_init_writes_a_clean_spec_and_never_overwrites(project):
    project.run("init")
    assert project.json("validate")["diagnostics"] == []
    project.write("mine")
    project.run("init", expect=1)
    assert project.file.read_text() == "mine"


def test_a_problem_in_each_format(project):
    project.write(BAD)
    text = project.run("validate", expect=1)
    assert text.stdout == ""
    assert text.stderr.startswith("fleet.yaml:8:10: error: pool gpu: CUDA 12.6 takes GCC")
    assert "8 |     gcc: 14" in text.stderr
    (found,) = project.json("validate", "fleet.yaml", expect=1)["diagnostics"]
    assert (found["rule"], found["pool"], found["fix"]) == ("gcc-cuda", "gpu", {"gcc": "13"})
    (line,) = project.run("validate", "--format", "github", expect=1).stdout.splitlines()
    assert line.startswith("::error file=fleet.yaml,line=8,col=10,title=gcc-cuda::gpu: ")
    assert line.endswith("%0ASet gcc: 13.")


def test_exit_codes_and_messages_for_misuse(project):
    assert "fleet init" in project.run("validate", expect=1).stderr
    project.run("validate", "--format", "xml", expect=2)
    project.run("init")
    assert "Did you mean 'linux-gpu'" in project.run("explain", "linux", expect=1).stderr
    assert "Not a directory" in project.run("render", "--out", "fleet.yaml/x", expect=1).stderr


def test_explain_gives_each_pick_with_its_reason(project):
    project.write(
        spec_of({"w": {"os": "windows-2022", "instance": "g4dn.xlarge", "cuda": "12.3", "msvc": 2022}})
    )
    picks = project.json("explain")["pools"]["w"]
    assert (picks["cuda"], picks["msvc"], picks["cuda_arch"], picks["gcc"]) == (
        "12.3.2",
        "14.39",
        ["7.5"],
        None,
    )
    assert re.search(r"msvc +14\.39 +.*CUDA 12\.3 takes up to 14\.39", project.run("explain", "w").stdout)


@pytest.mark.parametrize(
    ("command", "said"),
    [("validate", "fleet.yaml is valid: 2 pools."), ("diff --base HEAD", " against HEAD: No changes.")],
)
def test_offline_commands_open_no_socket_and_import_no_aws_library(project, command, said):
    project.run("init")
    project.commit(project.file.read_text())
    script = """
import atexit, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and print("NETWORK"))
atexit.register(lambda: print(sorted({"boto3", "botocore", "moto", "pydantic"} & sys.modules.keys())))
from provisioner.cli.startup import run
run()
"""
    done = subprocess.run(
        [sys.executable, "-c", script, *command.split()], cwd=project.folder, capture_output=True, text=True
    )
    assert done.stdout.endswith(f"{said}\n['pydantic']\n")
    assert "NETWORK" not in done.stdout


def test_the_schema_takes_the_examples_and_refuses_typos(project):
    schema = json.loads(project.run("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    project.run("init")
    for path in [project.file, *(REPOSITORY / "examples").glob("*.yaml")]:
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    jsonschema.validate(
        spec_of({"a": {"os": "Debian-12", "size": 2, "cuda": None, "env": {"A": None}}}), schema
    )
    for pool in ({"instanse": "x"}, {"os": "plan9"}, {"size": {"least": 1}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(spec_of({"a": pool}), schema)


def test_progress_in_a_terminal_is_one_live_line():
    script = """
from provisioner.cli.progress import TerraformProgress
show, hook = TerraformProgress(), {"action": "create", "resource": {"addr": 'module.pool["a"].thing'}}
show({"type": "command", "command": "apply"})
for event in [{"type": "planned_change", "change": {"action": "replace"}}, {"type": "apply_complete", "hook": hook}]:
    show(event)
show({"type": "apply_start", "hook": hook})
show({"type": "command_end"})
"""
    ours, theirs = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", script],
        stderr=theirs,
        env=os.environ | {"CI": "", "TERM": "xterm"},
        check=True,
    )
    screen = os.read(ours, 65536).decode()
    os.close(ours), os.close(theirs)
    assert "Applying 1/2" in screen
    assert 'module.pool["a"].thing' in screen
    assert "created" not in screen
