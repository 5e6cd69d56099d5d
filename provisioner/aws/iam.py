"""The policies that IAM roles have now."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from provisioner.aws.errors import error_code

# IAM throttles sooner than the regional services do.
_PARALLEL_REQUESTS = 4


class RolePolicies(NamedTuple):
    inline: list[str]  # names
    managed: list[str]  # ARNs


def role_policies(iam: Any, roles: Collection[str]) -> dict[str, RolePolicies]:
    """By role. One that does not exist has none."""

    def listed(call: str, role: str, path: str) -> list[str]:
        try:
            return sorted(iam.get_paginator(call).paginate(RoleName=role).search(path))
        except ClientError as error:
            if error_code(error) != "NoSuchEntity":
                raise
            return []

    def of(role: str) -> RolePolicies:
        return RolePolicies(
            listed("list_role_policies", role, "PolicyNames[]"),
            listed("list_attached_role_policies", role, "AttachedPolicies[].PolicyArn"),
        )

    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as threads:
        return dict(zip(roles, threads.map(of, roles), strict=True))
