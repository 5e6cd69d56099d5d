"""Runs a CI system's runner once, as the job's user. The agent sends its path and variables through a pipe."""

import json
import os
import subprocess
import sys
from pathlib import Path

assert sys.platform == "win32"

order = json.loads(Path(r"\\.\pipe\fleet-runner").read_bytes())
program, folder, variables = order["program"], Path(order["folder"]), order["variables"]
arguments = variables.pop("FLEET_RUNNER_ARGUMENT", "").split()
# So that fleet's hook can run the one that the pool or its image has named.
replaced = {f"FLEET_REPLACED_{name}": os.environ[name] for name in variables if name in os.environ}
with (folder / "output.txt").open("wb") as output:
    code = subprocess.call(
        [Path(os.environ["SYSTEMROOT"], "System32/cmd.exe"), "/d", "/c", "call", program, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        # An update leaves its flag file there.
        cwd=folder,
        env=os.environ | replaced | variables,
        creationflags=subprocess.CREATE_NO_WINDOW,
    )
sys.exit(code)
