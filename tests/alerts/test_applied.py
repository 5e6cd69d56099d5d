"""One apply with `alerts`. Each alarm's condition is caused, and judged by the alarm as Terraform has made it.

The emulator keeps metrics and alarms and evaluates none, so `is_breached` reads the metric that an alarm names,
with the alarm's own statistic, comparison and threshold. The tests run in this order.
"""

import json
import operator
import re
import time
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

import pytest
import yaml
from typer.main import get_command

from provisioner import names
from provisioner.aws.account import Account
from provisioner.cli.main import app
from provisioner.contract import keys
from provisioner.cost import estimate as prices
from provisioner.ops.doctor.alerts import email_checks, topic_check
from provisioner.spec.load import load
from provisioner.terraform.importable import import_ids
from provisioner.workers import inventory
from tests.permissions.evaluator import assert_access
from tests.reconciler.actions import TOKEN, Actions
from tests.reconciler.bare import report
from tests.reconciler.deployed import Deployed
from tests.support import assert_fits_80_columns, serving, spec_of

pytestmark = pytest.mark.slow

COMPARISONS = {
    "GreaterThanOrEqualToThreshold": operator.ge,
    "GreaterThanThreshold": operator.gt,
    "LessThanThreshold": operator.lt,
}
FLEET_ALARMS = (
    "job-waiting",
    "job-unmatched",
    "credential-refused",
    "reconciler-failing",
    "reconciler-silent",
    "spend",
)
POOLS = {
    "cpu": {"os": "debian-12", "instance": "c5.large", "size": {"max": 0}},
    "big": {"os": "debian-12", "instance": "c5.24xlarge", "size": 3},
}


@pytest.fixture(scope="module")
def fleet(shared_project, tmp_path_factory):
    fleet, actions = shared_project, Actions("acme/torch")
    with serving(actions.app) as url:
        github = {"repos": "acme/torch", "token_parameter": "/ci/token", "api_url": url}
        alerts = {
            "email": ["ci@example.com", "ops@example.com"],
            "topic": "pager",
            "spend": 3000,
            "wait": "20m",
        }
        fleet.write(spec_of(POOLS, ci={"github": github}, alerts=alerts))
        fleet.pager = fleet.client("sns").create_topic(Name="pager")["TopicArn"]
        fleet.client("ssm").put_parameter(Name="/ci/token", Value=TOKEN, Type="SecureString")
        fleet.began = datetime.now(UTC).replace(microsecond=0)
        fleet.applied = fleet.run("apply", "--sandbox", "--yes")
        fleet.spec, fleet.actions = load(fleet.file).spec, actions
        fleet.name, fleet.function = (
            names.fleet_resource(fleet.spec),
            Deployed(fleet, tmp_path_factory.mktemp("zip")),
        )
        yield fleet
    assert actions.mismatches == []


def alarms(fleet):
    listed = fleet.client("cloudwatch").describe_alarms()["MetricAlarms"]
    # Each pool has one of these, with or without `alerts`.
    listed = [each for each in listed if not each["AlarmName"].endswith("-unattended")]
    return {each["AlarmName"].removeprefix(f"{fleet.name}-"): each for each in listed}


def is_breached(fleet, alarm, since):
    found = fleet.client("cloudwatch").get_metric_statistics(
        **{key: alarm[key] for key in ("Namespace", "MetricName", "Dimensions", "Period")},
        Statistics=[alarm["Statistic"]],
        StartTime=since,
        EndTime=since + timedelta(seconds=alarm["Period"]),
    )["Datapoints"]
    if not found:
        return alarm["TreatMissingData"] == "breaching"
    return COMPARISONS[alarm["ComparisonOperator"]](found[0][alarm["Statistic"]], alarm["Threshold"])


def breached(fleet, since):
    return {name for name, alarm in alarms(fleet).items() if is_breached(fleet, alarm, since)}


def breached_by_a_pass(fleet, *, fails=False):
    """The deployed zip makes the pass. The emulator keeps whole seconds, so the pass gets a second of its own."""
    since = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
    time.sleep(max(0, since.timestamp() - time.time()))
    with pytest.raises(AssertionError, match="Traceback") if fails else nullcontext():
        fleet.function.invoke({})
    return breached(fleet, since)


def queue(fleet, *labels, minutes_ago):
    id = fleet.actions.queue("self-hosted", *labels)
    fleet.actions.jobs[id]["created_at"] = f"{datetime.now(UTC) - timedelta(minutes=minutes_ago):%FT%TZ}"
    return id


def cancel_jobs(fleet):
    for job in fleet.actions.jobs.values():
        job.update(status="completed", conclusion="cancelled")


def test_every_alarm_points_at_both_topics_and_names_a_real_command(fleet):
    found, sns = alarms(fleet), fleet.client("sns")
    assert found.keys() == {*FLEET_ALARMS, "pool-stopped-cpu", "pool-stopped-big"}
    own = fleet.pager.replace("pager", f"{fleet.name}-alerts")
    (statement,) = json.loads(sns.get_topic_attributes(TopicArn=own)["Attributes"]["Policy"])["Statement"]
    assert (statement["Principal"], statement["Resource"]) == ({"Service": "cloudwatch.amazonaws.com"}, own)
    commands = set()
    for alarm in found.values():
        assert ({*alarm["AlarmActions"]}, alarm["ActionsEnabled"]) == ({own, fleet.pager}, True)
        assert fnmatchcase(alarm["AlarmArn"], statement["Condition"]["ArnLike"]["aws:SourceArn"])
        # The fleet's and the pool's name can each be 128 characters long.
        assert len(alarm["AlarmDescription"]) + 3 * 128 <= 1024
        named = re.findall(r"`fleet ([^`]+)`", alarm["AlarmDescription"])
        assert named
        commands |= {tuple(command.split()) for command in named}
    for command, *arguments in commands:
        options = {option for each in get_command(app).commands[command].params for option in each.opts}
        assert {each for each in arguments if each.startswith("--")} <= options
    subscribed = sns.list_subscriptions_by_topic(TopicArn=own)["Subscriptions"]
    assert {(each["Protocol"], each["Endpoint"]) for each in subscribed} == {
        ("email", address) for address in fleet.spec.alerts.email
    }
    assert "gets no alarm until" in fleet.applied.stdout + fleet.applied.stderr
    checks = [*email_checks(sns, own, fleet.spec.alerts.email), topic_check(sns, own)]
    assert [check.status for check in checks[:2]] == ["ok", "ok"]
    assert checks[2].status != "error"


def test_a_reconciler_that_makes_no_pass_is_silent_but_not_at_once_and_a_good_pass_raises_nothing(fleet):
    assert breached(fleet, fleet.began) == set()
    assert breached(fleet, fleet.began + timedelta(minutes=10)) == {"reconciler-silent"}
    queue(fleet, "cpu", minutes_ago=15)
    queue(fleet, "tpu", minutes_ago=1)
    assert breached_by_a_pass(fleet) == set()


def test_a_job_that_waits_too_long(fleet):
    queue(fleet, "cpu", minutes_ago=21)
    assert breached_by_a_pass(fleet) == {"job-waiting"}
    cancel_jobs(fleet)


def test_a_job_that_matches_no_pool(fleet):
    queue(fleet, "tpu", minutes_ago=30)
    assert breached_by_a_pass(fleet) == {"job-unmatched"}
    cancel_jobs(fleet)


def test_a_token_that_is_refused(fleet):
    fleet.actions.tokens.clear()
    assert breached_by_a_pass(fleet, fails=True) == {"credential-refused", "reconciler-failing"}
    fleet.actions.tokens.add(TOKEN)


def test_a_pass_that_crashes(fleet):
    s3, place = fleet.client("s3"), {"Bucket": fleet.bucket(), "Key": keys.LEDGER}
    ledger = s3.get_object(**place)["Body"].read()
    s3.put_object(**place, Body='{"format": 99}')
    assert breached_by_a_pass(fleet, fails=True) == {"reconciler-failing"}
    s3.put_object(**place, Body=ledger)


def test_a_pool_whose_boots_fail(fleet):
    group = inventory.groups(fleet.client("autoscaling"), "test")["big"]
    for worker in group.instances:
        report(fleet.client("s3"), group, worker, state="failed")
    assert breached_by_a_pass(fleet) == {"pool-stopped-big"}
    fleet.run("reconcile", "--sandbox", "--retry", "big")
    assert breached_by_a_pass(fleet) == set()


def test_a_month_that_costs_more_than_the_figure(fleet):
    """The month's earlier days are written for it, and its machines then run for the last cent."""
    s3, bucket = fleet.client("s3"), fleet.bucket()
    meter = json.loads(fleet.objects(bucket, keys.METER)[keys.METER])
    used = fleet.json("usage", "--sandbox", "--days", "2")
    assert used["pools"]["big"]["failed_workers"] == 3
    assert used["pools"]["big"]["cost"] == used["total"]["cost"] > 0
    today = sum(each.get("cost", 0) for each in meter["day"]["totals"].values())
    s3.put_object(Bucket=bucket, Key=keys.METER, Body=json.dumps(meter | {"month_cost": 3000 - today}))
    assert breached_by_a_pass(fleet) == {"spend"}
    assert_fits_80_columns(fleet, "usage", "--sandbox")


def test_the_dashboard_shows_each_pool_with_the_metrics_that_were_published(fleet):
    cloudwatch = fleet.client("cloudwatch")
    widgets = json.loads(cloudwatch.get_dashboard(DashboardName=fleet.name)["DashboardBody"])["widgets"]
    lines = {tuple(line[:-1]) for each in widgets for line in each["properties"].get("metrics", ())}
    namespace = alarms(fleet)["spend"]["Namespace"]
    per_pool = ("QueuedJobs", "Workers", "Wait", "FailedWorkers")
    assert lines >= {(namespace, metric, "Pool", pool) for metric in per_pool for pool in POOLS}
    published = {
        (
            each["Namespace"],
            each["MetricName"],
            *(part for one in each["Dimensions"] for part in one.values()),
        )
        for each in cloudwatch.list_metrics(Namespace=namespace)["Metrics"]
    }
    assert {line[1] for line in published - lines} == {"Stopped", "RefusedCredential"}
    assert {line[1] for line in lines} - {line[1] for line in published} == {"Wait"}
    (shown,) = (each["properties"]["alarms"] for each in widgets if each["type"] == "alarm")
    assert sorted(shown) == sorted(alarm["AlarmArn"] for alarm in alarms(fleet).values())

    # `cost` counts what was applied and published.
    of_fleet = sum(len(line) == 2 for line in published)
    metrics = of_fleet + len(POOLS) * (len(per_pool) + 1)
    monthly = prices.DASHBOARD + len(shown) * prices.ALARM + metrics * prices.METRIC + 730 * 60 * 0.01 / 1000
    assert fleet.json("cost", "--offline")["alerts"]["monthly_max"] == pytest.approx(monthly, abs=0.01)


def test_the_reconciler_alone_writes_the_records_and_only_its_own_metrics(fleet):
    iam, meter = fleet.client("iam"), f"arn:aws:s3:::{fleet.bucket()}/{keys.METER}"
    records = [(f"s3:{action}Object", meter) for action in ("Get", "Put")]
    own, other = (
        ("cloudwatch:PutMetricData", "*", {"cloudwatch:namespace": namespace})
        for namespace in (alarms(fleet)["spend"]["Namespace"], "Fleet/other")
    )
    deletion = ("s3:DeleteObject", meter)
    assert_access(iam, names.reconciler(fleet.spec), allowed=[*records, own], denied=[other, deletion])
    assert_access(iam, names.pool_resource(fleet.spec, "big"), allowed=[], denied=[*records, deletion, own])
    rules = fleet.client("s3").get_bucket_lifecycle_configuration(Bucket=fleet.bucket())["Rules"]
    assert rules
    assert not any(keys.METER.startswith(rule.get("Prefix") or rule["Filter"]["Prefix"]) for rule in rules)


def test_what_a_killed_apply_left_outside_the_state_is_adopted_and_nothing_else_changes(fleet):
    s3, bucket = fleet.client("s3"), fleet.bucket(state=True)
    ((key, stored),) = fleet.objects(bucket).items()
    state = json.loads(stored)
    state["resources"] = [each for each in state["resources"] if "alerts" not in each.get("module", "")]
    s3.put_object(Bucket=bucket, Key=key, Body=json.dumps(state))
    found = import_ids(Account("us-east-1", fleet.sandbox.url), fleet.spec, POOLS)
    left = {address for address in found if address.startswith("module.alerts")}
    assert len(left) == len(alarms(fleet)) + 2
    applied = fleet.json("apply", "--sandbox", "--yes", "--adopt")
    actions = {each["address"]: each["action"] for each in applied["resources"]}
    assert {address for address, action in actions.items() if action == "adopt"} == left
    # SNS answers a second subscription of an address with the first.
    assert all("aws_sns_topic_subscription" in address for address in actions.keys() - left)
    fleet.run("plan", "--sandbox", "--check")


def test_without_alerts_nothing_of_them_is_left(fleet):
    fleet.write(yaml.safe_load(fleet.file.read_text()) | {"alerts": None})
    said = fleet.run("apply", "--sandbox", "--yes")
    assert "nobody is told when a pool stops" in said.stdout + said.stderr
    assert alarms(fleet) == {}
    assert fleet.client("cloudwatch").list_dashboards()["DashboardEntries"] == []
    assert fleet.client("sns").list_topics()["Topics"] == [{"TopicArn": fleet.pager}]
    (function,) = fleet.client("lambda").list_functions()["Functions"]
    assert "FLEET_METRICS" not in function["Environment"]["Variables"]
