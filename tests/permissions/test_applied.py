"""The roles that one sandbox apply makes, judged by an independent evaluator, and then changed by hand.

The tests share that fleet, and the last ones change and destroy it.
"""

import json

import pytest
import yaml

from provisioner import names
from provisioner.permissions.checks import WORKER_POLICY_SIZE, policy_size
from tests.permissions.evaluator import ACCOUNT, assert_access, inline_policies
from tests.support import check_text

pytestmark = pytest.mark.slow

OTHER = "210987654321"
BOUNDARY = f"arn:aws:iam::{ACCOUNT}:policy/guards/boundary"
POLICIES = ["arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy", f"arn:aws:iam::{ACCOUNT}:policy/team/ci"]
# Names of the greatest length, and a driver from AWS's bucket, make the largest policy that a worker has.
LONG = "w" * 64
SPEC = f"""\
name: {"n" * 50}
region: us-east-1
permissions_boundary: {BOUNDARY}
ci:
  jenkins:
    ssh_public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f
    controller: true
    private_key_parameter: /jenkins/key
pools:
  {LONG}: {{os: windows-2022, instance: g6f.xlarge}}
  main:
    os: debian-12
    instance: c5.large
    permissions:
      ecr:
        pull: [ci/*, {OTHER}.dkr.ecr.eu-west-1.amazonaws.com/base]
        push: cache
      s3:
        read: [data/ci, "s3://public", models/nightly-*]
        write: arn:aws:s3:::data/out/
      secrets:
        - ci/hf
        - ci/pypi-*
        - arn:aws:secretsmanager:eu-west-1:{OTHER}:secret:whole-AbC123
        - arn:aws:secretsmanager:eu-west-1:{OTHER}:secret:partial
      parameters: [/ci/one, flat, /tree/*, "arn:aws:ssm:eu-west-1:{OTHER}:parameter/shared"]
      policies: {POLICIES}
      statements:
        - Effect: Allow
          Action: s3:PutObject
          Resource: arn:aws:s3:::scratch/${{aws:userid}}/%{{x}}/<account-id>/*
          Condition:
            Bool: {{aws:SecureTransport: True}}
            Null: {{s3:x-amz-acl: yes}}
            NumericGreaterThanEquals: {{s3:TlsVersion: 1.2}}
        - {{Effect: Deny, Action: s3:*, Resource: "arn:aws:s3:::data/ci/hidden/*"}}
"""
MODEL = check_text(SPEC).fleet.spec
MAIN, PLAIN = (names.pool_resource(MODEL, pool) for pool in ("main", LONG))
CONTROLLER = f"{names.fleet_resource(MODEL)}-jenkins"
S3 = "arn:aws:s3:::"
BUCKET = S3 + names.fleet_bucket(MODEL, ACCOUNT)
STATE = f"{S3}{names.state_bucket(MODEL, ACCOUNT)}/{names.state_key(MODEL)}"
ME = {"aws:userid": "AROA1:i-1"}


def arn(service, resource, region="us-east-1", account=ACCOUNT):
    return f"arn:aws:{service}:{region}:{account}:{resource}"


def ecr(action, name, *where):
    return f"ecr:{action}", arn("ecr", f"repository/{name}", *where)


def secret(name, *where):
    return "secretsmanager:GetSecretValue", arn("secretsmanager", f"secret:{name}", *where)


def ssm(action, name, *where):
    return f"ssm:{action}", arn("ssm", f"parameter/{name}", *where)


def listing(bucket, prefix=None):
    return "s3:ListBucket", S3 + bucket, {} if prefix is None else {"s3:prefix": prefix}


def scratch(folder="AROA1:i-1", **more):
    context = ME | {"aws:SecureTransport": "true", "s3:TlsVersion": "1.3"} | more
    return "s3:PutObject", f"{S3}scratch/{folder}/%{{x}}/<account-id>/a", context


LOGIN = ("ecr:GetAuthorizationToken",)
GRANTED = [
    LOGIN,
    *(ecr(action, "ci/base") for action in ("BatchGetImage", "GetDownloadUrlForLayer", "DescribeImages")),
    ecr("BatchGetImage", "base", "eu-west-1", OTHER),
    *(ecr(action, "cache") for action in ("BatchCheckLayerAvailability", "BatchGetImage", "PutImage")),
    *(ecr(action, "cache") for action in ("InitiateLayerUpload", "UploadLayerPart", "CompleteLayerUpload")),
    *(("s3:GetObject", S3 + key) for key in ("data/ci/a/b", "data/out/a", "public/a", "models/nightly-1/a")),
    *(
        (f"s3:{action}", f"{S3}data/out/a")
        for action in ("PutObject", "DeleteObject", "AbortMultipartUpload")
    ),
    *(listing("data", prefix) for prefix in ("ci/", "ci/a", "out/")),
    listing("public"),
    listing("models", "nightly-"),
    secret("ci/hf-AbC123"),
    secret("ci/pypi-test-AbC123"),
    secret("whole-AbC123", "eu-west-1", OTHER),
    secret("partial-AbC123", "eu-west-1", OTHER),
    *(ssm("GetParameter", name) for name in ("ci/one", "flat", "tree/a/b")),
    ssm("GetParameters", "shared", "eu-west-1", OTHER),
    ssm("GetParametersByPath", "tree"),
    scratch(),
]
NEIGHBOURS = [
    *(ecr("BatchGetImage", name) for name in ("ci", "ci-private/base", "cache2", "cache/a", "base")),
    ecr("BatchGetImage", "ci/base", "eu-west-1"),
    ecr("BatchGetImage", "ci/base", "us-east-1", OTHER),
    ecr("PutImage", "ci/base"),
    ecr("BatchDeleteImage", "cache"),
    *(("s3:GetObject", S3 + key) for key in ("data/ci-private/a", "data/a", "data/out", "data/ci/hidden/a")),
    *(("s3:GetObject", S3 + key) for key in ("data2/ci/a", "public2/a", "models/release/a")),
    *(("s3:PutObject", S3 + key) for key in ("data/ci/a", "data/output/a", "public/a")),
    ("s3:PutObjectAcl", f"{S3}data/out/a"),
    *(listing("data", prefix) for prefix in (None, "", "ci", "ci-private/", "nightly-")),
    listing("models", "ci/"),
    *(secret(f"{name}-AbC123") for name in ("ci/hf-release", "ci/hf-tokens", "ci/hf/a", "ci/pypi")),
    secret("ci/hf-AbC123", "eu-west-1"),
    secret("whole-AbC123-XyZ789", "eu-west-1", OTHER),
    ("secretsmanager:PutSecretValue", secret("ci/hf-AbC123")[1]),
    *(ssm("GetParameter", name) for name in ("ci/one2", "ci/one/a", "tree", "trees/a", "shared")),
    *(ssm("GetParametersByPath", name) for name in ("ci", "ci/one")),
    ssm("PutParameter", "ci/one"),
    scratch("AROA1:i-2"),
    scratch(**{"aws:SecureTransport": "false"}),
    scratch(**{"s3:x-amz-acl": "public-read"}),
    scratch(**{"s3:TlsVersion": "1.1"}),
]


@pytest.fixture(scope="module")
def fleet(shared_project):
    shared_project.write(SPEC)
    shared_project.run("apply", "--sandbox", "--yes")
    return shared_project


@pytest.fixture
def iam(fleet):
    return fleet.client("iam")


def attached(iam, role):
    return {each["PolicyArn"] for each in iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]}


def boundaries(iam):
    roles = (iam.get_role(RoleName=role["RoleName"])["Role"] for role in iam.list_roles()["Roles"])
    return [role.get("PermissionsBoundary", {}).get("PermissionsBoundaryArn") for role in roles]


def test_each_grant_is_allowed_and_its_neighbours_are_denied(iam):
    assert_access(iam, MAIN, allowed=GRANTED, denied=NEIGHBOURS)
    assert attached(iam, MAIN) == set(POLICIES)


def test_a_worker_has_its_own_files_and_nothing_of_another_pool(iam):
    assert inline_policies(iam, PLAIN).keys() == {"worker"}
    assert attached(iam, PLAIN) == set()
    allowed = [
        *(("s3:GetObject", f"{BUCKET}/{key}/a", ME) for key in (f"bundles/{PLAIN}", "inbox/AROA1:i-1")),
        ("s3:PutObject", f"{BUCKET}/workers/AROA1:i-1/a", ME),
        # Without these, sccache would fail the builds on workers of earlier releases.
        ("s3:GetObject", f"{BUCKET}/cache/{PLAIN}/.sccache_check", ME),
        ("s3:GetObject", f"{BUCKET}/cache/{PLAIN}/guarded/.sccache_check", ME),
        ("s3:GetObject", f"{BUCKET}/runner/a", ME),
        ("ssmmessages:OpenDataChannel",),
    ]
    unread = (f"bundles/{MAIN}", f"cache/{PLAIN}", "inbox/AROA1:i-2", "workers/AROA1:i-2", "reconciler")
    unwritten = (f"bundles/{PLAIN}", f"cache/{PLAIN}", "inbox/AROA1:i-1", "workers/AROA1:i-12", "runner")
    denied = [
        *(("s3:GetObject", f"{BUCKET}/{key}/a", ME) for key in unread),
        *(("s3:PutObject", f"{BUCKET}/{key}/a", ME) for key in unwritten),
        ("s3:GetObject", STATE),
        ("s3:ListBucket", BUCKET),
        ssm("GetParameter", "jenkins/key"),
    ]
    assert_access(iam, PLAIN, allowed=allowed, denied=denied + GRANTED)


def test_validate_keeps_room_for_the_workers_own_policy(iam):
    statements = inline_policies(iam, PLAIN)["worker"]["Statement"]
    assert "nvidia" in json.dumps(statements)
    longest_partition = len("-us-gov") * json.dumps(statements).count("arn:aws:")
    assert policy_size(statements) + longest_partition <= WORKER_POLICY_SIZE


GROUP = arn("autoscaling", f"autoScalingGroup:1:autoScalingGroupName/{MAIN}")
INSTANCE = arn("ec2", "instance/i-1")
OURS = {"aws:ResourceTag/fleet:name": MODEL.name, "aws:RequestedRegion": "us-east-1"}
THEIRS = OURS | {"aws:ResourceTag/fleet:name": "another"}


def test_the_reconciler_reaches_only_its_own_fleet(iam):
    role, host = names.reconciler(MODEL), {"aws:ResourceTag/fleet:pool": "main"}
    scaling = ("SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup", "SuspendProcesses")
    scaling += ("CompleteLifecycleAction", "RecordLifecycleActionHeartbeat")
    throwaway = {"aws:ResourceTag/fleet:purpose": "host"}
    allowed = [
        ("autoscaling:DescribeAutoScalingGroups",),
        *((f"autoscaling:{action}", GROUP, OURS) for action in scaling),
        ("ec2:TerminateInstances", INSTANCE, OURS | host),
        ("ec2:StopInstances", INSTANCE, OURS | throwaway),
        ("ec2:CreateTags", INSTANCE, OURS | throwaway | {"aws:TagKeys": ["fleet:stopped", "fleet:expires"]}),
        *(("s3:GetObject", f"{BUCKET}/{folder}/a") for folder in ("workers", "reconciler", "runner")),
        *(("s3:PutObject", f"{BUCKET}/{folder}/a") for folder in ("inbox", "reconciler", "runner", "ended")),
        *(("s3:DeleteObject", f"{BUCKET}/reconciler/{key}") for key in ("events/1", "supplement.json")),
        ("ec2:GetConsoleOutput", INSTANCE, OURS),
        ("logs:PutLogEvents", arn("logs", f"log-group:/aws/lambda/{role}:log-stream:a")),
    ]
    denied = [
        *((f"autoscaling:{action}", GROUP, THEIRS) for action in scaling),
        ("autoscaling:UpdateAutoScalingGroup", GROUP, OURS),
        *(("ec2:TerminateInstances", INSTANCE, tags) for tags in (OURS, THEIRS | host)),
        *(("ec2:StopInstances", INSTANCE, tags) for tags in (OURS | host, THEIRS | throwaway)),
        ("ec2:CreateTags", INSTANCE, OURS | throwaway | {"aws:TagKeys": ["fleet:owner"]}),
        *(("s3:GetObject", key) for key in (f"{BUCKET}/inbox/a", STATE)),
        ("s3:PutObject", f"{BUCKET}/bundles/a"),
        ("s3:DeleteObject", f"{BUCKET}/reconciler/ledger.json"),
        ("ec2:GetConsoleOutput", INSTANCE, THEIRS),
        ("logs:PutLogEvents", arn("logs", f"log-group:/aws/lambda/{role}2:log-stream:a")),
        ssm("GetParameter", "jenkins/key"),
    ]
    assert_access(iam, role, allowed=allowed, denied=denied)


def test_the_controller_reaches_only_its_own_fleet(fleet, iam):
    (settings,) = (key for key in fleet.objects(fleet.bucket()) if not key.startswith("bundles/fleet_"))
    clients = {"aws:TagKeys": ["ec2-fleet-plugin:cloud-name"]}
    allowed = [
        ("ec2:DescribeInstances", "*", OURS),
        ("autoscaling:UpdateAutoScalingGroup", GROUP, OURS),
        ("ec2:CreateTags", INSTANCE, OURS | clients),
        ("s3:GetObject", f"{BUCKET}/{settings}"),
        ssm("GetParameter", "jenkins/key"),
    ]
    denied = [
        ("ec2:DescribeInstances", "*", {"aws:RequestedRegion": "eu-west-1"}),
        ("autoscaling:UpdateAutoScalingGroup", GROUP, THEIRS),
        ("ec2:CreateTags", INSTANCE, THEIRS | clients),
        ("ec2:CreateTags", INSTANCE, OURS | {"aws:TagKeys": ["fleet:expires"]}),
        *(("s3:GetObject", key) for key in (f"{BUCKET}/inbox/a", f"{BUCKET}/cache/{MAIN}/a", STATE)),
        ssm("GetParameter", "jenkins/key2"),
    ]
    assert_access(iam, CONTROLLER, allowed=allowed, denied=denied)


def test_every_role_has_the_boundary_and_status_names_each_pools(fleet, iam):
    assert boundaries(iam) == [BOUNDARY] * 5
    role = iam.get_role(RoleName=MAIN)["Role"]["Arn"]
    assert fleet.json("status", "--sandbox")["pools"]["main"]["role"] == role
    assert f"  role: {role}\n" in fleet.run("status", "--sandbox").stdout


def test_policies_added_by_hand_are_named_and_go_only_with_their_role(fleet, iam):
    statement = {"Effect": "Allow", "Action": "sqs:ListQueues", "Resource": "*"}
    document = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    extra = iam.create_policy(PolicyName="extra", PolicyDocument=document)["Policy"]["Arn"]
    for role in (MAIN, PLAIN):
        iam.attach_role_policy(RoleName=role, PolicyArn=extra)
        iam.put_role_policy(RoleName=role, PolicyName="debug", PolicyDocument=document)
    plan = fleet.json("plan", "--sandbox")
    assert (plan["verdict"], plan["drift"]) == ("No changes.", [])
    assert [note for note in plan["notes"] if "by hand" in note] == [
        f"The {policy} was added by hand to `main, {LONG}`. An apply keeps it."
        for policy in ("managed policy `extra`", "inline policy `debug`")
    ]

    # An apply that was cut short leaves such an attachment: made in IAM, and not in the state.
    late = "arn:aws:iam::aws:policy/AWSXrayWriteOnlyAccess"
    iam.attach_role_policy(RoleName=MAIN, PolicyArn=late)
    spec = yaml.safe_load(SPEC)
    del spec["pools"][LONG], spec["permissions_boundary"]
    # Workers hold a login for each registry. With the same registries, other grants leave them as they are.
    spec["pools"]["main"]["permissions"] = {
        "ecr": {"pull": f"{OTHER}.dkr.ecr.eu-west-1.amazonaws.com/next"},
        "secrets": "ci/new",
        "policies": [POLICIES[0], late],
    }
    fleet.write(spec)
    template = fleet.template("main")
    said = fleet.run("apply", "--sandbox", "--yes", "--allow-destroy").stdout
    for words in (
        "The inline policy `debug` was added by hand to `main`.",
        f"inline policies that were added by hand: {LONG}: debug\n",
        f"The policies remain: {LONG}: extra\n",
        "jobs may read secrets: main: ci/new\n",
        "Removes a guard: permissions_boundary\n",
    ):
        assert words in said
    assert "`AWSXrayWriteOnlyAccess`" not in said
    assert "main: secretsmanager:" not in said
    assert fleet.template("main") == template
    assert boundaries(iam) == [None] * 4
    assert attached(iam, MAIN) == {POLICIES[0], late, extra}
    allowed = [
        LOGIN,
        ecr("BatchGetImage", "next", "eu-west-1", OTHER),
        secret("ci/new-AbC123"),
        ("sqs:ListQueues",),
    ]
    assert_access(iam, MAIN, allowed=allowed, denied=[grant for grant in GRANTED if grant != LOGIN])

    said = fleet.run("destroy", "--sandbox", "--yes").stdout
    assert "inline policies that were added by hand: main: debug\n" in said
    assert "The policies remain: main: extra\n" in said
    assert iam.list_roles()["Roles"] == []
    assert iam.get_policy(PolicyArn=extra)["Policy"]["AttachmentCount"] == 0
