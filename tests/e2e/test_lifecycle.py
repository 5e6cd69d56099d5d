"""One fleet from an empty account to its end, with real Terraform. The tests run in this order."""

import base64
import copy
import hashlib
import io
import json
import re
import tarfile
import zipfile

import pytest
import yaml

from provisioner.permissions.policy import listed
from tests.support import spec_of, tags_of

pytestmark = pytest.mark.slow

AWKWARD = """${var.x} %{ if true } "double" 'single' $(id) `id` $$ %PATH% \\n é"""
LONG = "linux.g6.4xlarge.experimental.nvidia.gpu.nonephemeral.for.testing"
RESERVATION = "cr-0123456789abcdef0"
SPEC = spec_of(
    {
        "linux-gpu": {
            "os": "ubuntu-24.04",
            "instance": ["g6.xlarge", "g5.xlarge"],
            "size": {"min": 1, "max": 8},
            "cuda": "12.8",
            "disk": 123,
            "reservation": RESERVATION,
            "docker": True,
            "schedule": [{"cron": "0 8 * * MON-FRI", "timezone": "Europe/Berlin", "min": 2, "max": 9}],
        },
        "windows-gpu": {"os": "windows-2022", "instance": "g4dn.2xlarge", "size": 2, "cuda": "12.8"},
        f"{LONG}.a": {"os": "debian-12", "instance": "c7g.large", "spot": True, "size": {"max": 5}},
        f"{LONG}.b": {"os": "ubuntu-22.04", "instance": "c19i.large"},
    },
    tags={"team": "ci", "awkward": AWKWARD},
    defaults={"env": {"AWKWARD": f"{AWKWARD}\nsecond line", "MARK": "only-in-the-bundle"}},
)


@pytest.fixture(scope="module")
def fleet(shared_project):
    # Real credentials and settings must make no difference to the sandbox.
    shared_project.env = {
        "FLEET_SANDBOX": "1",
        "AWS_PROFILE": "production",
        "AWS_ENDPOINT_URL_EC2": "http://127.0.0.1:1",
        "AWS_USE_FIPS_ENDPOINT": "true",
        "TF_WORKSPACE": "other",
    }
    shared_project.write(SPEC)
    return shared_project


def changed(**pools):
    spec = copy.deepcopy(SPEC)
    for name, fields in pools.items():
        spec["pools"][name.replace("_", "-")].update(fields)
    return spec


def test_a_plan_on_an_empty_account_creates_nothing(fleet):
    plan = fleet.json("plan", "--check", expect=3)
    assert {name: pool["action"] for name, pool in plan["pools"].items()} == dict.fromkeys(
        SPEC["pools"], "add"
    )
    assert fleet.client("s3").list_buckets()["Buckets"] == []
    assert fleet.groups() == {}


def test_a_confirmed_first_apply_creates_the_groups(fleet):
    done = fleet.run("apply", input="y\n")
    assert "create the state bucket fleet-state-123456789012-us-east-1" in done.stderr
    assert re.search(r'\[\d+/\d+\] created module.pool\["linux-gpu"\].aws_autoscaling_group', done.stderr)

    groups = fleet.groups()
    assert {name: (group["MinSize"], group["MaxSize"]) for name, group in groups.items()} == {
        "linux-gpu": (1, 8),
        "windows-gpu": (2, 2),
        f"{LONG}.a": (0, 5),
        f"{LONG}.b": (0, 1),
    }
    linux = groups["linux-gpu"]
    policy = linux["MixedInstancesPolicy"]
    assert [o["InstanceType"] for o in policy["LaunchTemplate"]["Overrides"]] == ["g6.xlarge", "g5.xlarge"]
    assert policy["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"] == 100
    spot = groups[f"{LONG}.a"]["MixedInstancesPolicy"]["InstancesDistribution"]
    assert spot["OnDemandPercentageAboveBaseCapacity"] == 0
    assert [process["ProcessName"] for process in linux["SuspendedProcesses"]] == ["AZRebalance"]
    assert linux["CapacityReservationSpecification"] == {
        "CapacityReservationPreference": "capacity-reservations-first",
        "CapacityReservationTarget": {"CapacityReservationIds": [RESERVATION]},
    }
    assert linux["AvailabilityZoneDistribution"] == {
        "CapacityDistributionStrategy": "reservations-then-balanced"
    }


def test_a_pool_uses_the_zones_that_offer_its_types(fleet):
    offers = fleet.client("ec2").describe_instance_type_offerings(
        LocationType="availability-zone", Filters=[{"Name": "instance-type", "Values": ["g4dn.2xlarge"]}]
    )
    zones = {offer["Location"] for offer in offers["InstanceTypeOfferings"]}
    assert set(fleet.groups()["windows-gpu"]["AvailabilityZones"]) == zones
    assert 1 < len(zones) < len(fleet.client("ec2").describe_availability_zones()["AvailabilityZones"])


def test_the_schedule_leaves_the_desired_size_alone(fleet):
    (action,) = fleet.client("autoscaling").describe_scheduled_actions()["ScheduledUpdateGroupActions"]
    assert (action["Recurrence"], action["TimeZone"]) == ("0 8 * * MON-FRI", "Europe/Berlin")
    assert (action["MinSize"], action["MaxSize"], action.get("DesiredCapacity")) == (2, 9, None)


def test_workers_are_closed_and_encrypted(fleet):
    linux, debian = fleet.template("linux-gpu"), fleet.template(f"{LONG}.a")
    assert linux["BlockDeviceMappings"] == [
        {
            "DeviceName": "/dev/sda1",
            "Ebs": {"Encrypted": True, "DeleteOnTermination": True, "VolumeSize": 123, "VolumeType": "gp3"},
        }
    ]
    assert debian["BlockDeviceMappings"][0]["DeviceName"] == "/dev/xvda"
    for template, hops in ((linux, 2), (debian, 1)):
        options = template["MetadataOptions"]
        assert (options["HttpTokens"], options["HttpPutResponseHopLimit"]) == ("required", hops)
    ec2 = fleet.client("ec2")
    (group,) = ec2.describe_security_groups(GroupIds=linux["SecurityGroupIds"])["SecurityGroups"]
    assert group["IpPermissions"] == []
    assert ec2.describe_nat_gateways()["NatGateways"] == []
    assert ec2.describe_images(ImageIds=[debian["ImageId"]])["Images"][0]["Architecture"] == "arm64"


def test_a_role_reaches_only_its_own_prefixes(fleet):
    iam, name = fleet.client("iam"), fleet.groups()["linux-gpu"]["AutoScalingGroupName"]
    assert all(len(role["RoleName"]) <= 64 for role in iam.list_roles()["Roles"])
    assert iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"] == []
    statements = iam.get_role_policy(RoleName=name, PolicyName="worker")["PolicyDocument"]["Statement"]
    bucket = f"arn:aws:s3:::{fleet.bucket()}"
    assert {arn for s in statements if "s3:" in str(s["Action"]) for arn in listed(s, "Resource")} == {
        f"{bucket}/bundles/{name}/*",
        f"{bucket}/runner/*",
        f"{bucket}/cache/fleet_*/.sccache_check",
        f"{bucket}/workers/${{aws:userid}}/*",
        f"{bucket}/inbox/${{aws:userid}}/*",
    }
    assert "ssmmessages:OpenDataChannel" in str(statements)
    assert "GetParameter" not in str(statements)


def test_the_state_bucket_is_versioned_encrypted_and_private(fleet):
    s3, bucket = fleet.client("s3"), fleet.bucket(state=True)
    assert s3.get_bucket_versioning(Bucket=bucket)["Status"] == "Enabled"
    assert s3.get_bucket_encryption(Bucket=bucket)["ServerSideEncryptionConfiguration"]["Rules"]
    assert all(s3.get_public_access_block(Bucket=bucket)["PublicAccessBlockConfiguration"].values())
    (state,) = fleet.objects(bucket).values()
    assert b"only-in-the-bundle" not in state
    rules = s3.get_bucket_lifecycle_configuration(Bucket=fleet.bucket())["Rules"]
    assert {rule["ID"]: rule["Expiration"]["Days"] for rule in rules} == {
        "cache": 30,
        "branch-cache": 14,
        "scratch": 7,
        "starts": 7,
        "workers": 30,
        "inbox": 14,
        "ended": 30,
        "runner": 60,
        "reconciler/events": 1,
    }


def test_tags_arrive_unchanged(fleet):
    group = fleet.groups()["linux-gpu"]
    ids = [instance["InstanceId"] for instance in group["Instances"]]
    instance = fleet.client("ec2").describe_instances(InstanceIds=ids)["Reservations"][0]["Instances"][0]
    expected = {"awkward": AWKWARD, "team": "ci", "fleet:name": "test", "fleet:pool": "linux-gpu"}
    assert expected.items() <= tags_of(group).items()
    assert expected.items() <= tags_of(instance).items()
    # IAM would refuse the awkward one.
    role = fleet.client("iam").get_role(RoleName=group["AutoScalingGroupName"])["Role"]
    assert tags_of(role) == {"team": "ci", "fleet:name": "test", "fleet:pool": "linux-gpu"}


@pytest.mark.parametrize("pool", ["linux-gpu", "windows-gpu"])
def test_user_data_is_a_small_stub_for_a_checksummed_bundle(fleet, pool):
    user_data = base64.b64decode(fleet.template(pool)["UserData"]).decode()
    name = fleet.groups()[pool]["AutoScalingGroupName"]
    ((key, archive),) = fleet.objects(fleet.bucket(), f"bundles/{name}/").items()
    assert len(user_data) < 16 * 1024
    assert hashlib.sha256(archive).hexdigest() in key
    assert key in user_data
    assert "only-in-the-bundle" not in user_data
    assert not re.search("@[A-Z_0-9]+@", user_data)
    if pool == "linux-gpu":
        with tarfile.open(fileobj=io.BytesIO(archive)) as bundle:
            settings = json.load(bundle.extractfile("settings.json"))
    else:
        settings = json.loads(zipfile.ZipFile(io.BytesIO(archive)).read("settings.json"))
        assert key in yaml.safe_load(user_data)["tasks"][0]["inputs"][0]["content"]
    assert settings["env"] == SPEC["defaults"]["env"]
    explained = fleet.json("explain", pool)["pools"][pool]
    assert (settings["cuda"]["version"], settings["driver"]["branch"]) == (
        explained["cuda"],
        explained["driver"],
    )


def test_status_and_logs_show_what_workers_report(fleet):
    group = fleet.groups()["windows-gpu"]
    failed, silent = sorted(instance["InstanceId"] for instance in group["Instances"])
    bucket, _, prefix = tags_of(group)["fleet:reports"].partition("/")
    report = {
        "state": "failed",
        "steps": [{"name": "msvc", "state": "done", "seconds": 612}],
        "error": {"step": "cuda", "lines": ["exit code 1603\x1b[2J"]},
    }
    s3 = fleet.client("s3")
    for worker in (failed, "i-00000000000000001"):
        s3.put_object(Bucket=bucket, Key=f"{prefix}:{worker}/status.json", Body=json.dumps(report))
        s3.put_object(Bucket=bucket, Key=f"{prefix}:{worker}/log.txt", Body="installing CUDA\r\n")

    pool = fleet.json("status")["pools"]["windows-gpu"]
    assert (pool["min"], pool["max"]) == (2, 2)
    assert [(w["id"], w["state"], w["stale"]) for w in pool["workers"]] == [
        (failed, "failed", False),
        (silent, "running", False),
    ]
    text = fleet.run("status").stdout
    assert "failed at cuda" in text
    assert "exit code 1603" in text
    assert "\x1b" not in text
    gone = fleet.run("logs", "i-00000000000000001", "--follow").stdout
    assert re.search(r"installing CUDA\n.*msvc +done +612 s", gone, re.DOTALL)
    assert "has reported nothing" in fleet.run("logs", silent, expect=1).stderr
    assert "has no worker i-typo" in fleet.run("logs", "i-typo", expect=1).stderr


def test_reordering_scaling_up_and_a_schedule_are_no_changes(fleet):
    groups, autoscaling = fleet.groups(), fleet.client("autoscaling")
    autoscaling.set_desired_capacity(
        AutoScalingGroupName=groups[f"{LONG}.a"]["AutoScalingGroupName"], DesiredCapacity=3
    )
    autoscaling.update_auto_scaling_group(
        AutoScalingGroupName=groups["linux-gpu"]["AutoScalingGroupName"], MinSize=2, MaxSize=9
    )
    fleet.write({**SPEC, "pools": dict(reversed(SPEC["pools"].items()))})
    plan = fleet.json("plan", "--check")
    assert (plan["pools"], plan["resources"]) == ({}, [])


def test_a_locked_state_names_its_holder_and_can_be_released(fleet):
    bucket = fleet.bucket(state=True)
    (key,) = fleet.objects(bucket)
    lock = {
        "ID": "3f2a1c9e",
        "Operation": "OperationTypeApply",
        "Who": "ci@runner-7",
        "Created": "2026-12-25T10:00:00Z",
    }
    fleet.client("s3").put_object(Bucket=bucket, Key=f"{key}.tflock", Body=json.dumps(lock))
    said = fleet.run("apply", "--yes", expect=1).stderr
    assert "locked by ci@runner-7, for apply since 2026-12-25 10:00:00 UTC" in said
    assert "fleet unlock 3f2a1c9e" in said
    fleet.run("unlock", "another", "--yes", expect=1)
    fleet.run("unlock", "3f2a1c9e", "--yes")
    assert list(fleet.objects(bucket)) == [key]


def test_a_security_group_opened_by_hand_is_drift_and_outdates_a_saved_plan(fleet):
    fleet.run("plan", "--out", "reviewed.plan")
    (group,) = fleet.template("linux-gpu")["SecurityGroupIds"]
    opening = {"GroupId": group, "IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "CidrIp": "0.0.0.0/0"}
    fleet.client("ec2").authorize_security_group_ingress(**opening)
    assert fleet.json("plan", "--check", expect=3)["drift"] == [
        {
            "address": "module.network.aws_security_group.workers",
            "what": ["ingress", "opened tcp 22-22 from 0.0.0.0/0"],
        }
    ]
    assert "is stale" in fleet.run("apply", "--plan", "reviewed.plan", "--yes", expect=1).stderr


def test_a_new_toolchain_shows_in_the_plan_and_leaves_workers_running_but_stale(fleet):
    before = fleet.groups()
    fleet.write(changed(linux_gpu={"cuda": "12.9.1", "size": {"min": 1, "max": 7}, "reservation": None}))
    report = fleet.json("apply", "--yes")
    assert list(report["pools"]) == ["linux-gpu"]
    assert [drift["address"] for drift in report["drift"]] == ["module.network.aws_security_group.workers"]
    assert report["pools"]["linux-gpu"]["changes"]["cuda"]["after"] == "12.9.1"

    after = fleet.groups()
    assert (after["linux-gpu"]["MinSize"], after["linux-gpu"]["MaxSize"]) == (1, 7)
    for setting in ("CapacityReservationSpecification", "AvailabilityZoneDistribution"):
        assert after["linux-gpu"][setting] == after["windows-gpu"][setting]
    kept, started = (
        [i["InstanceId"] for i in groups["linux-gpu"]["Instances"]] for groups in (after, before)
    )
    assert kept == started
    assert after[f"{LONG}.a"]["DesiredCapacity"] == 3
    pools = fleet.json("status")["pools"]
    assert {worker["stale"] for worker in pools["linux-gpu"]["workers"]} == {True}
    assert {worker["stale"] for worker in pools["windows-gpu"]["workers"]} == {False}


def test_removing_a_pool_touches_only_it_and_needs_consent(fleet):
    spec = yaml.safe_load(fleet.file.read_text())
    del spec["pools"]["windows-gpu"]
    fleet.write(spec)
    refused = fleet.run("apply", "--yes", expect=1)
    assert "--allow-destroy" in refused.stderr
    assert "ends 2 live workers" in refused.stdout
    assert "windows-gpu" in fleet.groups()

    report = fleet.json("apply", "--yes", "--allow-destroy")
    assert {name: pool["action"] for name, pool in report["pools"].items()} == {"windows-gpu": "remove"}
    assert report["drift"] == []
    assert all(change["address"].startswith('module.pool["windows-gpu"]') for change in report["resources"])
    assert fleet.groups().keys() == spec["pools"].keys()


def test_destroy_asks_and_leaves_nothing_even_if_a_pool_is_now_invalid(fleet):
    fleet.write(changed(linux_gpu={"instance": "p2.xlarge"}))
    assert "pass --yes" in fleet.run("destroy", expect=1).stderr
    assert fleet.groups()
    fleet.run("destroy", "--yes")

    ec2 = fleet.client("ec2")
    running = ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
    assert running["Reservations"] == []
    assert ec2.describe_launch_templates()["LaunchTemplates"] == []
    assert [vpc for vpc in ec2.describe_vpcs()["Vpcs"] if not vpc["IsDefault"]] == []
    assert fleet.client("iam").list_roles()["Roles"] == []
    assert [b["Name"] for b in fleet.client("s3").list_buckets()["Buckets"]] == [fleet.bucket(state=True)]
    assert "nothing to destroy" in fleet.run("destroy").stderr
