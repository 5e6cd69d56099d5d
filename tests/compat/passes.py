"""Passes of a reconciler's zip over the released fleet, with a stand-in for GitHub."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from provisioner.workers.inventory import groups

_RUNTIME = """
import importlib, sys
sys.path[:0] = sys.argv[2:]
module, _, entry = sys.argv[1].rpartition(".")
getattr(importlib.import_module(module), entry)({}, None)
"""


def deployed_function(project, actions):
    """The function's configuration, with the stand-in's address in place of GitHub's."""
    (function,) = project.client("lambda").list_functions()["Functions"]
    variables = function["Environment"]["Variables"]
    variables["FLEET_GITHUB"] = json.dumps(json.loads(variables["FLEET_GITHUB"]) | {"api_url": actions.url})
    return function


def invoke(project, package, function):
    """Runs a package as this function, and gives the ended process."""
    with tempfile.NamedTemporaryFile(suffix=".zip") as file:
        Path(file.name).write_bytes(package)
        command = [sys.executable, "-I", "-S", "-c", _RUNTIME, function["Handler"]]
        return subprocess.run(
            [*command, file.name, sysconfig.get_path("purelib")],
            env=os.environ | project.sandbox_variables() | function["Environment"]["Variables"],
            capture_output=True,
            text=True,
        )


def run_pass(project, package, actions):
    """Runs a package as the deployed function. Gives the actions that it printed, without its metrics."""
    done = invoke(project, package, deployed_function(project, actions))
    assert done.returncode == 0, done.stderr
    return [line.partition(":")[0] for line in done.stdout.splitlines() if not line.startswith('{"_aws"')]


def group_of(project, pool):
    return groups(project.client("autoscaling"), "released")[pool]


def report(release, project, pool, worker, *names):
    """Writes these reports as the release's workers wrote them. The pool is named after its system."""
    for name in names:
        place = group_of(project, pool).place("workers", worker, f"{name.partition('-')[0]}.json")
        project.client("s3").put_object(**place, Body=release.recorded(f"reports-{pool}.json")[name].encode())


def inbox(project, worker):
    """What waits for a worker, by file name."""
    found = project.objects(project.bucket(), "inbox/")
    return {key.partition(f":{worker}/")[2]: data for key, data in found.items() if f":{worker}/" in key}
