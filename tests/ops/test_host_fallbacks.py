"""Which types a start falls back to, and when it asks."""

from unittest.mock import Mock

import pytest
from botocore.exceptions import ClientError

from provisioner.contract import tags
from provisioner.errors import FleetError
from provisioner.hosts import lifecycle, power
from provisioner.ops import host_power
from provisioner.ops.operator import Operator
from provisioner.workers.inventory import Instance

PRICES = {"g5.xlarge": 1.0, "g5.12xlarge": 5.7, "g6.xlarge": 0.8, "g5.2xlarge": 1.2}


@pytest.mark.parametrize("agreed", [False, True])
def test_a_start_tries_what_its_zone_offers_and_asks_before_a_far_dearer_type(monkeypatch, agreed):
    own = {tags.POOL: "gpu", tags.OWNER: "me", tags.STOPS: "", tags.TYPES: " ".join(PRICES)}
    host = lifecycle.Host(Instance("i-1", "stopped", "g5.xlarge", "a", "ami-1", lifecycle.now(), own))
    hosts = Mock(operator=Operator(agreed=agreed), find=lambda _: host, is_windows=lambda _: False)
    hosts.account.user, hosts.group.return_value.place.return_value = "me", {}
    hosts.account.prices.return_value.hourly = {(name, False): each for name, each in PRICES.items()}
    zones = {name: {"b" if name == "g6.xlarge" else "a"} for name in PRICES}
    monkeypatch.setattr(host_power, "zones_offering", lambda *_: zones)
    monkeypatch.setattr(host_power, "host_costs", lambda *_: {host.id: Mock()})
    monkeypatch.setattr(power, "await_stopped", lambda *_: host)
    types, tried, ec2 = ["g5.xlarge"], [], hosts.account.ec2

    def no_room(**_):
        tried.append(types[-1])
        raise ClientError({"Error": {"Code": "InsufficientInstanceCapacity"}}, "StartInstances")

    ec2.start_instances = no_room
    ec2.modify_instance_attribute = lambda **request: types.append(request["InstanceType"]["Value"])
    with pytest.raises(FleetError, match="no room" if agreed else "Not confirmed"):
        host_power.start(hosts, host.name, None, None, None)
    assert (tried, types[-1]) == (["g5.xlarge", "g5.2xlarge", *["g5.12xlarge"] * agreed], "g5.xlarge")
