"""Readies a pool that prefers spot for a higher `min`, which AWS would launch on top of its on-demand workers."""

from typing import Any

from provisioner.contract import tags
from provisioner.workers.inventory import Group


def make_room_for_min(autoscaling: Any, group: Group, least: int, most: int) -> None:
    """The apply writes the same tag. From it the reconciler takes the suspension for its own, and ends it in time."""
    fallback, headroom = group.fallback, most - least
    if not (fallback and least and headroom < int(fallback.tags.get(tags.HEADROOM, most))):
        return
    tag = {"Key": tags.HEADROOM, "Value": str(headroom), "PropagateAtLaunch": False}
    autoscaling.create_or_update_tags(
        Tags=[tag | {"ResourceId": fallback.name, "ResourceType": "auto-scaling-group"}]
    )
    if fallback.desired > headroom:
        autoscaling.suspend_processes(AutoScalingGroupName=group.name, ScalingProcesses=["Launch"])
