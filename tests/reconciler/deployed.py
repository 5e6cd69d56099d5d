"""The zip that Terraform deployed, run as Lambda would, with only boto3 beside it."""

import json
import os
import subprocess
import sysconfig
import zipfile

from provisioner.sandbox import conda

_RUNTIME = """
import importlib, json, sys, types
module, _, entry = sys.argv[1].rpartition(".")
context = types.SimpleNamespace(function_name=sys.argv[2])
print(json.dumps(getattr(importlib.import_module(module), entry)(json.load(sys.stdin), context)))
"""


class Deployed:
    def __init__(self, project, folder):
        (self.function,) = project.client("lambda").list_functions()["Functions"]
        (package,) = project.folder.glob(".fleet/sandbox/*/reconciler.zip")
        assert self.function["CodeSize"] == package.stat().st_size
        zipfile.ZipFile(package).extractall(folder)
        for name in ("boto3", "botocore", "s3transfer", "jmespath", "dateutil", "urllib3"):
            (folder / name).symlink_to(f"{sysconfig.get_path('purelib')}/{name}")
        self.env = (
            project.sandbox_variables() | self.function["Environment"]["Variables"] | {"PYTHONPATH": ""}
        )
        # The libraries in the zip are built for it.
        self._python = conda.install(self.function["Runtime"].replace("python", "python=")) / "bin/python"
        self.log, self._folder = "", folder

    def invoke(self, event):
        command = [
            self._python,
            "-S",
            "-c",
            _RUNTIME,
            self.function["Handler"],
            self.function["FunctionName"],
        ]
        done = subprocess.run(
            command,
            cwd=self._folder,
            env=os.environ | self.env,
            input=json.dumps(event),
            text=True,
            capture_output=True,
        )
        self.log += done.stdout + done.stderr
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])
