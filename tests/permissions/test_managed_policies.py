"""What is said of AWS's managed policies is true of the emulator's copies of them."""

import json

import pytest
from moto.iam.aws_managed_policies import aws_managed_policies_data

from provisioner.permissions import escalation, reach
from tests.spec.test_leaks import pool
from tests.support import check_spec

# They act on the organization's other accounts, which no statement's check looks at.
OF_THE_ORGANIZATION = {
    "awsorganizationsfullaccess": "organizations:*",
    "awsssomasteraccountadministrator": "sso:*",
}


@pytest.fixture(scope="module")
def statements():
    policies = json.loads(aws_managed_policies_data)
    return {name.lower(): policy["Document"]["Statement"] for name, policy in policies.items()}


def test_each_administrators_policy_has_a_way_up(statements):
    spec = check_spec(pool()).fleet.spec
    for name in escalation._POLICIES:
        if action := OF_THE_ORGANIZATION.get(name):
            assert action in str(statements[name])
        else:
            assert any(escalation.statement_escalation(each, spec) for each in statements[name]), name


def test_each_broad_policy_has_its_actions_on_everything(statements):
    for name, actions in reach._BROAD_POLICIES.items():
        for action in actions:
            arn = "arn:aws:s3:::a/b" if action.startswith("s3:") else "arn:aws:ssm:us-east-1:1:parameter/a"
            target = reach.GuardedResource("anything", (action,), arn)
            assert any(reach.statement_reaches(each, target, None) for each in statements[name]), name
