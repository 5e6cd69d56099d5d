"""Passes against the emulator and the stand-in for GitHub."""

import json
import time
from dataclasses import replace

import pytest

from provisioner.aws.storage import read_ledger, write_ledger
from provisioner.ci.github import actions as github
from provisioner.ci.github.client import GitHubError
from provisioner.ci.github.reader import ResponseCache
from provisioner.ci.github.session import GitHubSession
from provisioner.ci.github.tracker import Tracker
from provisioner.reconciler.act import run_pass
from tests.reconciler.actions import TOKEN, Actions
from tests.reconciler.bare import BareFleet, inbox, report
from tests.support import serving, spec_of

pytestmark = pytest.mark.slow


@pytest.fixture
def actions():
    stand_in = Actions("acme/one", "acme/two")
    with serving(stand_in.app) as url:
        stand_in.settings = github.Settings(["acme/one"], None, url, "/token", None)
        yield stand_in
    assert stand_in.mismatches == []


def read(actions, memory, now=1, tracker=None, **settings):
    client = github.Actions(replace(actions.settings, **settings), TOKEN, "bucket", memory, now, tracker)
    return client.demand(with_registrations=False), client.problems


def test_jobs_are_found_on_later_pages_and_in_runs_under_way(actions):
    ids = [actions.queue("Linux", run=1) for _ in range(130)]
    actions.jobs[ids[0]]["status"] = "in_progress"
    demand, _ = read(actions, ResponseCache())
    assert [job.labels for job in demand.jobs] == [{"linux"}] * 129


def test_an_unchanged_queue_uses_none_of_the_hourly_limit(actions):
    actions.queue("a")
    memory = ResponseCache()
    first, remaining = read(actions, memory), actions.remaining
    assert ([job.url for job in read(actions, memory, 60)[0].jobs], actions.remaining) == (
        [first[0].jobs[0].url],
        remaining,
    )
    assert actions.calls["GET", 304] == 6


def test_an_organization_without_repos_watches_its_repositories(actions):
    actions.queue("a", repository="acme/two")
    demand, _ = read(actions, ResponseCache(), repos=[], org="acme")
    assert [job.scope for job in demand.jobs] == [demand.only_scope] == ["orgs/acme"]


def test_a_repository_that_is_gone_is_named_and_the_others_are_served(actions):
    actions.queue("a")
    demand, (problem,) = read(actions, ResponseCache(), repos=["acme/gone", "acme/one"])
    assert (len(demand.jobs), demand.only_scope) == (1, None)
    assert "404 for acme/gone" in problem


def test_with_little_of_the_limit_left_reads_are_spread_over_passes(actions):
    for _ in range(40):
        actions.queue("a")
    memory, actions.remaining = ResponseCache(), 500
    tracker = Tracker()
    seen = [len(read(actions, memory, 60 * minute, tracker)[0].jobs) for minute in range(1, 4)]
    assert 0 < seen[0] < seen[1] < seen[2] == 40
    assert actions.calls["GET", 200] < 50


def test_a_refused_token_is_never_quoted(actions):
    client = github.Actions(actions.settings, "ghp_wrong", "bucket", ResponseCache(), 0)
    with pytest.raises(GitHubError, match="401") as raised:
        client.demand(with_registrations=True)
    assert "ghp_wrong" not in str(raised.value)


@pytest.fixture(scope="module")
def bare(shared_project):
    shared_project.write(spec_of({"gpu": {"os": "debian-12", "instance": "c5.large"}}))
    fleet = BareFleet(shared_project)
    fleet.add_pool("gpu", 0, 3, "self-hosted windows x64 Big")
    return fleet


@pytest.fixture
def run(bare, actions):
    """One pass over a pool of one ready worker."""
    cloud, ssm = bare.cloud, bare.account.client("ssm")
    ssm.put_parameter(Name="/token", Value=f"{TOKEN}\n", Type="SecureString", Overwrite=True)
    for key in ("ledger", "supplement", "github", "github-jobs"):
        cloud.s3.delete_object(Bucket=cloud.bucket, Key=f"reconciler/{key}.json")
    cloud.autoscaling.set_desired_capacity(AutoScalingGroupName=bare.group("gpu").name, DesiredCapacity=0)
    for id in bare.group("gpu").instances:
        cloud.autoscaling.terminate_instance_in_auto_scaling_group(
            InstanceId=id, ShouldDecrementDesiredCapacity=False
        )
    cloud.autoscaling.set_desired_capacity(AutoScalingGroupName=bare.group("gpu").name, DesiredCapacity=1)
    report(cloud.s3, bare.group("gpu"), *bare.group("gpu").instances, "waiting")
    return lambda **more: run_pass(cloud, lambda: GitHubSession(cloud, ssm, actions.settings), **more)


def test_a_worker_gets_one_configuration_however_often_it_is_sent(bare, actions, run):
    assert (len(run(dry_run=True).actions), actions.runners) == (1, {})
    run()
    group, (ledger, etag) = bare.group("gpu"), read_ledger(bare.cloud)
    (id,) = group.instances
    order = json.loads(inbox(bare.cloud.s3, group, id, "runner.json"))
    assert "-win-x64-" in order["url"]
    ledger.supplement.ordered[id] = time.time() - 100
    write_ledger(bare.cloud, ledger, etag)
    assert [action.verb for action in run().actions] == ["configure"]
    (runner,) = actions.runners.values()
    assert [label["name"] for label in runner["labels"]] == ["self-hosted", "windows", "x64", "Big", "gpu"]


def test_only_this_fleets_registrations_are_removed_once_their_instance_is_gone(bare, actions, run):
    run()
    (id,) = bare.group("gpu").instances
    others = [actions.add_runner("repos/acme/one", f"fleet-0123456789-{id}-{n:x}")["id"] for n in range(120)]
    # Ours is now on the second page.
    actions.runners = dict(reversed(actions.runners.items()))
    bare.cloud.ec2.terminate_instances(InstanceIds=[id])
    assert run().errors == []
    assert sorted(actions.runners) == others


@pytest.mark.parametrize("fault", [(503, {}), (429, {"Retry-After": "120"})])
def test_an_outage_keeps_the_size_and_a_rate_limit_is_waited_out(bare, actions, run, fault):
    bare.cloud.autoscaling.set_desired_capacity(
        AutoScalingGroupName=bare.group("gpu").name, DesiredCapacity=3
    )
    actions.fault = fault
    outcome = run()
    assert (outcome.actions, bare.group("gpu").desired) == ([], 3)
    assert str(fault[0]) in outcome.errors[0] == read_ledger(bare.cloud)[0].problems[0]
    actions.fault = None
    assert bool(run().actions) == (fault[0] == 503)
    assert ("GET", 200) in actions.calls or fault[0] == 429


def test_a_missing_token_is_named(bare, run):
    bare.account.client("ssm").delete_parameter(Name="/token")
    (error,) = run().errors
    assert "the parameter /token" in error
    assert "the parameter /token" in bare.project.run("status", "--sandbox").stdout
