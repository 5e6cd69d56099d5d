"""Hosts, baked images and the reconciler, on one applied fleet. The tests run in this order."""

import base64
import copy
import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from provisioner.workers import inventory
from tests.reconciler.bare import report
from tests.reconciler.deployed import Deployed
from tests.support import spec_of, tags_of

pytestmark = pytest.mark.slow

GPU = {"os": "ubuntu-24.04", "instance": "g5.xlarge", "cuda": "12.8"}
SPEC = spec_of(
    {
        "gpu": GPU | {"size": 1},
        "twin": GPU | {"instance": "g5.2xlarge", "disk": 200, "env": {"A": "b"}},
        "windows": {"os": "windows-2022", "instance": "g4dn.xlarge"},
    }
)
PAST = [{"Key": "fleet:expires", "Value": "2020-01-01T00:00:00+00:00"}]


@pytest.fixture(scope="module")
def fleet(shared_project):
    shared_project.env = {"FLEET_SANDBOX": "1"}
    shared_project.write(SPEC)
    assert "no lock file" in shared_project.run("apply", "--yes").stdout
    return shared_project


def instance(fleet, id):
    return fleet.client("ec2").describe_instances(InstanceIds=[id])["Reservations"][0]["Instances"][0]


def workers(fleet, pool="gpu"):
    return [worker["InstanceId"] for worker in fleet.groups()[pool]["Instances"]]


def test_up_shows_the_price_asks_and_starts_a_host_outside_the_group(fleet):
    refused = fleet.run("up", "windows", "--ttl", "2h", input="n\n", expect=1)
    assert "g4dn.xlarge: $0.71 an hour, $1.42 until it ends" in refused.stderr
    assert fleet.json("hosts") == {"hosts": []}
    fleet.run("up", "gpu", "--ttl", "forever", expect=2)
    assert "Did you mean 'gpu'" in fleet.run("up", "gpus", expect=1).stderr

    assert "do not boot" in fleet.run("up", "gpu", "--name", "debug", "--yes").stderr
    (host,) = fleet.json("hosts")["hosts"]
    expires = datetime.fromisoformat(host["expires"])
    assert (host["name"], host["pool"]) == ("debug", "gpu")
    assert timedelta(hours=3) < expires - datetime.now(UTC) <= timedelta(hours=4)
    assert host["id"] not in workers(fleet)
    user_data = fleet.client("ec2").describe_instance_attribute(InstanceId=host["id"], Attribute="userData")
    assert (
        f"fleet-purpose:host:{expires.timestamp():.0f}"
        in base64.b64decode(user_data["UserData"]["Value"]).decode()
    )
    assert "already" in fleet.run("up", "gpu", "--name", "debug", "--yes", expect=1).stderr
    assert "a pool's name" in fleet.run("up", "gpu", "--name", "Twin", "--yes", expect=1).stderr


def test_up_says_how_the_spec_differs_from_the_applied_pool(fleet):
    def said(pools):
        fleet.write(SPEC | {"pools": pools})
        return fleet.run("up", "gpu", input="n\n", expect=1).stderr

    try:
        assert "differs: cuda 12.8.1 → 12.9.1" in said({"gpu": GPU | {"cuda": "12.9"}})
        assert "does not have it" in said({"other": GPU})
        assert "has errors" in said({"gpu": GPU | {"cuda": "1"}})
        assert "last applied" not in said({"gpu": GPU | {"size": 3}})
    finally:
        fleet.write(SPEC)


def test_status_has_the_hosts_and_fails_a_check_until_the_first_pass(fleet):
    assert "never made a pass" in fleet.run("status", "--check", expect=3).stderr
    fleet.run("reconcile")
    (shown,), (listed,) = fleet.json("status", "--check")["hosts"], fleet.json("hosts")["hosts"]
    assert (shown["name"], shown["state"], shown.keys()) == ("debug", "running", listed.keys())


def test_extend_moves_both_deadlines_and_the_plan_stays_empty(fleet):
    fleet.run("extend", "debug", "--ttl", "1d2h")
    (host,) = fleet.json("hosts")["hosts"]
    inbox = fleet.objects(fleet.bucket(), "inbox/")
    (told,) = (text for key, text in inbox.items() if key.endswith(f":{host['id']}/expires"))
    assert int(told) == datetime.fromisoformat(host["expires"]).timestamp()
    assert host["seconds_left"] > 25 * 3600
    assert "Stop it sooner" in fleet.run("extend", "debug", "--ttl", "1m", expect=1).stderr
    assert fleet.json("hosts")["hosts"][0]["expires"] == host["expires"]
    assert "sooner than before" in fleet.run("extend", "debug", "--ttl", "8 hours", "--yes").stdout
    fleet.run("plan", "--check")


def test_down_ends_only_this_fleets_hosts(fleet):
    (worker,) = workers(fleet)
    assert "has no host" in fleet.run("down", worker, "--yes", expect=1).stderr
    host = fleet.json("up", "windows", "--yes", "--spot")
    assert instance(fleet, host["id"])["InstanceLifecycle"] == "spot"
    (fleet.folder / "other.yaml").write_text(yaml.safe_dump(SPEC | {"name": "other"}))
    fleet.run("down", host["id"], "--yes", "-f", "other.yaml", expect=1)
    fleet.run("down", host["name"], "--yes")
    assert [instance(fleet, id)["State"]["Name"] for id in (worker, host["id"])] == ["running", "terminated"]


def test_the_deployed_zip_ends_an_expired_host_with_only_boto3_beside_it(fleet, tmp_path):
    host = fleet.json("up", "gpu", "--yes")
    fleet.client("ec2").create_tags(Resources=[host["id"]], Tags=PAST)
    assert fleet.run("reconcile", "--dry-run").stdout == f"would stop {host['id']}: its time is up\n"

    deployed = Deployed(fleet, tmp_path)
    assert [deployed.invoke({}) for _ in ("stop", "keep")] == [{"actions": 1}] * 2
    assert "which is stopped and costs $" in fleet.run("destroy", input="n\n", expect=1).stdout
    fleet.client("ec2").create_tags(Resources=[host["id"]], Tags=PAST)
    assert deployed.invoke({}) == {"actions": 1}
    assert [each["name"] for each in fleet.json("hosts")["hosts"]] == ["debug"]
    (rule,) = fleet.client("events").list_rules()["Rules"]
    assert (
        fleet.client("events").list_targets_by_rule(Rule=rule["Name"])["Targets"][0]["Arn"]
        == deployed.function["FunctionArn"]
    )


def test_three_failed_boots_stop_a_pools_launches(fleet):
    bucket, _, prefix = tags_of(fleet.groups()["gpu"])["fleet:reports"].partition("/")
    for _ in range(3):
        (worker,) = workers(fleet)
        report = json.dumps({"state": "failed", "step": "cuda"})
        fleet.client("s3").put_object(Bucket=bucket, Key=f"{prefix}:{worker}/status.json", Body=report)
        assert f"replace {worker}: failed at cuda" in fleet.run("reconcile").stdout
    assert workers(fleet) == []
    assert f"3 boots of one bundle failed in a row; {worker} failed at cuda" in fleet.run("status").stdout


def test_pools_with_one_toolchain_share_one_baked_image(fleet):
    assert "2 builders" in fleet.run("bake", input="y\n").stderr
    images = fleet.client("ec2").describe_images(Owners=["self"])["Images"]
    assert [tags_of(image)["fleet:emulated"] for image in images] == ["true", "true"]
    assert fleet.run("bake").stdout.count("unchanged") == 2
    running = fleet.client("ec2").describe_instances(
        Filters=[{"Name": "tag:fleet:purpose", "Values": ["builder"]}]
    )
    assert {each["State"]["Name"] for r in running["Reservations"] for each in r["Instances"]} == {
        "terminated"
    }

    lock = (fleet.folder / "fleet.lock").read_text()
    assert yaml.safe_load(lock)["pools"]["gpu"]["picks"]["cuda"] == "12.8.1"
    assert "ami-" not in lock


def test_a_changed_toolchain_never_boots_the_old_image_and_resumes_its_pool(fleet):
    spec = copy.deepcopy(SPEC)
    spec["pools"]["gpu"]["cuda"] = "12.9"
    fleet.write(spec)
    applied = fleet.run("apply", "--yes")
    assert "baked image of `gpu` is of another toolchain" in applied.stdout
    assert "lock-outdated" in applied.stderr
    baked = {image["ImageId"] for image in fleet.client("ec2").describe_images(Owners=["self"])["Images"]}
    assert [fleet.template(pool)["ImageId"] in baked for pool in spec["pools"]] == [False, True, True]
    assert "resume gpu" in fleet.run("reconcile").stdout
    assert len(workers(fleet)) == 1


def test_prune_removes_only_unused_images_with_their_snapshots(fleet):
    ec2, spec = fleet.client("ec2"), yaml.safe_load(fleet.file.read_text())
    unused = fleet.run("bake", "gpu", "--yes", "--spot").stdout.split()[1]
    assert fleet.run("bake", "--prune").stdout == "No unused images.\n"
    # The sandbox keeps its images' ids out of the lock file, so this branch is given one.
    (fleet.folder / "other.lock").write_text(f"baked: {{id: {unused}}}")
    fleet.commit()
    fleet.git("branch", "other")
    fleet.git("rm", "other.lock")
    fleet.commit()
    spec["pools"]["gpu"]["cuda"] = "12.6"
    fleet.write(spec)
    fleet.run("lock")
    snapshot = ec2.describe_images(ImageIds=[unused])["Images"][0]["BlockDeviceMappings"][0]["Ebs"][
        "SnapshotId"
    ]
    assert f"pins {unused}" in fleet.run("bake", "--prune", "--yes").stderr
    fleet.git("branch", "--delete", "other")
    assert fleet.run("bake", "--prune", "--yes").stdout.split()[::2] == [unused]
    assert len(ec2.describe_images(Owners=["self"])["Images"]) == 2
    assert snapshot not in {each["SnapshotId"] for each in ec2.describe_snapshots()["Snapshots"]}


def test_a_forced_bake_replaces_an_unchanged_image_for_good(fleet):
    old, new, kept = (
        fleet.run("bake", "twin", "--yes", *flags).stdout.split()[1] for flags in ([], ["--force"], [])
    )
    assert old != new == kept


def test_doctor_reports_each_check_and_a_vanished_image(fleet, tmp_path):
    fleet.client("ec2").deregister_image(ImageId=fleet.template("windows")["ImageId"])
    checks = fleet.json("doctor", env={"PATH": str(tmp_path)})["checks"]
    assert [(check["name"], check["status"]) for check in checks] == [
        ("credentials", "ok"),
        ("quota", "skipped"),
        ("zones", "ok"),
        ("images", "ok"),
        ("images", "warning"),
        ("engine", "ok"),
        ("session manager", "warning"),
    ]
    assert "baked image of `windows` no longer exists" in checks[4]["message"]
    assert "No AWS credentials" in fleet.run("doctor", env={"FLEET_SANDBOX": "0"}, expect=1).stdout


def test_destroy_names_the_hosts_and_busy_workers_and_keeps_the_usage_records(fleet):
    (host,) = fleet.json("hosts")["hosts"]
    (worker,), used = workers(fleet), fleet.json("usage")["total"]
    report(fleet.client("s3"), inventory.groups(fleet.client("autoscaling"), "test")["gpu"], worker)
    shown = fleet.run("destroy", "--yes").stdout
    assert f"ends the host debug ({host['id']})" in shown
    assert f"whether these workers of gpu are busy: {worker}" in shown
    assert used["machine_hours"] > 0
    assert fleet.json("usage")["total"] == used
    assert instance(fleet, host["id"])["State"]["Name"] == "terminated"
    assert fleet.client("lambda").list_functions()["Functions"] == []
