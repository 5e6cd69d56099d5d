"""Reads a solved conda environment for what does not suit its pool."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from provisioner.catalog.undeclared_software import frameworks
from provisioner.toolchain.picks import ResolvedPool
from provisioner.toolchain.rules import Subject
from provisioner.toolchain.rules.undeclared_software import misfit
from provisioner.toolchain.target import target
from provisioner.toolchain.undeclared_software import in_package

_GPU_BUILD = re.compile(r"cuda|gpu|cu\d\d")


class Package(NamedTuple):
    name: str
    version: str
    build: str


def solution_warnings(pool: ResolvedPool, solution: Sequence[Package]) -> list[str]:
    subject = Subject(pool.spec, target(pool.spec.os, pool.spec.instance), pool.toolchain)
    return [*_cpu_builds(subject, solution), *_misfits(subject, solution)]


def _cpu_builds(subject: Subject, solution: Sequence[Package]) -> Iterator[str]:
    cuda, conda = subject.picks.cuda, subject.pool.conda
    asked = [each.rpartition("::")[2] for each in conda.packages] if conda else []
    for framework in frameworks() if cuda or subject.target.gpus else ():
        found = [each for each in solution if each.name in framework.packages]
        is_wanted = any(
            each.startswith(tuple(framework.cpu))
            or (each.startswith(tuple(framework.packages)) and "cpu" in each)
            for each in asked
        )
        if found and not is_wanted and not any(_GPU_BUILD.search(each.build) for each in found):
            advice = (
                f"Ask for `{found[0].name}=*=*cuda*`: lock then gets a build for CUDA {cuda.series}, "
                "or says why there is none."
                if cuda
                else "Set `cuda`: without it, conda is not told of the GPU."
            )
            wanted = framework.cpu[0] if framework.cpu else f"{found[0].name}=*=*cpu*"
            yield (
                f"conda picks a CPU build of {framework.title} ({' '.join(found[0])}), which uses no GPU. "
                f"{advice} To keep this build, ask for `{wanted}`."
            )


def _misfits(subject: Subject, solution: Sequence[Package]) -> Iterator[str]:
    """One warning for each kind, since a compiler or a toolkit is many packages."""
    found: dict[str, str] = {}
    for package in () if "sideload-unfit" in subject.pool.allow else sorted(solution):
        for part in in_package("conda", f"{package.name}={package.version}"):
            if why := misfit(subject, replace(part, source=f"the solved {package.name}")):
                found.setdefault(
                    part.kind, f"{why.message} Pin `{package.name}` in `conda` to a version that fits."
                )
    yield from found.values()
