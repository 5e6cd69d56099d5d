"""Windows and Linux GPU build workers on AWS, from one YAML file. The names here are the Python API: see api.py."""

# ruff: noqa: F405

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Diagnostic",
    "Fleet",
    "FleetError",
    "FleetStatus",
    "InvalidSpecError",
    "Report",
    "apply",
    "diff",
    "load",
    "plan",
    "status",
    "validate",
]

if TYPE_CHECKING:
    from provisioner.api import *  # noqa: F403
else:
    # On first use, since every command imports this package and most need little of the API.
    def __getattr__(name: str) -> object:
        if name in __all__:
            return getattr(import_module("provisioner.api"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
