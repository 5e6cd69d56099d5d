"""Readies a fleet's groups for an apply, where Terraform's own order would do harm or fail."""

from collections.abc import Collection
from typing import Any

from provisioner.aws.account import Account, fleet_clients
from provisioner.aws.ec2 import batches
from provisioner.contract import tags
from provisioner.errors import FleetError
from provisioner.spec.models import Spec
from provisioner.waiting import wait_until
from provisioner.workers import inventory
from provisioner.workers.control import complete_boot_hook, terminate_worker
from provisioner.workers.inventory import Group

# A GPU or metal type can take many minutes to shut down.
_WAIT_MINUTES = 30
_WARM_POOL_MINUTES = 20
_POLL_SECONDS = 10


def evacuate(account: Account, spec: Spec, groups: Collection[str], *, may_end_workers: bool) -> None:
    """Empties the fleet's VPC, since AWS deletes no subnet or security group that an instance still uses.

    It suspends the launches of these groups, and terminates all of the fleet's workers, the warm ones too.
    """
    autoscaling, clients = account.autoscaling, fleet_clients(account, spec)
    for name in groups:
        autoscaling.suspend_processes(AutoScalingGroupName=name, ScalingProcesses=["Launch"])
    pools = inventory.groups(autoscaling, spec.name).values()
    workers = [id for group in pools for id in group.instances]
    if workers and not may_end_workers:
        raise FleetError(
            "Workers have started since the plan was made, and the move to another VPC would end them.",
            "Apply again, and review the new plan.",
        )
    for worker in workers:
        terminate_worker(clients, worker)
    # Auto Scaling refuses to terminate these.
    warm = [id for group in pools for id in inventory.warm_states(autoscaling, group)]
    for ids in batches(warm):
        account.ec2.terminate_instances(InstanceIds=ids)
    # Only then are their network interfaces gone. Auto Scaling starts to end one some time after it is asked.
    if not wait_until(lambda: _are_gone(account, workers + warm), _POLL_SECONDS, _WAIT_MINUTES * 60):
        raise FleetError(f"The workers did not end within {_WAIT_MINUTES} minutes.", "Apply again.")


def all_groups(account: Account, spec: Spec) -> list[Group]:
    """The pools' own groups, and the on-demand ones that they fall back on."""
    pools = inventory.groups(account.autoscaling, spec.name).values()
    return [group for pool in pools for group in pool.and_fallback]


def resume_launches(account: Account, spec: Spec, groups: Collection[str]) -> None:
    """Resumes those of these groups that still exist."""
    for group in all_groups(account, spec):
        if group.name in groups:
            account.autoscaling.resume_processes(AutoScalingGroupName=group.name, ScalingProcesses=["Launch"])


def _are_gone(account: Account, ids: list[str]) -> bool:
    return all(
        each["State"]["Name"] == "terminated" for each in inventory.describe_instances(account.ec2, ids)
    )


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

    if not wait_until(is_gone, _POLL_SECONDS, _WARM_POOL_MINUTES * 60):
        raise FleetError(f"The warm workers did not end within {_WARM_POOL_MINUTES} minutes.", "Apply again.")


def make_room_for_min(autoscaling: Any, group: Group, least: int, most: int) -> None:
    """Readies a pool that prefers spot for a higher `min`, which AWS would launch on top of its on-demand workers.

    The apply writes the same tag. From it the reconciler takes the suspension for its own, and ends it in time.
    """
    fallback, headroom = group.fallback, most - least
    if not (fallback and least and headroom < int(fallback.tags.get(tags.HEADROOM, most))):
        return
    tag = {"Key": tags.HEADROOM, "Value": str(headroom), "PropagateAtLaunch": False}
    autoscaling.create_or_update_tags(
        Tags=[tag | {"ResourceId": fallback.name, "ResourceType": "auto-scaling-group"}]
    )
    if fallback.desired > headroom:
        autoscaling.suspend_processes(AutoScalingGroupName=group.name, ScalingProcesses=["Launch"])
