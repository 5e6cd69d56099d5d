"""EC2's capacity reservations. It runs in the Lambda too."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from provisioner.aws.ec2 import filters
from provisioner.aws.errors import ignoring

_UNKNOWN = ("InvalidCapacityReservationId.NotFound", "InvalidCapacityReservationId.Malformed")


@dataclass(frozen=True)
class Reservation:
    id: str
    type: str
    zone: str
    platform: str
    state: str
    total: int
    free: int
    tenancy: str = "default"
    is_block: bool = False
    is_interruptible: bool = False

    def why_unfit(
        self, types: Collection[str], zones: Collection[str] | None, *, windows: bool
    ) -> str | None:
        """Why no worker of such a pool can have it."""
        reasons = {
            "is a Capacity Block, which a group with a list of types cannot use": self.is_block,
            "is interruptible, which needs a market type of its own": self.is_interruptible,
            f"is {self.state}": self.state != "active",
            f"is for {self.type}, which the pool does not list": self.type not in types,
            f"is for {self.platform}": self.platform != ("Windows" if windows else "Linux/UNIX"),
            "is for dedicated instances": self.tenancy != "default",
            f"is in {self.zone}, where the pool has no subnet": zones is not None and self.zone not in zones,
        }
        return next((why for why, holds in reasons.items() if holds), None)


def reservations_of(ec2: Any, target: str, types: Collection[str] = ()) -> list[Reservation]:
    """The reservation with this id, or the active ones of the group with this ARN. Empty, if EC2 knows of none.

    A group takes a call for each of the account's reservations, or for each that is of one of `types`.
    """
    pages = ec2.get_paginator("describe_capacity_reservations")
    if target.startswith("arn:"):
        wanted = filters({"state": "active", "instance-type": types} if types else {"state": "active"})
        active = pages.paginate(Filters=wanted).search("CapacityReservations[]")
        return [
            _reservation(each) for each in active if target in _groups(ec2, each["CapacityReservationId"])
        ]
    with ignoring(*_UNKNOWN):
        found = pages.paginate(CapacityReservationIds=[target]).search("CapacityReservations[]")
        return [_reservation(each) for each in found]
    return []


def _groups(ec2: Any, id: str) -> list[str]:
    pages = ec2.get_paginator("get_groups_for_capacity_reservation").paginate(CapacityReservationId=id)
    return list(pages.search("CapacityReservationGroups[].GroupArn"))


def _reservation(found: dict[str, Any]) -> Reservation:
    return Reservation(
        id=found["CapacityReservationId"],
        type=found["InstanceType"],
        zone=found["AvailabilityZone"],
        platform=found["InstancePlatform"],
        state=found["State"],
        total=found.get("TotalInstanceCount", 0),
        free=found.get("AvailableInstanceCount", 0),
        tenancy=found.get("Tenancy", "default"),
        is_block=found.get("ReservationType") == "capacity-block",
        is_interruptible=found.get("Interruptible", False),
    )
