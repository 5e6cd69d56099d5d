"""Checks and pins what the pools download and launch, and bakes and prunes images."""

from dataclasses import replace
from pathlib import Path

from provisioner.errors import FleetError
from provisioner.images.bake import Bakery
from provisioner.images.branches import named_in_git
from provisioner.images.checksums import (
    download_checksums,
    missing_checksums,
    require_checksums,
    with_earlier_checksums,
)
from provisioner.images.pins import locked
from provisioner.images.pruning import remove_image, spare_from_pruning, unused_images
from provisioner.images.recipes import Recipe, already_baked, baked_images, recipes
from provisioner.images.served import check_served
from provisioner.images.solve import SKIP, check_job_environments, check_tool_environments
from provisioner.images.store import LockStore
from provisioner.images.tally import Tally
from provisioner.images.web import Web, aws_is_local
from provisioner.ops.session import Session
from provisioner.ops.specs import pick_pool
from provisioner.spec.lock import BakedImage
from provisioner.text import counted
from provisioner.toolchain.picks import Fleet
from provisioner.workers.inventory import tags_of
from provisioner.workers.launch import Launcher, offered_types

_ENVIRONMENT = "conda environment"
_NOT_SERVED = (
    "Correct the spec or the mirror. If the vendor has withdrawn a pinned version, run `fleet lock --update`. "
    "`fleet lock --no-downloads` skips the downloads."
)


def lock(session: Session, *, update: bool, solve: bool, downloads: bool | None = None) -> Path:
    """Writes the lock file, and gives its path."""
    fleet = session.fleet(pins=not update)
    fleet = check_pools(session, fleet, solve=solve, downloads=downloads)
    with session.account(fleet.spec) as account:
        session.stand_in(fleet, account)
        store = LockStore(session.file, fleet, account)
        store.write(locked(account, store.fleet(), update=update))
    return store.path


def bake(
    session: Session, pool: str | None, parallel: int, *, spot: bool = False, force: bool = False
) -> Path:
    """Bakes the missing images of one pool or of all, and pins each as it comes. Gives the lock file's path.

    With `force`, all count as missing.
    """
    operator, fleet = session.operator, session.fleet()
    chosen = pick_pool(fleet, pool) if pool else None
    if chosen and chosen.spec.bake is False:
        raise FleetError(
            f"The pool {chosen.name} says `bake: false`, so it uses no image.", "Remove that line."
        )
    with session.account(fleet.spec) as account, Launcher(account, operator.note) as launcher:
        if not session.sandbox:
            require_checksums(fleet)
        session.stand_in(fleet, account)
        store = LockStore(session.file, fleet, account)
        pins = locked(account, store.fleet(), update=False)
        fleet = replace(fleet, lock=pins)

        def is_emulated(recipe: Recipe) -> bool:
            return bool(session.why_emulated(recipe.pool.spec.os, recipe.pool.toolchain.arch))

        def found(recipe: Recipe) -> BakedImage | None:
            """An image from before `fleet sandbox boot` has nothing installed."""
            usable = [each for each in images if is_emulated(recipe) or account.boots(tags_of(each))]
            return already_baked(usable, recipe)

        def pin(recipe: Recipe, image: BakedImage, how: str) -> None:
            pools = recipe.names
            pins.pools.update({name: pins.of(name).model_copy(update={"baked": image}) for name in pools})
            store.write(pins)
            operator.result(
                f"{', '.join(pools)}: {image.id} ({how}{', emulated' if is_emulated(recipe) else ''})"
            )

        images, failures = [] if force else baked_images(account, fleet.spec.name), 0
        bakeable = {name: each for name, each in fleet.pools.items() if each.spec.bake is not False}
        wanted = [
            each for each in recipes(replace(fleet, pools=bakeable)) if chosen is None or chosen in each.pools
        ]
        if missing := [recipe for recipe in wanted if not found(recipe)]:
            types = ", ".join(offered_types(account, recipe.pool.spec.instance)[0] for recipe in missing)
            operator.confirm(f"Start {counted(len(missing), 'builder')} ({types}) in {account}?")
        for recipe in wanted:
            if image := found(recipe):
                spare_from_pruning(account, next(each for each in images if each["ImageId"] == image.id))
                pin(recipe, image, "unchanged")
        for recipe, result in Bakery(account, fleet, launcher, operator.note, spot).bake(missing, parallel):
            if isinstance(result, FleetError):
                failures += 1
                operator.warn(f"{recipe.pool.name}: {result.message}\n  {result.hint}")
            else:
                pin(recipe, result, "new")
    if failures:
        raise FleetError(f"{counted(failures, 'bake')} failed. No builder is left running.")
    return store.path


def prune(session: Session, *, fetch: bool = True) -> None:
    operator, fleet = session.operator, session.fleet()
    with session.account(fleet.spec) as account:
        pins = LockStore(session.file, fleet, account).fleet()
        unused = unused_images(account, pins, baked_images(account, fleet.spec.name))
        named = named_in_git(session.file, operator.note, fetch=fetch) if unused else set()
        if pinned := [image["ImageId"] for image in unused if image["ImageId"] in named]:
            operator.note(f"Another branch, worktree or spec pins {', '.join(pinned)}.")
        unused = [image for image in unused if image["ImageId"] not in named]
        operator.result(
            "\n".join(f"{image['ImageId']} {image['Name']}" for image in unused) or "No unused images."
        )
        if unused:
            operator.confirm(f"Remove {counted(len(unused), 'image')}, with their snapshots?")
        for image in unused:
            remove_image(account, image)


def check_pools(session: Session, fleet: Fleet, *, solve: bool, downloads: bool | None) -> Fleet:
    """Return the fleet with its unlisted builds' checksums, or raise FleetError for what would stop a worker.

    What cannot be found out is only a warning.
    Unless `downloads` is given, a run against an emulator asks only for the downloads that are on this machine.
    """
    operator = session.operator
    is_emulated = session.sandbox or aws_is_local()
    errors: list[str] = []
    hints: dict[str, None] = {}

    def show(found: Tally, noun: str, passed: str, hint: str) -> None:
        if found.passed:
            operator.note(passed.format(counted(found.passed, noun)))
        for warning in found.all_warnings(noun):
            operator.warn(warning)
        if found.errors:
            errors.extend(found.errors)
            hints[hint] = None

    web = Web(local_only=is_emulated and not downloads)
    fleet, warnings = (fleet, []) if downloads is False else download_checksums(fleet, web, operator.note)
    fleet = with_earlier_checksums(fleet)
    for warning in warnings:
        operator.warn(warning)
    if downloads is not False:
        if not web.local_only:
            operator.note("Checking that the downloads are served...")
        show(files := check_served(fleet, web), "download", "Found {}.", _NOT_SERVED)
        tools = check_tool_environments(fleet, web) if solve else Tally()
        show(tools, _ENVIRONMENT, "Solved {} of the workers' own tools.", _NOT_SERVED)
        if skipped := files.not_asked + tools.not_asked:
            operator.note(
                f"The sandbox asks no vendor, so it left {counted(skipped, 'download')} unchecked. "
                "Add --downloads to check them all."
            )
    if solve and any(pool.spec.conda for pool in fleet.pools.values()):
        operator.note("Solving the pools' conda packages...")
        hint = f"Change `conda` in the spec. {SKIP}"
        show(check_job_environments(fleet, Web()), _ENVIRONMENT, "Solved {}.", hint)
    if errors:
        raise FleetError("\n".join(errors), " ".join(["The lock file was not written.", *hints]))
    if missing := missing_checksums(fleet):
        operator.warn(f"{missing} Until one is, the fleet cannot be applied on AWS.")
    return fleet
