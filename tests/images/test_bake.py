"""A bake as it goes on AWS, where a builder has to report. The test plays the builder."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from provisioner.aws.account import Account
from provisioner.aws.ec2 import tag_list
from provisioner.aws.reservations import Reservation
from provisioner.check import check
from provisioner.contract import tags
from provisioner.errors import FleetError
from provisioner.hosts.lifecycle import now
from provisioner.images import bake, pruning
from provisioner.images.pins import describe_images
from provisioner.terraform.state import Applied
from provisioner.workers import inventory
from provisioner.workers.launch import Launcher, ShortageError, offered_types
from tests.images.builders import over_quota
from tests.reconciler.bare import BareFleet
from tests.support import check_spec, spec_of

pytestmark = pytest.mark.slow

SEALED = {"status.json": {"state": "ready"}, "sealed": ""}


@pytest.fixture(scope="module")
def bare(shared_project):
    shared_project.write(spec_of({"cpu": {"os": "debian-12", "instance": "c5.large"}}))
    fleet = BareFleet(shared_project)
    fleet.add_pool("cpu", 0, 1)
    # The clients keep their address; only the short cut for instances that never boot is off.
    fleet.account.sandbox_url = None
    return fleet


def baked(bare, monkeypatch, files, stops):
    (result,) = bake_all(bare, monkeypatch, files, stops, ["digest"])
    return result


def bake_all(bare, monkeypatch, files, stops, digests, fleet=None, **options):
    clients, fleet, said = bare.clients, fleet or check(bare.project.file).fleet, []

    def builder_acts(_):
        for id in inventory.instances(clients.ec2, clients.fleet):
            for name, report in files.items():
                clients.s3.put_object(**bare.group("cpu").place("workers", id, name), Body=json.dumps(report))
            if stops:
                clients.ec2.stop_instances(InstanceIds=[id])

    monkeypatch.setattr("provisioner.waiting.time", SimpleNamespace(monotonic=lambda: 0, sleep=builder_acts))
    recipes = [bake.Recipe(digest, bare.image, list(fleet.pools.values())) for digest in digests]
    with Launcher(bare.account, said.append) as launcher:
        bakery = bake.Bakery(bare.account, fleet, launcher, said.append, spot=False, **options)
        results = [result for _, result in bakery.bake(recipes, bake.AT_ONCE)]
        assert inventory.instances(clients.ec2, clients.fleet) == {}
    return results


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


def with_quota(bare, monkeypatch, on_demand):
    """EC2 runs that many on-demand machines, and any number on spot."""
    run = bare.account.ec2.run_instances

    def limited(**request):
        if (
            "InstanceMarketOptions" not in request
            and len(inventory.instances(bare.clients.ec2, "test")) >= on_demand
        ):
            raise over_quota()
        return run(**request)

    monkeypatch.setattr(bare.account.ec2, "run_instances", limited)


def test_builders_take_turns_when_the_quota_has_room_for_one(bare, monkeypatch):
    with_quota(bare, monkeypatch, 1)
    assert [each.recipe for each in bake_all(bare, monkeypatch, SEALED, True, ["a", "b"])] == ["a", "b"]


@pytest.mark.parametrize("spare", [0, 1])
def test_a_builder_waits_for_a_job_to_free_the_quota_and_not_for_a_spare_worker(bare, monkeypatch, spare):
    ec2, pool = (
        bare.account.ec2,
        {"os": "debian-12", "instance": "c5.large", "size": {"max": 1, "spare": spare}},
    )
    fleet = check_spec(spec_of({"cpu": pool}, ci={"github": {"org": "acme", "token_parameter": "/t"}})).fleet
    own = [{"ResourceType": "instance", "Tags": tag_list({tags.NAME: "test", tags.POOL: "cpu"})}]
    started = ec2.run_instances(
        ImageId=bare.image, InstanceType="c5.large", MinCount=1, MaxCount=1, TagSpecifications=own
    )
    with_quota(bare, monkeypatch, 1)
    with Launcher(bare.account, print) as launcher:
        launcher.adopt(started["Instances"][0]["InstanceId"])
        recipe = bake.Recipe("d", bare.image, [fleet.pools["cpu"]])
        steps = bake.Bakery(bare.account, fleet, launcher, print, spot=False)._once_launched(
            recipe, bare.group("cpu")
        )
        if spare:
            with pytest.raises(ShortageError, match="own workers leave no room"):
                next(steps)
        else:
            assert next(steps) is None
            launcher.terminate(started["Instances"][0]["InstanceId"])
            list(steps)
            assert len(inventory.instances(ec2, "test")) == 1


def test_a_builder_takes_a_free_place_of_its_pools_reservation(bare, monkeypatch):
    id, asked, run = "cr-0123456789abcdef0", [], bare.account.ec2.run_instances
    subnet = bare.account.ec2.describe_subnets(SubnetIds=bare.group("cpu").subnets[-1:])["Subnets"][0]
    held = Reservation(id, "c5.large", subnet["AvailabilityZone"], "Linux/UNIX", "active", 2, 1)
    monkeypatch.setattr(bake, "reservations_of", lambda *_: [held])
    monkeypatch.setattr(
        bare.account.ec2, "run_instances", lambda **request: asked.append(request) or run(**request)
    )
    fleet = check_spec(spec_of({"cpu": {"os": "debian-12", "instance": "c5.large", "reservation": id}})).fleet
    bake_all(bare, monkeypatch, SEALED, True, ["reserved"], fleet)
    assert [(each["SubnetId"], each["CapacityReservationSpecification"]) for each in asked] == [
        (subnet["SubnetId"], {"CapacityReservationTarget": {"CapacityReservationId": id}})
    ]


def test_with_no_on_demand_quota_an_apply_bakes_only_a_spot_pool(bare, monkeypatch):
    with_quota(bare, monkeypatch, 0)
    (refusal,) = bake_all(bare, monkeypatch, SEALED, True, ["c"], for_apply=True)
    assert isinstance(refusal, ShortageError)
    spot = check_spec(spec_of({"cpu": {"os": "debian-12", "instance": "c5.large", "spot": True}})).fleet
    (image,) = bake_all(bare, monkeypatch, SEALED, True, ["c"], spot, for_apply=True)
    assert image.recipe == "c"


def test_only_an_applys_unused_images_are_pruned_and_a_pools_last_stays(bare, monkeypatch):
    account, fleet = bare.account, check(bare.project.file).fleet
    names = ["old", "last", "pinned", "others", "running", "unused"]
    made = bake_all(bare, monkeypatch, SEALED, True, names, for_apply=True)
    ids = {image.recipe: image.id for image in made}
    monkeypatch.setattr(
        pruning, "StateStore", lambda *_: SimpleNamespace(applied=lambda: Applied("", set(), set(), {}))
    )

    def pruned(hours_later):
        monkeypatch.setattr(pruning, "now", lambda: now() + timedelta(hours=hours_later))
        gone = {image["ImageId"] for image in pruning.superseded_images(account, fleet)}
        return {name for name, id in ids.items() if id in gone}

    for hour, name in enumerate(["pinned", "running", "others", "old", "last"]):
        pruned(hour)
        pruning.mark_left(account, "test", {"gpu" if name == "others" else "cpu": ids[name]})
    pruning.spare_from_pruning(account, describe_images(account, [ids["pinned"]])[ids["pinned"]])
    own = [{"ResourceType": "instance", "Tags": [{"Key": tags.NAME, "Value": "test"}]}]
    started = account.ec2.run_instances(ImageId=ids["running"], MinCount=1, MaxCount=1, TagSpecifications=own)
    try:
        assert (pruned(5), pruned(48)) == ({"old"}, {"old", "unused"})
        # The spec no longer has that pool.
        assert pruned(8 * 24) == {"old", "unused", "others"}
    finally:
        account.ec2.terminate_instances(InstanceIds=[started["Instances"][0]["InstanceId"]])
