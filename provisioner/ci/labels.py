"""Finds the labels that promise jobs another system or processor than the pool has."""

import re
from collections.abc import Iterator

from provisioner.spec.diagnostics import Problem, quote
from provisioner.spec.document import Node
from provisioner.spec.models import Pool
from provisioner.spec.values import OPERATING_SYSTEMS
from provisioner.spec.waivers import LABEL_CONTRADICTS
from provisioner.toolchain.target import target

# GitHub's default labels, its hosted runners' labels, and the usual other spellings.
_SYSTEMS = {
    "Linux": r"linux|(ubuntu|debian|amazon-linux)(-latest|-?[\d.]+)?(-arm)?",
    "Windows": r"win|win64|windows(-latest|-?\d+)?(-arm)?",
    "macOS": r"mac|osx|darwin|macos(-latest|-?\d+)?",
}
_PROCESSORS = {
    "x86_64": r"x64|x86|x86[_-]64|amd64",
    "arm64": r"arm|arm64|aarch64|(ubuntu|windows)-[\d.]+-arm",
}


def label_problems(name: str, pool: Pool, node: Node, *, has_ci: bool) -> Iterator[Problem]:
    """With a CI system, the pool's name is a label too."""
    labels: list[tuple[str, tuple[str, ...], str]] = [
        (label, ("labels",), "Remove the label.") for label in pool.labels
    ]
    labels += [(name, (), "Rename the pool, since its name is a label.")] if has_ci else []
    for label, path, hint in labels:
        if truth := _contradiction(label.lower(), pool):
            message = f"Jobs that ask for {quote(label)} would run on {truth}."
            rest = [each for each in pool.labels if not _contradiction(each.lower(), pool)]
            fix = {"labels": rest or None} if path else None
            yield Problem(LABEL_CONTRADICTS, node.locate(path), message, hint, pool=name, fix=fix)


def _contradiction(label: str, pool: Pool) -> str | None:
    """What the pool is, if the label says something else."""
    system, processor = (
        next((name for name, pattern in names.items() if re.fullmatch(pattern, label)), None)
        for names in (_SYSTEMS, _PROCESSORS)
    )
    is_other_release = label in OPERATING_SYSTEMS and label != pool.os
    if is_other_release or system not in (None, "Windows" if pool.is_windows else "Linux"):
        return pool.os
    if processor and processor != (own := target(pool.os, pool.instance).arch):
        return own
    return None
