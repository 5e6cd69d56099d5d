"""Acts on a fleet's groups and workers. Each action is safe to repeat."""

import logging
import random
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import write_text
from provisioner.contract import keys, tags
from provisioner.contract.messages import RunnerOrder
from provisioner.workers.inventory import BOOT_HOOK, Group

_log = logging.getLogger(__name__)
_LAUNCHES_A_CALL = 100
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


def drain_worker(clients: FleetClients, group: Group, instance: str) -> None:
    """Asks a worker's agent to report done as soon as it has no job. Withdraw its runner first."""
    clients.s3.put_object(**group.place(keys.INBOX, instance, keys.DRAIN), Body=b"drain\n")


def complete_boot_hook(autoscaling: Any, group: Group, instance: str) -> None:
    """Lets Auto Scaling put a worker in service, or stop a warm one."""
    _tell_hook(autoscaling.complete_lifecycle_action, group, instance, LifecycleActionResult="CONTINUE")


def _tell_hook(call: Callable[..., object], group: Group, instance: str, **more: str) -> None:
    try:
        call(AutoScalingGroupName=group.name, LifecycleHookName=BOOT_HOOK, InstanceId=instance, **more)
    except ClientError as error:
        # It has been completed already, and the group's list is behind.
        if "No active Lifecycle Action" not in error.response["Error"].get("Message", ""):
            raise


@dataclass(frozen=True)
class FleetControl:
    """The actions of a reconciler's pass, with pools by their names."""

    clients: FleetClients
    groups: Mapping[str, Group]

    def resize(self, pool: str, size: int, *, fallback: bool = False) -> None:
        """Sets the size of the pool's own group, or of its on-demand one."""
        both = self.groups[pool]
        group = (both.fallback if fallback else both.spot) or both
        # Protected workers can outnumber the desired size, and a launch at once would come on top of them.
        if (missing := size - max(group.desired, len(group.instances))) > 0:
            self._launch_at_once(group, missing)
        self.clients.autoscaling.set_desired_capacity(
            AutoScalingGroupName=group.name, DesiredCapacity=size, HonorCooldown=False
        )

    def _launch_at_once(self, group: Group, count: int) -> None:
        """Saves the seconds that a group takes to notice its new size. It launches whatever this does not."""
        # Lambda's own boto3 may be older than the call.
        is_known = hasattr(self.clients.autoscaling, "launch_instances")
        if not is_known or group.warm or group.spot_share not in (0, 1) or not group.launching:
            return
        try:
            self.clients.autoscaling.launch_instances(
                AutoScalingGroupName=group.name,
                RequestedCapacity=min(count, _LAUNCHES_A_CALL),
                SubnetIds=[random.choice(group.subnets)],
                RetryStrategy="retry-with-group-configuration",
            )
        except (BotoCoreError, ClientError) as error:
            _log.warning("%s launches at its own pace, since LaunchInstances failed: %s", group.name, error)

    def suspend_launches(self, pool: str) -> None:
        for group in self.groups[pool].and_fallback:
            self._suspend(group)

    def resume_launches(self, pool: str) -> None:
        group = self.groups[pool]
        # The pool's own comes last, since a pass repeats this until that one launches.
        if fallback := group.fallback:
            self._resume(fallback)
        if not fallback or max(fallback.desired, len(fallback.instances)) <= group.headroom:
            self._resume(group)

    def pause_spot(self, pool: str) -> None:
        self._suspend(self.groups[pool])

    def resume_spot(self, pool: str) -> None:
        self._resume(self.groups[pool])

    def _suspend(self, group: Group) -> None:
        self.clients.autoscaling.suspend_processes(
            AutoScalingGroupName=group.name, ScalingProcesses=["Launch"]
        )

    def _resume(self, group: Group) -> None:
        self.clients.autoscaling.resume_processes(
            AutoScalingGroupName=group.name, ScalingProcesses=["Launch"]
        )

    def lift_aws_suspension(self, pool: str) -> None:
        for group in self.groups[pool].and_fallback:
            if processes := group.suspended_by_aws:
                self.clients.autoscaling.resume_processes(
                    AutoScalingGroupName=group.name, ScalingProcesses=processes
                )

    def complete_boot_hook(self, pool: str, instance: str) -> None:
        complete_boot_hook(self.clients.autoscaling, self.groups[pool], instance)

    def abandon_boot_hook(self, pool: str, instance: str) -> None:
        """Ends an instance that the hook holds. Terminated in any other way, it would keep its place for hours."""
        complete = self.clients.autoscaling.complete_lifecycle_action
        _tell_hook(complete, self.groups[pool], instance, LifecycleActionResult="ABANDON")

    def extend_boot_hook(self, pool: str, instance: str) -> None:
        _tell_hook(self.clients.autoscaling.record_lifecycle_action_heartbeat, self.groups[pool], instance)

    def terminate_worker(self, instance: str) -> None:
        terminate_worker(self.clients, instance)

    def terminate_instance(self, instance: str) -> None:
        """For hosts, and for warm workers, which Auto Scaling refuses to terminate and replaces by itself."""
        self.clients.ec2.terminate_instances(InstanceIds=[instance])

    def leave_note(self, instance: str, why: str) -> None:
        """Keeps, for `fleet logs`, why a worker ended and what its console showed."""
        note = (
            f"\n[{time.strftime('%F %T', time.gmtime())}] The reconciler: {why}.\n{self._console(instance)}\n"
        )
        write_text(self.clients, keys.end_note(instance), note)

    def _console(self, instance: str) -> str:
        # Only Nitro types give the latest output. The others give what was posted at their last start.
        for latest in (True, False):
            try:
                output = self.clients.ec2.get_console_output(InstanceId=instance, Latest=latest).get("Output")
            except ClientError as error:
                failure = error
            else:
                return (
                    f"Its console showed:\n{_CONTROL_CODES.sub('', output)}"
                    if output
                    else "Its console was empty."
                )
        return f"Its console could not be read: {failure}"

    def drain(self, pool: str, instance: str) -> None:
        drain_worker(self.clients, self.groups[pool], instance)

    def labels(self, pool: str) -> list[str]:
        return self.groups[pool].labels

    def has_order(self, pool: str, instance: str) -> bool:
        # Listed, because the reconciler may write an inbox but not read it.
        place = self.groups[pool].place(keys.INBOX, instance, keys.ORDER)
        return bool(self.clients.s3.list_objects_v2(Bucket=place["Bucket"], Prefix=place["Key"])["KeyCount"])

    def send_order(self, pool: str, instance: str, order: RunnerOrder) -> None:
        group = self.groups[pool]
        order = replace(order, job_seconds=int(group.tags.get(tags.JOB_SECONDS, 0)) or None)
        self.clients.s3.put_object(**group.place(keys.INBOX, instance, keys.ORDER), Body=order.as_json())
