"""Pins, bakes and prunes images."""

from dataclasses import replace
from pathlib import Path

from provisioner.errors import FleetError
from provisioner.images.bake import Bakery, Recipe, already_baked, baked_images, recipes
from provisioner.images.branches import named_in_git
from provisioner.images.checksums import require_checksums
from provisioner.images.pins import locked
from provisioner.images.prune import remove_image, unused_images
from provisioner.images.store import LockStore
from provisioner.ops.lock_checks import check_pools
from provisioner.ops.session import Session
from provisioner.ops.specs import pick_pool
from provisioner.spec.lock import BakedImage
from provisioner.text import counted
from provisioner.workers.launch import Launcher, offered_types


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
    with session.account(fleet.spec) as account, Launcher(account, operator.note) as launcher:
        if not session.sandbox:
            require_checksums(fleet)
        session.stand_in(fleet, account)
        store = LockStore(session.file, fleet, account)
        pins = locked(account, store.fleet(), update=False)
        fleet = replace(fleet, lock=pins)

        def pin(recipe: Recipe, image: BakedImage, how: str) -> None:
            pools = [pool.name for pool in recipe.pools]
            pins.pools.update({name: pins.of(name).model_copy(update={"baked": image}) for name in pools})
            store.write(pins)
            operator.result(
                f"{', '.join(pools)}: {image.id} ({how}{', emulated' if session.sandbox else ''})"
            )

        images, failures = [] if force else baked_images(account, fleet.spec.name), 0
        wanted = [each for each in recipes(fleet) if chosen is None or chosen in each.pools]
        if missing := [recipe for recipe in wanted if not already_baked(images, recipe)]:
            types = ", ".join(offered_types(account, recipe.pool.spec.instance)[0] for recipe in missing)
            operator.confirm(f"Start {counted(len(missing), 'builder')} ({types}) in {account}?")
        for recipe in wanted:
            if image := already_baked(images, recipe):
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
        unused = unused_images(account, LockStore(session.file, fleet, account).fleet())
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
