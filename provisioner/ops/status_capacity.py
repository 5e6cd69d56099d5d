"""What `fleet status` says of the zones and types that are empty, and of quotas that are used up."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from provisioner.aws.quotas import quota_of
from provisioner.contract.ledger import LaunchRefusal, PoolHistory
from provisioner.ops.status_model import EmptyZones
from provisioner.workers.inventory import Group


class Shortage(NamedTuple):
    cause: str | None = None
    problem: str | None = None
    notice: str | None = None


def empty_zones(group: Group, history: PoolHistory) -> Iterator[EmptyZones]:
    for is_fallback in (False, True):
        scarcity, by_type = history.scarcity_of(is_fallback), defaultdict[str, list[LaunchRefusal]](list)
        for each in scarcity.refusals if scarcity else ():
            if each.cause == "drought":
                by_type[each.type or " or ".join(group.types)].append(each)
        market = _market(group, is_fallback)
        for name, refusals in sorted(by_type.items()):
            seen = datetime.fromtimestamp(round(refusals[-1].at), UTC).isoformat()
            yield EmptyZones(name, market, sorted({each.zone for each in refusals} - {""}), seen)


def shortage(group: Group, history: PoolHistory, now: float, *, is_needed: bool) -> Shortage:
    """Why the pool gets no worker in any zone. That is no problem once its jobs have gone to another pool."""
    scarcity = history.scarcity_at(now)
    if not (scarcity and scarcity.cause):
        return Shortage()
    said = "No zone has capacity for its types. `fleet usage` proposes more when jobs wait long."
    if scarcity.cause == "quota":
        is_spot = group.spot_share > 0 and now >= history.on_demand_until
        named = {each.type for each in scarcity.refusals if each.cause == "quota"} - {""}
        titles = sorted({quota.title for each in named or group.types if (quota := quota_of(each, is_spot))})
        state = (
            "is used up, and a worker counts against it for minutes after its end"
            if scarcity.is_own_limit(now)
            else "has no room for a worker, though the fleet uses none of it"
        )
        which = " and ".join(titles) or "its"
        said = f"The vCPU quota for {which} instances {state}. `fleet doctor` prints the request for more."
    if is_needed and not scarcity.is_own_limit(now):
        return Shortage(scarcity.cause, problem=said)
    return Shortage(scarcity.cause, notice=said)


def _market(group: Group, is_fallback: bool) -> str:
    if is_fallback or not group.spot_share:
        return "on demand"
    return "spot" if group.spot_share == 1 else "spot or on demand"
