"""setup.sh and its module, with real Terraform against the emulator. gh and the AWS CLI are stand-ins."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from provisioner.sandbox import tools
from tests.e2e.one_provider import one_provider
from tests.permissions.evaluator import ACCOUNT, assert_access, inline_policies
from tests.support import REPOSITORY, spec_of

pytestmark = pytest.mark.slow

IMAGES = '-var=image_parameters=["/ci/image"]'
ISSUER = "token.actions.githubusercontent.com"
# GitHub takes a name in any letter case, and answers with its own.
GH = """#!/bin/sh
echo "$*" >>"$CALLS"
case "$*" in
  *full_name*) printf '%s\\t11\\t22\\ttrunk\\n' "$FULL_NAME" ;;
  *use_default*) echo true ;;
  *environments*name) if grep -q 'PUT' "$CALLS"; then echo fleet; fi ;;
  *'policy == null') echo "${IS_OPEN:-false}" ;;
  *PUT*) exit "${PUT_FAILS:-0}" ;;
esac
"""
AWS = f"""#!{sys.executable}
import boto3
for each in boto3.client("iam").list_open_id_connect_providers()["OpenIDConnectProviderList"]:
    print("OPENIDCONNECTPROVIDERLIST", each["Arn"], sep="\\t")
"""


@pytest.fixture
def account(project):
    project.write(spec_of({"cpu": {"os": "debian-12", "instance": "c5.large"}}))
    shutil.copytree(REPOSITORY / "infra/github-oidc", project.folder / "roles")
    programs = project.folder / "bin"
    programs.mkdir()
    for name, text in {"gh": GH, "aws": AWS}.items():
        (programs / name).write_text(text)
        (programs / name).chmod(0o755)
    path = os.pathsep.join(map(str, [programs, tools.terraform_program().parent, os.environ["PATH"]]))
    project.env = project.sandbox_variables("--terraform") | {
        "PATH": path,
        "CALLS": str(project.folder / "calls"),
        "CHECKPOINT_DISABLE": "1",
    }
    with one_provider(project, project.folder / "roles"):
        yield project


def run(account, *command, expect=0, **variables):
    env = os.environ | account.env | variables
    done = subprocess.run(command, cwd=account.folder, env=env, capture_output=True, text=True)
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr


def set_up(account, name, **options):
    return run(
        account, "bash", "roles/setup.sh", name.lower(), "-auto-approve", IMAGES, FULL_NAME=name, **options
    )


def roles(account):
    return {role["RoleName"].split("-")[2]: role for role in account.client("iam").list_roles()["Roles"]}


def subjects(role):
    (statement,) = role["AssumeRolePolicyDocument"]["Statement"]
    assert statement["Condition"].keys() == {"StringEquals"}
    return statement["Condition"]["StringEquals"][f"{ISSUER}:sub"]


def assert_plan_reads_and_apply_writes(iam, plan, apply):
    role, bucket = f"arn:aws:iam::{ACCOUNT}:role/fleet_ci-gpu-1", f"arn:aws:s3:::fleet-ci-1-{ACCOUNT}"
    state = f"arn:aws:s3:::fleet-state-{ACCOUNT}-us-east-1/fleet/ci/us-east-1/terraform.tfstate"
    reads = ("GetRole", "GetRolePolicy", "ListRolePolicies", "ListAttachedRolePolicies")
    writes = ("CreateRole", "PutRolePolicy", "DeleteRolePolicy", "AttachRolePolicy", "DetachRolePolicy")
    writes += ("PutRolePermissionsBoundary", "DeleteRolePermissionsBoundary")
    reading = [(f"iam:{action}", role) for action in (*reads, "ListInstanceProfilesForRole")]
    reading += [("s3:GetObject", state), ("s3:GetObject", f"{bucket}/bundles/a")]
    reading += [("ssm:GetParameter", f"arn:aws:ssm:us-east-1:{ACCOUNT}:parameter/ci/image")]
    writing = [(f"iam:{action}", role) for action in writes]
    writing += [("s3:PutObject", state), ("s3:GetObject", f"{bucket}/inbox/a")]
    neither = [(f"iam:{action}", apply["Arn"]) for action in writes]
    neither += [("ssm:GetParameter", f"arn:aws:ssm:us-east-1:{ACCOUNT}:parameter/ci/token")]
    for role in (plan, apply):
        (policy,) = inline_policies(iam, role["RoleName"]).values()
        assert [each["Action"] for each in policy["Statement"] if each["Effect"] == "Deny"] == ["kms:Decrypt"]
    assert_access(iam, plan["RoleName"], allowed=reading, denied=writing + neither)
    assert_access(iam, apply["RoleName"], allowed=reading + writing, denied=neither)


def test_roles_made_with_the_name_alone_are_kept_through_a_rename_and_so_is_their_provider(account):
    run(account, "terraform", "-chdir=roles", "init")
    said = run(account, "terraform", "-chdir=roles", "apply", "-auto-approve", "-var=repository=Acme/Old")
    assert "Without owner_id" in said
    before = roles(account)
    assert subjects(before["plan"]) == ["repo:Acme/Old:pull_request", "repo:Acme/Old:ref:refs/heads/main"]

    assert "Without owner_id" not in set_up(account, "Acme/Torch")
    after, forms = roles(account), ["Acme/Torch", "Acme@11/Torch@22"]
    assert [role["RoleId"] for role in after.values()] == [role["RoleId"] for role in before.values()]
    assert subjects(after["apply"]) == [f"repo:{form}:environment:fleet" for form in forms]
    assert subjects(after["plan"]) == [
        f"repo:{form}:{context}" for form in forms for context in ("pull_request", "ref:refs/heads/trunk")
    ]
    assert account.client("iam").list_open_id_connect_providers()["OpenIDConnectProviderList"]
    calls = (account.folder / "calls").read_text()
    assert "deployment-branch-policies -f name=trunk" in calls
    for name, role in after.items():
        assert f"variable set FLEET_{name.upper()}_ROLE --repo Acme/Torch --body {role['Arn']}" in calls
    assert_plan_reads_and_apply_writes(account.client("iam"), *(after[name] for name in ("plan", "apply")))


def test_a_provider_that_exists_is_used_and_must_take_the_workflows_audience(account):
    iam = account.client("iam")
    provider = {"Url": f"https://{ISSUER}", "ThumbprintList": ["a" * 40]}
    arn = iam.create_open_id_connect_provider(ClientIDList=["other"], **provider)["OpenIDConnectProviderArn"]
    assert "add-client-id-to-open-id-connect-provider" in set_up(account, "acme/torch", expect=1)

    iam.delete_open_id_connect_provider(OpenIDConnectProviderArn=arn)
    iam.create_open_id_connect_provider(ClientIDList=["sts.amazonaws.com"], **provider)
    set_up(account, "acme/torch")
    assert roles(account).keys() == {"plan", "apply"}
    state = json.loads((account.folder / "roles/terraform.tfstate").read_text())
    assert "github" not in [resource["name"] for resource in state["resources"]]
    assert (account.folder / "calls").read_text().count("PUT") == 1


def test_no_role_is_made_if_the_environment_is_not_restricted(account):
    assert "could not be restricted to trunk" in set_up(account, "acme/torch", expect=1, PUT_FAILS="1")
    assert "Every branch may use" in set_up(account, "acme/torch", expect=1, IS_OPEN="true")
    assert roles(account) == {}
