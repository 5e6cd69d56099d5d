"""Judges whether a pool could run on other instance types, with the toolchain that it has."""

from collections.abc import Sequence
from dataclasses import replace

from provisioner.spec.models import Pool
from provisioner.toolchain.findings import Findings, examine
from provisioner.toolchain.picks import ResolvedPool, Toolchain
from provisioner.toolchain.pinned import picks_to_pin, resolve_pinned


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


def _examined(pool: ResolvedPool, spec: Pool) -> tuple[Toolchain, Findings]:
    return examine(
        spec, resolve_pinned(spec, picks_to_pin(pool.spec, pool.toolchain)) if pool.pinned else None
    )


def _versions(toolchain: Toolchain) -> tuple[object, ...]:
    driver = toolchain.driver and toolchain.driver.version
    libraries = {name: build.version for name, build in toolchain.libraries.items()}
    return toolchain.arch, toolchain.cudas, driver, toolchain.gcc, toolchain.msvc, libraries
