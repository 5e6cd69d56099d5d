"""Finds the images of the pools that an apply bakes by what they hold, so that no file has to name them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from provisioner.aws.account import Account
from provisioner.images.pins import checked_images, describe_images, newest_base
from provisioner.images.recipes import Recipe, already_baked, baked_images, recipes
from provisioner.render.images import apply_bakes, pinned_base, system_of, usable_baked
from provisioner.spec.lock import BakedImage, BaseImage, empty_lock
from provisioner.toolchain.picks import Fleet, ResolvedPool
from provisioner.workers.inventory import tags_of


@dataclass(frozen=True)
class Images:
    fleet: Fleet  # what was found is in its lock, as if that pinned it
    missing: Sequence[Recipe] = ()
    bases: Mapping[str, BaseImage | None] = field(default_factory=dict)  # None: the spec gives its id
    # The running pools whose jobs get another `env` or `path`, with which their image has not passed.
    untried: Sequence[str] = ()

    @property
    def need_builders(self) -> bool:
        return bool(self.missing or self.untried)

    @property
    def sharing(self) -> list[list[str]]:
        return [recipe.names for recipe in self.missing]

    @property
    def digests(self) -> list[str]:
        return [recipe.digest for recipe in self.missing]

    def with_image(self, recipe: Recipe, image: BakedImage) -> "Images":
        pins = {name: {"base": self.bases[name], "baked": image} for name in recipe.names}
        missing = [each for each in self.missing if each is not recipe]
        return replace(self, fleet=_with_pins(self.fleet, pins), missing=missing)


def find_images(
    account: Account, fleet: Fleet, boots: Callable[[ResolvedPool], bool]
) -> tuple[Images, list[str]]:
    """Also gives what a reviewer should know of them. A pool whose machines do not boot has only what is pinned."""
    pools = [pool for pool in fleet.pools.values() if apply_bakes(fleet, pool) and boots(pool)]
    pinned = {pool.name: image.id for pool in pools if (image := usable_baked(fleet, pool))}
    # An image from before `fleet sandbox boot` has nothing installed.
    there = describe_images(account, set(pinned.values()))
    whole = {id for id, image in there.items() if account.boots(tags_of(image))}
    wanted = {pool.name: pool for pool in pools if pinned.get(pool.name) not in whole}

    bases = _bases(account, fleet, list(wanted.values()))
    based = _with_pins(fleet, {name: {"base": base} for name, base in bases.items()})
    needed = recipes(replace(based, pools=wanted))
    listed = baked_images(account, fleet.spec.name) if needed else []
    usable = [image for image in listed if account.boots(tags_of(image))]
    found = [(recipe, image) for recipe in needed if (image := already_baked(usable, recipe))]

    have_image = {name for recipe, _ in found for name in recipe.names}
    fleet, notes = checked_images(account, fleet, date.today(), have_image)
    images = Images(
        _with_pins(fleet, {name: {"baked": None} for name in wanted.keys() & pinned}), needed, bases
    )
    for recipe, image in found:
        images = images.with_image(recipe, image)
    return images, notes


def _bases(account: Account, fleet: Fleet, pools: list[ResolvedPool]) -> dict[str, BaseImage | None]:
    unpinned = [pool for pool in pools if not (pool.spec.image_id or pinned_base(fleet, pool))]
    by_source = {(pool.spec.image_source, system_of(pool)): pool for pool in unpinned}
    newest = {source: newest_base(account, pool) for source, pool in by_source.items()}
    return {pool.name: pinned_base(fleet, pool) for pool in pools} | {
        pool.name: newest[pool.spec.image_source, system_of(pool)] for pool in unpinned
    }


def _with_pins(fleet: Fleet, pins: Mapping[str, Mapping[str, BaseImage | BakedImage | None]]) -> Fleet:
    if not pins:
        return fleet
    region = fleet.spec.region
    lock = fleet.lock if fleet.lock and fleet.lock.region == region else empty_lock(region)
    changed = {name: lock.of(name).model_copy(update=each) for name, each in pins.items()}
    return replace(fleet, lock=lock.with_pools(lock.pools | changed))
