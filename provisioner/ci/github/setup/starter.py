"""The spec and the workflow from which a repository starts."""

import re
from collections.abc import Sequence
from pathlib import Path
from string import Template

from provisioner.ci.github.setup.spec_edit import inline
from provisioner.toolchain.picks import Fleet
from provisioner.toolchain.target import machine

WORKFLOW = Path(".github/workflows/gpu.yml")
_LONGEST_STEM = 30


def first_spec(repos: Sequence[str], region: str) -> bytes:
    """It is named after the repository, so that a second one in the account gets a fleet of its own."""
    stem = "-".join(re.findall(r"[a-z0-9]+", repos[0].rpartition("/")[2].lower()))[:_LONGEST_STEM].rstrip("-")
    return _filled("fleet.yaml", name=f"{stem or 'gpu'}-ci", region=inline(region), repos=inline(list(repos)))


def first_workflow(fleet: Fleet) -> bytes | None:
    """A job for the first pool that has a GPU."""
    for name, pool in fleet.pools.items():
        if machine(pool.spec.instance[0]).instance.gpu:
            return _filled(WORKFLOW.name, labels=inline(["self-hosted", name]))
    return None


def _filled(template: str, **values: str) -> bytes:
    text = (Path(__file__).with_name("templates") / template).read_text("utf-8")
    return Template(text).substitute(values).encode()
