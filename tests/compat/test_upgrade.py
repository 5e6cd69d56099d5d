"""A fleet that a release's own modules made is taken over by today's. The tests run in this order."""

import json

import pytest

from provisioner.check import check
from provisioner.render.root import render
from tests.compat.passes import group_of, inbox, report, run_pass
from tests.compat.release import LATEST, RELEASES
from tests.compat.surface import json_keys, lost
from tests.compat.tours import account_tour
from tests.reconciler.actions import TOKEN, Actions
from tests.support import Project, serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=RELEASES, ids=str)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def fleet(release, tmp_path_factory):
    with Project(tmp_path_factory.mktemp("fleet")) as project:
        yield project


def members(fleet):
    return {
        pool: (group["AutoScalingGroupARN"], sorted(each["InstanceId"] for each in group["Instances"]))
        for pool, group in fleet.groups().items()
    }


def test_the_releases_saved_plan_applies(release, fleet):
    release.apply_saved_plan(fleet)
    assert {pool: len(ids) for pool, (_, ids) in members(fleet).items()} == {
        "linux": 1,
        "windows": 1,
        "lint": 0,
    }


def test_the_releases_images_are_not_baked_again(release, fleet):
    ec2, (worker,) = fleet.client("ec2"), group_of(fleet, "linux").instances
    images = release.recorded("images.json")
    fleet.baked = {}
    for pool, pinned in check(release.folder / "fleet.yaml").fleet.lock.pools.items():
        source = ec2.run_instances(ImageId=pinned.base.id, MinCount=1, MaxCount=1)["Instances"][0][
            "InstanceId"
        ]
        tags = [{"ResourceType": "image", "Tags": images[pinned.baked.id]}]
        fleet.baked[pool] = ec2.create_image(InstanceId=source, Name=pool, TagSpecifications=tags)["ImageId"]
        ec2.terminate_instances(InstanceIds=[source])
    said = fleet.run("bake", "--sandbox").stdout
    assert [pool for pool, image in fleet.baked.items() if f"{pool}: {image} (unchanged" not in said] == []
    assert group_of(fleet, "linux").instances == [worker]


def test_an_apply_takes_the_fleet_over_and_loses_nothing(fleet):
    before = members(fleet)
    applied = fleet.json("apply", "--sandbox", "--yes")
    gone = [each["address"] for each in applied["resources"] if each["action"] in ("delete", "replace")]
    assert [address for address in gone if not address.endswith("aws_s3_object.bundle")] == []
    assert members(fleet) == before
    assert {pool: fleet.template(pool)["ImageId"] for pool in before} == fleet.baked
    fleet.run("plan", "--sandbox", "--check")
    assert "No unused images" in fleet.run("bake", "--sandbox", "--prune").stdout


def test_the_two_reconcilers_take_turns_over_the_releases_workers(release, fleet):
    old, new = release.rendered_file("reconciler.zip"), render(check(fleet.file).fleet)["reconciler.zip"]
    fleet.client("ssm").put_parameter(Name="/ci/token", Value=TOKEN, Type="SecureString")
    (linux,), (windows,) = (group_of(fleet, pool).instances for pool in ("linux", "windows"))
    actions = Actions("acme/torch")
    with serving(actions.app) as actions.url:
        report(release, fleet, "windows", windows, "status-ready", "job-waiting")
        assert run_pass(fleet, old, actions) == [f"configure {windows}"]
        report(release, fleet, "windows", windows, "job-busy")
        report(release, fleet, "linux", linux, "status-ready", "job-waiting")
        # It is free and has the old scripts, so it is replaced. The busy one is left alone.
        assert run_pass(fleet, new, actions) == [f"end {linux}"]
        (linux,) = group_of(fleet, "linux").instances
        report(release, fleet, "linux", linux, "status-ready", "job-waiting")
        assert run_pass(fleet, new, actions) == [f"configure {linux}"]

        order, released = json.loads(inbox(fleet, linux)["runner.json"]), release.recorded("order.json")
        assert lost(json_keys(released), json_keys(order)) == []
        assert (order["url"], order["sha256"]) == (released["url"], released["sha256"])
        assert order["jitconfig"] in actions.configurations

        report(release, fleet, "linux", linux, "job-busy")
        assert run_pass(fleet, old, actions) == []
        report(release, fleet, "windows", windows, "job-done")
        assert f"end {windows}" in run_pass(fleet, new, actions)
        # The old one knows a busy worker from the new one's ledger, whatever its report says now.
        report(release, fleet, "linux", linux, "job-idle")
        assert f"end {linux}" not in run_pass(fleet, old, actions)
    assert (
        json.loads(fleet.objects(fleet.bucket())["reconciler/ledger.json"])["runners"][linux]["state"]
        == "busy"
    )
    assert group_of(fleet, "linux").instances == [linux]
    fleet.client("ssm").delete_parameter(Name="/ci/token")


def test_the_fleet_is_destroyed_and_commands_keep_their_exit_codes_and_json_keys(release, fleet):
    if release == LATEST:
        assert lost(release.recorded("account-tour.json"), account_tour(fleet)) == []
    else:
        fleet.run("destroy", "--sandbox", "--yes")
    assert fleet.groups() == {}
