"""What there is to bake, and which of the fleet's images holds it already."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from provisioner.aws.account import Account, paged
from provisioner.aws.ec2 import filters
from provisioner.contract import tags
from provisioner.render.images import base_id
from provisioner.render.recipe import Contents, digest_of
from provisioner.spec.lock import BakedImage
from provisioner.toolchain.picks import Fleet, ResolvedPool
from provisioner.workers.inventory import of_fleet, tags_of


@dataclass(frozen=True)
class Recipe:
    digest: str
    base: str
    pools: Sequence[ResolvedPool]
    older_digests: Sequence[str] = ()  # the same image's, in earlier versions of the recipe
    is_trial: bool = False  # `base` is baked already, and has only to pass the self-test

    @property
    def names(self) -> list[str]:
        return [pool.name for pool in self.pools]

    @property
    def pool(self) -> ResolvedPool:
        """An image's volume cannot shrink, so the builder is of the pool with the smallest disk."""
        return min(self.pools, key=lambda pool: pool.toolchain.disk)


def recipes(fleet: Fleet) -> list[Recipe]:
    """One for each toolchain. Every pool's base image must be pinned."""
    sharing: dict[tuple[str, ...], list[ResolvedPool]] = {}
    for pool in fleet.pools.values():
        base = base_id(fleet, pool) or ""
        sharing.setdefault((base, *Contents.of(fleet, pool).recipes(base)), []).append(pool)
    return [Recipe(digest, base, pools, older) for (base, digest, *older), pools in sharing.items()]


def trial_of(pool: ResolvedPool, image: BakedImage) -> Recipe:
    digest = digest_of([image.id, pool.name, str(pool.spec.env), pool.spec.path])
    return Recipe(digest, image.id, [pool], is_trial=True)


def baked_images(account: Account, fleet: str) -> list[Any]:
    baked = [of_fleet(fleet), *filters({"tag-key": tags.RECIPE})]
    return paged(account.ec2, "describe_images", "Images[]", Owners=["self"], Filters=baked)


def as_pin(image: Any) -> BakedImage:
    own_tags = tags_of(image)
    return BakedImage(
        id=image["ImageId"],
        recipe=own_tags[tags.RECIPE],
        disk=int(own_tags[tags.DISK]),
        created=image["CreationDate"][:10],
    )


def already_baked(images: list[Any], wanted: Recipe) -> BakedImage | None:
    """The newest image that will do."""
    newest_first = sorted(images, key=lambda image: image["CreationDate"], reverse=True)
    pins = (as_pin(image) for image in newest_first if image["State"] == "available")
    digests, disk = (wanted.digest, *wanted.older_digests), wanted.pool.toolchain.disk
    return next((pin for pin in pins if pin.recipe in digests and pin.disk <= disk), None)
