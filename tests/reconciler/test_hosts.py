from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from provisioner.contract import tags
from provisioner.contract.ledger import Ledger
from provisioner.hosts.lifecycle import Host, now
from provisioner.reconciler.hosts import host_actions
from provisioner.reconciler.model import World
from provisioner.reconciler.run_pass import _perform
from provisioner.workers.inventory import Instance

NOW = datetime(2027, 1, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("power", "hours", "verbs"),
    [
        # A spot host, a builder, or an older release's host.
        ("running", {"expires": 0}, ["expire"]),
        ("stopped", {"expires": 1}, []),
        ("running", {"stops": 1, "expires": 25}, []),
        ("running", {"stops": 0, "expires": 24}, ["stop"]),
        ("stopping", {"stops": -30, "expires": -6}, []),
        # After an outage of the reconciler, the disk still gets its day.
        ("running", {"stops": -30, "expires": -6}, ["stop"]),
        ("stopped", {"stops": -30, "expires": -6}, ["keep"]),
        ("stopped", {"stops": 100, "expires": 124}, ["keep"]),
        ("stopped", {"stops": -23, "stopped": -23, "expires": 1}, []),
        ("stopped", {"stops": 50, "stopped": -24, "expires": 0}, ["expire"]),
        # Started in EC2's console.
        ("running", {"launched": -0.1, "stops": -5, "stopped": -5, "expires": 19}, []),
        ("stopped", {"launched": -2, "stops": -25, "stopped": -25, "expires": -1}, ["keep"]),
    ],
)
def test_what_becomes_of_a_host(power, hours, verbs):
    times = {name: NOW + timedelta(hours=count) for name, count in ({"launched": -40} | hours).items()}
    own = {tags.PREFIX + name: time.isoformat() for name, time in times.items()}
    host = Instance("i-1", power, "g5.xlarge", "us-east-1a", "ami-1", times["launched"], own)
    world = World(
        NOW.timestamp(), [], {"i-1": times["expires"].timestamp()}, Ledger(), instances={"i-1": host}
    )
    assert [action.verb for action in host_actions(world)] == verbs


@pytest.mark.parametrize(("deadline", "kept"), [(2, 24), (72, 72)])
def test_an_idle_stop_keeps_the_disk_for_a_day_or_until_the_deadline(deadline, kept):
    start, clients = now(), Mock()
    own = {tags.STOPS: (start + timedelta(hours=deadline)).isoformat()}
    host = Instance("i-1", "stopped", "g5.xlarge", "us-east-1a", "ami-1", start, own)
    (action,) = host_actions(World(start.timestamp(), [], {"i-1": 0}, Ledger(), instances={"i-1": host}))
    _perform(action, clients, {}, None, Mock())
    written = {each["Key"]: each["Value"] for each in clients.ec2.create_tags.call_args.kwargs["Tags"]}
    for until in (datetime.fromisoformat(written[tags.EXPIRES]), Host(host).deleted):
        assert round((until - start) / timedelta(hours=1)) == kept


@pytest.mark.parametrize(("minutes", "verbs"), [(59, []), (60, ["stop"])])
def test_a_held_worker_has_an_hour_to_leave_its_instance_store(minutes, verbs):
    own = {tags.STOPS: NOW.isoformat(), tags.HELD: NOW.isoformat()}
    host = Instance("i-1", "running", "g5.xlarge", "us-east-1a", "ami-1", NOW, own)
    moment = NOW.timestamp() + 60 * minutes
    world = World(moment, [], {"i-1": moment + 9999}, Ledger(), instances={"i-1": host})
    assert [action.verb for action in host_actions(world)] == verbs
