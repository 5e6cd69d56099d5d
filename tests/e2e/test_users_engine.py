"""The path without --sandbox: the user's own engine, CLI configuration and standard AWS variables."""

import os
import subprocess

import pytest

from provisioner.sandbox import conda, tools
from tests.support import Project, spec_of

pytestmark = pytest.mark.slow

POOLS = {"gpu": {"os": "ubuntu-24.04", "instance": "g5.xlarge", "size": 1, "cuda": "12.8"}}


@pytest.fixture
def account(project):
    """An emulator that the commands know only through AWS_ENDPOINT_URL, with a VPC in it."""
    project.write(spec_of(POOLS, region="eu-west-1"))
    project.env = project.sandbox_variables("--terraform")
    ec2 = project.client("ec2", "eu-west-1")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24", AvailabilityZone="eu-west-1a")
    group = ec2.create_security_group(VpcId=vpc, GroupName="ours", Description="ours")["GroupId"]
    project.network = {"vpc": vpc, "subnets": [subnet["Subnet"]["SubnetId"]], "security_groups": [group]}
    return project


def test_opentofu_applies_a_saved_plan_elsewhere_into_an_existing_vpc(account, tmp_path_factory):
    # The emulator has no Price List API.
    account.env["AWS_MAX_ATTEMPTS"] = "1"
    account.env["FLEET_TERRAFORM"] = str(conda.install("opentofu=1.11.5") / "bin" / "tofu")
    account.write(spec_of(POOLS, region="eu-west-1", network=account.network, account="123456789012"))
    assert "in account 123456789012, eu-west-1" in account.run("plan", "--out", "reviewed.plan").stdout

    # Another machine has only the spec and the saved plan.
    elsewhere = Project(tmp_path_factory.mktemp("elsewhere"))
    elsewhere.env, saved = account.env, account.folder / "reviewed.plan"
    elsewhere.write(spec_of(POOLS, name="other", region="eu-west-1"))
    assert (
        "for another fleet: test in eu-west-1"
        in elsewhere.run("apply", "--plan", saved, "--yes", expect=1).stderr
    )
    elsewhere.write(account.file.read_text())
    assert (
        "for another sandbox" in account.run("apply", "--plan", saved, "--yes", "--sandbox", expect=1).stderr
    )
    assert "not a saved plan" in elsewhere.run("apply", "--plan", "fleet.yaml", expect=1).stderr
    elsewhere.run("apply", "--plan", saved, "--yes")
    assert "is stale" in elsewhere.run("apply", "--plan", saved, "--yes", expect=1).stderr

    group = account.groups("eu-west-1")["gpu"]
    assert group["VPCZoneIdentifier"] == account.network["subnets"][0]
    assert len(account.client("ec2", "eu-west-1").describe_vpcs()["Vpcs"]) == 2
    assert b"registry.terraform.io/hashicorp/aws" in account.objects(account.bucket(state=True)).popitem()[1]
    account.run("plan", "--check")


def test_plain_terraform_applies_the_rendered_folder_and_fleet_carries_on(account, tmp_path):
    terraform = tools.terraform_program()
    account.env["PATH"] = f"{terraform.parent}{os.pathsep}{os.environ['PATH']}"
    state = {"bucket": "our-state", "key": "ci/fleet.tfstate"}
    account.write(spec_of(POOLS, region="eu-west-1", network=account.network, state=state))
    assert "our-state does not exist" in account.run("plan", expect=1).stderr
    location = {"LocationConstraint": "eu-west-1"}
    account.client("s3", "eu-west-1").create_bucket(
        Bucket=state["bucket"], CreateBucketConfiguration=location
    )

    account.run("render", "--out", "out")
    for command in (["init"], ["apply", "-auto-approve"]):
        env = {**os.environ, **account.env, "CHECKPOINT_DISABLE": "1"}
        subprocess.run([terraform, *command], cwd=account.folder / "out", env=env, check=True)
    # With no engine of the user's, the pinned one serves.
    account.run("plan", "--check", env={"PATH": str(tmp_path / "empty")})

    account.write(spec_of(POOLS, name="other", region="eu-west-1", state=state))
    assert "state of something other than the fleet other" in account.run("plan", expect=1).stderr


def test_errors_before_terraform_are_a_sentence_and_a_next_step(account):
    account.write(spec_of(POOLS, account="000000000042"))
    said = account.run("plan", expect=1).stderr
    assert "for account 000000000042, but these credentials belong to account 123456789012" in said

    account.write(spec_of(POOLS))
    assert "not a program" in account.run("plan", expect=1, env={"FLEET_TERRAFORM": "typo"}).stderr
    old = conda.install("opentofu=1.9.1") / "bin" / "tofu"
    assert "1.10 or newer" in account.run("plan", expect=1, env={"FLEET_TERRAFORM": str(old)}).stderr
    assert "Check AWS_PROFILE" in account.run("status", expect=1, env={"AWS_PROFILE": "typo"}).stderr

    account.env = {"AWS_ENDPOINT_URL": account.env["AWS_ENDPOINT_URL"]}
    said = account.run("apply", expect=1).stderr
    assert "No AWS credentials" in said
    assert "--sandbox" in said
