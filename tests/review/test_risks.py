"""What a change does to running machines, as a diff and a plan each tell it."""

from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from provisioner.contract import tags
from provisioner.cost.prices import shipped
from provisioner.ops.survey import survey
from provisioner.review.diff import snapshot
from provisioner.review.effects import Live, LiveHost
from provisioner.review.formats import as_text
from provisioner.review.markdown import as_markdown
from provisioner.review.report import build_report
from provisioner.terraform.plan import Plan, ResourceChange
from provisioner.workers.inventory import Instance
from tests.support import check_spec, spec_of

CPU = {"os": "debian-12", "instance": "c7i.large", "size": 2}
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4"
GITHUB = {"ci": {"github": {"org": "acme", "token_parameter": "/token"}}}
JENKINS = {"ci": {"jenkins": {"ssh_public_key": f"{KEY}f", "allow_from": "10.0.0.0/8"}}}
NEW_KEY = {"ci": {"jenkins": JENKINS["ci"]["jenkins"] | {"ssh_public_key": f"{KEY}g"}}}
NO_SOURCE = {"ci": {"jenkins": {"ssh_public_key": f"{KEY}f"}}}
OWN_JENKINS = {"ci": {"jenkins": NO_SOURCE["ci"]["jenkins"] | {"controller": True}}}
NETWORK = {"network": {"vpc": "vpc-00000001", "subnets": "subnet-00000001"}}


def fleet(top=None, **pool):
    return spec_of({"a": CPU | pool}, **top or {})


def report(before, after, **known):
    sides = (snapshot(check_spec(spec).fleet) for spec in (before, after))
    return build_report("test", "", *sides, shipped("us-east-1"), **known)


def kinds(made):
    return [risk.kind for risk in made.risks if risk.kind != "access"]


@pytest.mark.parametrize(
    ("before", "after", "expected", "row"),
    [
        (fleet(), fleet(NETWORK), ["loss"], "2 workers ended"),
        (fleet(GITHUB), fleet(GITHUB | NETWORK), ["loss"], "2 workers ended"),
        (fleet(), fleet(spot=True), ["loss"], "2 workers replaced"),
        (fleet(spot=True), fleet(), ["loss"], "2 workers replaced"),
        (fleet(GITHUB), fleet(GITHUB, spot=True), [], "2 workers kept"),
        (fleet(spot="70%"), fleet(spot="30%"), ["loss"], "1 worker replaced"),
        (fleet(GITHUB, spot="70%"), fleet(GITHUB, spot="30%"), ["replace"], "2 workers kept"),
        (fleet(GITHUB, spot=True), fleet(GITHUB, spot="prefer"), [], "2 workers kept"),
        (fleet(GITHUB, spot="prefer"), fleet(GITHUB, spot=True), ["loss"], "2 workers kept"),
        (fleet(GITHUB), fleet(GITHUB, labels="new"), ["replace"], "2 workers stale"),
        (fleet(JENKINS), fleet(JENKINS, labels="new"), [], "2 workers kept"),
        (fleet(GITHUB, warm=1), fleet(GITHUB, warm=2, job_timeout="1h"), [], "2 workers kept"),
        (fleet(GITHUB, warm=1), fleet(GITHUB, warm=1, packages="jq"), ["replace"], "2 workers stale"),
        (fleet(), fleet(size=1), ["scale-in"], "1 worker above max ended"),
        (fleet(GITHUB), fleet(GITHUB, size=1), [], "2 workers kept"),
        (fleet(), fleet(size=3), [], "2 workers kept"),
        (fleet(GITHUB), fleet(size=0), ["billing", "strand"], "2 workers left running"),
        (fleet(JENKINS), fleet(), ["billing", "strand"], "2 workers left running"),
        (fleet(), fleet(GITHUB), ["strand"], "2 workers cut off from jobs"),
        (fleet(), fleet(JENKINS), ["strand"], "2 workers cut off from jobs"),
        (fleet(JENKINS), fleet(GITHUB), ["strand", "strand"], "2 workers cut off from jobs"),
        (fleet(JENKINS), fleet(NEW_KEY), ["strand"], "2 workers cut off from jobs"),
        (
            fleet(OWN_JENKINS),
            fleet(NO_SOURCE, size=0),
            ["loss", "billing", "strand"],
            "2 workers left running",
        ),
        (fleet(), fleet(packages="jq"), [], "2 workers stale"),
        (fleet(), spec_of({"b": CPU}), ["loss"], "2 workers ended"),
    ],
)
def test_a_diff_and_a_plan_name_the_same_risks(before, after, expected, row):
    live = Live({"a": 2}, {"a": 2 * ("ci" in before)})
    diffed, planned = report(before, after), report(before, after, live=live)
    assert kinds(diffed) == kinds(planned) == expected
    assert diffed.destroys == planned.destroys == ("loss" in expected)
    assert f"      {row}; " in as_text(planned)


@pytest.mark.parametrize("after", [fleet(NETWORK), fleet(spot=True), fleet(size=1), fleet(GITHUB)])
def test_with_no_worker_running_nothing_is_lost(after):
    assert set(kinds(report(fleet(), after, live=Live({}, {})))) <= {"replace"}


def test_removing_the_fallback_ends_only_its_own_workers_and_needs_consent_even_while_it_is_empty():
    address = 'module.pool["a"].aws_autoscaling_group.fallback[0]'
    plan = Plan([ResourceChange(address, "aws_autoscaling_group", "delete", {"name": "a"}, {})])
    sides = fleet(GITHUB, spot="prefer"), fleet(GITHUB, spot=True)
    text = as_text(report(*sides, plan=plan, live=Live({"a": 3}, {"a": 3}, on_fallback={"a": 1})))
    assert "`spot: prefer`, which ends 1 live worker in it" in text
    assert "1 worker on demand ended; " in text
    assert "Removes 1 pool" not in text
    assert report(*sides, plan=plan, live=Live({}, {})).destroys


def test_capacity_changes_are_worded_and_priced_also_against_a_summary_of_version_1():
    same = {"disk": 100, "bake": False}
    after = fleet(GITHUB, size={"max": 4, "spare": 2}, warm=3, idle_timeout="5 min", **same)
    old, new = (snapshot(check_spec(spec).fleet) for spec in (fleet(GITHUB, size={"max": 4}, **same), after))
    first = {name: {k: v for k, v in each.items() if k != "rendered"} for name, each in old.items()}
    for before in (old, first):
        made = build_report("test", "", before, new, shipped("us-east-1"))
        assert "~ a: spare 0 → 2, warm 0 → 3, idle_timeout 10m → 5m\n" in as_text(made)
        assert made.cost_after.monthly_max - made.cost_before.monthly_max == pytest.approx(3 * 8)
        assert made.cost_after.monthly_min == pytest.approx(
            made.cost_before.monthly_max / 2 + 3 * 8, abs=0.01
        )


def test_no_saving_is_promised_for_workers_that_nothing_will_end():
    for known in ({}, {"live": Live({"a": 2}, {"a": 2})}):
        made = report(fleet(GITHUB, bake=False), fleet(size=0, bake=False), **known)
        assert made.cost_after == made.cost_before
        assert as_text(made).count("same cost") == 2
    later = report(fleet(), fleet(size=0), live=Live({"a": 2}, {"a": 1}))
    assert kinds(later) == ["scale-in", "billing"]
    assert later.cost_after.monthly_min == pytest.approx(later.cost_before.monthly_min / 2, abs=0.01)


def test_a_host_is_named_when_its_pool_or_its_vpc_goes():
    live = Live({}, {}, [LiveHost("i-1", "debug", "ada", "a")])
    for after in (spec_of({"b": CPU}), fleet(NETWORK)):
        made = report(fleet(), after, live=live)
        assert made.destroys
        assert "Ends 1 throwaway host, with what is on the disk: debug of ada (i-1)" in as_text(made)
    assert not report(fleet(), fleet(size=3), live=live).risks


def test_a_stopped_host_among_the_losses_has_the_cost_of_its_disk(monkeypatch):
    def host(id, power):
        own = {tags.POOL: "a", tags.HOST: power, tags.OWNER: "ada"}
        return Instance(id, power, "c7i.large", "us-east-1a", "ami-1", datetime.now(UTC), own)

    hosts = [host("i-1", "running"), host("i-2", "stopped")]
    monkeypatch.setattr("provisioner.ops.survey.groups", lambda *_: {})
    monkeypatch.setattr("provisioner.ops.survey.temporary_instances", lambda *_: hosts)
    account = Mock(prices=lambda _: shipped("us-east-1"))
    volume = {"Size": 365, "Attachments": [{"InstanceId": "i-2"}]}
    account.ec2.get_paginator().paginate().search.return_value = [volume]
    live, _ = survey(account, Mock(), ["b"], has_state=True)
    said = " ".join(as_text(report(fleet(), spec_of({"b": CPU}), live=live)).split())
    # At $0.08 a GB and month.
    assert "running of ada (i-1), stopped of ada (i-2), which is stopped and costs $0.96 a day" in said


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"name": "other"}, "leaves the old one running"),
        ({"region": "eu-west-1"}, "leaves the old one running"),
        ({"account": "000000000002"}, "leaves the old one running"),
    ],
)
def test_another_identity_is_a_risk(change, words):
    before = fleet({"account": "000000000001"})
    (risk,) = report(before, before | change).risks
    assert (risk.kind, words in risk.sentence, risk.subjects) == ("identity", True, list(change))


def test_another_state_is_named():
    (risk,) = report(fleet(), fleet({"state": {"bucket": "other", "key": "a"}})).risks
    assert (risk.kind, risk.subjects) == ("identity", ["other/a"])


def test_a_source_that_jenkins_loses_is_named():
    (risk,) = report(fleet(JENKINS), fleet(NO_SOURCE)).risks
    assert (risk.kind, risk.subjects) == ("strand", ["10.0.0.0/8"])


def test_a_second_fleet_does_nothing_to_the_first_ones_workers():
    made = report(fleet(), fleet(NETWORK | {"region": "eu-west-1"}, spot=True, size=1))
    assert kinds(made) == ["identity"]
    assert "running workers stay in the old fleet" in as_text(made)


def test_adopting_a_group_under_another_spec_names_what_that_ends():
    def group(most, on_demand):
        distribution = {"instances_distribution": [{"on_demand_percentage_above_base_capacity": on_demand}]}
        return {"max_size": most, "mixed_instances_policy": [distribution]}

    adopted = ResourceChange(
        'module.pool["a"].group', "aws_autoscaling_group", "adopt", group(3, 100), group(1, 0)
    )
    after, known = (
        snapshot(check_spec(fleet(size=1, spot=True)).fleet),
        {"plan": Plan([adopted]), "live": Live({"a": 3}, {})},
    )
    assert kinds(build_report("test", "", {}, after, shipped("us-east-1"), **known)) == [
        "loss",
        "scale-in",
        "adopt",
    ]


@pytest.mark.parametrize("attribute", ["inline_policy", "managed_policy_arns", "policy", "route"])
def test_what_mirrors_another_resource_is_no_drift_when_both_go(attribute):
    seen = ResourceChange("a", "any", "update", {attribute: []}, {attribute: ["mirrored"]})
    gone = ResourceChange("a", "any", "delete", seen.after, {})
    assert report(fleet(), fleet(), plan=Plan([gone], [seen])).drift == []


def test_an_image_that_is_about_to_go_is_a_risk_with_no_change():
    made = report(fleet(), fleet(), live=Live({}, expiring_images=["ami-1 of a, 100 days old"]))
    assert (made.is_empty, made.needs_attention, made.verdict) == (True, True, "No changes; 1 risk.")
    assert "100 days old" in as_text(made)
    assert as_markdown(made).startswith("### ⚠️")
