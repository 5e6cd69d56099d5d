"""What a host must pass before it runs: its type against the pool's toolchain, and its cost against the budget."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from botocore.exceptions import ClientError

from provisioner.aws.account import Account, fleet_clients, paged
from provisioner.aws.ec2 import filters
from provisioner.bucket.usage_records import read_days, read_meter
from provisioner.check import check
from provisioner.contract import tags
from provisioner.contract.messages import UnreadableMessageError
from provisioner.contract.rows import HOSTS
from provisioner.cost.estimate import monthly_maximum, usages
from provisioner.errors import FleetError
from provisioner.hosts import lifecycle
from provisioner.hosts.costs import host_costs
from provisioner.images.store import LockStore
from provisioner.ops.operator import Operator
from provisioner.ops.specs import load_fleet, pick_pool
from provisioner.spec.models import Spec
from provisioner.toolchain.other_types import judge_for_host
from provisioner.workers.inventory import Group, runs_windows
from provisioner.workers.launch import zones_offering


def require_fit(file: Path, account: Account, pool: str, instance_type: str, operator: Operator) -> None:
    fleet = LockStore(file, load_fleet(file, Operator(), budget=False), account).fleet()
    errors, warnings = judge_for_host(pick_pool(fleet, pool), instance_type)
    if errors:
        raise FleetError(
            f"The pool {pool} cannot run on {instance_type}. {' '.join(errors)}",
            "Choose another --instance, or another pool.",
        )
    for warning in warnings:
        operator.warn(warning)


def where_offered(account: Account, group: Group, instance_type: str) -> Group:
    """The group, with the subnets that can start this type. Its own are only those for the pool's types."""
    zones = zones_offering(account, [instance_type]).get(instance_type, set())
    wanted = ({"subnet-id": group.subnets}, {f"tag:{tags.NAME}": group.tags[tags.NAME]})
    own, of_fleet = (paged(account.ec2, "describe_subnets", "Subnets[]", Filters=filters(w)) for w in wanted)
    usable = (
        each["SubnetId"]
        for each in (*own, *of_fleet)
        if each["AvailabilityZone"] in zones and each["VpcId"] == own[0]["VpcId"]
    )
    if not (subnets := list(dict.fromkeys(usable))):
        offered = f"only in {', '.join(sorted(zones))}, where the pool has no subnet" if zones else "nowhere"
        raise FleetError(f"{account.region} offers {instance_type} {offered}.", "Choose another --instance.")
    return replace(group, subnets=subnets)


def require_budget(
    file: Path,
    spec: Spec,
    account: Account,
    group: Group,
    types: Sequence[str],
    ttl: timedelta,
    instead_of: str = "",
) -> None:
    """This month's hosts, each to its deadline, must fit in what the pools at their maximum leave."""
    if spec.budget is None:
        return
    fleet = check(file, budget=False).valid_part
    prices = account.prices(
        {*types, *(t for each in (usages(fleet) if fleet else {}).values() for t in each.types)}
    )
    hourly = [prices.hourly.get((name, runs_windows(group.tags))) for name in types]
    if None in hourly:
        raise FleetError(
            f"{types[hourly.index(None)]} has no known price, so it could take the fleet past its budget.",
            "Use a type that `fleet cost` can price, or remove the budget.",
        )
    costs = host_costs(account, lifecycle.list_hosts(account, spec.name))
    spent = max(_recorded_this_month(account, spec), sum(each.so_far or 0 for each in costs.values()))
    others = spent + sum(each.to_come for id, each in costs.items() if id != instead_of)
    pools, own = (
        monthly_maximum(fleet, prices) if fleet else 0,
        max(filter(None, hourly)) * (ttl / timedelta(hours=1)),
    )
    if pools + others + own > spec.budget:
        raise FleetError(
            f"This host could cost ${own:,.2f}, which passes the budget of ${spec.budget:,.2f}: the pools at their "
            f"maximum take ${pools:,.2f} of it, and this month's hosts ${others:,.2f}.",
            "Give it a shorter --ttl, end another host, or raise `budget`.",
        )


def _recorded_this_month(account: Account, spec: Spec) -> float:
    """With the hosts that are gone. Without records, the budget counts those that are there."""
    clients, today = fleet_clients(account, spec), lifecycle.now().date()
    dates = [str(today.replace(day=day)) for day in range(1, today.day + 1)]
    try:
        meter = read_meter(clients)
        days = {day.date: day for day in (*read_days(clients, dates), *([meter.day] if meter else []))}
    except (ClientError, UnreadableMessageError):
        return 0
    return sum(days[date].of(HOSTS).cost for date in dates if date in days)
