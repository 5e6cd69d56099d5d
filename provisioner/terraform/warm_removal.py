"""Readies a group for the loss of its warm pool, where Terraform's own order would do harm or fail."""

from provisioner.aws.account import Account
from provisioner.errors import FleetError
from provisioner.waiting import wait_until
from provisioner.workers.control import complete_boot_hook
from provisioner.workers.inventory import Group

_WAIT_MINUTES = 20
_POLL_SECONDS = 10


def release_held_workers(account: Account, group: Group) -> None:
    """Deleting a launch hook ends the instances that it holds, and those may have a job already."""
    for instance in group.held_by_hook:
        complete_boot_hook(account.autoscaling, group, instance)


def delete_warm_pool(account: Account, group: Group) -> None:
    """AWS refuses spot while a group has a warm pool, and the provider asks for spot before it deletes that."""
    account.autoscaling.delete_warm_pool(AutoScalingGroupName=group.name, ForceDelete=True)

    def is_gone() -> bool:
        found = account.autoscaling.describe_warm_pool(AutoScalingGroupName=group.name)
        return not found.get("WarmPoolConfiguration")

    if not wait_until(is_gone, _POLL_SECONDS, _WAIT_MINUTES * 60):
        raise FleetError(f"The warm workers did not end within {_WAIT_MINUTES} minutes.", "Apply again.")
