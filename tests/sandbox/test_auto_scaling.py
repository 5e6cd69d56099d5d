"""The habits of Auto Scaling that the sandbox adds to moto."""

import time

import boto3
import pytest
from botocore.exceptions import ClientError

from provisioner.sandbox import process

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandbox")
    sandbox, _ = process.ensure(folder, None)
    session = boto3.Session("x", "x", region_name="us-east-1")
    yield [session.client(service, endpoint_url=sandbox.url) for service in ("autoscaling", "ec2")]
    process.stop(folder)


class Group:
    def __init__(self, clients, name, on_demand=100, most=4):
        (self.api, self.ec2), self.name = clients, name
        self.subnets = [each["SubnetId"] for each in self.ec2.describe_subnets()["Subnets"][:2]]
        image = self.ec2.describe_images()["Images"][0]["ImageId"]
        self.ec2.create_launch_template(
            LaunchTemplateName=name, LaunchTemplateData={"ImageId": image, "InstanceType": "c5.large"}
        )
        self.create_auto_scaling_group(
            MinSize=0,
            MaxSize=most,
            VPCZoneIdentifier=",".join(self.subnets),
            NewInstancesProtectedFromScaleIn=True,
            MixedInstancesPolicy={
                "LaunchTemplate": {
                    "LaunchTemplateSpecification": {"LaunchTemplateName": name},
                    "Overrides": [{"InstanceType": "c5.large"}],
                },
                "InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": on_demand},
            },
        )

    def __getattr__(self, call):
        return lambda **given: getattr(self.api, call)(AutoScalingGroupName=self.name, **given)

    def described(self):
        return self.api.describe_auto_scaling_groups(AutoScalingGroupNames=[self.name])["AutoScalingGroups"][
            0
        ]

    def members(self):
        return {each["InstanceId"]: each["LifecycleState"] for each in self.described()["Instances"]}

    def warm(self):
        return {each["InstanceId"]: each["LifecycleState"] for each in self.describe_warm_pool()["Instances"]}

    def instance(self, id):
        return self.ec2.describe_instances(InstanceIds=[id])["Reservations"][0]["Instances"][0]

    def keep_warm(self, count, heartbeat=7200):
        self.put_lifecycle_hook(
            LifecycleHookName="boot",
            LifecycleTransition="autoscaling:EC2_INSTANCE_LAUNCHING",
            HeartbeatTimeout=heartbeat,
            DefaultResult="CONTINUE",
        )
        self.put_warm_pool(MinSize=count, MaxGroupPreparedCapacity=0, PoolState="Stopped")

    def complete(self, id, result="CONTINUE"):
        self.complete_lifecycle_action(LifecycleHookName="boot", InstanceId=id, LifecycleActionResult=result)


@pytest.fixture
def group(clients, request):
    return lambda **settings: Group(clients, request.node.name[:60], **settings)


def test_a_direct_launch_raises_the_size_once(group):
    pool = group(on_demand=0)
    request = {"RequestedCapacity": 2, "SubnetIds": pool.subnets[1:], "ClientToken": "once"}
    (launched,) = pool.launch_instances(**request)["Instances"]
    assert pool.launch_instances(**request)["Instances"] == [launched]
    assert (pool.described()["DesiredCapacity"], [*pool.members()]) == (2, launched["InstanceIds"])
    instance = pool.instance(launched["InstanceIds"][0])
    assert (instance["SubnetId"], instance["InstanceLifecycle"]) == (pool.subnets[1], "spot")
    with pytest.raises(ClientError, match="IdempotentParameterMismatch"):
        pool.launch_instances(**request | {"RequestedCapacity": 1})


def test_direct_launches_that_aws_refuses(group):
    pool = group()

    def refused(why, **request):
        with pytest.raises(ClientError, match=why):
            pool.launch_instances(**{"RequestedCapacity": 1, "SubnetIds": pool.subnets[:1]} | request)

    refused("needs a zone or a subnet", SubnetIds=[])
    refused("one subnet", SubnetIds=pool.subnets)
    refused("not one of the group's", SubnetIds=["subnet-12345678"])
    refused("between 1 and 100", RequestedCapacity=101)
    refused("max size", RequestedCapacity=5)
    pool.suspend_processes(ScalingProcesses=["Launch"])
    assert pool.described()["SuspendedProcesses"][0]["SuspensionReason"].startswith("User suspended")
    refused("suspended")
    pool.keep_warm(1)
    refused("UnsupportedOperation")
    assert (pool.described()["DesiredCapacity"], pool.members(), pool.warm()) == (0, {}, {})
    pool.resume_processes()
    assert len(pool.warm()) == 1


def test_a_share_is_kept_and_rules_out_direct_launches_and_warm_pools(group):
    pool = group(on_demand=30)
    pool.update_auto_scaling_group(DesiredCapacity=3)
    assert [pool.instance(id).get("InstanceLifecycle") for id in pool.members()] == [None, "spot", "spot"]
    distribution = pool.described()["MixedInstancesPolicy"]["InstancesDistribution"]
    assert distribution["OnDemandPercentageAboveBaseCapacity"] == 30
    with pytest.raises(ClientError, match="UnsupportedOperation"):
        pool.launch_instances(RequestedCapacity=1, SubnetIds=pool.subnets[:1])
    with pytest.raises(ClientError, match="Spot"):
        pool.keep_warm(1)


def test_a_warm_instance_waits_stops_wakes_and_is_replaced(group):
    pool = group()
    pool.keep_warm(1)
    ((first, state),) = pool.warm().items()
    assert (state, pool.members(), pool.described()["WarmPoolSize"]) == ("Warmed:Pending:Wait", {}, 1)
    assert pool.described()["WarmPoolConfiguration"] == {
        "MaxGroupPreparedCapacity": 0,
        "MinSize": 1,
        "PoolState": "Stopped",
    }
    pool.record_lifecycle_action_heartbeat(LifecycleHookName="boot", InstanceId=first)
    pool.complete(first)
    stopped = pool.instance(first)
    assert (pool.warm(), stopped["State"]["Name"]) == ({first: "Warmed:Stopped"}, "stopped")
    with pytest.raises(ClientError, match="No active Lifecycle Action"):
        pool.complete(first)
    with pytest.raises(ClientError, match="warm pool"):
        pool.api.terminate_instance_in_auto_scaling_group(
            InstanceId=first, ShouldDecrementDesiredCapacity=False
        )

    time.sleep(1)  # LaunchTime has whole seconds
    pool.set_desired_capacity(DesiredCapacity=2)
    assert first in pool.members()
    assert list(pool.members().values()) == ["Pending:Wait"] * 2
    assert pool.instance(first)["LaunchTime"] > stopped["LaunchTime"]
    assert pool.instance(first)["State"]["Name"] == "running"
    pool.complete(first)
    assert pool.members()[first] == "InService"

    (second,) = pool.warm()
    pool.ec2.terminate_instances(InstanceIds=[second])
    assert pool.warm() == {second: "Warmed:Pending:Wait"}
    pool.complete(second, "ABANDON")
    (third,) = pool.warm()
    pool.complete(third, "ABANDON")
    (fourth,) = pool.warm()
    assert len({second, third, fourth, *pool.members()}) == 5
    pool.delete_warm_pool(ForceDelete=True)
    assert "WarmPoolConfiguration" not in pool.described()
    assert {pool.instance(id)["State"]["Name"] for id in (second, third, fourth)} == {"terminated"}

    (waiting,) = pool.members().keys() - {first}
    pool.delete_lifecycle_hook(LifecycleHookName="boot")
    assert waiting not in pool.members()
    assert list(pool.members().values()) == ["InService"] * 2


def test_a_hook_runs_out_and_deleting_the_group_ends_its_warm_instances(group):
    pool = group()
    pool.keep_warm(2, heartbeat=1)
    time.sleep(1.1)
    warm = pool.warm()
    assert list(warm.values()) == ["Warmed:Stopped"] * 2
    pool.delete_auto_scaling_group(ForceDelete=True)
    assert {pool.instance(id)["State"]["Name"] for id in warm} == {"terminated"}
