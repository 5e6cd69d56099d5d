"""Acts on a fleet's groups and workers. Each action is safe to repeat."""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from botocore.exceptions import ClientError

from provisioner.aws.connection import FleetClients
from provisioner.aws.ec2 import tag_list
from provisioner.aws.storage import write_text
from provisioner.contract import keys, tags
from provisioner.contract.messages import RunnerOrder
from provisioner.workers.inventory import BOOT_HOOK, Group
from provisioner.workers.zone_walk import Attempt, Route, walk_zones

DISK_KEPT = timedelta(days=1)
# A console's colours and cursor movements, which would act on the terminal of whoever reads the log.
_CONTROL_CODES = re.compile(r"\x1b\[[0-9;?=]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


def terminate_worker(clients: FleetClients, instance: str) -> None:
    """Terminates a worker. Its group replaces it if it then has fewer than it wants."""
    try:
        clients.autoscaling.terminate_instance_in_auto_scaling_group(
            InstanceId=instance, ShouldDecrementDesiredCapacity=False
        )
    except ClientError as error:
        if "not found" not in error.response["Error"].get("Message", ""):
            raise


def kept_until(stopped: datetime, deadline: datetime | None) -> datetime:
    """When a stopped host's disk goes. A stop never takes away time that its owner has asked for."""
    return max(stopped + DISK_KEPT, deadline or stopped)


def mark_stopped(ec2: Any, host: str, since: datetime, until: datetime) -> None:
    """Records when a host stopped, and when its disk goes."""
    times = {tags.STOPPED: since.isoformat(), tags.EXPIRES: until.isoformat()}
    ec2.create_tags(Resources=[host], Tags=tag_list(times))


def drain_worker(clients: FleetClients, group: Group, instance: str) -> None:
    """Asks a worker's agent to report done as soon as it has no job. Withdraw its runner first."""
    clients.s3.put_object(**group.place(keys.INBOX, instance, keys.DRAIN), Body=b"drain\n")


def complete_boot_hook(autoscaling: Any, group: Group, instance: str) -> None:
    """Lets Auto Scaling put a worker in service, or stop a warm one."""
    _tell_hook(autoscaling.complete_lifecycle_action, group, instance, LifecycleActionResult="CONTINUE")


def abandon_boot_hook(autoscaling: Any, group: Group, instance: str) -> None:
    """Ends an instance that the hook holds. Terminated in any other way, it would keep its place for hours."""
    _tell_hook(autoscaling.complete_lifecycle_action, group, instance, LifecycleActionResult="ABANDON")


def extend_boot_hook(autoscaling: Any, group: Group, instance: str) -> None:
    _tell_hook(autoscaling.record_lifecycle_action_heartbeat, group, instance)


def _tell_hook(call: Callable[..., object], group: Group, instance: str, **more: str) -> None:
    try:
        call(AutoScalingGroupName=group.name, LifecycleHookName=BOOT_HOOK, InstanceId=instance, **more)
    except ClientError as error:
        # It has been completed already, and the group's list is behind.
        if "No active Lifecycle Action" not in error.response["Error"].get("Message", ""):
            raise


def resize(
    autoscaling: Any, pool: Group, size: int, *, fallback: bool, route: Route | None, deadline: float
) -> Attempt:
    """Sets the size of the pool's own group, or of its on-demand one. With a route, it first launches at once.

    The size leaves out what AWS refuses, since a group would try that ever more seldom, and when no job needs it.
    """
    group, attempt = (pool.fallback if fallback else pool.spot) or pool, Attempt()
    # Protected workers can outnumber the desired size, and a launch at once would come on top of them.
    missing = size - max(group.desired, len(group.instances))
    # Lambda's own boto3 may be older than the call.
    is_known = hasattr(autoscaling, "launch_instances")
    if missing > 0 and route and is_known and group.launches_at_once and group.launching:
        attempt = walk_zones(autoscaling, group, missing, route, deadline)
        size -= missing - len(attempt.launched) if attempt.cause else 0
    autoscaling.set_desired_capacity(
        AutoScalingGroupName=group.name, DesiredCapacity=max(size, group.min), HonorCooldown=False
    )
    return attempt


def set_launching(autoscaling: Any, *groups: Group, to: bool) -> None:
    """Resumes or suspends the Launch process of each group."""
    call = autoscaling.resume_processes if to else autoscaling.suspend_processes
    for group in groups:
        call(AutoScalingGroupName=group.name, ScalingProcesses=["Launch"])


def resume_launches(autoscaling: Any, pool: Group) -> None:
    """Resumes a pool's groups, but not its spot group while on-demand workers stand in for its `min`."""
    # The pool's own comes last, since a pass repeats this until that one launches.
    if fallback := pool.fallback:
        set_launching(autoscaling, fallback, to=True)
    if not fallback or max(fallback.desired, len(fallback.instances)) <= pool.headroom:
        set_launching(autoscaling, pool, to=True)


def lift_aws_suspension(autoscaling: Any, pool: Group) -> None:
    for group in pool.and_fallback:
        if processes := group.suspended_by_aws:
            autoscaling.resume_processes(AutoScalingGroupName=group.name, ScalingProcesses=processes)


def leave_note(clients: FleetClients, instance: str, why: str) -> None:
    """Keeps, for `fleet logs`, why a worker ended and what its console showed."""
    now, console = time.strftime("%F %T", time.gmtime()), _console(clients.ec2, instance)
    write_text(clients, keys.end_note(instance), f"\n[{now}] The reconciler: {why}.\n{console}\n")


def _console(ec2: Any, instance: str) -> str:
    # Only Nitro types give the latest output. The others give what was posted at their last start.
    for latest in (True, False):
        try:
            output = ec2.get_console_output(InstanceId=instance, Latest=latest).get("Output")
            return (
                f"Its console showed:\n{_CONTROL_CODES.sub('', output)}"
                if output
                else "Its console was empty."
            )
        except ClientError as error:
            failure = error
    return f"Its console could not be read: {failure}"


def has_order(s3: Any, group: Group, instance: str) -> bool:
    # Listed, because the reconciler may write an inbox but not read it.
    place = group.place(keys.INBOX, instance, keys.ORDER)
    return bool(s3.list_objects_v2(Bucket=place["Bucket"], Prefix=place["Key"])["KeyCount"])


def send_order(s3: Any, group: Group, instance: str, order: RunnerOrder) -> None:
    order = replace(order, job_seconds=int(group.tags.get(tags.JOB_SECONDS, 0)) or None)
    s3.put_object(**group.place(keys.INBOX, instance, keys.ORDER), Body=order.as_json())
