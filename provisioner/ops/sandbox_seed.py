"""Lets a spec that names the team's own images and network be applied in the sandbox, which starts empty."""

from collections import Counter
from pathlib import Path
from typing import Any

from provisioner.aws.account import Account
from provisioner.ops.operator import Operator
from provisioner.sandbox import process
from provisioner.toolchain.picks import Fleet
from provisioner.workers.launch import zones_offering
from provisioner.workspace import local_folder


def stand_in(file: Path, fleet: Fleet, account: Account, operator: Operator) -> None:
    """Has the sandbox make what the spec names and it lacks, and says what that was. Outside it, does nothing."""
    if not account.sandbox_url:
        return
    if policies := _policies(fleet):
        operator.note(
            f"The sandbox stands in for {', '.join(policies)} with empty policies, and enforces none."
        )
    images = {
        (source, pool.spec.os, pool.toolchain.arch)
        for pool in fleet.pools.values()
        if (source := pool.spec.image_id or pool.spec.image_source)
    }
    sandbox = process.find(local_folder(file, "sandbox"))
    if sandbox is None or not (images or fleet.spec.network):
        return
    made = sandbox.stand_in(
        {
            "region": fleet.spec.region,
            "images": [{"source": source, "os": os, "arch": arch} for source, os, arch in sorted(images)],
            "network": _network(fleet, account),
        }
    )
    if made:
        operator.note(
            f"The sandbox stands in for {', '.join(made)}. Only AWS can show that the real ones suit."
        )


def _policies(fleet: Fleet) -> list[str]:
    """The emulator takes these as they are attached, so none has to be made first."""
    attached = {arn for pool in fleet.pools.values() for arn in pool.spec.permissions.policies}
    return sorted(arn for arn in {*attached, fleet.spec.permissions_boundary} if arn)


def _network(fleet: Fleet, account: Account) -> dict[str, Any] | None:
    network = fleet.spec.network
    if network is None:
        return None
    # The real subnets' zones are not known, so the stand-ins go where most of the fleet's types are offered.
    types = {name for pool in fleet.pools.values() for name in pool.spec.instance}
    offers = Counter(zone for each in zones_offering(account, types).values() for zone in each)
    zones = [each["ZoneName"] for each in account.ec2.describe_availability_zones()["AvailabilityZones"]]
    return {
        "vpc": network.vpc,
        "subnets": fleet.subnets,
        "security_groups": network.security_groups,
        "zones": sorted(zone for zone in zones if offers[zone] == max(offers.values(), default=0)),
    }
