import json

import pytest
import yaml

from provisioner.ci.jenkins.config import as_yaml, clouds
from provisioner.ci.jenkins.system import controller_variable
from provisioner.render.root import VARIABLES_FILE, render
from tests.ci.jenkins import plugins
from tests.ci.jenkins.specs import POOLS, jenkins_spec, resolved
from tests.support import check_spec, spec_of


def printed(fleet):
    """As Jenkins reads them."""
    return [each["eC2Fleet"] for each in yaml.safe_load(as_yaml({"": clouds(fleet)}))[""]]


def test_each_cloud_fits_the_constructors():
    linux, windows = printed(resolved(credentials_id="ci-key"))
    assert plugins.mismatches(linux, plugins.CLOUD) == plugins.mismatches(windows, plugins.CLOUD) == []
    assert plugins.mismatches({"minSize": "1", "size": 1}, plugins.CLOUD) == [
        ".minSize is no int",
        ".size is unknown",
    ]
    assert (linux["labelString"], linux["minSize"], linux["maxSize"]) == ("linux gpu", 1, 4)
    ssh = [cloud["computerConnector"]["sshConnector"] for cloud in (linux, windows)]
    assert [(each["port"], each["credentialsId"]) for each in ssh] == [(22, "ci-key")] * 2
    assert [each["javaPath"] for each in ssh] == [
        "/opt/fleet/java/bin/java",
        r"C:\fleet\java\Library\bin\java.exe",
    ]
    assert (linux["fsRoot"], windows["fsRoot"]) == ("/home/fleet/jenkins", r"C:\w")


@pytest.mark.parametrize("name", ["1e3", "1E3", "1.5e3", "1e-3", "1_0e3", "08", "1.10", "0x1f", "no"])
def test_a_name_that_snakeyaml_would_convert_is_quoted(name):
    fleet = resolved({name: POOLS["windows"]}, credentials_id=name)
    text = as_yaml({"clouds": clouds(fleet)})
    assert f"labelString: '{name}'\n" in text
    assert f"credentialsId: '{name}'\n" in text


def test_other_values_stay_unquoted_so_that_no_controller_is_replaced():
    assert as_yaml({"a": "1e3-gpu", "b": 1000, "c": "8x"}) == "a: 1e3-gpu\nb: 1000\nc: 8x\n"


def test_clouds_name_the_groups_and_wait_as_long_as_the_reconciler():
    fleet = resolved()
    pools = json.loads(render(fleet)[VARIABLES_FILE])["pools"]
    for cloud, pool in zip(printed(fleet), pools.values(), strict=True):
        assert cloud["fleet"] == pool["resource_name"]
        assert not cloud["fleet"].startswith(plugins.NOT_GROUPS)
        assert cloud["initOnlineTimeoutSec"] == pool["boot_minutes"] * 60
        # At 0 the plugin never ends a node; from 12, Jenkins's reconnecting keeps a lost one alive.
        assert 0 < cloud["idleMinutes"] < 12
        assert cloud["disableTaskResubmit"]
    assert pools["windows"]["boot_minutes"] > pools["linux"]["boot_minutes"]


def test_capacity_fields_become_the_plugins_own_settings():
    fields = {"size": {"max": 4, "spare": 2}, "max_jobs": 10, "idle_timeout": "200s", "warm": 1}
    (cloud,) = printed(resolved({"a": POOLS["linux"] | fields}))
    assert plugins.mismatches(cloud, plugins.CLOUD) == []
    assert (cloud["minSpareSize"], cloud["maxTotalUses"], cloud["idleMinutes"]) == (2, "10", 4)
    assert not {"minSpareSize", "maxTotalUses"} & printed(resolved())[0].keys()


@pytest.mark.parametrize("minutes", [3, 6, 7, 10])
def test_no_attempt_to_connect_lasts_so_long_that_a_booting_worker_counts_as_idle(minutes):
    (cloud,) = printed(resolved({"a": POOLS["linux"] | {"idle_timeout": f"{minutes}m"}}))
    ssh = cloud["computerConnector"]["sshConnector"]
    attempt = ssh["launchTimeoutSeconds"] + ssh["maxNumRetries"] * (
        ssh["retryWaitTime"] + ssh["launchTimeoutSeconds"]
    )
    assert attempt + cloud["initOnlineCheckIntervalSec"] < minutes * 60


def test_a_baked_pools_launch_counts_as_capacity_for_less_time():
    settings = json.loads(controller_variable(resolved(controller=True), {"linux"})["settings"])
    found = yaml.safe_load(settings["configuration"])["jenkins"]["clouds"]
    assert [each["eC2Fleet"]["initOnlineTimeoutSec"] // 60 for each in found] == [15, 180]


def test_the_managed_controller_runs_the_releases_that_were_read_and_requires_a_login():
    settings = json.loads(controller_variable(resolved(controller=True))["settings"])
    versions = dict(each.split(":") for each in settings["plugins"])
    for plugin, commit in plugins.COMMITS.items():
        assert versions[plugin].replace("_", "").endswith(f".v{commit}")
    jenkins = yaml.safe_load(settings["configuration"])["jenkins"]
    assert jenkins["securityRealm"]["local"]["allowsSignup"] is False
    assert jenkins["authorizationStrategy"]["loggedInUsersCanDoAnything"]["allowAnonymousRead"] is False
    assert jenkins["numExecutors"] == 0


def test_hundreds_of_pools_change_only_the_controllers_settings():
    many = resolved({f"pool-{n}": POOLS["linux"] for n in range(300)}, controller=True)
    before, after = controller_variable(resolved(controller=True)), controller_variable(many)
    assert [key for key in before if before[key] != after[key]] == ["settings"]
    configuration = json.loads(after["settings"])["configuration"]
    assert configuration.count("eC2Fleet") == 300
    # Configuration-as-Code reads 3 MiB and 50 aliases at most.
    assert len(configuration) < 3 * 2**20
    assert "*id" not in configuration


@pytest.mark.parametrize(
    ("jenkins", "private"),
    [
        ({}, True),
        ({"allow_from": "sg-0123456789abcdef0"}, True),
        ({"allow_from": ["172.31.0.0/16", "203.0.113.7"]}, True),
        ({"allow_from": "203.0.113.7"}, False),
        ({"allow_from": "198.0.0.0/9"}, False),
        ({"allow_from": "203.0.113.7", "controller": True}, True),
    ],
)
def test_workers_are_reached_at_the_address_that_the_controller_can_use(jenkins, private):
    assert printed(resolved(**jenkins))[0]["privateIpUsed"] is private


def test_users_text_stays_text():
    (cloud,) = printed(resolved({"1.10": POOLS["windows"]}, credentials_id="true"))
    assert cloud["labelString"] == "1.10"
    assert cloud["computerConnector"]["sshConnector"]["credentialsId"] == "true"
    text = "a${readFile:x}"
    refused = [
        jenkins_spec(credentials_id=text),
        jenkins_spec(top={"name": text}),
        jenkins_spec({text: POOLS["linux"]}),
        jenkins_spec({"linux": {**POOLS["linux"], "labels": [text]}}),
    ]
    assert [check_spec(spec).fleet for spec in refused] == [None] * 4
    free = resolved({"linux": {**POOLS["linux"], "env": {"A": text}}}, {"tags": {"a": text}}, controller=True)
    assert text not in controller_variable(free)["settings"]


def test_the_policy_allows_the_plugins_calls_and_changes_only_this_fleet(project):
    project.write(jenkins_spec())
    statements = json.loads(project.run("jenkins", "config", "--policy").stdout)["Statement"]
    fleets = {
        action: each["Condition"]["StringEquals"].get("aws:ResourceTag/fleet:name")
        for each in statements
        for action in each["Action"]
    }
    assert fleets == {
        "autoscaling:DescribeAutoScalingGroups": None,
        "ec2:DescribeInstances": None,
        "autoscaling:UpdateAutoScalingGroup": "test",
        "autoscaling:TerminateInstanceInAutoScalingGroup": "test",
        "ec2:CreateTags": "test",
    }


def test_a_spec_without_jenkins_is_refused(project):
    project.write(spec_of({"windows": POOLS["windows"]}))
    assert "does not use Jenkins" in project.run("jenkins", "config", "--sandbox", expect=1).stderr


@pytest.mark.parametrize(
    ("spec", "rules"),
    [
        (jenkins_spec(controller=True), []),
        (jenkins_spec(), ["jenkins-unreachable"]),
        (jenkins_spec(allow_from="0.0.0.0/0"), ["jenkins-open"]),
        (
            jenkins_spec(
                {"a": {**POOLS["linux"], "schedule": [{"cron": "0 8 * * *", "min": 2}]}}, controller=True
            ),
            ["jenkins-schedule"],
        ),
    ],
)
def test_problems(spec, rules):
    assert [each.rule for each in check_spec(spec).diagnostics] == rules
