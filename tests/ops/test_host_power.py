"""Stopping and starting hosts, other instance types and the budget, in the emulator."""

from datetime import timedelta

import pytest
from botocore.exceptions import ClientError

from provisioner.contract import keys, tags
from provisioner.contract.messages import StopOrder
from provisioner.errors import FleetError
from provisioner.hosts import lifecycle
from provisioner.ops import host_power
from provisioner.ops.hosts import Hosts, NewHost
from provisioner.ops.operator import Operator
from provisioner.reconciler.run_pass import run_pass
from provisioner.spec.load import load
from tests.reconciler.bare import BareFleet, inbox
from tests.support import spec_of

pytestmark = pytest.mark.slow

TYPES = ["g5.12xlarge", "g5.xlarge", "g6.12xlarge"]
POOLS = {"gpu": {"os": "debian-12", "instance": TYPES, "cuda": "12.8", "size": {"min": 0, "max": 1}}}


@pytest.fixture(scope="module")
def bare(shared_project):
    shared_project.env = {"FLEET_SANDBOX": "1"}
    shared_project.write(spec_of(POOLS))
    made = BareFleet(shared_project)
    made.add_pool("gpu", 0, 1, types=TYPES)
    made.add_pool("old", 0, 1, types=TYPES, stub="fleet-purpose:worker:0")
    return made


@pytest.fixture
def hosts(bare):
    bare.project.write(spec_of(POOLS))
    made = Hosts(bare.project.file, bare.spec, bare.account, Operator(agreed=True))
    yield made
    made.launcher().terminate(*(host.id for host in made.all()))


def on_shutdown(bare, id):
    answer = bare.clients.ec2.describe_instance_attribute(
        InstanceId=id, Attribute="instanceInitiatedShutdownBehavior"
    )
    return answer["InstanceInitiatedShutdownBehavior"]["Value"]


def test_a_host_stops_shows_its_cost_starts_and_is_deleted_a_day_after_a_stop(bare, hosts):
    def reconcile():
        actions = run_pass(bare.clients, lambda *_, **__: None).actions
        return [action.verb for action in actions if action.subject == id]

    run, ec2 = bare.project.run, bare.clients.ec2
    id = bare.project.json("up", "gpu", "--name", "day", "--idle", "20m", "--ttl", "3d", "--yes")["id"]
    assert StopOrder.parse(inbox(bare.clients.s3, bare.group("gpu"), id, keys.STOP)) == StopOrder(
        "day", True, 1200
    )
    assert on_shutdown(bare, id) == "stop"
    assert "day is stopped. It is deleted at" in run("stop", "day").stdout
    (host,) = bare.project.json("status")["hosts"]
    assert (host["state"], round(host["seconds_left"] / 3600), host["disk_cost_a_day"] > 0) == (
        "stopped",
        72,
        True,
    )
    assert "Until then its disk costs $0." in run("hosts").stdout
    with pytest.raises(FleetError, match="day is stopped"):
        hosts.connect(hosts.find("day"))
    run("extend", "day", "--ttl", "5d")
    assert reconcile() == []
    assert hosts.find("day").deleted > lifecycle.now() + timedelta(days=4)

    host = bare.project.json("start", "day", "--ttl", "2h")
    assert (host["state"], round(host["seconds_left"] / 3600), host["idle_seconds"]) == ("running", 2, 1200)
    assert (
        int(inbox(bare.clients.s3, bare.group("gpu"), id, keys.EXPIRES))
        == hosts.find("day").expires.timestamp()
    )

    for tag, verbs in ((tags.STOPS, ["stop", "keep"]), (tags.EXPIRES, ["expire"])):
        ec2.create_tags(Resources=[id], Tags=[{"Key": tag, "Value": lifecycle.now().isoformat()}])
        for verb in verbs:
            assert reconcile() == [verb]
    assert hosts.all() == []


@pytest.mark.parametrize(("pool", "spot", "why"), [("gpu", True, "spot"), ("old", False, "older release")])
def test_a_host_that_cannot_stop_says_so_and_ends_at_its_deadline(bare, hosts, caplog, pool, spot, why):
    with pytest.raises(FleetError, match="cannot stop"):
        hosts.up(pool, NewHost(idle=60, spot=spot))
    host, _ = hosts.up(pool, NewHost(spot=spot))
    assert ("cannot stop" in caplog.text, on_shutdown(bare, host.id), host.deleted) == (
        True,
        "terminate",
        host.expires,
    )
    with pytest.raises(FleetError, match=why):
        host_power.stop(hosts, host.name)


def test_a_start_without_capacity_tries_the_types_with_as_many_gpus(hosts, monkeypatch):
    host, _ = hosts.up("gpu", NewHost())
    host_power.stop(hosts, host.name)
    start, tried, available = hosts.account.ec2.start_instances, [], []

    def scarce(**request):
        tried.append(hosts.find(host.id).instance.type)
        if tried[-1] not in available:
            raise ClientError({"Error": {"Code": "InsufficientInstanceCapacity"}}, "StartInstances")
        return start(**request)

    monkeypatch.setattr(hosts.account.ec2, "start_instances", scarce)
    with pytest.raises(FleetError, match="stays stopped, with its disk"):
        host_power.start(hosts, host.name, None, None, None)
    assert (tried, hosts.find(host.id).instance.type) == (["g5.12xlarge", "g6.12xlarge"], "g5.12xlarge")
    available.append("g6.12xlarge")
    assert host_power.start(hosts, host.name, None, None, None)[0].instance.type == "g6.12xlarge"


def test_another_type_needs_no_apply_and_must_suit_the_toolchain(hosts, caplog):
    refused = {
        "g5g.xlarge": "arm64",
        "c5.large": "no NVIDIA driver",
        "p4d.24xlarge": "Fabric",
        "g5.xlrge": "Did you mean",
    }
    for name, why in refused.items():
        with pytest.raises(FleetError, match=why):
            hosts.up("gpu", NewHost(instance=name))
    host, _ = hosts.up("gpu", NewHost(instance="g4dn.xlarge"))
    assert (host.instance.type, "Set CUDAARCHS" in caplog.text) == ("g4dn.xlarge", True)


def test_the_budget_counts_each_host_to_its_deadline(bare, hosts):
    most = bare.project.json("cost")["total"]["monthly_max"]
    bare.project.write(spec_of(POOLS, budget=most + 40))
    limited = Hosts(bare.project.file, load(bare.project.file).spec, bare.account, hosts.operator)
    host, _ = limited.up("gpu", NewHost())
    for more in (lambda: limited.up("gpu", NewHost()), lambda: limited.extend(host, timedelta(hours=8))):
        with pytest.raises(FleetError, match="passes the budget"):
            more()
    host_power.stop(limited, host.name)
    limited.up("gpu", NewHost())
    with pytest.raises(FleetError, match="passes the budget"):
        host_power.start(limited, host.name, None, None, None)
