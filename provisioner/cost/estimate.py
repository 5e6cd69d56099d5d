"""Prices a fleet, and holds it to its budget. An unknown price is None, and so is every sum that holds one."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from provisioner.contract.rows import CONTROLLER as CONTROLLER
from provisioner.cost.prices import HOURS_A_MONTH, PUBLIC_ADDRESS_PER_HOUR, Prices, surplus_credits_per_hour
from provisioner.errors import FleetError
from provisioner.spec.alerts import POOL_ALARM
from provisioner.spec.ci.block import CiBlock
from provisioner.spec.machine import BASE_IOPS, BASE_THROUGHPUT
from provisioner.toolchain.picks import Fleet, ResolvedPool

# The CI system's server, if the fleet runs it.
CONTROLLER_TYPE = "t3.medium"
CONTROLLER_ROOT_GB = 16
CONTROLLER_HOME_GB = 50

# USD a month, in us-east-1. A metric is billed for the hours in which it gets a value.
METRIC, ALARM, DASHBOARD = 0.30, 0.10, 3.00
_REQUEST = 0.01 / 1000
# How many metrics reconciler/metrics.py can send, by whether the reconciler reads a job queue.
FLEET_METRICS = {False: 2, True: 5}
POOL_METRICS = {False: 3, True: 5}
# USD in us-east-1: a second of the function's 1 GB, and S3's lists or writes, and reads.
_FUNCTION_SECOND, _S3_WRITE, _S3_READ = 0.0000166667, 0.005 / 1000, 0.0004 / 1000


@dataclass(frozen=True)
class Usage:
    """What a pool's cost depends on. `fewest` and `most` take its schedule and its spare workers into account."""

    types: tuple[str, ...]
    windows: bool
    fewest: int
    most: int
    disk: int
    public_address: bool
    iops: int = BASE_IOPS
    throughput: int = BASE_THROUGHPUT
    warm: int = 0  # stopped workers beside those, which pay for their disks alone
    reservations: tuple[str, ...] = ()

    @classmethod
    def of(cls, fleet: Fleet, pool: ResolvedPool) -> Self:
        spec = pool.spec
        sizes, spare = spec.sizes, spec.size.spare if fleet.spec.ci else 0
        fewest = min(max(size.min, min(spare, size.max)) for size in sizes)
        most, public = max(size.max for size in sizes), not fleet.spec.network
        speed = spec.volume.iops, spec.volume.throughput
        disk, kept = pool.toolchain.disk, (spec.warm, spec.reservation)
        return cls(spec.instance, spec.is_windows, fewest, most, disk, public, *speed, *kept)

    @classmethod
    def of_controller(cls, public_address: bool) -> Self:
        return cls((CONTROLLER_TYPE,), False, 1, 1, CONTROLLER_ROOT_GB + CONTROLLER_HOME_GB, public_address)

    @classmethod
    def from_summary(cls, summary: Mapping[str, str]) -> Self:
        fewest, most = map(int, summary["range"].split("-"))
        types, windows = tuple(summary["instance"].split(", ")), summary["os"].startswith("windows")
        speed = int(summary.get("disk.iops", BASE_IOPS)), int(summary.get("disk.throughput", BASE_THROUGHPUT))
        disk, warm = int(summary["disk"]), int(summary.get("warm", 0))
        reservations = tuple(filter(None, summary.get("reservation", "").split(", ")))
        return cls(
            types, windows, fewest, most, disk, "public_address" in summary, *speed, warm, reservations
        )

    def reserved_types(self, prices: Prices) -> list[str]:
        """The type of each reserved place. A reservation that was not looked up is taken to hold one worker."""
        return [name for target in self.reservations for name in prices.reserved.get(target, self.types[:1])]


def reserved_once(pools: Mapping[str, Usage]) -> dict[str, Usage]:
    """Leaves a reservation that several pools share to the first by name, since it is billed once."""
    owners = {target: name for name in sorted(pools, reverse=True) for target in pools[name].reservations}
    return {
        name: replace(usage, reservations=tuple(each for each in usage.reservations if owners[each] == name))
        for name, usage in pools.items()
    }


@dataclass(frozen=True)
class Monthly:
    monthly_min: float | None
    monthly_max: float | None

    def __str__(self) -> str:
        low, high = dollars(self.monthly_min), dollars(self.monthly_max)
        return low if low == high else f"{low} to {high}"


@dataclass(frozen=True)
class PoolCost(Monthly):
    hourly: float | None  # one worker of the first type, with its licence and without its disk


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.0f}"


def pool_cost(usage: Usage, prices: Prices) -> PoolCost:
    """Prices a pool at its smallest and its largest.

    The maximum assumes the most expensive type, on demand and at full load, since the group may fall back on any.
    A reserved place costs the same whether or not a worker is in it.
    """
    hourly = [prices.hourly.get((name, usage.windows)) for name in usage.types]
    at_full_load = (
        (price or 0) + surplus_credits_per_hour(name, usage.windows)
        for name, price in zip(usage.types, hourly, strict=True)
    )
    highest = None if None in hourly else max(at_full_load)
    address = usage.public_address * PUBLIC_ADDRESS_PER_HOUR * HOURS_A_MONTH
    disk = prices.disk_monthly(usage.disk, usage.iops, usage.throughput)
    disk_and_address, stopped = disk + address, usage.warm * disk
    places = usage.reserved_types(prices)
    reserved = [prices.hourly.get((name, usage.windows)) for name in places]

    def monthly(workers: int, price: float | None) -> float | None:
        unreserved = max(0, workers - sum(name in usage.types for name in places))
        if None in reserved or (unreserved and price is None):
            return None
        machines = unreserved * (price or 0) + sum(each or 0 for each in reserved)
        return round(machines * HOURS_A_MONTH + workers * disk_and_address + stopped, 2)

    first = hourly[0]
    return PoolCost(monthly(usage.fewest, first), monthly(usage.most, highest), first and round(first, 6))


def total(costs: Iterable[Monthly]) -> Monthly:
    def add(amounts: list[float | None]) -> float | None:
        return None if None in amounts else round(sum(amount or 0.0 for amount in amounts), 2)

    listed = list(costs)
    return Monthly(add([cost.monthly_min for cost in listed]), add([cost.monthly_max for cost in listed]))


def fleet_costs(fleet: Fleet, prices: Prices) -> dict[str, PoolCost]:
    return {name: pool_cost(usage, prices) for name, usage in usages(fleet).items()}


def usages(fleet: Fleet) -> dict[str, Usage]:
    """Everything that costs money: the pools by name, and CONTROLLER if there is one."""
    found = reserved_once({name: Usage.of(fleet, pool) for name, pool in fleet.pools.items()})
    if fleet.spec.ci_block.has_controller:
        found[CONTROLLER] = Usage.of_controller(not fleet.spec.network)
    return found


def alerts_cost(fleet: Fleet) -> Monthly | None:
    """What the metrics, alarms and dashboard cost, if any. CloudWatch's free tier is the account's, and is left out."""
    if not (alerts := fleet.spec.alerts):
        return None
    has_job_queue = fleet.spec.ci_block.has_job_queue
    pools = [Usage.of(fleet, pool) for pool in fleet.pools.values()]
    return cost_of_alarms(alerts.alarms(has_job_queue=has_job_queue), pools, has_job_queue=has_job_queue)


def cost_of_alarms(alarms: Collection[str], pools: Collection[Usage], *, has_job_queue: bool) -> Monthly:
    """At rest, only a pool that keeps workers sends a metric. At most, every pool sends all of them all month."""
    count = sum(len(pools) if name == POOL_ALARM else 1 for name in alarms)
    fixed = DASHBOARD + count * ALARM + FLEET_METRICS[has_job_queue] * METRIC + HOURS_A_MONTH * 60 * _REQUEST
    fewest, most = sum(pool.fewest > 0 for pool in pools), len(pools) * POOL_METRICS[has_job_queue]
    return Monthly(round(fixed + fewest * METRIC, 2), round(fixed + most * METRIC, 2))


def polling_cost(ci: CiBlock | type[CiBlock]) -> Monthly | None:
    """What a reconciler costs that never rests. Lambda's free tier is the account's, and is left out."""
    if not ci.is_polled:
        return None
    # In a minute: 12 passes, and up to 5 s in which the next invocation asks for the lease twice a second.
    a_minute = (60 + 5) * _FUNCTION_SECOND + (12 + 10) * _S3_WRITE + (12 * 4 + 10) * _S3_READ
    amount = round(HOURS_A_MONTH * 60 * a_minute, 2)
    return Monthly(amount, amount)


def monthly_maximum(fleet: Fleet, prices: Prices) -> float:
    """Of all that has a known price."""
    fixed = filter(None, [alerts_cost(fleet), polling_cost(fleet.spec.ci_block)])
    return round(sum(cost.monthly_max or 0 for cost in [*fleet_costs(fleet, prices).values(), *fixed]), 2)


def over_budget(fleet: Fleet, prices: Prices) -> FleetError | None:
    """The error to raise if the fleet at its maximum could pass its budget, or else None."""
    budget = fleet.spec.budget
    if budget is None:
        return None
    costs = fleet_costs(fleet, prices)
    if unpriced := [name for name, cost in costs.items() if cost.monthly_max is None]:
        return FleetError(
            f"A type in the pool {unpriced[0]} has no known price, so the fleet could pass {dollars(budget)} a month.",
            "Use types that `fleet cost` can price, or remove the budget.",
        )
    maximum = monthly_maximum(fleet, prices)
    if maximum <= budget:
        return None
    costliest = max(costs, key=lambda name: costs[name].monthly_max or 0, default=None)
    if costliest is None:
        return None  # no pool is valid, and their errors come first
    return FleetError(
        f"At its maximum the fleet costs ${maximum:,.2f} a month, over its budget of ${budget:,.2f} ({prices.source}).",
        f"Lower a pool's max, or raise the budget. {costliest} costs most: {dollars(costs[costliest].monthly_max)}.",
    )
