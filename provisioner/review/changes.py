"""What differs between two states of a fleet."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from ipaddress import IPv4Network, collapse_addresses
from typing import Literal

from provisioner.cost.estimate import (
    CONTROLLER_TYPE,
    Monthly,
    Usage,
    cost_of_alarms,
    polling_cost,
    pool_cost,
    reserved_once,
    total,
)
from provisioner.cost.images import Image, images_cost
from provisioner.cost.prices import Prices
from provisioner.migrations import summary_v1
from provisioner.render.summary import ALARMS, RENDERED, SNAPSHOT, Summary
from provisioner.spec.ci import BLOCKS
from provisioner.spec.ci.block import CiBlock, NoCi
from provisioner.text import counted

# The summaries by pool, and the fleet's own under FLEET.
Snapshot = Mapping[str, Summary]
FLEET = ""
# The one key of a pool that could not be resolved.
INVALID = "invalid"
CAPACITY_KEYS = ("size.spare", "warm", "job_timeout", "idle_timeout", "max_jobs")


@dataclass(frozen=True)
class Change:
    before: Summary
    after: Summary

    @property
    def action(self) -> Literal["add", "change", "remove"]:
        return "remove" if not self.after else "change" if self.before else "add"

    @cached_property
    def differences(self) -> dict[str, tuple[str | None, str | None]]:
        """RENDERED is among them only where nothing else accounts for it."""
        pairs = {
            key: (self.before.get(key), self.after.get(key))
            for key in self.before | self.after
            if key != SNAPSHOT
        }
        found = {
            key: pair for key, pair in pairs.items() if pair[0] != pair[1] and key not in self.unrecorded
        }
        return {key: pair for key, pair in found.items() if key != RENDERED or len(found) == 1}

    @cached_property
    def unrecorded(self) -> set[str]:
        """The keys whose earlier values are unknown, since the applied summary is of a version that left them out."""
        if self.action != "change" or RENDERED in self.before or INVALID in self.before:
            return set()
        return {key for key in self.after if not summary_v1.tells_of(key)}

    def changes(self, *keys: str) -> bool:
        """Whether one of these differs in something that stays."""
        return (
            self.action == "change"
            and INVALID not in self.before
            and any(k in self.differences for k in keys)
        )

    @property
    def makes_stale(self) -> bool:
        return self.changes("bundle", "driver_version") or (
            self.action == "change" and INVALID in self.before
        )

    def gains(self, key: str) -> list[str]:
        """The items that a list has now and had not before."""
        old = set(items_of(self.before, key))
        return [item for item in items_of(self.after, key) if item not in old]

    def loses(self, key: str) -> list[str]:
        return Change(self.after, self.before).gains(key)


def items_of(summary: Summary, key: str) -> list[str]:
    return [item for item in summary.get(key, "").split(", ") if item]


def ci_of(fleet: Summary) -> type[CiBlock]:
    """What is true of the fleet's CI system."""
    return BLOCKS.get(fleet.get("ci", ""), NoCi)


def is_covered(source: str, others: Collection[str]) -> bool:
    """Whether the traffic of a network or a security group is among that of `others`."""
    networks = {
        each: IPv4Network(each, strict=False) for each in (source, *others) if re.fullmatch(r"[\d./]+", each)
    }
    joined = collapse_addresses(networks[each] for each in others if each in networks)
    return source in others or (source in networks and any(map(networks[source].subnet_of, joined)))


def some_of(pools: list[str], most: int = 3) -> str:
    return ", ".join(pools) if len(pools) <= most else counted(len(pools), "pool")


def changes_offered_labels(pool: Change, fleet: Change) -> bool:
    """A worker that the reconciler registers keeps its first labels. A scheduler relabels its own."""
    return pool.changes("labels") and ci_of(fleet.after).has_job_queue


def pool_changes(before: Snapshot, after: Snapshot, touched: Collection[str] = ()) -> dict[str, Change]:
    """`touched` names pools whose resources change, whether or not their summary does."""
    return {
        name: Change(before.get(name, {}), after.get(name, {}))
        for name in sorted({*before, *after, *touched} - {FLEET})
        if name in touched or before.get(name) != after.get(name)
    }


def cost_of(summary: Summary, prices: Prices, stuck: int = 0) -> Monthly:
    """`stuck` workers keep running whatever the pool's size is."""
    if INVALID in summary:
        return Monthly(None, None)
    if not summary:
        return Monthly(0, 0)
    usage = Usage.from_summary(summary)
    return pool_cost(replace(usage, fewest=max(usage.fewest, stuck), most=max(usage.most, stuck)), prices)


def total_cost(snapshot: Snapshot, prices: Prices, stuck: Mapping[str, int] | None = None) -> Monthly:
    pools = {name: summary for name, summary in snapshot.items() if name != FLEET}
    costs = [cost_of(summary, prices, (stuck or {}).get(name, 0)) for name, summary in _once(pools).items()]
    costs.append(
        images_cost((Image.parse(each[SNAPSHOT]) for each in pools.values() if SNAPSHOT in each), prices)
    )
    if "controller" in (fleet := snapshot.get(FLEET, {})):
        costs.append(pool_cost(Usage.of_controller(fleet["vpc"] == "own"), prices))
    costs += filter(None, [polling_cost(ci_of(fleet))])
    if ALARMS in fleet:
        alarms = [name for name in fleet[ALARMS].split(", ") if name != "none"]
        usages = [Usage.from_summary(summary) for summary in pools.values() if INVALID not in summary]
        costs.append(cost_of_alarms(alarms, usages, has_job_queue=ci_of(fleet).has_job_queue))
    return total(costs)


def _once(pools: Snapshot) -> Snapshot:
    """Leaves each reservation in the summary of the pool that pays for it."""
    sharing = {name: Usage.from_summary(each) for name, each in pools.items() if "reservation" in each}
    paid = {name: ", ".join(usage.reservations) for name, usage in reserved_once(sharing).items()}
    return {
        name: each | {"reservation": paid.get(name, "")} if each else each for name, each in pools.items()
    }


def reservations_in(*snapshots: Snapshot) -> set[str]:
    summaries = (summary for snapshot in snapshots for summary in snapshot.values())
    return {target for summary in summaries for target in items_of(summary, "reservation")}


def types_in(*snapshots: Snapshot) -> set[str]:
    summaries = (summary for snapshot in snapshots for summary in snapshot.values() if "instance" in summary)
    controllers = {CONTROLLER_TYPE for snapshot in snapshots if "controller" in snapshot.get(FLEET, {})}
    return {name for summary in summaries for name in Usage.from_summary(summary).types} | controllers
