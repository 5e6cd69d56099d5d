"""Removes baked images that nothing uses."""

from typing import Any

from provisioner.aws.account import Account
from provisioner.images.bake import baked_images
from provisioner.terraform.state import StateStore
from provisioner.toolchain.picks import Fleet
from provisioner.workers import inventory


def unused_images(account: Account, fleet: Fleet) -> list[Any]:
    """Those in no lock file entry, no applied pool and no live instance."""
    pinned = {pool.baked.id for pool in fleet.lock.pools.values() if pool.baked} if fleet.lock else set()
    named = {pool.spec.image_id for pool in fleet.pools.values()}
    applied = {summary.get("ami") for summary in StateStore(fleet.spec, account).applied().summaries.values()}
    running = {instance.image for instance in inventory.instances(account.ec2, fleet.spec.name).values()}
    used = pinned | named | applied | running
    return [
        i
        for i in baked_images(account, fleet.spec.name)
        if i["ImageId"] not in used and i["State"] != "pending"
    ]


def remove_image(account: Account, image: Any) -> None:
    account.ec2.deregister_image(ImageId=image["ImageId"])
    for device in image["BlockDeviceMappings"]:
        if snapshot := device.get("Ebs", {}).get("SnapshotId"):
            account.ec2.delete_snapshot(SnapshotId=snapshot)
