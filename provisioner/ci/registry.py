"""The CI systems, by their keys under `ci` in the spec, and the only way into their folders.

A folder holds modules of several layers, so each is loaded only by the layer that needs it:

- system.py has `System`, a `ci.system.CiSystem`, for checking and rendering.
- queue.py has `Queue`, a `ci.deployed.DeployedQueue`, and is in the Lambda's package with all that it imports.
- operations.py has `Operations`, an `ops.ci_operations.CiOperations`, for the commands that reach the account.
- commands.py has `app`, the Typer app of `fleet NAME`.
- stand_in.py has `StandIn`, a `ci.stand_in.StandIn`, which plays the system in a booted sandbox.
"""

from importlib import import_module
from typing import Any, Literal

Part = Literal["system", "queue", "operations", "commands", "stand_in"]

SYSTEMS: dict[str, tuple[Part, ...]] = {
    "github": ("system", "queue", "operations", "commands", "stand_in"),
    "jenkins": ("system", "operations", "commands", "stand_in"),
    "buildkite": ("system", "queue", "operations", "stand_in"),
}


def systems_with(part: Part) -> list[str]:
    return [name for name, parts in SYSTEMS.items() if part in parts]


def load(system: str, part: Part) -> Any:
    return import_module(f"provisioner.ci.{system}.{part}")
