"""What a reviewer must not miss. Risks of one kind are gathered, so that their number stays small.

One set of rules serves a diff and a plan. A plan knows more, so it counts the workers and names the hosts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from provisioner.review.access import wider_by_plan
from provisioner.review.by_hand import lost_with_roles
from provisioner.review.changes import Change, changes_offered_labels, reservations_in
from provisioner.review.declared import declared_risks
from provisioner.review.effects import Cause, Situation, share_change
from provisioner.spec.bearing import RiskKind
from provisioner.text import counted

# They hold nothing, and are replaced in the ordinary course of a change.
_ROUTINE = ("aws_s3_object", "terraform_data")
_HOME = "stored data, Jenkins's home, after a snapshot"
_FIRST = ("identity", "loss")


@dataclass(frozen=True)
class Risk:
    """One thing that a reviewer must not miss. A loss needs --allow-destroy."""

    kind: RiskKind
    sentence: str  # our words alone
    subjects: Sequence[str]  # may hold users' text


def risks_of(situation: Situation) -> list[Risk]:
    rules = (_identity, _removals, _stored_data, _vpc, _workers, _capacity, _leftovers, _resources)
    declared = [Risk(*each) for each in declared_risks(situation)]
    found = [
        *(risk for risk in declared if risk.kind in _FIRST),
        *(risk for rule in rules for risk in rule(situation)),
        *(risk for risk in declared if risk.kind not in _FIRST),
        *(Risk("access", *each) for each in wider_by_plan(situation.fleet, situation.pools, situation.plan)),
    ]
    return [risk for risk in found if risk.subjects]


def _identity(situation: Situation) -> Iterator[Risk]:
    live, moved = situation.live, situation.new_identity
    yield Risk("identity", "Makes a new fleet, and leaves the old one running until it is destroyed", moved)
    yield Risk(
        "identity",
        "Makes a new fleet. If it takes the place of another, that one keeps running until it is destroyed",
        live.similar_fleets if live else (),
    )
    yield Risk(
        "identity",
        "Looks for the state in another place. Unless it was copied there, an apply is refused",
        live.pools_outside_state if live else (),
    )


def _removals(situation: Situation) -> Iterator[Risk]:
    for cause, verb in ((Cause.REMOVED, "Removes"), (Cause.RECREATED, "Replaces")):
        pools, count = situation.affected(cause)
        ending = "and ends any live workers there" if count is None else f"which ends {_live(count)}"
        yield Risk("loss", f"{verb} {counted(len(pools), 'pool')}, {ending}", pools)
    hosts = [f"{host.name} of {host.owner} ({host.id}){host.remark}" for host in situation.ended_hosts]
    yield Risk("loss", f"Ends {counted(len(hosts), 'throwaway host')}, with what is on the disk", hosts)
    by_hand = situation.live.hand_policies if situation.live else ()
    inline, managed = (lost_with_roles(by_hand, inline=each) for each in (True, False))
    yield Risk("loss", "Deletes, with their role, inline policies that were added by hand", inline)
    yield Risk("loss", "Detaches managed policies that were added by hand. The policies remain", managed)


def _stored_data(situation: Situation) -> Iterator[Risk]:
    # Nothing was ever stored in what an interrupted apply left unfinished.
    lost = [change for change in situation.plan.changes if change.removes and not change.unfinished]
    for action, verb in (("delete", "Removes"), ("replace", "Replaces")):
        gone = [change for change in lost if change.action == action]
        buckets = [change.before["bucket"] for change in gone if change.type == "aws_s3_bucket"]
        yield Risk("loss", f"{verb} stored data, the compiler caches and logs", buckets)
        volumes = [change.before["id"] for change in gone if change.type == "aws_ebs_volume"]
        is_dropped = (
            not situation.new_identity
            and situation.fleet.changes("controller")
            and "controller" not in situation.fleet.after
        )
        yield Risk("loss", f"{verb} {_HOME}", volumes or ["controller"] * (is_dropped and action == "delete"))


def _vpc(situation: Situation) -> Iterator[Risk]:
    if situation.fleet.changes("vpc") and not situation.new_identity:
        pools, count = situation.affected(Cause.MOVED)
        vpc = [situation.fleet.after["vpc"]]
        if pools:
            hosts = " and hosts" if count is None else ""
            yield Risk("loss", f"Moves to another VPC, which ends {_live(count)}{hosts}", vpc)
        else:
            yield Risk("replace", "Moves to another VPC", vpc)


def _workers(situation: Situation) -> Iterator[Risk]:
    pools, count = situation.affected(Cause.REPURCHASED)
    yield Risk("loss", f"Changes spot, so AWS replaces {_live(count)}, at work or not", pools)
    pools, count = situation.affected(Cause.SCALED_IN)
    yield Risk("scale-in", f"Lowers max, so AWS ends {_live(count)} above it, at work or not", pools)
    pools, count = situation.affected(Cause.PROTECTED)
    yield Risk(
        "billing",
        f"No CI system is left to end {_live(count)} with scale-in protection, whatever the size. "
        "The billing goes on until you run `fleet roll POOL`",
        pools,
    )
    pools, count = situation.affected(Cause.STRANDED)
    yield Risk(
        "strand",
        f"No job can reach {_live(count)} that booted with other CI settings. "
        "Each counts against max until you run `fleet roll POOL --force`",
        pools,
    )


def _capacity(situation: Situation) -> Iterator[Risk]:
    count = situation.affected(Cause.FALLBACK_REMOVED)[1]
    ended = _live(count) if count else "any workers"
    yield Risk(
        "loss",
        f"Removes the on-demand group of `spot: prefer`, which ends {ended} in it, at work or not",
        situation.losing_fallback,
    )
    if situation.new_identity:
        return
    pools = situation.pools
    undisturbed = [name for name in pools if situation.has_workers(name) and not situation.effects[name]]
    yield Risk(
        "replace",
        "Changes the spot share. AWS may launch workers to meet it, while those with scale-in protection stay",
        [name for name in undisturbed if 0 < share_change(pools[name]) < 100],
    )
    yield Risk(
        "replace",
        "Changes labels, so the free workers are replaced. The busy ones finish their jobs",
        [name for name in undisturbed if changes_offered_labels(pools[name], situation.fleet)],
    )
    yield Risk(
        "replace",
        "The reconciler replaces the warm workers, and jobs start cold until the new ones have booted",
        [name for name, pool in pools.items() if _outdates_warm_workers(pool, situation.fleet)],
    )


def _outdates_warm_workers(pool: Change, fleet: Change) -> bool:
    is_outdated = pool.makes_stale or changes_offered_labels(pool, fleet)
    return is_outdated and "warm" in pool.before and "warm" in pool.after


def _live(count: int | None) -> str:
    return "the live workers" if count is None else counted(count, "live worker")


def _leftovers(situation: Situation) -> Iterator[Risk]:
    removed = (change.before for change in situation.pools.values() if change.action == "remove")
    going = situation.live.removed_images if situation.live else ()
    images = sorted({summary["image"] for summary in removed if "baked" in summary} - {*going})
    yield Risk("billing", "Leaves baked images, which are billed until `fleet bake --prune`", images)
    named = reservations_in({name: pool.before for name, pool in situation.pools.items()})
    yield Risk(
        "billing",
        "Stops using capacity reservations, which are billed until you cancel them",
        sorted(named - reservations_in(situation.after)),
    )
    yield Risk(
        "expiry",
        "AWS will soon withdraw a Windows image, and launches then fail. `fleet lock --update` pins the latest",
        situation.live.expiring_images if situation.live else (),
    )


def _resources(situation: Situation) -> Iterator[Risk]:
    changes = situation.plan.changes
    adopted = [change.address for change in changes if change.action == "adopt"]
    yield Risk("adopt", "Adopts what was left outside the state", adopted)
    replaced = [
        c.address for c in changes if c.action == "replace" and not (c.unfinished or c.type in _ROUTINE)
    ]
    yield Risk("replace", f"Replaces {counted(len(replaced), 'resource')}", replaced)
    stopped = [c.before["id"] for c in changes if c.type == "aws_instance" and c.removes]
    yield Risk("replace", "Stops Jenkins, which can end the builds that it runs", stopped)
