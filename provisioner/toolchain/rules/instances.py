"""Rules on a pool's instance types."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from provisioner import catalog
from provisioner.catalog import Instance
from provisioner.spec.diagnostics import Fix, closest
from provisioner.toolchain.rules.registry import Finding, Subject, rule
from provisioner.toolchain.target import Machine, types_by_family

_SIZE = re.compile(r"nano|micro|small|medium|large|([1-9]\d*)?xlarge|metal(-\d+xl)?")
# The families that stand in for a type with no named successor, cheapest first.
_COMMON_GPU_FAMILIES = ("g4dn", "g6", "g5")
_COMMON_CPU_FAMILY = "m7i"


def _names(machines: list[Machine]) -> str:
    return " and ".join(machine.name for machine in machines)


def _nearest_type(machine: Machine, family: str) -> str:
    return _nearest(machine, types_by_family()[family])


def _nearest(machine: Machine, types: list[Instance]) -> str:
    old = machine.instance
    return min(
        types,
        key=lambda new: (new.gpu_count < old.gpu_count, abs(new.vcpus - old.vcpus), new.memory_mib),
    ).name


def with_types(names: Iterable[str]) -> Fix:
    types = list(dict.fromkeys(names))
    return {"instance": types[0] if len(types) == 1 else types}


def without_types(subject: Subject, unwanted: Iterable[str]) -> list[Fix]:
    dropped = set(unwanted)
    rest = [name for name in subject.pool.instance if name not in dropped]
    return [with_types(rest)] if rest else []


def replacements(subject: Subject, unwanted: list[Machine]) -> Iterator[Fix]:
    """Suggest dropping the unwanted types if others remain, or else the nearest current types."""
    yield from without_types(subject, (machine.name for machine in unwanted))
    first = unwanted[0]
    common = _COMMON_GPU_FAMILIES if first.instance.gpu_count else (_COMMON_CPU_FAMILY,)
    for family in filter(None, (first.family.successor, *common)):
        yield with_types([_nearest_type(first, family)])


def _similar(machine: Machine) -> str | None:
    family, _, size = machine.name.partition(".")
    similar_family = family if family in types_by_family() else closest(family, types_by_family())
    siblings = types_by_family().get(similar_family or "", [])
    similar_size = closest(size, (sibling.name.partition(".")[2] for sibling in siblings))
    return similar_size and f"{similar_family}.{similar_size}"


def _respelt(subject: Subject, odd: list[Machine]) -> list[Fix]:
    return [with_types((m in odd and _similar(m)) or m.name for m in subject.target.machines)]


def _is_misspelt(machine: Machine) -> bool:
    return not machine.known and not _SIZE.fullmatch(machine.name.partition(".")[2])


@rule("instance-misspelt", types_only=True)
def misspelt(subject: Subject) -> Iterator[Finding]:
    if odd := list(filter(_is_misspelt, subject.target.machines)):
        message = f"{_names(odd)} is not an instance type: EC2 has no such size."
        yield Finding(
            "instance", message, _respelt(subject, odd), "Sizes look like large, xlarge and 2xlarge."
        )


@rule("instance-unknown", "warning", types_only=True)
def unknown(subject: Subject) -> Iterator[Finding]:
    new = [machine for machine in subject.target.machines if not machine.known and not _is_misspelt(machine)]
    if not new:
        return
    guess = f"{new[0].instance.arch} with {'an NVIDIA' if new[0].has_nvidia_gpu else 'no'} GPU"
    message = f"{_names(new)} is not in the catalog of {catalog.load().date}; it is taken to be {guess}."
    hint = "If the type is new, keep it, and set cuda_arch if it has a GPU."
    yield Finding("instance", message, _respelt(subject, new), hint)


@rule("instance-retired", types_only=True)
def retired(subject: Subject) -> Iterator[Finding]:
    gone = [machine for machine in subject.target.machines if machine.instance.retired]
    if not gone:
        return
    successor = gone[0].family.successor
    nearest = f" Today's nearest is {_nearest_type(gone[0], successor)}." if successor else ""
    unsure = all("retired" in machine.instance.unsure for machine in gone)
    fact = f"no longer lists {_names(gone)}" if unsure else f"has retired {_names(gone)}"
    message = f"AWS {fact}, so no worker would launch on it.{nearest}"
    yield Finding("instance", message, replacements(subject, gone), unsure=unsure)


@rule("instance-mac", waivable=False, types_only=True)
def mac(subject: Subject) -> Iterator[Finding]:
    if macs := [machine for machine in subject.target.machines if machine.instance.mac]:
        yield Finding("instance", f"{_names(macs)} runs only macOS.", replacements(subject, macs))


@rule("mixed-architectures", waivable=False, types_only=True)
def mixed_architectures(subject: Subject) -> Iterator[Finding]:
    first = subject.target.machines[0]
    if others := [m for m in subject.target.machines if m.instance.arch != first.instance.arch]:
        message = (
            f"{first.name} is {first.instance.arch} but {_names(others)} is {others[0].instance.arch}, "
            "and a pool has one image."
        )
        yield Finding(
            "instance", message, replacements(subject, others), "Give the others a pool of their own."
        )


@rule("mixed-gpus", types_only=True)
def mixed_gpus(subject: Subject) -> Iterator[Finding]:
    first = subject.target.machines[0]
    if others := [m for m in subject.target.machines if m.driver_kind != first.driver_kind]:
        message = (
            f"{first.name} takes {first.driver_kind} but {_names(others)} takes {others[0].driver_kind}; "
            'on one of them the self-test would stop at "no CUDA-capable device is detected".'
        )
        yield Finding(
            "instance", message, replacements(subject, others), "Give the others a pool of their own."
        )


@rule("windows-on-arm", waivable=False)
def windows_on_arm(subject: Subject) -> Iterator[Finding]:
    arm = [machine for machine in subject.target.machines if machine.instance.arch == "arm64"]
    if subject.pool.is_windows and arm:
        message = f"{_names(arm)} is arm64, and AWS has {subject.pool.os} for x86_64 only."
        yield Finding("instance", message, replacements(subject, arm))


@rule("windows-unsupported")
def windows_unsupported(subject: Subject) -> Iterator[Finding]:
    unfit = [m for m in subject.target.machines if not m.instance.windows and m.instance.arch != "arm64"]
    if subject.pool.is_windows and unfit:
        message = f"AWS offers {_names(unfit)} for Linux only, so no {subject.pool.os} worker would launch."
        unsure = all("windows" in machine.instance.unsure for machine in unfit)
        yield Finding("instance", message, replacements(subject, unfit), unsure=unsure)


@rule("boot-mode")
def boot_mode(subject: Subject) -> Iterator[Finding]:
    unfit = [machine for machine in subject.target.machines if not machine.instance.uefi]
    if subject.target.system.needs_uefi and unfit and not subject.pool.image:
        message = (
            f"The image of {subject.pool.os} needs UEFI, and {_names(unfit)} boots only with a legacy BIOS, "
            "so EC2 would refuse to launch it."
        )
        # A metal type has virtual siblings.
        virtual = [each for each in types_by_family().get(unfit[0].instance.family, ()) if each.uefi]
        sibling = [with_types([_nearest(unfit[0], virtual)])] if virtual else []
        fixes = chain(without_types(subject, (m.name for m in unfit)), sibling, replacements(subject, unfit))
        yield Finding(
            "instance", message, fixes, "Or set image to AWS's variant whose name starts with BIOS-."
        )


@rule("gpu-not-nvidia")
def gpu_not_nvidia(subject: Subject) -> Iterator[Finding]:
    others = [m for m in subject.target.machines if m.instance.gpu and not m.has_nvidia_gpu]
    if subject.pool.cuda and others:
        vendor = catalog.load().gpus[others[0].instance.gpu or ""].vendor
        message = (
            f"{others[0]} is {vendor}'s, and CUDA {subject.pool.default_cuda} runs only on NVIDIA's: "
            'jobs would meet "no CUDA-capable device is detected".'
        )
        yield Finding("instance", message, replacements(subject, others))


@rule("local-disk-missing", "warning")
def local_disk_missing(subject: Subject) -> Iterator[Finding]:
    machines = subject.target.machines
    if subject.pool.local_disk and all(
        machine.known and not machine.instance.local_gb for machine in machines
    ):
        message = f"{_names(list(machines))} has no NVMe instance store, so jobs work on the root volume."
        yield Finding(
            "local_disk", message, [{"local_disk": None}], "Or use a type that has one, such as c6id."
        )
