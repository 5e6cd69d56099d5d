"""The fleet's own Jenkins from an empty account to its end, with real Terraform. The tests run in this order."""

import base64
import json

import pytest
import yaml

from provisioner.aws.account import connect
from provisioner.ops.ci_operations import ci_operations
from provisioner.terraform.importable import import_ids
from provisioner.terraform.state import StateStore
from tests.ci.jenkins.specs import POOLS, jenkins_spec, resolved
from tests.support import tags_of

pytestmark = pytest.mark.slow

SECRET = "the-private-half-of-the-key"
SETTINGS = "bundles/jenkins/settings.json"
LINUX = {"linux": POOLS["linux"]}


@pytest.fixture(scope="module")
def fleet(shared_project):
    shared_project.env = {"FLEET_SANDBOX": "1"}
    shared_project.write(jenkins_spec(LINUX, controller=True, allow_from="10.1.0.0/16"))
    return shared_project


def controller(fleet):
    found = fleet.client("ec2").describe_instances(
        Filters=[{"Name": "tag:fleet:role", "Values": ["jenkins"]}]
    )
    (reservation,) = found["Reservations"]
    return reservation["Instances"][0]


def home_of(fleet):
    disks = {each["DeviceName"]: each["Ebs"] for each in controller(fleet)["BlockDeviceMappings"]}
    return disks["/dev/sdf"]["VolumeId"]


def test_it_is_applied_and_only_it_can_read_the_key(fleet):
    fleet.client("ssm").put_parameter(Name="/fleet/test/jenkins-key", Type="SecureString", Value=SECRET)
    fleet.run("apply", "--yes")
    instance = controller(fleet)["InstanceId"]
    given = fleet.client("ec2").describe_instance_attribute(InstanceId=instance, Attribute="userData")
    user_data = base64.b64decode(given["UserData"]["Value"])
    # The pools are not in it, so neither their number nor a change to them matters to it.
    assert len(user_data) < 16 * 1024
    assert b"linux" not in user_data
    assert yaml.safe_load(user_data)["runcmd"] == [["bash", "/opt/fleet/install.sh"]]
    stored = fleet.objects(fleet.bucket(state=True)) | fleet.objects(fleet.bucket())
    assert not any(SECRET.encode() in data for data in [user_data, *stored.values()])
    iam = fleet.client("iam")
    readers = {
        (role, statement["Resource"])
        for role in (each["RoleName"] for each in iam.list_roles()["Roles"])
        for name in iam.list_role_policies(RoleName=role)["PolicyNames"]
        for statement in iam.get_role_policy(RoleName=role, PolicyName=name)["PolicyDocument"]["Statement"]
        if "ssm:GetParameter" in statement["Action"]
    }
    key = "arn:aws:ssm:us-east-1:123456789012:parameter/fleet/test/jenkins-key"
    assert readers == {(tags_of(controller(fleet))["Name"], key)}


def test_nothing_reaches_it_and_it_reaches_the_workers(fleet):
    groups = {g["GroupId"]: g for g in fleet.client("ec2").describe_security_groups()["SecurityGroups"]}
    (own,) = (each["GroupId"] for each in controller(fleet)["SecurityGroups"])
    assert groups[own]["IpPermissions"] == []
    (workers,) = fleet.template("linux")["SecurityGroupIds"]
    assert {
        (rule["FromPort"], rule["ToPort"], source.get("GroupId") or source["CidrIp"])
        for rule in groups[workers]["IpPermissions"]
        for source in rule["UserIdGroupPairs"] + rule["IpRanges"]
    } == {(22, 22, own), (22, 22, "10.1.0.0/16")}


def test_it_is_neither_a_worker_nor_a_host(fleet):
    assert not {"fleet:pool", "fleet:purpose", "fleet:expires"} & tags_of(controller(fleet)).keys()
    assert fleet.json("hosts") == {"hosts": []}


def test_after_a_cut_short_apply_its_resources_would_be_found(fleet):
    spec = resolved(LINUX, controller=True).spec
    account = connect(spec, fleet.sandbox.url)
    found = import_ids(account, spec, ["linux"]) | dict(ci_operations(account, spec).import_ids())
    assert found["module.jenkins[0].aws_instance.this"] == controller(fleet)["InstanceId"]
    assert found["module.jenkins[0].aws_ebs_volume.home"] == home_of(fleet)
    assert found['module.pool["linux"].aws_autoscaling_group.this'].startswith("fleet_")
    assert found.keys() <= StateStore(spec, account).applied().addresses


def test_what_the_plugin_does_with_the_printed_configuration_leaves_the_plan_empty(fleet):
    printed = fleet.run("jenkins", "config")
    assert printed.stderr == ""
    clouds = yaml.safe_load(printed.stdout)["jenkins"]["clouds"]
    managed = yaml.safe_load(json.loads(fleet.objects(fleet.bucket())[SETTINGS])["configuration"])
    assert managed["jenkins"]["clouds"] == clouds
    cloud = clouds[0]["eC2Fleet"]
    assert fleet.groups()["linux"]["NewInstancesProtectedFromScaleIn"]
    # The plugin's AutoScalingGroupFleet.modify and EC2Api.tagInstances.
    fleet.client("autoscaling").update_auto_scaling_group(
        AutoScalingGroupName=cloud["fleet"],
        MinSize=cloud["minSize"],
        MaxSize=cloud["maxSize"],
        DesiredCapacity=3,
        NewInstancesProtectedFromScaleIn=True,
    )
    workers = [each["InstanceId"] for each in fleet.groups()["linux"]["Instances"]]
    assert len(workers) == 3
    tag = {"Key": "ec2-fleet-plugin:cloud-name", "Value": cloud["name"]}
    fleet.client("ec2").create_tags(Resources=workers, Tags=[tag])
    assert "No changes" in fleet.run("plan", "--check").stdout


def test_destroy_leaves_a_snapshot_of_its_home(fleet):
    ec2 = fleet.client("ec2")
    home = home_of(fleet)
    fleet.run("destroy", "--yes")
    assert controller(fleet)["State"]["Name"] == "terminated"
    assert home not in [volume["VolumeId"] for volume in ec2.describe_volumes()["Volumes"]]
    (snapshot,) = ec2.describe_snapshots(Filters=[{"Name": "volume-id", "Values": [home]}])["Snapshots"]
    assert tags_of(snapshot)["fleet:name"] == "test"
