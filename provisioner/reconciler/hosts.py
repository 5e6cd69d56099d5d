"""Ends hosts and builders whose time is up. A host that can stop is stopped first, and keeps its disk. Pure."""

from collections.abc import Iterator

from provisioner.contract import tags
from provisioner.contract.messages import SAVE_SECONDS
from provisioner.reconciler.model import Action, World

# As long as the machine's own timer waits for a new deadline after a start.
_GRACE_SECONDS = 600


def host_actions(world: World) -> Iterator[Action]:
    for id, expiry in world.expiries.items():
        instance = world.instances.get(id)
        if not (instance and instance.stops):
            if expiry <= world.now:
                yield Action("expire", "", id, "its time is up")
        elif instance.power == "running":
            deadline, launched = min(instance.stops.timestamp(), expiry), instance.launched.timestamp()
            # Its agent powers it off, once it has moved its folders off the instance store.
            deadline += SAVE_SECONDS * (tags.HELD in instance.tags)
            is_restarted = bool(instance.tags.get(tags.STOPPED))
            if max(deadline, launched + _GRACE_SECONDS * is_restarted) <= world.now:
                yield Action("stop", "", id, "its time is up")
        elif instance.power == "stopped":
            # EC2 does not say when a machine has powered itself off. So an outage only ever keeps a disk longer.
            if not instance.stopped:
                yield Action(
                    "keep",
                    "",
                    id,
                    "it has stopped, and its disk stays for a day or more",
                    deadline=instance.stops,
                )
            elif expiry <= world.now:
                yield Action("expire", "", id, "its disk's time is up")
