"""Finds drift: changes to resources that were made outside the spec."""

from collections.abc import Mapping
from dataclasses import dataclass

from provisioner.review.access import inbound_rules
from provisioner.review.changes import Change
from provisioner.terraform.plan import Plan, ResourceChange

# Attributes whose values follow from other attributes or resources.
_DERIVED = {"tags_all", "desired_capacity", "ebs_block_device", "inline_policy", "managed_policy_arns"}
# A removal edits every attribute, also those that only mirror another resource. These are known to be set by hand.
_SET_BY_HAND = {"min_size", "max_size", "ingress", "egress", "tags"}


@dataclass(frozen=True)
class Drift:
    address: str
    what: list[str]  # attributes' names, never their values; except inbound rules, which are spelled out


def drift(plan: Plan, pools: Mapping[str, Change]) -> list[Drift]:
    """The drift that an apply would undo. Terraform does not manage the rest, such as a pool's scaling."""
    planned = {change.address: change for change in plan.changes if not change.unfinished}
    found = (
        Drift(drifted.address, _drifted_attributes(drifted, planned[drifted.address], pools))
        for drifted in plan.drift
        if drifted.address in planned
    )
    return [each for each in found if each.what]


def _drifted_attributes(
    drifted: ResourceChange, planned: ResourceChange, pools: Mapping[str, Change]
) -> list[str]:
    if drifted.action == "delete":
        return ["deleted"]
    edited = {name for name, value in drifted.edits.items() if _set(value) != _set(drifted.before.get(name))}
    attributes = (edited & planned.edits.keys()) - _DERIVED
    if planned.removes:
        attributes &= _SET_BY_HAND
    pool = pools.get(drifted.pool or "")
    if pool and "schedule" in pool.before and {"size", "schedule"} & pool.differences.keys():
        attributes -= {"min_size", "max_size"}
    opened = inbound_rules(drifted.after) - inbound_rules(drifted.before)
    return [*sorted(attributes), *(f"opened {rule}" for rule in sorted(opened))]


def _set(value: object) -> object:
    """Without what is unset, which the provider gives as null after an apply and as empty after a refresh."""
    if isinstance(value, dict):
        return {key: _set(each) for key, each in value.items() if each not in (None, [], {})}
    return [_set(each) for each in value] if isinstance(value, list) else value
