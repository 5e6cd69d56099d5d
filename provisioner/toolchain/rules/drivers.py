"""Rules on the NVIDIA driver."""

from collections.abc import Iterator
from itertools import chain

from provisioner import catalog
from provisioner.catalog import CudaRelease, CudaSeries
from provisioner.spec.diagnostics import Fix
from provisioner.spec.values import OwnBuild
from provisioner.toolchain import fits
from provisioner.toolchain.driver import known_versions
from provisioner.toolchain.picks import DriverPick
from provisioner.toolchain.rules.instances import replacements
from provisioner.toolchain.rules.registry import Finding, Subject, cuda_rule, each, nearest_first, rule
from provisioner.toolchain.target import Target

_OWN_BUILD = "For a driver that the catalog lacks, write driver: {version: ..., url: ..., sha256: ...}."


def _typed(subject: Subject) -> str | None:
    driver = subject.pool.driver
    return driver.version if isinstance(driver, OwnBuild) else driver


def _from_catalog(subject: Subject) -> DriverPick | None:
    pick = subject.picks.driver
    return None if pick is None or pick.is_own else pick


def other_drivers(subject: Subject) -> Iterator[Fix]:
    typed = None if subject.pool.keeps_image_driver else _typed(subject)
    picked = subject.picks.driver.branch if subject.picks.driver else typed
    return each("driver", nearest_first(catalog.load().drivers, picked))


def _field_to_report(subject: Subject, otherwise: str) -> str:
    return "driver" if subject.pool.driver else otherwise


def _flavour_conflict(subject: Subject) -> bool:
    return {"open", "proprietary"} <= {gpu.family.flavour for gpu in subject.target.gpus}


@rule("driver-flavours", waivable=False, types_only=True)
def flavours(subject: Subject) -> Iterator[Finding]:
    if not _flavour_conflict(subject):
        return
    old = [gpu for gpu in subject.target.gpus if gpu.family.flavour == "proprietary"]
    new = next(gpu for gpu in subject.target.gpus if gpu.family.flavour == "open")
    message = (
        f"{old[0]} needs the proprietary kernel modules and {new} the open ones: "
        'on one of them nvidia-smi would say "No devices were found".'
    )
    yield Finding("instance", message, replacements(subject, old))


@rule("driver-not-served", waivable=False)
def not_served(subject: Subject) -> Iterator[Finding]:
    target = subject.target
    if subject.picks.driver or subject.picks.image_driver or not target.gpus or _flavour_conflict(subject):
        return
    drivers = catalog.load().drivers.values()
    served = [d.branch for d in drivers if fits.driver_version(d, target) and fits.module_flavour(d, target)]
    message = (
        f"The catalog has no {'GRID ' if target.needs_grid else ''}driver {_typed(subject) or 'at all'} "
        f"for {target.gpus[0]} on {target}{'; it has ' + ', '.join(served) if served else ''}."
    )
    elsewhere = chain(subject.other_os(), replacements(subject, list(target.gpus)))
    freed = {"driver": None} if subject.pool.driver else {}
    fixes = chain(other_drivers(subject), ({**fix, **freed} for fix in elsewhere))
    yield Finding(_field_to_report(subject, "instance"), message, fixes, _OWN_BUILD)


def _unknown_version(subject: Subject) -> tuple[DriverPick, list[str]] | None:
    """The pick, if the spec names a version that the catalog lacks, with the versions that it has."""
    pick = _from_catalog(subject)
    known = known_versions(pick.branch, subject.target) if pick and pick.is_exact else []
    return (
        (pick, nearest_first(known, pick.version)) if pick and known and pick.version not in known else None
    )


def _cannot_exist(pick: DriverPick, target: Target) -> str | None:
    if target.needs_grid:
        return "each GRID installer has an address of its own, and the catalog lacks this one's"
    if target.system.windows:
        return "Windows drivers have two numbers" if pick.version.count(".") > 1 else None
    return None if fits.matches(pick.branch, pick.version) else "that is the number of a Windows driver"


@rule("driver-version", waivable=False)
def version(subject: Subject) -> Iterator[Finding]:
    if (found := _unknown_version(subject)) and (why := _cannot_exist(found[0], subject.target)):
        message = f"Driver {found[0].version} cannot be installed on {subject.target}: {why}."
        yield Finding("driver", message, each("driver", found[1]), _OWN_BUILD)


@rule("driver-unconfirmed", "warning")
def unconfirmed(subject: Subject) -> Iterator[Finding]:
    pick, found = _from_catalog(subject), _unknown_version(subject)
    if found and not _cannot_exist(found[0], subject.target):
        message = f"It is not confirmed that NVIDIA serves driver {found[0].version} for {subject.target}."
        yield Finding("driver", message, each("driver", found[1]), "If it does, keep it.")
    elif pick and not fits.driver_is_sure(catalog.load().drivers[pick.branch], subject.target):
        message = f"It is not confirmed that driver {pick.version} installs on {subject.target}."
        yield Finding(_field_to_report(subject, "os"), message, other_drivers(subject))


@rule("driver-unsupported", "warning")
def unsupported(subject: Subject) -> Iterator[Finding]:
    pick, target = _from_catalog(subject), subject.target
    if pick and not fits.driver_is_supported(catalog.load().drivers[pick.branch], target, pick.version):
        message = (
            f"The catalog's driver {pick.version} for {target} is NVIDIA's installer for Windows 10 and 11. "
            "Projects run such installers on Windows Server, but NVIDIA does not support that."
        )
        yield Finding(
            _field_to_report(subject, "os"), message, chain(other_drivers(subject), subject.other_os())
        )


@rule("driver-own-build", "warning")
def own_build(subject: Subject) -> Iterator[Finding]:
    if (pick := subject.picks.driver) and pick.is_own:
        message = (
            f"Driver {pick.version} comes from the spec's own address. The rules judge only its number, "
            "so the worker's self-test is the first check of the file."
        )
        yield Finding("driver", message)


@rule("driver-flavour", waivable=False)
def flavour(subject: Subject) -> Iterator[Finding]:
    wanted, pick, target = subject.pool.driver_flavour, subject.picks.driver, subject.target
    if not wanted or not (target.system.windows or (pick and pick.flavour != wanted)):
        return
    demanding = [gpu for gpu in target.gpus if (gpu.family.flavour or "open") not in (wanted, "either")]
    if target.system.windows:
        why = "Windows has one kind of driver, and no kernel modules to choose between"
    elif target.needs_grid:
        why = f"{target.gpus[0]} is a slice of a GPU, which takes only AWS's GRID driver"
    elif demanding:
        why = f'with them, nvidia-smi would say "No devices were found" of {demanding[0]}'
    else:
        why = f"driver {pick and pick.branch} has none"
    fixes = chain([{"driver_flavour": None}], other_drivers(subject))
    yield Finding("driver_flavour", f"The pool cannot have the {wanted} modules: {why}.", fixes)


@rule("driver-image-missing")
def image_missing(subject: Subject) -> Iterator[Finding]:
    if subject.picks.image_driver and not subject.pool.image:
        message = (
            f"The pool keeps its image's driver, and the vendor's image of {subject.pool.os} has none: "
            "the self-test would find no nvidia-smi."
        )
        hint = "Or name an image with a driver. If a setup script installs one, waive this rule."
        yield Finding("driver", message, [{"driver": None}], hint, unsure=bool(subject.pool.setup))


@rule("driver-gpu")
def gpu_support(subject: Subject) -> Iterator[Finding]:
    pick = subject.picks.driver
    unfit = [gpu for gpu in subject.target.gpus if pick and not fits.drives(pick.branch, gpu)]
    if not (pick and unfit):
        return
    family = unfit[0].family
    too_old = not fits.at_least(pick.branch, family.min_driver)
    limit = f"needs driver {family.min_driver} or newer" if too_old else f"ends at driver {family.max_driver}"
    message = (
        f"{unfit[0]} {limit}, and the pool has {pick.branch} on {subject.target}: "
        'nvidia-smi would say "No devices were found".'
    )
    fixes = chain(other_drivers(subject), subject.other_os(), replacements(subject, unfit))
    unsure = len(unfit) == 1 and ("min_driver" if too_old else "max_driver") in family.unsure
    yield Finding(_field_to_report(subject, "instance"), message, fixes, unsure=unsure)


@rule("fabric-manager")
def fabric_manager(subject: Subject) -> Iterator[Finding]:
    pick, target = subject.picks.driver, subject.target
    if not (pick and target.nvswitch):
        return
    if pick.is_own or not fits.has_fabric_manager(catalog.load().drivers[pick.branch], target):
        message = (
            f"{target.nvswitch[0].name} has NVSwitch, and the catalog has no Fabric Manager {pick.version} "
            f'for {target}: CUDA would stop at "system not yet initialized".'
        )
        # A driver that is not served at all would also end this finding, and lead nowhere.
        drivers = catalog.load().drivers.values()
        is_any_served = any(fits.has_fabric_manager(driver, target) for driver in drivers)
        fixes = chain(
            other_drivers(subject) if is_any_served else (),
            subject.other_os(),
            replacements(subject, list(target.nvswitch)),
        )
        yield Finding(_field_to_report(subject, "os"), message, fixes)


@cuda_rule("driver-too-old")
def too_old(subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    pick, floor = subject.picks.driver, fits.driver_floor(cuda, subject.target)
    if pick and not fits.at_least(pick.version, floor):
        message = (
            f"CUDA {cuda.series} needs driver {floor} or newer, and the pool has {pick.branch} on {subject.target}: "
            'programs would stop at "CUDA driver version is insufficient for CUDA runtime version".'
        )
        fixes = chain(other_drivers(subject), subject.other_cuda(), subject.other_os())
        yield Finding(_field_to_report(subject, "cuda"), message, fixes)


@cuda_rule("driver-ptx", "warning")
def ptx(subject: Subject, cuda: CudaRelease, _: CudaSeries) -> Iterator[Finding]:
    pick, branch = subject.picks.driver, fits.ptx_branch(cuda)
    runs = pick and fits.at_least(pick.version, fits.driver_floor(cuda, subject.target))
    if pick and runs and not fits.at_least(pick.branch, branch):
        message = (
            f"CUDA {cuda.series} came with driver {branch}, and the pool has {pick.branch}. Machine code runs, but PTX "
            'would stop at "the provided PTX was compiled with an unsupported toolchain".'
        )
        yield Finding(
            _field_to_report(subject, "cuda"), message, chain(other_drivers(subject), subject.other_cuda())
        )


@rule("driver-end-of-life", "warning")
def end_of_life(subject: Subject) -> Iterator[Finding]:
    pick = _from_catalog(subject)
    if pick and subject.pool.driver and catalog.load().drivers[pick.branch].status == "end-of-life":
        message = f"NVIDIA has ended driver {pick.branch}, so it may not build for a newer kernel."
        yield Finding("driver", message, other_drivers(subject))


@rule("driver-unused", "warning")
def unused(subject: Subject) -> Iterator[Finding]:
    pool = subject.pool
    fields = [name for name in ("driver", "driver_flavour") if getattr(pool, name)]
    if fields and not subject.target.gpus:
        is_version = pool.driver and not pool.keeps_image_driver
        outcome = f"driver {_typed(subject)} is not installed" if is_version else f"{fields[0]} has no effect"
        message = f"{pool.instance[0]} has no NVIDIA GPU, so {outcome}."
        yield Finding(fields[0], message, [dict.fromkeys(fields)])
    elif pool.keeps_image_driver and pool.driver_flavour:
        message = "The pool keeps its image's driver, so driver_flavour would have no effect."
        yield Finding("driver_flavour", message, [{"driver_flavour": None}])
