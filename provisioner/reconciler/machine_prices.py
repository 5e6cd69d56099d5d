"""Finds what a fleet's machines cost an hour. Each kind of machine is looked up once an hour, while one runs."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.prices import disk_prices, from_api
from provisioner.contract import tags
from provisioner.contract.usage import PriceCache
from provisioner.cost.prices import Prices, shipped
from provisioner.workers.inventory import Instance, runs_windows

_FRESH_SECONDS = 3600


def _product(instance: Instance) -> str:
    """Its system, as the spot prices name it."""
    return "Windows" if runs_windows(instance.tags) else "Linux/UNIX"


def price_key(instance: Instance) -> str:
    market = f"spot in {instance.zone}" if instance.is_spot else "on demand"
    return f"{instance.type} {_product(instance)} {market}"


def on_demand_key(instance: Instance) -> str:
    return price_key(replace(instance, is_spot=False))


def disk_key(instance: Instance) -> str:
    """A pool's machines have the same disks, so one of them is looked at."""
    return instance.tags.get(tags.POOL) or instance.tags.get(tags.ROLE, "")


@dataclass(frozen=True)
class PriceFinder:
    ec2: Any
    region: str
    # Makes a client of the Price List API. None where the shipped prices are all there is, or are the region's.
    open_price_list: Callable[[], Any] | None = None

    def refreshed(self, cache: PriceCache, instances: Collection[Instance], now: float) -> PriceCache:
        """The cache with these machines in it. A look-up that fails is noted there, and waits for the next hour."""
        if now - cache.read > _FRESH_SECONDS:
            cache = PriceCache(now)
        unpriced = {price_key(each): each for each in instances if price_key(each) not in cache.instances}
        # The newest machine has the pool's present disk. One that is pending may have none yet.
        started = sorted(
            (each for each in instances if each.power != "pending"), key=lambda each: each.launched
        )
        unmeasured = {disk_key(each): each for each in started if disk_key(each) not in cache.disks}
        if not (unpriced or unmeasured):
            return cache
        prices = self._on_demand({each.type for each in (*unpriced.values(), *unmeasured.values())}, cache)
        cache.source = prices.source
        for key, instance in unpriced.items():
            hourly = prices.hourly.get((instance.type, runs_windows(instance.tags)))
            cache.instances |= {key: hourly, on_demand_key(instance): hourly}
        if spot := [each for each in unpriced.values() if each.is_spot]:
            with _noting(cache, "Spot instances are priced as on demand"):
                cache.instances |= self._spot(spot, now)
        cache.disks |= dict.fromkeys(unmeasured, 0)
        with _noting(cache, "Disks are left out"):
            by_instance = disk_prices(self.ec2, [each.id for each in unmeasured.values()], prices)
            cache.disks |= {key: by_instance[each.id] for key, each in unmeasured.items()}
        return cache

    def _on_demand(self, types: Collection[str], cache: PriceCache) -> Prices:
        if self.open_price_list:
            with _noting(cache, "The region's own prices are not used"):
                return from_api(self.open_price_list(), self.region, types)
        return shipped(self.region)

    def _spot(self, instances: Collection[Instance], now: float) -> dict[str, float]:
        # From a start time of now, EC2 gives the price that is in force in each zone.
        pages = self.ec2.get_paginator("describe_spot_price_history").paginate(
            InstanceTypes=sorted({each.type for each in instances}),
            ProductDescriptions=sorted({_product(each) for each in instances}),
            StartTime=datetime.fromtimestamp(now, UTC),
        )
        latest = {}
        for entry in sorted(pages.search("SpotPriceHistory[]"), key=lambda entry: entry["Timestamp"]):
            # Some accounts' answers add " (Amazon VPC)".
            product = entry["ProductDescription"].partition(" (")[0]
            latest[entry["InstanceType"], entry["AvailabilityZone"], product] = entry
        return {
            price_key(each): float(found["SpotPrice"])
            for each in instances
            if (found := latest.get((each.type, each.zone, _product(each))))
        }


@contextmanager
def _noting(cache: PriceCache, consequence: str) -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        # Not its message, which differs from one request to the next.
        why = (
            f"{error.operation_name} failed with {error.response['Error']['Code']}"
            if isinstance(error, ClientError)
            else "AWS did not answer"
        )
        cache.problems = sorted({*cache.problems, f"{consequence}: {why}."})
