"""Makes, inside the emulator, stand-ins for what a spec names in the team's own account, under the same ids."""

import hashlib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from ipaddress import IPv4Network
from typing import Any
from unittest.mock import patch

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.core.utils import utcnow
from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami
from moto.ssm.models import Parameter, ssm_backends

from provisioner import catalog
from provisioner.sandbox import images
from provisioner.spec.machine import SSM_PREFIX

_VPC_RANGE = IPv4Network("10.0.0.0/16")


def make_stand_ins(wanted: dict[str, Any]) -> list[str]:
    """`wanted` is from ops/sandbox_seed.py. Makes what is missing, and names that."""
    ec2 = ec2_backends[DEFAULT_ACCOUNT_ID][wanted["region"]]
    ssm = ssm_backends[DEFAULT_ACCOUNT_ID][wanted["region"]]
    made = [name for image in wanted["images"] for name in _image(ec2, ssm, **image)]
    return made + list(_network(ec2, **wanted["network"]) if wanted["network"] else ())


def _image(ec2: Any, ssm: Any, source: str, os: str, arch: str) -> Iterator[str]:
    id, owner = f"ami-{hashlib.sha256(f'{source} {arch}'.encode()).hexdigest()[:17]}", "self"
    name = f"emulated-{id}"
    if source.startswith(SSM_PREFIX):
        path = source.removeprefix(SSM_PREFIX)
        if ssm.get_parameter(path):
            return
        # Directly, since put_parameter refuses AWS's own paths.
        make: Any = Parameter
        ssm._parameters[path].append(
            make(DEFAULT_ACCOUNT_ID, path, id, "String", None, None, None, utcnow(), 1, "text")
        )
    elif source.startswith("ami-"):
        id = source
    else:
        owner, _, pattern = source.partition("/")
        if any(_matches(ami, owner, pattern, arch) for ami in ec2.amis.values()):
            return
        name = pattern.replace("*", "emulated").replace("?", "0")
    if id not in ec2.amis:
        alias = None if owner == "self" or owner.isdecimal() else owner
        own: Any = images.attributes(catalog.systems()[os], arch) | {"public": owner != "self"}
        ec2.amis[id] = Ami(ec2, id, name=name, owner_id=_owner_id(owner), owner_alias=alias, **own)
        yield f"the image {source}"


def _owner_id(owner: str) -> str:
    return DEFAULT_ACCOUNT_ID if owner == "self" else owner if owner.isdecimal() else images.VENDOR


def _matches(ami: Any, owner: str, pattern: str, arch: str) -> bool:
    is_owners = (
        _owner_id(owner) == ami.owner_id if owner == "self" or owner.isdecimal() else owner == ami.owner_alias
    )
    return is_owners and ami.architecture == arch and fnmatchcase(ami.name or "", pattern.replace("[", "[[]"))


def _network(
    ec2: Any, vpc: str, subnets: list[str], security_groups: list[str], zones: list[str]
) -> Iterator[str]:
    if vpc not in ec2.vpcs:
        with patch("moto.ec2.models.vpcs.random_vpc_id", lambda: vpc):
            ec2.create_vpc(str(_VPC_RANGE))
        # With a way out, as the team's own has.
        gateway = ec2.create_internet_gateway()
        ec2.attach_internet_gateway(gateway.id, vpc)
        (table,) = (each for each in ec2.route_tables.values() if each.vpc_id == vpc)
        ec2.create_route(table.id, "0.0.0.0/0", gateway_id=gateway.id)
        yield f"the VPC {vpc}"
    existing = {id: subnet for in_zone in ec2.subnets.values() for id, subnet in in_zone.items()}
    taken = [IPv4Network(subnet.cidr_block) for subnet in existing.values() if subnet.vpc_id == vpc]
    whole = IPv4Network(ec2.vpcs[vpc].cidr_block)
    free = (each for each in whole.subnets(prefixlen_diff=8) if not any(map(each.overlaps, taken)))
    for index, id in enumerate(subnets):
        if id not in existing:
            with patch("moto.ec2.models.subnets.random_subnet_id", return_value=id):
                made = ec2.create_subnet(vpc, str(next(free)), availability_zone=zones[index % len(zones)])
            made.map_public_ip_on_launch = True
            yield f"the subnet {id}"
    for id in security_groups:
        if not ec2.get_security_group_from_id(id):
            with patch("moto.ec2.models.security_groups.random_security_group_id", return_value=id):
                ec2.create_security_group(f"emulated-{id}", "Emulated", vpc)
            yield f"the security group {id}"
