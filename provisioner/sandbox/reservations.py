"""A group's settings for capacity reservations, which moto lacks. The sandbox's account has no reservation."""

from typing import Any

from moto.autoscaling.models import FakeAutoScalingGroup
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response

from provisioner.sandbox.groups import find_group
from provisioner.sandbox.wrapping import Original, wrap

# By the attribute from which moto describes it: the parameter, and its default.
_SETTINGS = {
    "capacity_reservation_specification": (
        "CapacityReservationSpecification",
        {"CapacityReservationPreference": "default"},
    ),
    "availability_zone_distribution": (
        "AvailabilityZoneDistribution",
        {"CapacityDistributionStrategy": "balanced-best-effort"},
    ),
}


def add_reservations() -> None:
    for attribute, (_, default) in _SETTINGS.items():
        setattr(FakeAutoScalingGroup, attribute, default)
    wrap(AutoScalingResponse, "create_auto_scaling_group", _keeping_the_settings)
    wrap(AutoScalingResponse, "update_auto_scaling_group", _keeping_the_settings)
    ec2: Any = EC2Response
    ec2.describe_capacity_reservations = _describe


def _keeping_the_settings(self: Any, original: Original) -> Any:
    answer, request = original(self), self._get_params()
    group = find_group(self.autoscaling_backend, request["AutoScalingGroupName"])
    for attribute, (parameter, _) in _SETTINGS.items():
        if parameter in request:
            setattr(group, attribute, request[parameter])
    return answer


def _describe(self: Any) -> ActionResult:
    if ids := self._get_param("CapacityReservationIds"):
        raise EC2ClientError(
            "InvalidCapacityReservationId.NotFound", f"The capacity reservation ID '{ids[0]}' was not found"
        )
    return ActionResult({"CapacityReservations": []})
