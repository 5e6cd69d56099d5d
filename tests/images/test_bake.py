"""A bake as it goes on AWS, where a builder has to report. The test plays the builder."""

import json
from types import SimpleNamespace

import pytest

from provisioner.aws.account import Account
from provisioner.check import check
from provisioner.errors import FleetError
from provisioner.images import bake
from provisioner.workers import inventory
from provisioner.workers.launch import Launcher, offered_types
from tests.reconciler.bare import BareFleet
from tests.support import spec_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bare(shared_project):
    shared_project.write(spec_of({"cpu": {"os": "debian-12", "instance": "c5.large"}}))
    fleet = BareFleet(shared_project)
    fleet.add_pool("cpu", 0, 1)
    # The clients keep their address; only the short cut for instances that never boot is off.
    fleet.account.sandbox_url = None
    return fleet


def baked(bare, monkeypatch, files, stops):
    clients, fleet, said = bare.clients, check(bare.project.file).fleet, []

    def builder_acts(_):
        for id in inventory.instances(clients.ec2, clients.fleet):
            for name, report in files.items():
                clients.s3.put_object(**bare.group("cpu").place("workers", id, name), Body=json.dumps(report))
            if stops:
                clients.ec2.stop_instances(InstanceIds=[id])

    monkeypatch.setattr("provisioner.waiting.time", SimpleNamespace(monotonic=lambda: 0, sleep=builder_acts))
    recipe = bake.Recipe("digest", bare.image, list(fleet.pools.values()))
    with Launcher(bare.account, said.append) as launcher:
        ((_, result),) = bake.Bakery(bare.account, fleet, launcher, said.append, spot=False).bake([recipe], 1)
        assert inventory.instances(clients.ec2, clients.fleet) == {}
    return result


@pytest.mark.parametrize(
    ("status", "stops", "words"),
    [
        ({"state": "failed", "error": {"step": "selftest", "lines": ["nvcc fatal"]}}, False, "nvcc fatal"),
        ({"state": "ready"}, True, "stopped before it was ready"),
    ],
)
def test_a_builder_that_fails_or_is_not_sealed_gives_no_image(bare, monkeypatch, status, stops, words):
    failure = baked(bare, monkeypatch, {"status.json": status}, stops)
    assert isinstance(failure, FleetError)
    assert words in failure.message
    assert "fleet logs i-" in failure.hint
    assert bake.baked_images(bare.account, "test") == []


def test_a_sealed_builder_becomes_an_image(bare, monkeypatch):
    image = baked(bare, monkeypatch, {"status.json": {"state": "ready"}, "sealed": ""}, stops=True)
    assert [each["ImageId"] for each in bake.baked_images(bare.account, "test")] == [image.id]


def test_a_builder_that_runs_another_bundle_gives_no_image(bare, monkeypatch):
    reports = {"status.json": {"state": "ready", "bundle": "0" * 64}, "sealed": ""}
    assert "another bundle" in baked(bare, monkeypatch, reports, stops=True).message


def test_a_builder_is_of_the_first_type_that_the_region_offers(bare):
    paris = Account("eu-west-3", bare.project.sandbox.url)
    assert offered_types(paris, ["p4d.24xlarge", "g4dn.xlarge", "c5.large"]) == ["g4dn.xlarge", "c5.large"]
    with pytest.raises(FleetError, match=r"eu-west-3 offers no p4d\.24xlarge"):
        offered_types(paris, ["p4d.24xlarge"])


def test_an_image_that_ec2_fails_to_make_is_not_waited_for(bare, monkeypatch):
    describe = bare.account.ec2.describe_images

    def failing(**request):
        images = describe(**request)["Images"]
        failure = {"State": "failed", "StateReason": {"Message": "Snapshot error"}}
        return {"Images": [image if image["ImageId"] == bare.image else image | failure for image in images]}

    monkeypatch.setattr(bare.account.ec2, "describe_images", failing)
    failure = baked(bare, monkeypatch, {"status.json": {"state": "ready"}, "sealed": ""}, stops=True)
    assert "Snapshot error" in failure.message
