"""Decides which baked images are no longer needed, and removes them."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import Any

from provisioner.aws.account import Account
from provisioner.aws.ec2 import tag_list
from provisioner.aws.errors import ignoring
from provisioner.contract import tags
from provisioner.hosts.lifecycle import now
from provisioner.images.bake import BUILDER_LIFETIME
from provisioner.images.recipes import baked_images
from provisioner.terraform.state import StateStore
from provisioner.toolchain.picks import Fleet
from provisioner.workers import inventory
from provisioner.workers.inventory import tags_of


def applys_images(account: Account, fleet: str) -> list[Any]:
    return [image for image in baked_images(account, fleet) if tags.MADE_BY in tags_of(image)]


def unused_images(account: Account, fleet: Fleet, images: list[Any]) -> list[Any]:
    """Those in no lock file entry, no applied pool and no live instance."""
    if not images:
        return []
    entries = fleet.lock.pools.values() if fleet.lock else ()
    pinned = {image.id for entry in entries for image in (entry.baked, entry.base) if image}
    named = {pool.spec.image_id for pool in fleet.pools.values()}
    applied = {summary.get("ami") for summary in StateStore(fleet.spec, account).applied().summaries.values()}
    running = {instance.image for instance in inventory.instances(account.ec2, fleet.spec.name).values()}
    used = pinned | named | applied | running
    return [image for image in images if image["ImageId"] not in used and image["State"] != "pending"]


def mark_left(account: Account, fleet: str, left: Mapping[str, str]) -> None:
    """Records that pools are about to leave these images, which are given by pool."""
    ours = {image["ImageId"] for image in applys_images(account, fleet)} if left else set()
    for id, pool in {id: pool for pool, id in left.items() if id in ours}.items():
        account.ec2.create_tags(
            Resources=[id], Tags=tag_list({tags.LEFT: now().isoformat(), tags.POOL: pool})
        )


def superseded_images(account: Account, fleet: Fleet) -> list[Any]:
    """The unused images that applies have made, but for the one that each pool was on last."""
    images = applys_images(account, fleet.spec.name)
    in_use = {pin.baked.id for pin in fleet.lock.pools.values() if pin.baked} if fleet.lock else set()
    left = [image for image in images if tags.LEFT in tags_of(image) and image["ImageId"] not in in_use]
    left = [image for image in left if tags_of(image).get(tags.POOL) in fleet.pools or _was_just_left(image)]
    left.sort(key=lambda image: tags_of(image)[tags.LEFT])
    last: Collection[str] = {tags_of(image).get(tags.POOL): image["ImageId"] for image in left}.values()
    return unused_images(
        account, fleet, [image for image in images if image["ImageId"] not in last and not _is_fresh(image)]
    )


def _was_just_left(image: Any) -> bool:
    """A pool that was removed may yet be put back."""
    return now() - datetime.fromisoformat(tags_of(image)[tags.LEFT]) < timedelta(days=7)


def _is_fresh(image: Any) -> bool:
    """Whether the apply that made it, or its repetition, may yet move a pool to it."""
    age = now() - datetime.fromisoformat(image["CreationDate"])
    return tags.LEFT not in tags_of(image) and image["State"] == "available" and age < 4 * BUILDER_LIFETIME


def spare_from_pruning(account: Account, image: Any) -> None:
    """For an image that a lock file comes to pin, perhaps on a branch that no apply sees."""
    if tags.MADE_BY in tags_of(image):
        account.ec2.delete_tags(Resources=[image["ImageId"]], Tags=[{"Key": tags.MADE_BY}])


def remove_image(account: Account, image: Any) -> None:
    account.ec2.deregister_image(ImageId=image["ImageId"])
    for device in image["BlockDeviceMappings"]:
        if snapshot := device.get("Ebs", {}).get("SnapshotId"):
            with ignoring("InvalidSnapshot.NotFound"):
                account.ec2.delete_snapshot(SnapshotId=snapshot)
