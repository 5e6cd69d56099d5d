"""Finds the labels that promise jobs another system or processor than the pool has."""

import re
from collections.abc import Iterator

from provisioner.spec.diagnostics import Problem, quote
from provisioner.spec.document import Node
from provisioner.spec.models import Pool
from provisioner.spec.waivers import LABEL_CONTRADICTS
from provisioner.toolchain.target import target

# GitHub's default labels, its hosted runners' labels, and the usual other spellings.
_SYSTEMS = {
    "Linux": r"linux|(ubuntu|debian|amazon-linux)(-latest|-?[\d.]+)?(-arm)?",
    "Windows": r"win|win64|windows(-latest|-?\d+)?(-arm)?",
    "macOS": r"mac|osx|darwin|macos(-latest|-?[\d.]+)?(-x?large|-intel)?",
}
_PROCESSORS = {
    "x86_64": r"x64|x86|x86[_-]64|amd64",
    "arm64": r"arm|arm64|aarch64|(ubuntu|windows)-[\d.]+-arm",
}
_RELEASE = r"(ubuntu|debian|amazon-linux|windows(?=-?20))-?(?!64$)(\d[\d.]*)(-arm)?"
# A system and a processor, such as linux-arm64. In conda's win-64, the number is x86_64.
_PLATFORM = rf"({'|'.join(_SYSTEMS.values())})[._-](?!arm$)(?P<processor>64|{'|'.join(_PROCESSORS.values())})"


def label_problems(name: str, pool: Pool, node: Node, *, has_ci: bool) -> Iterator[Problem]:
    """With a CI system, the pool's name is a label too. But one such as win-64 may say what it builds for."""
    labels: list[tuple[str, tuple[str, ...], str]] = [
        (label, ("labels",), "Remove the label.") for label in pool.labels
    ]
    if has_ci and not re.fullmatch(_PLATFORM, name.lower()):
        labels.append((name, (), "Rename the pool, since its name is a label."))
    for label, path, hint in labels:
        if truth := _contradiction(label.lower(), pool):
            message = f"Jobs that ask for {quote(label)} would run on {truth}."
            rest = [each for each in pool.labels if not _contradiction(each.lower(), pool)]
            fix = {"labels": rest or None} if path else None
            yield Problem(LABEL_CONTRADICTS, node.locate(path), message, hint, pool=name, fix=fix)


def _contradiction(label: str, pool: Pool) -> str | None:
    """What the pool is, if the label says something else."""
    if platform := re.fullmatch(_PLATFORM, label):
        named = "x64" if platform["processor"] == "64" else platform["processor"]
        return _contradiction(platform[1], pool) or _contradiction(named, pool)
    system, processor = (
        next((name for name, pattern in names.items() if re.fullmatch(pattern, label)), None)
        for names in (_SYSTEMS, _PROCESSORS)
    )
    if _is_other_release(label, pool.os) or system not in (None, "Windows" if pool.is_windows else "Linux"):
        return pool.os
    if processor and processor != (own := target(pool.os, pool.instance).arch):
        return own
    return None


def _is_other_release(label: str, os: str) -> bool:
    """ubuntu-24, ubuntu2404 and ubuntu-24.04.1 are all ubuntu-24.04."""
    if not (release := re.fullmatch(_RELEASE, label)):
        return False
    said, own = (re.sub(r"[.-]", "", each) for each in (release[1] + release[2], os))
    return not (said.startswith(own) or own.startswith(said))
