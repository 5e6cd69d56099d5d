"""Describes a resolved pool in plain values, for `fleet explain` and for plans."""

from provisioner.spec.software import IMAGE_DRIVER
from provisioner.toolchain.picks import LIBRARIES, ResolvedPool


def picks(pool: ResolvedPool) -> dict[str, object]:
    """Return the pool's picks by their names in `fleet explain`."""
    spec, toolchain = pool.spec, pool.toolchain
    driver, libraries = toolchain.driver, toolchain.libraries
    return {
        "os": spec.os,
        "arch": toolchain.arch,
        "instance": list(spec.instance),
        "cuda": toolchain.cuda and toolchain.cuda.version,
        "cudas": [release.version for release in toolchain.cudas],
        "cuda_source": toolchain.cuda and spec.cuda_source,
        "cuda_arch": list(toolchain.cuda_arch),
        "driver": IMAGE_DRIVER if toolchain.image_driver else driver and driver.branch,
        "driver_version": driver and driver.version,
        "driver_flavour": driver and driver.flavour,
        "fabric_manager": bool(driver and driver.fabric_manager),
        "gcc": toolchain.gcc,
        "msvc": toolchain.msvc and toolchain.msvc.toolset,
        **{name: libraries[name].version if name in libraries else None for name in LIBRARIES},
        "container_toolkit": toolchain.container_toolkit,
        "python": spec.conda and spec.conda.python,
        "cache": toolchain.cache,
        "disk": toolchain.disk,
    }


def shown_picks(pool: ResolvedPool) -> dict[str, object]:
    """Return the picks for people to read, where `cuda` lists every version."""
    values = picks(pool)
    return values | {"cuda": values.pop("cudas")}


def as_text(value: object) -> str:
    """Format a pick for display. A value that is not set gives an empty string."""
    if isinstance(value, list | tuple):
        return ", ".join(value)
    return "yes" if value is True else str(value or "")
