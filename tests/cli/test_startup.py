"""What a command imports. Each test starts Python anew."""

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
slow = {"boto3", "logging", "rich", "provisioner.cli.apply"}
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


def test_the_python_api_loads_a_spec_without_boto3_and_changes_nothing_of_its_callers(project):
    project.run("init")
    script = """
import provisioner, sys
print(len(provisioner.load("fleet.yaml").pools), {"boto3", "provisioner.cli.startup"} & sys.modules.keys())
"""
    assert printed(script, folder=project.folder) == "2 set()\n"
