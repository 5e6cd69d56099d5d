"""Empties a fleet's VPC. AWS deletes no subnet or security group that an instance still uses."""

import time
from collections.abc import Collection
from typing import Any

from provisioner.aws.account import Account, cloud_of
from provisioner.aws.connection import IDS_A_REQUEST
from provisioner.errors import FleetError
from provisioner.spec.models import Spec
from provisioner.workers import inventory
from provisioner.workers.control import terminate_worker

# A GPU or metal type can take many minutes to shut down.
_WAIT_MINUTES = 30
_POLL_SECONDS = 10


def evacuate(account: Account, spec: Spec, groups: Collection[str], *, may_end_workers: bool) -> None:
    """Suspends the launches of these groups, and terminates all of the fleet's workers, the warm ones too."""
    autoscaling, clients = account.autoscaling, cloud_of(account, spec)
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
    for start in range(0, len(warm), IDS_A_REQUEST):
        account.ec2.terminate_instances(InstanceIds=warm[start : start + IDS_A_REQUEST])
    _wait_until_terminated(account, workers + warm)


def all_groups(account: Account, spec: Spec) -> list[inventory.Group]:
    """The pools' own groups, and the on-demand ones that they fall back on."""
    pools = inventory.groups(account.autoscaling, spec.name).values()
    return [group for pool in pools for group in pool.and_fallback]


def resume_launches(account: Account, spec: Spec, groups: Collection[str]) -> None:
    """Resumes those of these groups that still exist."""
    for group in all_groups(account, spec):
        if group.name in groups:
            account.autoscaling.resume_processes(AutoScalingGroupName=group.name, ScalingProcesses=["Launch"])


def _wait_until_terminated(account: Account, instances: list[str]) -> None:
    """Only then are their network interfaces gone. Auto Scaling starts to end one some time after it is asked."""
    deadline = time.monotonic() + _WAIT_MINUTES * 60
    for start in range(0, len(instances), IDS_A_REQUEST):
        filters: list[Any] = [
            {"Name": "instance-id", "Values": instances[start : start + IDS_A_REQUEST]},
            {
                "Name": "instance-state-name",
                "Values": ["pending", "running", "stopping", "stopped", "shutting-down"],
            },
        ]
        while account.ec2.describe_instances(Filters=filters)["Reservations"]:
            if time.monotonic() > deadline:
                raise FleetError(f"The workers did not end within {_WAIT_MINUTES} minutes.", "Apply again.")
            time.sleep(_POLL_SECONDS)
