"""Patches how moto's Auto Scaling groups launch and end instances."""

from typing import Any
from unittest.mock import patch

from moto.autoscaling.exceptions import ValidationError
from moto.autoscaling.models import AutoScalingBackend, FakeAutoScalingGroup, FakeScalingPolicy

from provisioner.sandbox.wrapping import Original, wrap

WAITING = "Pending:Wait"

_DISTRIBUTION = {
    "OnDemandAllocationStrategy": "prioritized",
    "OnDemandBaseCapacity": 0,
    "OnDemandPercentageAboveBaseCapacity": 100,
    "SpotAllocationStrategy": "lowest-price",
}


def patch_groups() -> None:
    wrap(FakeAutoScalingGroup, "update", _keeping_the_instances_policy)
    wrap(FakeAutoScalingGroup, "set_desired_capacity", _counting_whole_instances)
    wrap(FakeAutoScalingGroup, "replace_autoscaling_group_instances", _in_the_groups_markets)
    wrap(AutoScalingBackend, "resume_processes", _launching_what_is_missing)
    wrap(AutoScalingBackend, "terminate_instance", _refusing_a_stranger)
    wrap(AutoScalingBackend, "delete_auto_scaling_group", _ending_protected_instances_too)
    wrap(FakeScalingPolicy, "__init__", _as_aws_describes_a_policy)
    group: Any = FakeAutoScalingGroup
    group.active_instances = _counted_instances
    group.suspended_processes = property(_suspensions, group.suspended_processes.fset)


def is_launch_suspended(group: Any) -> bool:
    return "Launch" in group._suspended_processes


def on_demand_percent(group: Any) -> int:
    distribution = (group.mixed_instances_policy or {}).get("InstancesDistribution", {})
    return int(distribution.get("OnDemandPercentageAboveBaseCapacity", 100))


def _as_aws_describes_a_policy(self: Any, original: Original, *given: Any, **settings: Any) -> None:
    """moto's is not enabled, and has an empty predictive part. The provider would update it for ever."""
    original(self, *given, **settings)
    self.enabled = True
    self.predictive_scaling_configuration = self.predictive_scaling_configuration or None


def _counted_instances(self: Any) -> list[Any]:
    """An instance that a hook holds counts towards the desired size."""
    return [each for each in self.instance_states if each.lifecycle_state in ("InService", WAITING)]


def _suspensions(self: Any) -> list[dict[str, str]]:
    """AWS's reason also has the time."""
    return [{"ProcessName": name, "SuspensionReason": "User suspended"} for name in self._suspended_processes]


def _keeping_the_instances_policy(self: Any, original: Original, **changes: Any) -> None:
    """AWS keeps what an update leaves out, and moto forgets it."""
    before = self.mixed_instances_policy
    if given := changes.get("mixed_instances_policy"):
        old, new = (policy.get("InstancesDistribution", {}) for policy in (before or {}, given))
        given["InstancesDistribution"] = _DISTRIBUTION | old | new
        if self.warm_pool and given["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"] < 100:
            raise ValidationError("An Auto Scaling group with a warm pool can't request Spot Instances.")
    # It scales only once the policy is back.
    with patch.object(self, "set_desired_capacity") as scale:
        original(self, **changes)
    if not (given or changes.get("launch_template")):
        self.mixed_instances_policy = before
    if scale.called:
        self.set_desired_capacity(*scale.call_args.args)


def _counting_whole_instances(self: Any, original: Original, capacity: int | None) -> None:
    """moto rounds both parts of a spot share down, and so launches too few."""
    policy = self.mixed_instances_policy or {}
    with patch.dict(policy.get("LaunchTemplate", {}), Overrides=[]):
        original(self, capacity)


def _in_the_groups_markets(self: Any, original: Original, count: int, tags: dict[str, str]) -> None:
    """Launches nothing while Launch is suspended. A share is rounded in favour of on demand."""
    if is_launch_suspended(self):
        return
    before = len(self.instance_states)
    original(self, count, tags)
    on_demand = sum(each.instance.lifecycle != "spot" for each in self.instance_states[:before])
    for size, member in enumerate(self.instance_states[before:], start=before + 1):
        if on_demand * 100 < size * on_demand_percent(self):
            on_demand += 1
        else:
            member.instance.lifecycle = "spot"


def _launching_what_is_missing(self: Any, original: Original, name: str, processes: list[str]) -> None:
    original(self, name, processes)
    group = self.autoscaling_groups[name]
    group.set_desired_capacity(group.desired_capacity)


def _refusing_a_stranger(self: Any, original: Original, instance_id: str, should_decrement: bool) -> Any:
    try:
        return original(self, instance_id, should_decrement)
    except StopIteration:
        raise ValidationError(
            f"Instance Id not found - No managed instance found for instance ID: {instance_id}"
        ) from None


def _ending_protected_instances_too(self: Any, original: Original, name: str) -> None:
    for member in self.autoscaling_groups[name].instance_states if name in self.autoscaling_groups else ():
        member.protected_from_scale_in = False
    original(self, name)


def find_group(backend: Any, name: str) -> Any:
    if name not in backend.autoscaling_groups:
        raise ValidationError(f"AutoScalingGroup name not found - AutoScalingGroup '{name}' not found")
    return backend.autoscaling_groups[name]
