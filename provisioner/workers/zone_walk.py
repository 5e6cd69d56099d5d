"""Launches a group's workers zone by zone, and reads why AWS refuses them."""

import json
import logging
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.errors import error_code
from provisioner.aws.shortages import Shortage, shortage_of
from provisioner.contract.ledger import LaunchRefusal
from provisioner.workers.inventory import Group

_log = logging.getLogger(__name__)
_LAUNCHES_A_CALL = 100
_ACTIVITIES_READ = 20


@dataclass(frozen=True)
class Route:
    """Where to try first, and where last."""

    reserved: Mapping[str, int] = field(default_factory=dict)  # free places, by zone
    served: str = ""  # the subnet that had room while others had none
    refused: Mapping[str, float] = field(default_factory=dict)  # when each subnet was last found empty


@dataclass(frozen=True)
class Attempt:
    """What came of asking for workers."""

    launched: Sequence[tuple[str, str]] = ()  # the type and subnet of each instance
    refusals: Sequence[LaunchRefusal] = ()
    cause: Shortage | None = None  # of the group's getting no more, if that is so
    owed: int = 0  # the part of the group's size that AWS has failed to launch by itself


def walk_zones(autoscaling: Any, group: Group, count: int, route: Route, deadline: float) -> Attempt:
    """Each launch adds to the group's size, and a refusal does not. With no `cause`, the rest is left to the group."""
    launched, refusals = list[tuple[str, str]](), list[LaunchRefusal]()
    subnets = sorted(
        group.subnets, key=lambda each: (each != route.served, route.refused.get(each, 0), random.random())
    )
    places = [
        *(({"AvailabilityZones": [zone]}, free) for zone, free in route.reserved.items()),
        *(({"SubnetIds": [subnet]}, count) for subnet in subnets),
    ]
    for place, most in places:
        goal = min(count, len(launched) + most)
        while len(launched) < goal:
            if time.time() > deadline:
                return Attempt(launched, refusals)
            asked = min(goal - len(launched), _LAUNCHES_A_CALL)
            got, errors = _launch(autoscaling, group, asked, place)
            found = list(_refusals(errors, place))
            launched, refusals = launched + got, refusals + found
            if len(got) >= asked:
                continue
            if not found:
                _log.warning("%s launches at its own pace, since LaunchInstances gave %s", group.name, errors)
                return Attempt(launched, refusals)
            if _is_over_quota(group, refusals):
                return Attempt(launched, refusals, "quota")
            break
    return Attempt(launched, refusals, _cause(refusals) if len(launched) < count else None)


def _launch(
    autoscaling: Any, group: Group, count: int, place: Mapping[str, list[str]]
) -> tuple[list[tuple[str, str]], list[dict[str, str]]]:
    try:
        answer = autoscaling.launch_instances(
            AutoScalingGroupName=group.name, RequestedCapacity=count, RetryStrategy="none", **place
        )
    except ClientError as error:
        return [], [{"ErrorCode": error_code(error), "ErrorMessage": str(error)}]
    except BotoCoreError as error:
        return [], [{"ErrorMessage": str(error)}]
    batches = answer.get("Instances", ())
    got = [
        (each.get("InstanceType", ""), each.get("SubnetId", ""))
        for each in batches
        for _ in each["InstanceIds"]
    ]
    # It has errors beside instances where an earlier type of the list was refused.
    return got, answer.get("Errors", [])


def _refusals(errors: Sequence[Mapping[str, str]], place: Mapping[str, list[str]]) -> Iterator[LaunchRefusal]:
    (zone,), (subnet,) = (place.get(key, [""]) for key in ("AvailabilityZones", "SubnetIds"))
    for error in errors:
        if cause := shortage_of(error.get("ErrorCode", ""), error.get("ErrorMessage", "")):
            where = error.get("AvailabilityZone", zone), error.get("SubnetId", subnet)
            yield LaunchRefusal(cause, error.get("InstanceType", ""), *where, time.time())


def _is_over_quota(group: Group, refusals: Sequence[LaunchRefusal]) -> bool:
    """Another type of the list may be smaller, or have another quota."""
    over = {each.type for each in refusals if each.cause == "quota"}
    return bool(over) and ("" in over or over >= set(group.types))


def _cause(refusals: Sequence[LaunchRefusal]) -> Shortage:
    """A type that is over its quota would not be had in a full zone either."""
    over = {each.type for each in refusals if each.cause == "quota"}
    return "quota" if all(each.type in over for each in refusals) else "drought"


def own_failures(autoscaling: Any, group: Group, since: float) -> list[LaunchRefusal]:
    """Why the launches have failed that a group has tried by itself, if its latest ones have."""
    answer = autoscaling.describe_scaling_activities(
        AutoScalingGroupName=group.name, MaxRecords=_ACTIVITIES_READ
    )
    refusals = []
    launches = (each for each in answer["Activities"] if each.get("Description", "").startswith("Launching"))
    # The latest come first.
    for activity in launches:
        message, at = activity.get("StatusMessage", ""), activity["StartTime"].timestamp()
        cause = shortage_of("", message)
        if at < since or activity["StatusCode"] not in ("Failed", "Cancelled") or not cause:
            break
        details = {}
        with suppress(ValueError):
            details = json.loads(activity.get("Details", ""))
        where = details.get("Availability Zone", ""), details.get("Subnet ID", "")
        named = next((each for each in group.types if each in message.split()), "")
        refusals.append(LaunchRefusal(cause, named, *where, at))
    return refusals
