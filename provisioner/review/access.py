"""The ways in which a plan lets more people or programs do more, and that no field of the spec tells."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from provisioner.permissions.policy import listed
from provisioner.render.permissions import PERMISSION_KEYS
from provisioner.review.changes import Change, is_covered
from provisioner.terraform.plan import Plan, ResourceChange

# A sentence, and what it is true of.
Widening = tuple[str, list[str]]
_BOUNDARY = "permissions_boundary"


def wider_by_plan(fleet: Change, pools: Mapping[str, Change], plan: Plan) -> Iterator[Widening]:
    opened = [
        rule
        for change in plan.changes
        if change.type == "aws_security_group" and change.action == "update"
        for rule in _opened(inbound_rules(change.before), inbound_rules(change.after))
    ]
    yield "Widens access: opens inbound traffic", opened
    granted = [
        f"{change.pool or change.address}: {', '.join(actions)}"
        for change in plan.changes
        if change.type == "aws_iam_role_policy"
        and change.action == "update"
        and not _is_worded(change, pools)
        and (actions := _new_actions(change))
    ]
    yield "Widens access: a role is allowed more", granted
    unbounded = [
        f"{change.pool or change.address}: {change.before[_BOUNDARY]}"
        for change in plan.changes
        if change.type == "aws_iam_role" and change.action != "delete" and _BOUNDARY in change.edits
        if change.before.get(_BOUNDARY) not in (None, "", fleet.before.get(_BOUNDARY))
    ]
    yield "May widen access: a role loses a permissions boundary that was set by hand", unbounded


def _is_worded(change: ResourceChange, pools: Mapping[str, Change]) -> bool:
    """Whether this is a pool's policy of grants, whose change is already a risk in the spec's words."""
    pool = pools.get(change.pool or "")
    is_of_grants = change.address.endswith(".aws_iam_role_policy.permissions[0]")
    return is_of_grants and pool is not None and pool.changes(*PERMISSION_KEYS)


def inbound_rules(group: Mapping[str, Any]) -> set[str]:
    return {
        f"{rule.get('protocol')} {rule.get('from_port')}-{rule.get('to_port')} from {source}"
        for rule in group.get("ingress") or []
        for key in ("cidr_blocks", "ipv6_cidr_blocks", "security_groups", "prefix_list_ids")
        for source in rule.get(key) or []
        # A group that is yet to be made has no id.
        if source
    }


def _opened(before: set[str], after: set[str]) -> Iterator[str]:
    for rule in sorted(after):
        ports, source = rule.split(" from ")
        if not is_covered(source, [each.removeprefix(f"{ports} from ") for each in before]):
            yield rule


def _grants(policy: str | None) -> set[tuple[str, str]]:
    return {
        (action, resource)
        for statement in listed(json.loads(policy or "{}"), "Statement")
        if statement.get("Effect") == "Allow"
        for action in listed(statement, "Action")
        for resource in listed(statement, "Resource")
    }


def _new_actions(change: ResourceChange) -> list[str]:
    if "policy" not in change.after:
        return ["a policy that is not known until the apply"]
    return sorted(
        {action for action, _ in _grants(change.after["policy"]) - _grants(change.before.get("policy"))}
    )
