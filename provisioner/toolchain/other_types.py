"""Judges whether a pool could run on other instance types, with the toolchain that it has."""

from collections.abc import Sequence
from dataclasses import replace

from provisioner import catalog
from provisioner.spec.diagnostics import did_you_mean
from provisioner.spec.models import Pool
from provisioner.toolchain.architectures import follows_gpus
from provisioner.toolchain.findings import Findings, examine, severity
from provisioner.toolchain.picks import ResolvedPool, Toolchain
from provisioner.toolchain.pinned import picks_to_pin, resolve_pinned
from provisioner.toolchain.target import machine, target

_OWN_ARCHS = "Set CUDAARCHS or TORCH_CUDA_ARCH_LIST for your build."


def on_types(pool: ResolvedPool, types: Sequence[str]) -> ResolvedPool | None:
    """The pool with these types for its own, unless that changes a version or gives a rule something new to say.

    A `cuda_arch` that misses their GPUs is extended, which shows in the result's spec.
    """
    known = examine(pool.spec, pool.toolchain)[1].keys()
    spec = pool.spec.model_copy(update={"instance": tuple(types)})
    toolchain, findings = _examined(pool, spec)
    fixes = (
        fix for name in findings.keys() - known for fix in findings[name].fixes if name.startswith("arch-")
    )
    archs = next((fix["cuda_arch"] for fix in fixes if fix.get("cuda_arch")), None)
    if isinstance(archs, list | tuple):
        spec = spec.model_copy(update={"cuda_arch": tuple(archs)})
        toolchain, findings = _examined(pool, spec)
    if findings.keys() - known or _versions(toolchain) != _versions(pool.toolchain):
        return None
    return replace(pool, spec=spec, toolchain=toolchain)


def fits(pool: ResolvedPool, instance_type: str) -> bool:
    """Whether the type can take the place of the pool's own, with no other change to the spec."""
    moved = on_types(pool, [instance_type])
    return moved is not None and moved.spec.cuda_arch == pool.spec.cuda_arch


def judge_for_host(pool: ResolvedPool, instance_type: str) -> tuple[list[str], list[str]]:
    """The errors and the warnings for one machine of this type, on which just the pool's toolchain is installed."""
    own, other, driver = machine(pool.spec.instance[0]), machine(instance_type), pool.toolchain.driver
    if instance_type in pool.spec.instance:
        return [], []
    if not other.known:
        return [f"The catalog has no such type. {did_you_mean(instance_type, catalog.load().instances)}"], []
    if other.instance.arch != pool.toolchain.arch:
        return [f"It is {other.instance.arch}, and the pool's image is {pool.toolchain.arch}."], []
    if other.driver_kind != own.driver_kind:
        return [f"It needs {other.driver_kind}, and the pool has {own.driver_kind}."], []
    if driver and target(pool.spec.os, (instance_type,)).nvswitch and not driver.fabric_manager:
        return ["Its NVSwitch needs Fabric Manager, which the pool does not install."], []
    known = examine(pool.spec, pool.toolchain)[1]
    spec = pool.spec.model_copy(update={"instance": (instance_type,)})
    errors, warnings = [], []
    own_gpus = {machine(name).capability for name in pool.spec.instance}
    if pool.toolchain.cudas and follows_gpus(pool.spec) and other.capability not in own_gpus:
        warnings.append(
            f"The pool builds for its own GPUs, and {other} has compute capability {other.capability}. {_OWN_ARCHS}"
        )
    for name, finding in examine(spec, pool.toolchain)[1].items():
        is_only_a_flag = name.startswith("arch-") and any(fix.get("cuda_arch") for fix in finding.fixes)
        if is_only_a_flag and name not in known:
            warnings.append(f"{finding.message} {_OWN_ARCHS}")
        elif severity(name, finding) == "error":
            errors.append(finding.message)
        elif name not in known:
            warnings.append(finding.message)
    return errors, warnings


def _examined(pool: ResolvedPool, spec: Pool) -> tuple[Toolchain, Findings]:
    return examine(
        spec, resolve_pinned(spec, picks_to_pin(pool.spec, pool.toolchain)) if pool.pinned else None
    )


def _versions(toolchain: Toolchain) -> tuple[object, ...]:
    driver = toolchain.driver and toolchain.driver.version
    libraries = {name: build.version for name, build in toolchain.libraries.items()}
    return toolchain.arch, toolchain.cudas, driver, toolchain.gcc, toolchain.msvc, libraries
