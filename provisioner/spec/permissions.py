"""A pool's `permissions` block: what its jobs may do in AWS."""

from typing import Annotated

from pydantic import AfterValidator, Field

from provisioner.spec import bearing as b
from provisioner.spec import values as v
from provisioner.spec.diagnostics import quote
from provisioner.spec.resources import Parameter, PolicyArn, Repository, S3Location, Secret
from provisioner.spec.statements import Statement

RUNS_ON_BUCKET = "RUNS_ON_S3_BUCKET_CACHE"


class Ecr(v.Model):
    pull: Annotated[v.Distinct[Repository], b.grants("may pull from ECR")] = Field(
        (), description="Repositories to pull from, by name or ARN."
    )
    push: Annotated[v.Distinct[Repository], b.grants("may push to ECR")] = Field(
        (), description="Repositories to push to and pull from."
    )


class S3(v.Model):
    read: Annotated[v.Distinct[S3Location], b.grants("may read in S3")] = Field(
        (), description="BUCKET or BUCKET/PREFIX to read and list."
    )
    write: Annotated[v.Distinct[S3Location], b.grants("may write in S3")] = Field(
        (), description="BUCKET or BUCKET/PREFIX to write, delete, read and list."
    )


def _distinct_sids(statements: tuple[Statement, ...]) -> tuple[Statement, ...]:
    seen: set[str] = set()
    for index, sid in enumerate(statement.Sid for statement in statements):
        if sid in seen:
            message = f"Two statements have the Sid {quote(sid)}, which IAM refuses."
            raise v.InvalidValueError(message, "Rename one of them.", index, "Sid")
        if sid:
            seen.add(sid)
    return statements


class Permissions(v.Model):
    ecr: Annotated[Ecr, b.BY_FIELDS] = Field(
        default_factory=v.all_defaults(Ecr), description="ECR repositories: {pull, push}."
    )
    s3: Annotated[S3, b.BY_FIELDS] = Field(
        default_factory=v.all_defaults(S3), description="S3 buckets and prefixes: {read, write}."
    )
    secrets: Annotated[v.Distinct[Secret], b.grants("may read secrets")] = Field(
        (), description="Secrets Manager secrets to read, by name or ARN."
    )
    parameters: Annotated[v.Distinct[Parameter], b.grants("may read parameters")] = Field(
        (), description="Parameter Store parameters to read, by name or ARN."
    )
    runs_on_bucket: Annotated[bool, b.grants("may read and write what other jobs have left in")] = Field(
        False, description="A bucket that such pools share, and that jobs find as RUNS_ON_S3_BUCKET_CACHE."
    )
    policies: Annotated[v.Distinct[PolicyArn], b.grants("get managed policies")] = Field(
        (), description="ARNs of managed policies to attach to the pool's role."
    )
    statements: Annotated[
        tuple[Statement, ...],
        AfterValidator(_distinct_sids),
        b.grants("get IAM statements"),
        b.widens("jobs are no longer denied", b.When.DENIAL_LIFTED),
    ] = Field((), description="IAM statements, as they are.")

    @property
    def is_empty(self) -> bool:
        return not (self.policies or self.statements or self.runs_on_bucket or any(self.grants().values()))

    def grants(self) -> dict[str, tuple[str, ...]]:
        """The resources that the short forms name, by the field's path."""
        return {
            "ecr.pull": self.ecr.pull,
            "ecr.push": self.ecr.push,
            "s3.read": self.s3.read,
            "s3.write": self.s3.write,
            "secrets": self.secrets,
            "parameters": self.parameters,
        }
