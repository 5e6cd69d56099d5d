"""Checks that the account can launch the fleet's machines, and that they can boot."""

from collections.abc import Iterator, Mapping
from typing import Any

from provisioner.aws import errors
from provisioner.aws.account import Account, paged
from provisioner.aws.ec2 import filters
from provisioner.catalog.regions import is_commercial
from provisioner.cost.estimate import usages
from provisioner.images.found import find_images
from provisioner.images.pins import describe_images, newest_base
from provisioner.ops.doctor.results import Check, PaidPlan
from provisioner.ops.reservations import look_up, targets_of, unusable
from provisioner.render.images import image_id
from provisioner.toolchain.picks import Fleet, ResolvedPool
from provisioner.workers.launch import zones_offering

FREE_TIER_API_REGION = "us-east-1"


def plan_checks(account: Account, fleet: Fleet) -> Iterator[Check]:
    """An account on AWS's Free plan launches only a few small types, whatever its quotas say."""
    if not is_commercial(account.region):
        return
    # An account from before the plans has none.
    plan = None
    with errors.ignoring("ResourceNotFoundException"):
        plan = account.client("freetier", FREE_TIER_API_REGION).get_account_plan_state()["accountPlanType"]
    if plan != "FREE":
        yield Check("account plan", "ok", "not the Free plan")
        return
    eligible = filters({"free-tier-eligible": "true"})
    free = set(
        paged(account.ec2, "describe_instance_types", "InstanceTypes[].InstanceType", Filters=eligible)
    )
    if refused := sorted({name for usage in usages(fleet).values() for name in usage.types} - free):
        message = f"the Free plan cannot launch {', '.join(refused)}"
        yield Check("account plan", "error", message, errors.UPGRADE_PLAN, PaidPlan())
    else:
        yield Check("account plan", "ok", "the Free plan allows every type")


def encryption_checks(account: Account) -> Iterator[Check]:
    """Workers' disks are encrypted with the account's default key, which Auto Scaling must be able to use."""
    key = account.ec2.get_ebs_default_kms_key_id()["KmsKeyId"]
    if key.endswith("alias/aws/ebs"):
        return
    if account.client("kms").describe_key(KeyId=key)["KeyMetadata"]["KeyManager"] == "CUSTOMER":
        hint = "Its policy must admit AWSServiceRoleForAutoScaling and whoever applies, or no machine starts."
        yield Check("disk encryption", "warning", f"disks use your own key {key}", hint)


def route_checks(account: Account, fleet: Fleet) -> Iterator[Check]:
    """A worker in the user's own subnet needs a way out. Only a warning: endpoints and a mirror can do."""
    network = fleet.spec.network
    if not network:
        return
    tables = paged(
        account.ec2, "describe_route_tables", "RouteTables[]", Filters=filters({"vpc-id": network.vpc})
    )
    # The main table's association names no subnet.
    routes = {
        association.get("SubnetId"): table["Routes"]
        for table in tables
        for association in table["Associations"]
    }
    problems = [
        f"{subnet['SubnetId']} {problem}"
        for subnet in account.ec2.describe_subnets(SubnetIds=fleet.subnets)["Subnets"]
        if (problem := _why_cut_off(subnet, routes.get(subnet["SubnetId"], routes.get(None, []))))
    ]
    hint = "Workers must reach S3, and the vendors or the mirror. Give the subnet NAT or public addresses."
    yield from (Check("network", "warning", problem, hint) for problem in problems)
    if not problems:
        yield Check("network", "ok", "every subnet has a route to the internet")


def _why_cut_off(subnet: Mapping[str, Any], routes: list[dict[str, Any]]) -> str | None:
    default = next((route for route in routes if route.get("DestinationCidrBlock") == "0.0.0.0/0"), None)
    if default is None or default.get("State") == "blackhole":
        return "has no route to the internet"
    if default.get("GatewayId", "").startswith("igw-") and not subnet["MapPublicIpOnLaunch"]:
        return "leads to an internet gateway, but gives instances no public address"
    return None


def zone_checks(account: Account, fleet: Fleet) -> Iterator[Check]:
    ec2, network = account.ec2, fleet.spec.network
    subnets = ec2.describe_subnets(SubnetIds=fleet.subnets)["Subnets"] if network else []
    zones = {subnet["SubnetId"]: subnet["AvailabilityZone"] for subnet in subnets}
    offered_in = zones_offering(
        account, {each for pool in fleet.pools.values() for each in pool.spec.instance}
    )

    def is_offered(instance_type: str, pool: ResolvedPool) -> bool:
        if network is None or instance_type not in offered_in:
            return instance_type in offered_in
        return any(zones[each] in offered_in[instance_type] for each in pool.spec.subnets or network.subnets)

    lacking = {
        name: [each for each in pool.spec.instance if not is_offered(each, pool)]
        for name, pool in fleet.pools.items()
    }
    for name, types in lacking.items():
        if types:
            all_of_them = len(types) == len(fleet.pools[name].spec.instance)
            message = f"none of the fleet's zones offers {' or '.join(types)}, of the pool {name}"
            yield Check(
                "zones", "error" if all_of_them else "warning", message, "Use another type or region."
            )
    if not any(lacking.values()):
        yield Check("zones", "ok", "every type is offered")


def reservation_checks(account: Account, fleet: Fleet) -> Iterator[Check]:
    found = look_up(account, targets_of(fleet))
    problems = list(unusable(account, fleet, found))
    hint = "Its workers launch on demand. Correct `reservation`, or the pool's `instance` or `subnets`."
    yield from (Check("reservation", "error", problem, hint) for problem in problems)
    if found and not problems:
        held = (each for reservations in found.values() for each in reservations)
        places = (f"{each.free} of {each.total} {each.type} free in {each.zone}" for each in held)
        yield Check("reservation", "ok", "; ".join(places))


def image_checks(account: Account, fleet: Fleet) -> Iterator[Check]:
    images, notes = find_images(account, fleet, lambda _: True)
    fleet = images.fleet
    ids = {name: image_id(fleet, pool) or newest_base(account, pool).id for name, pool in fleet.pools.items()}
    there = describe_images(account, set(ids.values()))
    missing = [f"{id} ({name})" for name, id in ids.items() if id not in there]
    if missing:
        yield Check("images", "error", f"not found: {', '.join(missing)}", "Correct the pool's `image`.")
    else:
        yield Check("images", "ok", "every pool's image exists")
    yield from (Check("images", "warning", note) for note in notes)
