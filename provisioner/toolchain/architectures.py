"""Picks the GPU architectures that a pool builds for, and says which GPUs each one runs on."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from provisioner import catalog
from provisioner.catalog import CudaRelease, version_key
from provisioner.catalog.architectures import architecture_facts
from provisioner.spec.cuda_arch import ALL, ALL_MAJOR, NATIVE, REAL, VIRTUAL, WITH_PTX
from provisioner.spec.models import Pool
from provisioner.toolchain.fits import at_least, matches, series_of
from provisioner.toolchain.target import Target


@dataclass(frozen=True)
class Architecture:
    """One of nvcc's targets, and the kinds of code that are built for it."""

    capability: str
    suffix: str = ""  # "a" for the features of one GPU, "f" for those of its family
    machine_code: bool = True
    ptx: bool = True

    @property
    def name(self) -> str:
        return self.capability + self.suffix

    @property
    def number(self) -> str:
        """The name as nvcc and CMake write it, such as 90a."""
        return self.name.replace(".", "")

    def is_built_by(self, series: str) -> bool:
        if self.capability not in catalog.load().cuda[series].capabilities:
            return False
        first = architecture_facts().first_series.get(self.name) if self.suffix else series
        return first is not None and at_least(series, first)

    def machine_code_runs_on(self, gpu: str) -> bool:
        if not (self.machine_code and self._features_exist_on(gpu)):
            return False
        is_embedded = self.capability in architecture_facts().embedded
        return gpu == self.capability or (matches(self.capability.partition(".")[0], gpu) and not is_embedded)

    def ptx_runs_on(self, gpu: str) -> bool:
        """Whether a driver that is new enough can compile the PTX for the GPU."""
        return self.ptx and self._features_exist_on(gpu)

    def _features_exist_on(self, gpu: str) -> bool:
        if self.suffix == "a":
            return gpu == self.capability
        return gpu in family_from(self.capability) if self.suffix else at_least(gpu, self.capability)


def family_from(capability: str) -> list[str]:
    """List the GPUs that the capability's `f` target runs on."""
    family = next((each for each in architecture_facts().families if capability in each), [capability])
    return [member for member in family if at_least(member, capability)]


def _split(entry: str) -> tuple[str, str, str]:
    """Split 9.0a-real into 9.0, a and -real."""
    capability, suffix, code = re.findall(r"([\d.]+)([af]?)(.*)", entry)[0]
    return capability, suffix, code


def target_name(entry: str) -> str:
    return "".join(_split(entry)[:2])


def in_order(entries: Iterable[str]) -> list[str]:
    return sorted(set(entries), key=lambda entry: (version_key(_split(entry)[0]), _split(entry)[1:]))


@cache
def parse(entries: tuple[str, ...]) -> tuple[Architecture, ...]:
    """Give a toolchain's `cuda_arch` its meaning.

    A bare entry is machine code and PTX, as in CMake. A list that has +PTX anywhere is PyTorch's, where a bare
    entry is machine code alone.
    """
    with_ptx = (VIRTUAL, WITH_PTX) if any(each.endswith(WITH_PTX) for each in entries) else (VIRTUAL, "")
    codes: dict[tuple[str, str], set[str]] = {}
    for capability, suffix, code in map(_split, in_order(entries)):
        codes.setdefault((capability, suffix), set()).add(code)
    return tuple(
        Architecture(*target, not kinds.isdisjoint(("", REAL, WITH_PTX)), not kinds.isdisjoint(with_ptx))
        for target, kinds in codes.items()
    )


@cache
def native_arch(capability: str, archs: tuple[str, ...]) -> str | None:
    """Pick the best of `archs` whose machine code runs on a GPU: the same major, and no higher minor."""
    runs = [arch.name for arch in parse(archs) if arch.machine_code_runs_on(capability)]
    return runs[-1] if runs else None


def follows_gpus(pool: Pool) -> bool:
    """Whether the pool builds for its own GPUs, and names no architectures."""
    return pool.cuda_arch in ((), (NATIVE,))


def pick_architectures(pool: Pool, target: Target, cuda: CudaRelease | None) -> tuple[str, ...]:
    if cuda is None:
        return ()
    known = series_of(cuda).capabilities
    if follows_gpus(pool):
        return tuple(in_order(native_arch(each, known) or each for each in target.capabilities))
    return tuple(in_order(entry for typed in pool.cuda_arch for entry in _expanded(typed, known)))


def _expanded(entry: str, known: Sequence[str]) -> list[str]:
    """Replace a keyword or a generation's name with the targets that it has in one toolkit."""
    if entry in (ALL, ALL_MAJOR):
        majors = [each for each in known if each == known[0] or each.endswith(".0")]
        return [each + WITH_PTX * (each == majors[-1]) for each in (known if entry == ALL else majors)]
    if members := architecture_facts().pytorch_names.get(entry):
        # If the toolkit has none of them, a rule says so.
        *others, last = [each for each in members if each in known] or members[:1]
        return [*others, last + WITH_PTX]
    return [entry]
