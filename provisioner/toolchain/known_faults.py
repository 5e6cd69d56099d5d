"""Looks up the catalog's known faults for a pool's picks, and the flags that mend them."""

import re
from collections.abc import Iterable
from itertools import product

from provisioner.catalog import CudaRelease, Toolset
from provisioner.catalog.faults import Combination, Fault, faults_of, known_faults
from provisioner.spec.machine import ImageQuery
from provisioner.spec.models import Pool
from provisioner.toolchain.picks import LIBRARIES, Toolchain
from provisioner.toolchain.target import Target, target

# nvcc reads both, so the flags go into one that the pool's own env leaves free.
NVCC_VARIABLES = ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS")
_PARTS = (*LIBRARIES, "container_toolkit")


def cuda_faults(machines: Target, cuda: CudaRelease, gcc: str | None, msvc: Toolset | None) -> list[Fault]:
    system, toolset = machines.system, msvc.toolset if msvc else None
    found = {
        fault.name: fault
        for gpu in machines.capabilities or (None,)
        for fault in faults_of(
            Combination(
                system.name, machines.arch, system.glibc, None, cuda.version, gcc, toolset, capability=gpu
            )
        )
    }
    return list(found.values())


def driver_faults(pool: Pool, machines: Target, version: str, flavour: str) -> tuple[Fault, ...]:
    return faults_of(
        Combination(pool.os, machines.arch, kernel=kernel(pool, machines), driver=version, flavour=flavour)
    )


def part_faults(pool: Pool, toolchain: Toolchain, part: str) -> list[Fault]:
    """List the faults of a library or of the container toolkit, which may depend on any other pick."""
    machines, driver = target(pool.os, pool.instance), toolchain.driver
    picks = Combination(
        os=pool.os,
        arch=machines.arch,
        glibc=machines.system.glibc,
        kernel=kernel(pool, machines),
        cuda=toolchain.cuda.version if toolchain.cuda else None,
        gcc=toolchain.gcc,
        msvc=toolchain.msvc.toolset if toolchain.msvc else None,
        driver=driver.version if driver else None,
        flavour=driver.flavour if driver else None,
        container_toolkit=toolchain.container_toolkit,
        **{name: build.version for name, build in toolchain.libraries.items()},
    )
    named = {variable for fault in known_faults() for variable in fault.when.get("variable", ())}
    variables = sorted(named.intersection(f"{name}={value}" for name, value in pool.env.items()))
    found = {
        fault.name: fault
        for gpu, variable in product(machines.capabilities or (None,), tuple(variables) or (None,))
        for fault in faults_of(picks._replace(capability=gpu, variable=variable))
        # A fault between two such parts belongs to the first that its row names.
        if next((name for name in fault.when if name in _PARTS), None) == part
    }
    return unmended(pool, found.values())


def kernel(pool: Pool, machines: Target) -> str | None:
    """Return the kernel of the pool's image. That of a user's own image is known only if its name says it."""
    if not pool.image:
        return machines.system.kernel
    name = pool.image.name if isinstance(pool.image, ImageQuery) else pool.image
    named = re.search(r"kernel-(\d+\.\d+)", name, re.ASCII)
    return named[1] if named else None


def own_value(pool: Pool, variable: str) -> tuple[str, str | None]:
    """Return the variable's name as the pool's env spells it, and its value there."""
    name = next((each for each in pool.env if pool.is_windows and each.upper() == variable), variable)
    return name, pool.env.get(name)


def _free_variable(pool: Pool) -> str | None:
    return next((name for name in NVCC_VARIABLES if own_value(pool, name)[1] is None), None)


def missing_flags(pool: Pool, fault: Fault) -> dict[str, str]:
    """Return what the pool's env would have to add to mend the fault, by variable."""
    missing = {
        name: flag for name, flag in fault.env.items() if flag not in (own_value(pool, name)[1] or "").split()
    }
    if fault.nvcc_flags and not _free_variable(pool):
        own = " ".join(own_value(pool, name)[1] or "" for name in NVCC_VARIABLES).split()
        if flags := [flag for flag in fault.nvcc_flags if flag not in own]:
            missing[NVCC_VARIABLES[0]] = " ".join(flags)
    return missing


def unmended(pool: Pool, faults: Iterable[Fault]) -> list[Fault]:
    """Keep the faults that a job would still meet, errors first."""
    left = (fault for fault in faults if not (fault.nvcc_flags or fault.env) or missing_flags(pool, fault))
    return sorted(left, key=lambda fault: fault.severity != "error")


def mending_env(pool: Pool, toolchain: Toolchain, release: CudaRelease) -> dict[str, str]:
    """Return the variable through which jobs pass this toolkit's nvcc the flags that mend its faults."""
    faults = cuda_faults(target(pool.os, pool.instance), release, toolchain.gcc, toolchain.msvc)
    flags = " ".join(flag for fault in faults for flag in fault.nvcc_flags)
    return {variable: flags} if flags and (variable := _free_variable(pool)) else {}
