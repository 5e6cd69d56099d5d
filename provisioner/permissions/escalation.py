"""Finds the permissions with which a job is the account's administrator, or can make itself that."""

from collections.abc import Iterator

from provisioner.permissions.policy import Document, full_arn
from provisioner.permissions.reach import GuardedResource, statement_reaches
from provisioner.spec.models import Spec

_CHANGE_IAM = "change IAM's policies or credentials"
_TAKE_ROLE = "take any role"
_TAKE_MACHINE = "run code in any instance or function, with its role"
# Those of AWS's own policies that a team may give a machine, by their names in lower case, since IAM ignores letter
# case there.
_POLICIES = {
    "administratoraccess": "do anything",
    "administratoraccess-amplify": _CHANGE_IAM,
    "administratoraccess-awselasticbeanstalk": _TAKE_ROLE,
    "iamfullaccess": _CHANGE_IAM,
    "awsssomasteraccountadministrator": "let anyone into the organization's accounts",
    "awsorganizationsfullaccess": "manage the organization's accounts",
    **dict.fromkeys(
        (
            *("poweruseraccess", "amazondynamodbfullaccesswithdatapipeline", "awselasticbeanstalkservice"),
            *("amazonelasticmapreducefullaccess", "amazonelasticmapreducerole"),
        ),
        _TAKE_ROLE,
    ),
    **dict.fromkeys(
        (
            *("systemadministrator", "datascientist", "awslambda_fullaccess", "amazonecs_fullaccess"),
            *(
                "amazonec2fullaccess",
                "ec2instanceconnect",
                "ec2imagebuilderexecutionpolicy",
                "amazoneksclusterpolicy",
            ),
            *("amazonssmfullaccess", "amazonssmautomationrole", "amazonssmmaintenancewindowrole"),
            *("amazonsagemakerfullaccess", "awsglueconsolefullaccess", "awsglueservicerole"),
            *("awsbackupfullaccess", "awsbackupoperatoraccess", "awscodestarservicerole"),
        ),
        _TAKE_MACHINE,
    ),
}
# By the kind of resource that they act on. One role, user, group or policy is enough to climb from.
_IAM_CHANGES = {
    "role": (
        *("AttachRolePolicy", "PutRolePolicy", "UpdateAssumeRolePolicy"),
        *("PutRolePermissionsBoundary", "DeleteRolePermissionsBoundary"),
    ),
    "user": (
        *("AttachUserPolicy", "PutUserPolicy", "CreateAccessKey", "CreateLoginProfile", "UpdateLoginProfile"),
        *("PutUserPermissionsBoundary", "DeleteUserPermissionsBoundary"),
    ),
    "group": ("AttachGroupPolicy", "PutGroupPolicy", "AddUserToGroup"),
    "policy": ("CreatePolicyVersion", "SetDefaultPolicyVersion"),
}
# By service, and by how the ARN of the resource that they act on starts.
_RUNS_CODE: dict[tuple[str, str], tuple[str, ...]] = {
    ("ec2", "instance/i-"): (
        *("ssm:SendCommand", "ssm:StartSession"),
        *("ec2:ModifyInstanceAttribute", "ec2-instance-connect:SendSSHPublicKey"),
    ),
    ("ec2", "launch-template/lt-"): ("ec2:CreateLaunchTemplateVersion",),
    ("lambda", "function:"): ("lambda:UpdateFunctionCode",),
    ("ecs", "task/"): ("ecs:ExecuteCommand",),
    ("glue", "devEndpoint/"): ("glue:UpdateDevEndpoint",),
    ("sagemaker", "notebook-instance/"): ("sagemaker:CreatePresignedNotebookInstanceUrl",),
}
# No resource has this name, so only a grant on all of its kind matches it.
_ANY = "<any>"


def policy_escalation(arn: str) -> str | None:
    """What a managed policy lets a job do. The team's own cannot be read offline."""
    return _POLICIES.get(arn.rpartition("/")[2].lower()) if ":iam::aws:" in arn else None


def statement_escalation(statement: Document, spec: Spec) -> str | None:
    """What a statement lets a job do, whatever its conditions."""
    found = (each.what for each in _ways_up(spec) if statement_reaches(statement, each, spec.account))
    return next(found, None)


def _ways_up(spec: Spec) -> Iterator[GuardedResource]:
    for kind, names in _IAM_CHANGES.items():
        actions = tuple(f"iam:{name}" for name in names)
        yield GuardedResource(_CHANGE_IAM, actions, full_arn("*", "iam", f"{kind}/", spec.region))
    any_role = full_arn(_ANY, "iam", "role/", spec.region)
    yield GuardedResource(_TAKE_ROLE, ("iam:PassRole", "sts:AssumeRole"), any_role)
    for (service, kind), actions in _RUNS_CODE.items():
        yield GuardedResource(_TAKE_MACHINE, actions, full_arn(_ANY, service, kind, spec.region))
