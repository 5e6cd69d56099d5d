"""What `startup` leaves out is not missed. Each test starts Python anew, since it changes the process."""

import subprocess
import sys


def printed(script, *arguments, folder=None):
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_validate_imports_no_other_command_and_none_of_the_slow_modules(project):
    project.run("init")
    script = """
import atexit, sys
slow = {"hashlib", "importlib.metadata", "logging", "rich", "subprocess", "provisioner.cli.apply"}
atexit.register(lambda: print(sorted(slow & sys.modules.keys())))
from provisioner.cli.startup import run
run()
"""
    assert printed(script, "validate", folder=project.folder) == "fleet.yaml is valid: 2 pools.\n[]\n"


def test_no_commands_module_imports_what_it_needs_before_it_runs():
    """Otherwise the commands that are looked for after it pay for that too."""
    script = """
import sys, typer.main
from provisioner.cli.main import app
assert "destroy" in typer.main.get_command(app).commands
print(sorted({"boto3", "provisioner.spec.models"} & sys.modules.keys()))
"""
    assert printed(script) == "[]\n"


def test_dataclasses_behave_as_they_do_without_it():
    script = """
import dataclasses, sys
if sys.argv[1:]:
    from provisioner.cli.startup import shorten
    shorten()

@dataclasses.dataclass(frozen=True, order=True, slots=True)
class Point:
    x: int
    ys: tuple = dataclasses.field(default_factory=tuple, kw_only=True)

one = Point(1)
print(one, one == Point(x=1), one < Point(2), len({one, Point(1), dataclasses.replace(one, ys=(2,))}))
for wrong in (lambda: setattr(one, "x", 2), lambda: delattr(one, "x"), Point, lambda: Point(1, z=2)):
    try:
        wrong()
    except Exception as error:
        print(repr(error))
"""
    assert printed(script, "shortened") == printed(script)
    assert printed(script).count("\n") == 5


def test_a_library_gets_a_deferred_module_when_it_uses_it_and_later_imports_get_the_real_one():
    script = """
from provisioner.cli.startup import shorten
shorten()
import pydantic.plugin._loader as loader, subprocess, typer.main
print(typer.main.subprocess.Popen is subprocess.Popen, subprocess.__spec__.name, loader.PYDANTIC_ENTRY_POINT_GROUP)
"""
    assert printed(script) == "True subprocess pydantic\n"


def test_yamls_own_patterns_work_and_later_ones_are_real():
    script = """
from provisioner.cli.startup import shorten
shorten()
import re, yaml
print(yaml.safe_load("[1, 1.5, yes, 2027-01-04]"), yaml.safe_dump(["1"]).strip(), type(re.compile("a")) is re.Pattern)
"""
    assert printed(script) == "[1, 1.5, True, datetime.date(2027, 1, 4)] - '1' True\n"


def test_the_python_api_loads_a_spec_without_boto3_and_changes_nothing_of_its_callers(project):
    project.run("init")
    script = """
import provisioner, sys
print(len(provisioner.load("fleet.yaml").pools), {"boto3", "provisioner.cli.startup"} & sys.modules.keys())
"""
    assert printed(script, folder=project.folder) == "2 set()\n"
