"""The ways in which a change lets more people or programs do more."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from provisioner.review.changes import Change
from provisioner.review.grants import PERMISSION_KEYS, new_grants
from provisioner.terraform.plan import Plan, ResourceChange

# A sentence, and what it is true of.
Widening = tuple[str, list[str]]
_BOUNDARY = "permissions_boundary"


def wider_access(fleet: Change, pools: Mapping[str, Change], plan: Plan) -> list[Widening]:
    return [*_wider_by_spec(fleet, pools), *new_grants(pools), *_wider_by_plan(fleet, pools, plan)]


def _wider_by_spec(fleet: Change, pools: Mapping[str, Change]) -> Iterator[Widening]:
    kept = {name: change for name, change in pools.items() if change.action == "change"}
    yield "Widens access: workers join more security groups", fleet.gains("security_groups")
    yield "Widens access: workers install from another mirror", fleet.gains("mirror")
    sources = [*fleet.gains("allow_from"), *("the fleet's Jenkins" for _ in fleet.gains("controller"))]
    yield "Widens access: more may reach the workers' port 22", sources
    if fleet.action == "change":
        trusted = [
            f"{key} {item}" for key in ("repos", "org", "api_url", "jenkins_key") for item in fleet.gains(key)
        ]
        yield "Widens access: more may run jobs on the workers", trusted
        if fleet.changes("github.runner_group") and not fleet.changes("ci"):
            group = fleet.after.get("github.runner_group", "the default")
            yield "May widen access: workers join another runner group", [group]
    docker = [name for name, change in kept.items() if change.gains("docker")]
    yield "Widens access: with Docker, jobs can become root and containers reach the role", docker
    sudo = [name for name, change in kept.items() if change.gains("sudo")]
    yield "Widens access: with sudo, jobs are root or administrators", sudo
    for key, words in (
        ("channels", "more conda channels"),
        ("docker.registry_mirror", "another registry mirror"),
    ):
        added = sorted({item for change in kept.values() for item in change.gains(key)})
        yield f"Widens access: workers install from {words}", added
    if fleet.action == "change":
        lifted: list[str] = [
            key for key in ("account", "budget", _BOUNDARY) if key in fleet.before and key not in fleet.after
        ]
        yield "Removes a guard", lifted
        if _BOUNDARY in fleet.before and _BOUNDARY in fleet.after and fleet.changes(_BOUNDARY):
            yield "May widen access: the roles get another permissions boundary", [fleet.after[_BOUNDARY]]


def _wider_by_plan(fleet: Change, pools: Mapping[str, Change], plan: Plan) -> Iterator[Widening]:
    opened = [
        rule
        for change in plan.changes
        if change.type == "aws_security_group" and change.action == "update"
        for rule in sorted(inbound_rules(change.after) - inbound_rules(change.before))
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
    """Whether this is a pool's policy of grants, whose change `new_grants` has put in the spec's words."""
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


def _grants(policy: str | None) -> set[tuple[str, str]]:
    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    return {
        (action, resource)
        for statement in listed(json.loads(policy or "{}").get("Statement", []))
        if statement.get("Effect") == "Allow"
        for action in listed(statement.get("Action", []))
        for resource in listed(statement.get("Resource", []))
    }


def _new_actions(change: ResourceChange) -> list[str]:
    if "policy" not in change.after:
        return ["a policy that is not known until the apply"]
    return sorted(
        {action for action, _ in _grants(change.after["policy"]) - _grants(change.before.get("policy"))}
    )
