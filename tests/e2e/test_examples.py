"""The real projects' fleets in examples/, with the images and networks that only those projects have."""

import json
import shutil
from collections import Counter

import pytest
import yaml

from provisioner.aws.account import Account
from provisioner.contract import tags
from provisioner.terraform.before_apply import all_groups, evacuate, release_held_workers, resume_launches
from provisioner.terraform.importable import import_ids
from provisioner.workers.inventory import groups as groups_of
from provisioner.workers.inventory import instances
from tests.support import REPOSITORY, check_text, tags_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["xgboost", "tvm", "pytorch", "vllm"])
def test_it_applies_and_then_plans_empty(project, name):
    text = (REPOSITORY / f"examples/{name}.yaml").read_text()
    project.env = {"FLEET_SANDBOX": "1"}
    project.write(text)
    for script in REPOSITORY.glob(f"examples/{name}-hook.*"):
        shutil.copy(script, project.folder)
    project.run("apply", "--yes")
    assert "No changes" in project.run("plan", "--check").stdout
    pools = json.loads(project.run("status", "--format", "json").stdout)["pools"]
    assert pools.keys() == yaml.safe_load(text)["pools"].keys()
    assert len({pool["role"] for pool in pools.values()}) == len(pools)
    if name == "tvm":
        assert Counter(map(on_demand_percent, project.groups("us-west-2").values())) == {100: 5, 30: 4}
    if name == "pytorch":
        check_capacity(project)
        check_adoption_and_evacuation(project)


def on_demand_percent(group):
    return group["MixedInstancesPolicy"]["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"]


def check_capacity(project):
    autoscaling = project.client("autoscaling")
    groups = autoscaling.describe_auto_scaling_groups()["AutoScalingGroups"]
    (fallback,) = (each for each in groups if tags.FALLBACK_FOR in tags_of(each))
    (own,) = (each for each in groups if each["AutoScalingGroupName"] == tags_of(fallback)[tags.FALLBACK_FOR])
    assert (on_demand_percent(own), on_demand_percent(fallback)) == (0, 100)
    assert tags.REPORTS not in tags_of(fallback)
    assert (tags_of(own)[tags.IDLE_SECONDS], tags_of(own)[tags.JOB_SECONDS]) == ("300", "43200")
    for key in ("MaxSize", "VPCZoneIdentifier", "NewInstancesProtectedFromScaleIn"):
        assert fallback[key] == own[key]
    assert fallback["MixedInstancesPolicy"]["LaunchTemplate"] == own["MixedInstancesPolicy"]["LaunchTemplate"]

    (warm,) = (each for each in groups if "WarmPoolConfiguration" in each)
    which = {"AutoScalingGroupName": warm["AutoScalingGroupName"]}
    (hook,) = autoscaling.describe_lifecycle_hooks(**which)["LifecycleHooks"]
    assert (hook["LifecycleHookName"], hook["DefaultResult"]) == ("fleet-boot", "CONTINUE")
    members = autoscaling.describe_warm_pool(**which)["Instances"]
    assert [each["LifecycleState"] for each in members] == ["Warmed:Pending:Wait"] * 2
    (found,) = project.client("ec2").describe_instances(InstanceIds=[members[0]["InstanceId"]])[
        "Reservations"
    ]
    assert tags_of(found["Instances"][0])[tags.LABELS] == tags_of(warm)[tags.LABELS]


def check_adoption_and_evacuation(project):
    spec, account = check_text(project.file.read_text()).fleet.spec, Account("us-east-1", project.sandbox.url)
    pools = groups_of(account.autoscaling, spec.name)
    (preferring,), (warm,) = ([g for g in pools.values() if getattr(g, key)] for key in ("fallback", "warm"))
    assert preferring.fallback.name in import_ids(account, spec, pools).values()

    for group in (preferring.fallback, warm):
        account.autoscaling.set_desired_capacity(AutoScalingGroupName=group.name, DesiredCapacity=1)
    warm = groups_of(account.autoscaling, spec.name)[warm.tags[tags.POOL]]
    release_held_workers(account, warm)
    account.autoscaling.delete_lifecycle_hook(AutoScalingGroupName=warm.name, LifecycleHookName="fleet-boot")
    assert groups_of(account.autoscaling, spec.name)[warm.tags[tags.POOL]].instances == warm.held_by_hook

    names = [group.name for group in all_groups(account, spec)]
    assert len(instances(account.ec2, spec.name)) == 4
    evacuate(account, spec, names, may_end_workers=True)
    assert instances(account.ec2, spec.name) == {}
    resume_launches(account, spec, names)
    assert len(instances(account.ec2, spec.name)) == 4
