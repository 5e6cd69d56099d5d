"""The policies that someone put on the fleet's roles by hand. Terraform leaves them alone while their role stays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from provisioner.review.changes import some_of
from provisioner.terraform.plan import Plan, pool_of

# `fleet diff` imports this module, and botocore would add a quarter to its time.
if TYPE_CHECKING:
    from provisioner.aws.iam import RolePolicies

_ROLE = ".aws_iam_role."
# A comment has to fit its notes whole.
_POLICIES_NAMED = 50


@dataclass(frozen=True)
class HandPolicy:
    owner: str  # a pool, or words for another role
    name: str
    is_inline: bool
    is_kept: bool


def role_names(ids: Mapping[str, str], plan: Plan) -> dict[str, str]:
    """By address, the roles that the state has or the plan adopts. `ids` are the state's."""
    planned = {
        change.address: change.before["name"]
        for change in plan.changes
        if _ROLE in change.address and change.before
    }
    return {address: id for address, id in ids.items() if _ROLE in address} | planned


def hand_policies(
    ids: Mapping[str, str], plan: Plan, found: "Mapping[str, RolePolicies]"
) -> list[HandPolicy]:
    """Those of the `found` policies that are not in the state, and that the plan does not take over."""
    removed = {change.address for change in plan.changes if change.removes}
    addresses = {*ids, *(change.address for change in plan.changes)}
    # An inline policy's id is ROLE:NAME.
    inline = {id for address, id in ids.items() if ".aws_iam_role_policy." in address} | {
        f"{change.after.get('role')}:{change.after.get('name')}"
        for change in plan.changes
        if change.type == "aws_iam_role_policy"
    }
    policies = []
    for address, role in sorted(role_names(ids, plan).items()):
        module, is_kept = address.rpartition(_ROLE)[0], address not in removed
        owner = pool_of(address) or f"the {module.removeprefix('module.').partition('[')[0]} role"
        policies += [
            HandPolicy(owner, arn.rpartition("/")[2], False, is_kept)
            for arn in found[role].managed
            if f'{module}.aws_iam_role_policy_attachment.permissions["{arn}"]' not in addresses
        ]
        policies += [
            HandPolicy(owner, name, True, is_kept)
            for name in found[role].inline
            if f"{role}:{name}" not in inline
        ]
    return policies


def kept_notes(policies: Sequence[HandPolicy]) -> list[str]:
    owners: dict[str, list[str]] = {}
    for policy in policies:
        if policy.is_kept:
            kind = "inline" if policy.is_inline else "managed"
            owners.setdefault(f"{kind} policy `{policy.name}`", []).append(policy.owner)
    notes = [
        f"The {policy} was added by hand to `{some_of(names)}`. An apply keeps it."
        for policy, names in owners.items()
    ]
    if len(notes) > _POLICIES_NAMED:
        notes[_POLICIES_NAMED:] = [f"It also keeps {len(notes) - _POLICIES_NAMED:,} more such policies."]
    return notes


def lost_with_roles(policies: Sequence[HandPolicy], *, inline: bool) -> list[str]:
    return [
        f"{each.owner}: {each.name}" for each in policies if not each.is_kept and each.is_inline == inline
    ]
