"""Looks up the reservations that a fleet's pools name: what they hold, and whether the pools can use them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.account import Account
from provisioner.aws.reservations import Reservation, reservations_of
from provisioner.cost.prices import Prices
from provisioner.toolchain.picks import Fleet

Found = Mapping[str, list[Reservation]]


def targets_of(fleet: Fleet) -> set[str]:
    return {target for pool in fleet.pools.values() for target in pool.spec.reservation}


def look_up(account: Account, targets: Collection[str]) -> Found:
    return {target: reservations_of(account.ec2, target) for target in sorted(targets)}


def with_reserved_places(account: Account, prices: Prices, targets: Collection[str]) -> Prices:
    """Adds what each reservation is billed for, unless AWS does not say."""
    try:
        found = look_up(account, targets)
    except (BotoCoreError, ClientError):
        return prices
    billed = {
        target: [each.type for each in held if each.state == "active" for _ in range(each.total)]
        for target, held in found.items()
    }
    unpriced = {name for names in billed.values() for name in names if (name, False) not in prices.hourly}
    more = account.prices(unpriced).hourly if unpriced else {}
    return replace(prices, hourly={**more, **prices.hourly}, reserved=billed)


def unusable(account: Account, fleet: Fleet, found: Found) -> Iterator[str]:
    """A sentence for each target that would give its pool no worker. A group needs only one reservation that does."""
    network = fleet.spec.network
    subnets = account.ec2.describe_subnets(SubnetIds=fleet.subnets)["Subnets"] if network and found else []
    zone_of = {each["SubnetId"]: each["AvailabilityZone"] for each in subnets}
    for name, pool in fleet.pools.items():
        spec = pool.spec
        for target in spec.reservation:
            zones = {zone_of[each] for each in spec.subnets or network.subnets} if network else None
            whys = {
                each.id: each.why_unfit(spec.instance, zones, windows=spec.is_windows)
                for each in found[target]
            }
            if not whys:
                yield f"{name} names {target}, under which {account} has no reservation"
            elif all(whys.values()):
                id, why = next(iter(whys.items()))
                yield f"{name} cannot use {id}: it {why}"


def plan_notes(account: Account, fleet: Fleet) -> list[str]:
    """Only notes, since a reservation can expire under a fleet that must still be applied."""
    try:
        problems = list(unusable(account, fleet, look_up(account, targets_of(fleet))))
    except (BotoCoreError, ClientError):
        # The review says that they were not looked up.
        return []
    return [f"{each}. Its workers launch on demand." for each in problems]
