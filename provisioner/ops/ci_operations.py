"""What a CI system adds to the commands that reach the fleet's account."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from provisioner.aws import errors
from provisioner.aws.account import Account
from provisioner.aws.lambda_function import function_environment
from provisioner.ci import registry
from provisioner.ci.deployed import deployed_queue
from provisioner.ops.operator import Operator
from provisioner.spec.models import Spec
from provisioner.terraform.plan import Plan

if TYPE_CHECKING:
    from provisioner.ops.doctor.results import Check


@dataclass(frozen=True)
class CiOperations:
    """A system overrides what it needs."""

    account: Account
    spec: Spec

    def login_checks(self, credential: str) -> Iterable["Check"]:
        """Tries a job queue's credential for `fleet doctor`, which has found it stored and its address trusted."""
        return ()

    def after_apply(self, plan: Plan, operator: Operator) -> None:
        """Runs after every apply that ends well, also of an empty plan."""

    def after_destroy(self, settings: Mapping[str, Any], operator: Operator) -> None:
        """Runs once the fleet is gone. `settings` are those that its reconciler had, if they could be read."""

    def import_ids(self) -> Iterable[tuple[str, str]]:
        """The address and id of each of its own Terraform resources that exists, and cannot be created twice."""
        return ()


def ci_operations(account: Account, spec: Spec) -> CiOperations:
    kind = CiOperations
    if spec.ci and spec.ci.system in registry.systems_with("operations"):
        kind = registry.load(spec.ci.system, "operations").Operations
    return kind(account, spec)


def untrusted_address(account: Account, spec: Spec, named: str | None = None) -> str | None:
    """An address of the CI system that is not its default, nor the one that the operator has `named`, nor applied.

    A spec that no one has reviewed must not be able to send the system's secrets to an address of its choice.
    """
    block = spec.ci_block
    for field, url, _ in block.endpoints():
        known = (type(block).model_fields[field].default, (named or "").rstrip("/"))
        if url not in known and url != applied_settings(account, spec).get(field):
            return url
    return None


def applied_settings(account: Account, spec: Spec) -> Mapping[str, Any]:
    """Those of the spec's CI system in the deployed reconciler. Empty also if these credentials may not read them."""
    with errors.ignoring(*errors.DENIED):
        queue = deployed_queue(function_environment(account, spec) or {})
        if queue and spec.ci and queue.system == spec.ci.system:
            return queue.settings
    return {}
