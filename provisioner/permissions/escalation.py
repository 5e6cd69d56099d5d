"""Finds the permissions with which a job is the account's administrator, or can make itself that."""

from provisioner.permissions.policy import OWN_ACCOUNT, Document, partition_of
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
# No resource has this name, so only a grant on all of its kind matches it.
_ANY = "<any>"


def policy_escalation(arn: str) -> str | None:
    """What a managed policy lets a job do. The team's own cannot be read offline."""
    return _POLICIES.get(arn.rpartition("/")[2].lower()) if ":iam::aws:" in arn else None


def statement_escalation(statement: Document, spec: Spec) -> str | None:
    """What a statement lets a job do, whatever its conditions."""
    found = (each.what for each in _ways_up(spec) if statement_reaches(statement, each, spec.account))
    return next(found, None)


def _ways_up(spec: Spec) -> list[GuardedResource]:
    def arn(service: str, resource: str) -> str:
        region = "" if service == "iam" else spec.region
        return f"arn:{partition_of(spec.region)}:{service}:{region}:{OWN_ACCOUNT}:{resource}"

    on_instance = (
        "ssm:SendCommand",
        "ssm:StartSession",
        "ec2:ModifyInstanceAttribute",
        "ec2-instance-connect:SendSSHPublicKey",
    )
    return [
        *(
            GuardedResource(
                _CHANGE_IAM, tuple(f"iam:{action}" for action in actions), arn("iam", f"{kind}/*")
            )
            for kind, actions in _IAM_CHANGES.items()
        ),
        GuardedResource(_TAKE_ROLE, ("iam:PassRole", "sts:AssumeRole"), arn("iam", f"role/{_ANY}")),
        GuardedResource(_TAKE_MACHINE, on_instance, arn("ec2", f"instance/i-{_ANY}")),
        GuardedResource(
            _TAKE_MACHINE, ("ec2:CreateLaunchTemplateVersion",), arn("ec2", f"launch-template/lt-{_ANY}")
        ),
        GuardedResource(_TAKE_MACHINE, ("lambda:UpdateFunctionCode",), arn("lambda", f"function:{_ANY}")),
        GuardedResource(_TAKE_MACHINE, ("ecs:ExecuteCommand",), arn("ecs", f"task/{_ANY}")),
        GuardedResource(_TAKE_MACHINE, ("glue:UpdateDevEndpoint",), arn("glue", f"devEndpoint/{_ANY}")),
        GuardedResource(
            _TAKE_MACHINE,
            ("sagemaker:CreatePresignedNotebookInstanceUrl",),
            arn("sagemaker", f"notebook-instance/{_ANY}"),
        ),
    ]
