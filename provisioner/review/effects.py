"""What a change does to the machines that are running. The risks, the pools' rows and the apply all go by it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from provisioner.review.by_hand import HandPolicy
from provisioner.review.changes import Change, Snapshot, ci_of
from provisioner.spec.capacity import PREFER_SPOT, spot_percent
from provisioner.terraform.plan import Plan, ResourceChange

FALLBACK_ADDRESS = "aws_autoscaling_group.fallback[0]"


class LiveHost(NamedTuple):
    """A throwaway host or a builder."""

    id: str
    name: str
    owner: str
    pool: str
    remark: str = ""  # on one that is stopped


@dataclass(frozen=True)
class Live:
    """What a plan finds in the account."""

    workers: Mapping[str, int]  # by pool
    protected: Mapping[str, int] = field(default_factory=dict)  # those that a smaller size does not end
    hosts: Sequence[LiveHost] = ()
    pools_outside_state: Sequence[str] = ()  # this fleet's, when its state is empty
    similar_fleets: Sequence[str] = ()  # of which a new fleet may be the renamed or moved copy
    expiring_images: Sequence[str] = ()
    removed_images: Sequence[str] = ()  # the baked ones that a destroy takes with it
    hand_policies: Sequence[HandPolicy] = ()
    on_fallback: Mapping[str, int] = field(default_factory=dict)  # the workers in a pool's second group


class Cause(Enum):
    """Why workers do not simply go on."""

    LEFT_BEHIND = auto()  # in the old fleet, when the spec now names another
    REMOVED = auto()
    RECREATED = auto()  # Terraform replaces the group
    MOVED = auto()  # to another VPC
    REPURCHASED = auto()  # from spot to on demand, or back
    FALLBACK_REMOVED = auto()  # the on-demand group of `spot: prefer` goes
    SCALED_IN = auto()
    PROTECTED = auto()  # from scale-in, with no CI system left to end them
    STRANDED = auto()  # they were set up for another CI system or key


# How many workers a cause concerns. None in a diff, which cannot tell.
Effects = dict[Cause, int | None]


@dataclass(frozen=True)
class Situation:
    """A change, and all that is known of what it meets. In a diff the plan is empty and `live` is None."""

    fleet: Change
    pools: Mapping[str, Change]
    plan: Plan = field(default_factory=Plan)
    live: Live | None = None
    after: Snapshot = field(default_factory=dict)  # every pool, also those that do not change

    @property
    def new_identity(self) -> list[str]:
        """The fields whose change makes this a second fleet, which leaves the first one's machines alone."""
        has_two_accounts = self.fleet.changes("account") and all(self.fleet.differences["account"])
        return [key for key in ("name", "region") if self.fleet.changes(key)] + (
            ["account"] if has_two_accounts else []
        )

    @cached_property
    def effects(self) -> dict[str, Effects]:
        if self.new_identity:
            return {
                name: {Cause.LEFT_BEHIND: None} for name, pool in self.pools.items() if pool.action != "add"
            }
        groups = {
            each.pool: each
            for each in self.plan.changes
            if each.type == "aws_autoscaling_group" and not each.address.endswith(FALLBACK_ADDRESS)
        }
        return {
            name: dict(self._effects(name, change, groups.get(name))) for name, change in self.pools.items()
        }

    def affected(self, cause: Cause) -> tuple[list[str], int | None]:
        """The pools, and how many of their workers."""
        counts = {name: effects[cause] for name, effects in self.effects.items() if cause in effects}
        return list(counts), sum(count or 0 for count in counts.values()) if self.live else None

    @property
    def ended_hosts(self) -> list[LiveHost]:
        """A host is useless without its pool's role, and would keep its VPC from being left."""
        removed = self.affected(Cause.REMOVED)[0]
        hosts = self.live.hosts if self.live else ()
        return [host for host in hosts if host.pool in removed or self.fleet.changes("vpc")]

    @cached_property
    def losing_fallback(self) -> list[str]:
        """The pools that stay while their on-demand group goes. It may get workers until the moment that it does."""
        planned = {
            each.pool
            for each in self.plan.changes
            if each.address.endswith(FALLBACK_ADDRESS) and each.removes and not each.unfinished
        }
        return [
            name
            for name, pool in self.pools.items()
            if not self.new_identity
            and pool.action != "remove"
            and (name in planned or (pool.changes("spot") and pool.before.get("spot") == PREFER_SPOT))
        ]

    def has_workers(self, pool: str) -> bool:
        """Whether it may have any."""
        return self._counts(pool)[0] != 0

    @cached_property
    def stuck(self) -> dict[str, int]:
        """The workers that stay whatever their pool's size. A diff counts those that were sure to run."""
        return {
            name: effects[Cause.PROTECTED] or _limits(self.pools[name].before)[0]
            for name, effects in self.effects.items()
            if Cause.PROTECTED in effects
        }

    def _effects(
        self, name: str, pool: Change, group: ResourceChange | None
    ) -> Iterator[tuple[Cause, int | None]]:
        workers, protected, unprotected = self._counts(name)
        # Nothing was ever started in a group that an interrupted apply left unfinished.
        if group and group.removes and (workers or not group.unfinished):
            yield Cause.REMOVED if group.action == "delete" else Cause.RECREATED, workers
        elif pool.action == "remove" and not group:
            yield Cause.REMOVED, workers
        elif workers == 0 or (pool.action != "change" and not (group and group.action == "adopt")):
            return
        elif self.fleet.changes("vpc"):
            yield Cause.MOVED, workers
        else:
            has_ci = "ci" in self.fleet.after
            ended = self.live.on_fallback.get(name, 0) if self.live else None
            if name in self.losing_fallback and ended != 0:
                yield Cause.FALLBACK_REMOVED, ended
            moved = (share_change(pool) or _adopted_share_change(group)) if unprotected != 0 else 0
            is_repurchased = moved == 100
            if moved:
                yield Cause.REPURCHASED, unprotected and math.ceil(unprotected * moved / 100)
            if (excess := self._excess(pool, group, workers, unprotected)) != 0:
                yield Cause.SCALED_IN, excess
            if protected != 0 and (not has_ci or self._loses_its_only_controller()):
                yield Cause.PROTECTED, protected
            if (
                has_ci
                and self.fleet.changes("ci", *ci_of(self.fleet.after).worker_keys)
                and not is_repurchased
            ):
                yield Cause.STRANDED, workers

    def _loses_its_only_controller(self) -> bool:
        return (
            self.fleet.changes("controller")
            and not self.fleet.after.keys() & ci_of(self.fleet.after).ways_in
            and not self.fleet.changes("ci")
        )

    def _counts(self, pool: str) -> tuple[int | None, int | None, int | None]:
        """All workers, the protected ones and the others. A fleet with ci protects those that it launches."""
        if self.live is None:
            return (None, None, 0) if "ci" in self.fleet.before else (None, 0, None)
        workers, protected = self.live.workers.get(pool, 0), self.live.protected.get(pool, 0)
        return workers, protected, workers - protected

    @staticmethod
    def _excess(
        pool: Change, group: ResourceChange | None, workers: int | None, unprotected: int | None
    ) -> int | None:
        """How many workers a lower max ends. A plan also sees the max that a schedule or a person has set."""
        if group and "max_size" in group.edits:
            before, after = group.before.get("max_size", 0), group.after["max_size"]
        elif pool.changes("size"):
            before, after = _limits(pool.before)[1], _limits(pool.after)[1]
        else:
            return 0
        if after >= before or unprotected == 0:
            return 0
        return None if workers is None else max(0, min(unprotected or 0, workers - after))


def share_change(pool: Change) -> int:
    """By how many percentage points the spot share of a pool's own group moves."""
    if not pool.changes("spot"):
        return 0
    before, after = (spot_percent(side == "yes" or side or False) for side in pool.differences["spot"])
    return abs(after - before)


def _adopted_share_change(group: ResourceChange | None) -> int:
    """For a group that is adopted, and so has no summary to compare with."""
    if group is None or group.action != "adopt":
        return 0
    before, after = (
        side["mixed_instances_policy"][0]["instances_distribution"][0][
            "on_demand_percentage_above_base_capacity"
        ]
        for side in (group.before, group.after)
    )
    return int(abs(after - before))


def _limits(summary: Mapping[str, str]) -> tuple[int, int]:
    least, most = summary.get("size", "0-0").split("-")
    return int(least), int(most)
