"""Has a group with a reservation launch where that is, and not evenly over its zones.

The oldest provider that the modules take refuses this setting's value, and leaves one alone that it has not set.
"""

from collections.abc import Collection
from typing import Any

from provisioner.workers.inventory import groups

_RESERVED, _BALANCED = "reservations-then-balanced", "balanced-best-effort"


def follow_reservations(autoscaling: Any, fleet: str, *, leaving: Collection[str] = ()) -> None:
    """`leaving` are the pools that are about to lose their reservation."""
    for pool, group in groups(autoscaling, fleet).items():
        is_reserved = bool(group.reservations) and pool not in leaving
        if is_reserved != (group.zone_strategy == _RESERVED):
            autoscaling.update_auto_scaling_group(
                AutoScalingGroupName=group.name,
                AvailabilityZoneDistribution={
                    "CapacityDistributionStrategy": _RESERVED if is_reserved else _BALANCED
                },
            )
