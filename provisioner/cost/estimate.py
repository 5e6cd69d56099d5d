"""Prices a pool. An unknown price is None, and so is every sum that holds one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from provisioner.contract.rows import CONTROLLER as CONTROLLER
from provisioner.cost.prices import HOURS_A_MONTH as HOURS_A_MONTH
from provisioner.cost.prices import PUBLIC_ADDRESS_PER_HOUR, Prices, surplus_credits_per_hour
from provisioner.spec.machine import BASE_IOPS, BASE_THROUGHPUT
from provisioner.toolchain.picks import Fleet, ResolvedPool

# The CI system's server, if the fleet runs it.
CONTROLLER_TYPE = "t3.medium"
CONTROLLER_ROOT_GB = 16
CONTROLLER_HOME_GB = 50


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

    @classmethod
    def of(cls, fleet: Fleet, pool: ResolvedPool) -> Self:
        spec = pool.spec
        sizes, spare = spec.sizes, spec.size.spare if fleet.spec.ci else 0
        fewest = min(max(size.min, min(spare, size.max)) for size in sizes)
        most, public = max(size.max for size in sizes), not fleet.spec.network
        speed = spec.volume.iops, spec.volume.throughput
        return cls(
            spec.instance, spec.is_windows, fewest, most, pool.toolchain.disk, public, *speed, spec.warm
        )

    @classmethod
    def of_controller(cls, public_address: bool) -> Self:
        return cls((CONTROLLER_TYPE,), False, 1, 1, CONTROLLER_ROOT_GB + CONTROLLER_HOME_GB, public_address)

    @classmethod
    def from_summary(cls, summary: Mapping[str, str]) -> Self:
        fewest, most = map(int, summary["range"].split("-"))
        types, windows = tuple(summary["instance"].split(", ")), summary["os"].startswith("windows")
        speed = int(summary.get("disk.iops", BASE_IOPS)), int(summary.get("disk.throughput", BASE_THROUGHPUT))
        disk, warm = int(summary["disk"]), int(summary.get("warm", 0))
        return cls(types, windows, fewest, most, disk, "public_address" in summary, *speed, warm)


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

    def monthly(workers: int, price: float | None) -> float | None:
        if workers == 0:
            return round(stopped, 2)
        if price is None:
            return None
        return round(workers * (price * HOURS_A_MONTH + disk_and_address) + stopped, 2)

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
    found = {name: Usage.of(fleet, pool) for name, pool in fleet.pools.items()}
    if fleet.spec.ci_block.has_controller:
        found[CONTROLLER] = Usage.of_controller(not fleet.spec.network)
    return found
