"""Looks up a pool's instance types and OS in the catalog."""

import re
from dataclasses import dataclass, replace
from functools import cache, cached_property

from provisioner import catalog
from provisioner.catalog import Family, Instance, Platform, System, version_key

# From the one that a GPU image most likely has.
DRIVER_KINDS = ("the data-centre driver", "the GRID driver", "no NVIDIA driver")


def conda_platform(os: str, arch: str) -> str:
    """Return conda's name for the platform."""
    if catalog.systems()[os].windows:
        return "win-64"
    return "linux-aarch64" if arch == "arm64" else "linux-64"


@cache
def types_by_family() -> dict[str, list[Instance]]:
    families: dict[str, list[Instance]] = {}
    for instance in catalog.load().instances.values():
        families.setdefault(instance.family, []).append(instance)
    return families


@dataclass(frozen=True)
class Machine:
    """An instance type. If the catalog lacks it, its facts are guessed from its family or its name."""

    instance: Instance
    family: Family
    known: bool
    has_nvidia_gpu: bool
    capability: str | None

    @property
    def name(self) -> str:
        return self.instance.name

    @property
    def driver_kind(self) -> str:
        data_centre, grid, none = DRIVER_KINDS
        return none if not self.has_nvidia_gpu else grid if self.family.flavour == "grid" else data_centre

    def __str__(self) -> str:
        return f"{self.name}'s {self.instance.gpu or 'GPU'}"


@cache
def machine(name: str) -> Machine:
    facts = catalog.load()
    instance = facts.instances.get(name) or _guess(name)
    family = facts.families.get(instance.family, Family(instance.family))
    gpu = facts.gpus.get(instance.gpu or "")
    has_nvidia_gpu = gpu.vendor == "NVIDIA" if gpu else instance.gpu_count > 0
    return Machine(instance, family, name in facts.instances, has_nvidia_gpu, gpu.capability if gpu else None)


def _guess(name: str) -> Instance:
    family = name.partition(".")[0]
    if siblings := types_by_family().get(family):
        return replace(siblings[0], name=name, unsure=frozenset({"windows"}), uefi=True)
    # AWS's naming: G and P are the GPU series, and a "g" after the generation stands for Graviton.
    arm = re.match(r"[a-z]+\d+g|.*-g[bhr]\d", family) is not None
    gpus = 1 if re.match(r"(gr?|p)\d", family) else 0
    return Instance(name, "arm64" if arm else "x86_64", 0, 0, None, gpus, not arm, False, False, frozenset())


@dataclass(frozen=True)
class Target:
    """The OS and the instance types that a pool's toolchain has to work on."""

    system: System
    machines: tuple[Machine, ...]

    @property
    def arch(self) -> str:
        return self.machines[0].instance.arch

    @cached_property
    def platform(self) -> Platform:
        return Platform(self.system.name, self.arch)

    @cached_property
    def gpus(self) -> tuple[Machine, ...]:
        return tuple(machine for machine in self.machines if machine.has_nvidia_gpu)

    @cached_property
    def capabilities(self) -> tuple[str, ...]:
        return tuple(sorted({gpu.capability for gpu in self.gpus if gpu.capability}, key=version_key))

    @property
    def needs_grid(self) -> bool:
        return any(gpu.family.flavour == "grid" for gpu in self.gpus)

    @property
    def nvswitch(self) -> tuple[Machine, ...]:
        return tuple(gpu for gpu in self.gpus if gpu.name in gpu.family.nvswitch)

    def __str__(self) -> str:
        return self.system.name + (" on arm64" if self.arch == "arm64" else "")


@cache
def target(os: str, types: tuple[str, ...]) -> Target:
    return Target(catalog.load().systems[os], tuple(map(machine, types)))
