"""What a plan meets in the account, beyond what Terraform knows."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.account import Account
from provisioner.aws.iam import role_policies
from provisioner.hosts.costs import stopped_remarks
from provisioner.hosts.lifecycle import Host, temporary_instances
from provisioner.review.by_hand import HandPolicy, hand_policies, role_names
from provisioner.review.effects import Live, LiveHost
from provisioner.spec.models import Spec
from provisioner.terraform.plan import Plan
from provisioner.text import counted
from provisioner.workers.inventory import groups
from provisioner.workers.other_fleets import other_fleets


def added_by_hand(account: Account, ids: Mapping[str, str], plan: Plan) -> list[HandPolicy]:
    """The policies on the fleet's roles that are not Terraform's. `ids` are the state's, by address."""
    roles = list(role_names(ids, plan).values())
    return hand_policies(ids, plan, role_policies(account.client("iam"), roles)) if roles else []


def survey(
    account: Account, spec: Spec, pools: Collection[str], *, has_state: bool
) -> tuple[Live, list[str]]:
    """What is running, and notes for the report. `pools` are those of the spec."""
    running = groups(account.autoscaling, spec.name)
    hosts = [Host(each) for each in temporary_instances(account, spec.name)]
    remarks = stopped_remarks(account, hosts)
    live = Live(
        workers={pool: len(group.instances) for pool, group in running.items()},
        protected={pool: len(group.protected) for pool, group in running.items()},
        hosts=[
            LiveHost(host.id, host.name, host.owner or "a bake", host.pool, remarks[host.id])
            for host in hosts
        ],
        pools_outside_state=() if has_state else list(running),
        on_fallback={
            pool: len(group.fallback.instances) for pool, group in running.items() if group.fallback
        },
    )
    if has_state or running or not pools:
        return live, []
    try:
        others = list(other_fleets(account, spec))
    except (BotoCoreError, ClientError):
        note = "This fleet is new. Whether it takes the place of another could not be looked up in IAM."
        return live, [note]
    similar = [
        f"{other.name} in {other.region}"
        + (f" ({counted(sum(other.workers.values()), 'worker')})" if other.workers else "")
        for other in others
        if other.name == spec.name or (other.workers or {}).keys() & pools
    ]
    unlike = len(others) - len(similar)
    note = f"This fleet is new. The account also has {counted(unlike, 'other fleet')}, which it leaves alone."
    return replace(live, similar_fleets=similar), [note] if unlike else []
