"""Auto Scaling's LaunchInstances, which moto lacks."""

from typing import Any
from unittest.mock import patch

from moto.autoscaling.exceptions import AutoscalingClientError, ValidationError
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult

from provisioner.sandbox.groups import find_group, is_launch_suspended, on_demand_percent

_MOST = 100


def add_launch_instances() -> None:
    AutoScalingResponse.launch_instances = _launch_instances  # type: ignore[attr-defined]


def _launch_instances(self: Any) -> ActionResult:
    request = self._get_params()
    group = find_group(self.autoscaling_backend, request["AutoScalingGroupName"])
    earlier, token = vars(group).setdefault("launches_by_token", {}), request["ClientToken"]
    if token not in earlier:
        earlier[token] = request, _launch(group, request)
    elif earlier[token][0] != request:
        raise AutoscalingClientError(
            "IdempotentParameterMismatch", "The client token was used with other parameters."
        )
    return ActionResult(
        {
            "AutoScalingGroupName": group.name,
            "ClientToken": token,
            "Instances": [earlier[token][1]],
            "Errors": [],
        }
    )


def _launch(group: Any, request: dict[str, Any]) -> dict[str, Any]:
    count = int(request["RequestedCapacity"])
    _require_launchable(group, count)
    subnet, before = _subnet(group, request), len(group.instance_states)
    with patch.multiple(group, vpc_zone_identifier=subnet.id, availability_zones=[subnet.availability_zone]):
        group.replace_autoscaling_group_instances(count, group.get_propagated_tags())
    group.desired_capacity += count
    launched = group.instance_states[before:]
    return {
        "InstanceType": launched[0].instance_type,
        "MarketType": "OnDemand" if on_demand_percent(group) else "Spot",
        "SubnetId": subnet.id,
        "AvailabilityZone": subnet.availability_zone,
        "AvailabilityZoneId": subnet.availability_zone_id,
        "InstanceIds": [each.instance_id for each in launched],
    }


def _require_launchable(group: Any, count: int) -> None:
    if group.warm_pool:
        raise AutoscalingClientError("UnsupportedOperation", "The group has a warm pool.")
    if on_demand_percent(group) not in (0, 100):
        raise AutoscalingClientError("UnsupportedOperation", "The group mixes On-Demand and Spot Instances.")
    if is_launch_suspended(group):
        raise ValidationError("The group's Launch process is suspended.")
    if not 1 <= count <= _MOST:
        raise ValidationError(f"RequestedCapacity must be between 1 and {_MOST}.")
    if group.desired_capacity + count > group.max_size:
        raise ValidationError(f"The launch would take the group above its max size of {group.max_size}.")


def _subnet(group: Any, request: dict[str, Any]) -> Any:
    ids, zones, zone_ids = (
        request.get(key) or [] for key in ("SubnetIds", "AvailabilityZones", "AvailabilityZoneIds")
    )
    if max(len(ids), len(zones) + len(zone_ids)) > 1:
        raise ValidationError("A launch takes one subnet and one Availability Zone at most.")
    if not (ids or zones or zone_ids) and len(set(group.availability_zones)) > 1:
        raise ValidationError("A group with several Availability Zones needs a zone or a subnet.")
    for subnet in group.ec2_backend.describe_subnets(subnet_ids=group.vpc_zone_identifier.split(",")):
        if {*ids, *zones, *zone_ids} <= {subnet.id, subnet.availability_zone, subnet.availability_zone_id}:
            return subnet
    raise ValidationError("The subnet or Availability Zone is not one of the group's.")
