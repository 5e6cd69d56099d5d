"""What a review says of a change of permissions."""

from types import SimpleNamespace

import pytest

from provisioner.aws.iam import RolePolicies
from provisioner.cost.prices import shipped
from provisioner.ops.sandbox_seed import stand_in
from provisioner.render.recipe import Contents
from provisioner.render.summary import RENDERED
from provisioner.review.by_hand import HandPolicy, hand_policies
from provisioner.review.diff import snapshot
from provisioner.review.formats import as_text
from provisioner.review.markdown import as_markdown
from provisioner.review.report import build_report
from provisioner.terraform.plan import Plan, ResourceChange
from tests.support import check_spec, spec_of

POOL = {"os": "debian-12", "instance": "c5.large"}
POLICY = "arn:aws:iam::123456789012:policy/"
ALLOW = {"Effect": "Allow", "Action": "sqs:*", "Resource": "arn:aws:sqs:*:*:a, `@b`"}
DENY = ALLOW | {"Effect": "Deny"}
EVERY_KIND = {
    "ecr": {"pull": "one", "push": "two"},
    "s3": {"read": "three", "write": "four"},
    "secrets": "five",
    "parameters": "/six",
    "policies": f"{POLICY}seven",
    "statements": [ALLOW],
}


def fleet(permissions=None, **top):
    return check_spec(spec_of({"a": POOL | {"permissions": permissions}}, **top)).fleet


def report(before, after, **more):
    return build_report("test", "", snapshot(before), snapshot(after), shipped("us-east-1"), **more)


def subjects(found):
    return [subject for risk in found.risks for subject in risk.subjects]


@pytest.mark.parametrize("before", [fleet(), check_spec(spec_of({"b": POOL})).fleet], ids=["kept", "new"])
def test_each_new_grant_is_a_risk(before):
    found = report(before, fleet(EVERY_KIND))
    *short, (statement,) = (risk.subjects for risk in found.risks if risk.kind == "access")
    assert short == [
        [f"a: {item}"] for item in ("one", "two", "three", "four", "five", "/six", f"{POLICY}seven")
    ]
    assert '"Action":"sqs:*"' in statement
    assert "`@b" not in as_markdown(found)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (EVERY_KIND, None),
        ({"s3": {"write": "data"}}, {"s3": {"read": "data"}}),
        ({"statements": [ALLOW]}, {"statements": [ALLOW, DENY]}),
    ],
)
def test_less_access_is_a_change_and_no_risk(before, after):
    found = report(fleet(before), fleet(after))
    assert "~ a: permissions." in as_text(found)
    assert found.risks == []


def test_only_what_is_new_is_named_and_a_lifted_denial_is_new():
    found = report(fleet({"secrets": "one", "statements": [DENY]}), fleet({"secrets": ["one", "two"]}))
    secret, denial = subjects(found)
    assert secret == "a: two"
    assert '"Effect":"Deny"' in denial


def test_another_order_or_spelling_is_no_change():
    one = {"s3": {"read": ["one", "two/a/"]}, "parameters": "a", "statements": [ALLOW, DENY]}
    other = {"s3": {"read": ["s3://two/a/*", "one/"]}, "parameters": "/a", "statements": [DENY, ALLOW]}
    assert report(fleet(one), fleet(other)).is_empty


def test_baked_images_outlast_any_change_and_workers_all_but_the_first_grant():
    before, after = fleet(), fleet(EVERY_KIND, permissions_boundary=f"{POLICY}one")
    assert report(before, after).pools["a"].makes_stale, "they lack the AWS CLI"
    assert not report(fleet({"secrets": "one"}), fleet({"ecr": {"push": "two"}})).pools["a"].makes_stale
    assert Contents.of(before, before.pools["a"]).recipe("ami-1") == Contents.of(
        after, after.pools["a"]
    ).recipe("ami-1")


def test_grants_are_listed_against_a_summary_of_version_1():
    before = {
        name: {k: v for k, v in each.items() if k != RENDERED} for name, each in snapshot(fleet()).items()
    }
    found = build_report("test", "", before, snapshot(fleet({"secrets": "one"})), shipped("us-east-1"))
    assert "~ a: permissions.secrets +one" in as_text(found)


def test_removing_or_changing_the_boundary_is_a_risk_and_adding_it_is_none():
    one, two = (fleet(permissions_boundary=POLICY + name) for name in ("one", "two"))
    assert subjects(report(fleet(), one)) == []
    assert subjects(report(one, two)) == [f"{POLICY}two"]
    assert subjects(report(one, fleet())) == ["permissions_boundary"]


def test_a_plan_that_drops_a_boundary_that_was_set_by_hand_says_so():
    sides = ({"permissions_boundary": value} for value in (f"{POLICY}one", None))
    change = ResourceChange('module.pool["a"].aws_iam_role.worker', "aws_iam_role", "update", *sides)
    assert subjects(report(fleet(), fleet(), plan=Plan([change]))) == [f"a: {POLICY}one"]


def test_what_an_interrupted_apply_left_on_a_role_is_not_taken_for_someones_own():
    module = 'module.pool["a"]'
    attachment = f'{module}.aws_iam_role_policy_attachment.permissions["{POLICY}ours"]'
    inline = {"role": "r", "name": "worker"}
    changes = [
        ResourceChange(
            f"{module}.aws_iam_role.worker", "aws_iam_role", "adopt", {"name": "r"}, {"name": "r"}
        ),
        ResourceChange(f"{module}.aws_iam_role_policy.worker", "aws_iam_role_policy", "create", {}, inline),
        ResourceChange(attachment, "aws_iam_role_policy_attachment", "create", {}, {}),
    ]
    found = {
        "r": RolePolicies(["worker"], [f"{POLICY}ours", f"{POLICY}team/theirs"]),
        "c": RolePolicies(["worker"], []),
    }
    assert hand_policies({"module.jenkins[0].aws_iam_role.this": "c"}, Plan(changes), found) == [
        HandPolicy("the jenkins role", "worker", is_inline=True, is_kept=True),
        HandPolicy("a", "theirs", is_inline=False, is_kept=True),
    ]


@pytest.mark.parametrize("sandbox_url", ["http://127.0.0.1", None])
def test_a_rehearsal_names_the_policies_that_it_stands_in_for(tmp_path, sandbox_url):
    said, named = [], fleet({"policies": f"{POLICY}one"}, permissions_boundary=f"{POLICY}two")
    account, operator = SimpleNamespace(sandbox_url=sandbox_url), SimpleNamespace(note=said.append)
    stand_in(tmp_path / "fleet.yaml", named, account, operator)
    assert [f"{POLICY}one, {POLICY}two " in note for note in said] == ([True] if sandbox_url else [])
