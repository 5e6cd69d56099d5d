"""The policies that IAM roles have now."""

from collections.abc import Collection
from typing import Any, NamedTuple

from provisioner.aws.account import paged
from provisioner.aws.connection import in_parallel
from provisioner.aws.errors import ignoring

# IAM throttles sooner than the regional services do.
_PARALLEL_REQUESTS = 4


class RolePolicies(NamedTuple):
    inline: list[str]  # names
    managed: list[str]  # ARNs


def role_policies(iam: Any, roles: Collection[str]) -> dict[str, RolePolicies]:
    """By role. One that does not exist has none."""

    def listed(call: str, role: str, path: str) -> list[str]:
        with ignoring("NoSuchEntity"):
            return sorted(paged(iam, call, path, RoleName=role))
        return []

    def of(role: str) -> RolePolicies:
        return RolePolicies(
            listed("list_role_policies", role, "PolicyNames[]"),
            listed("list_attached_role_policies", role, "AttachedPolicies[].PolicyArn"),
        )

    return dict(zip(roles, in_parallel(of, [*roles], _PARALLEL_REQUESTS), strict=True))
