"""The one report that `diff`, `plan`, `apply` and `destroy` show."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from provisioner.cost.estimate import Monthly
from provisioner.cost.images import Bake
from provisioner.cost.prices import Prices
from provisioner.render.summary import ALARMS, RENDERED
from provisioner.review.bakes import Sharing, new_images, once_baked, priced
from provisioner.review.by_hand import kept_notes
from provisioner.review.changes import (
    FLEET,
    Change,
    Snapshot,
    cost_of,
    pool_changes,
    reservations_in,
    total_cost,
)
from provisioner.review.drift import Drift, drift
from provisioner.review.effects import Effects, Live, Situation
from provisioner.review.risks import Risk, risks_of
from provisioner.terraform.plan import Plan, ResourceChange
from provisioner.text import counted

_RECONCILER = "module.reconciler"


@dataclass(frozen=True)
class Report:
    fleet: str
    against: str
    settings: Change
    pools: Mapping[str, Change]
    risks: list[Risk]
    prices: Prices
    cost_before: Monthly
    cost_after: Monthly
    notes: Sequence[str]
    # These are known only to a plan.
    workers: Mapping[str, int] | None
    drift: list[Drift]
    resources: list[ResourceChange]
    effects: Mapping[str, Effects]
    stuck: Mapping[str, int]  # workers that stay whatever their pool's size
    bakes: Sequence[Bake] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.pools or self.resources or self.bakes or self.settings.differences)

    @property
    def needs_attention(self) -> bool:
        """A fleet that nobody changes can still come to a risk, as its images age."""
        return not self.is_empty or bool(self.risks)

    def workers_in(self, pool: str) -> int | None:
        return None if self.workers is None else self.workers.get(pool, 0)

    def pool_costs(self, pool: str) -> tuple[Monthly, Monthly]:
        change = self.pools[pool]
        return cost_of(change.before, self.prices), cost_of(
            change.after, self.prices, self.stuck.get(pool, 0)
        )

    @property
    def destroys(self) -> bool:
        return any(risk.kind == "loss" for risk in self.risks)

    @property
    def verdict(self) -> str:
        if self.is_empty:
            return f"No changes; {counted(len(self.risks), 'risk')}." if self.risks else "No changes."
        actions = Counter(change.action for change in self.pools.values())
        pools = ", ".join(
            f"{counted(count, 'pool')} to {action}" for action, count in sorted(actions.items())
        )
        parts = [
            pools or "Changes outside the pools",
            counted(len(self.risks), "risk") if self.risks else "no risks",
        ]
        parts += [f"{counted(len(self.bakes), 'image')} to bake"] if self.bakes else []
        parts += [f"drift in {counted(len(self.drift), 'resource')}"] if self.drift else []
        return "; ".join([*parts, cost_change(self.cost_before, self.cost_after, " a month")]) + "."


def cost_change(before: Monthly, after: Monthly, unit: str = "") -> str:
    def signed(old: float | None, new: float | None) -> str:
        if old is None or new is None:
            return "unknown"
        return f"{'-' if new < old else '+'}${abs(new - old):,.0f}"

    idle, most = signed(before.monthly_min, after.monthly_min), signed(before.monthly_max, after.monthly_max)
    return "same cost" if idle == most == "+$0" else f"{idle} idle, {most} at most{unit}"


def situation_of(before: Snapshot, after: Snapshot, plan: Plan, live: Live | None) -> Situation:
    settings = Change(before.get(FLEET, {}), after.get(FLEET, {}))
    touched = {change.pool for change in plan.changes if change.pool}
    touched |= {*after} if settings.changes("vpc") else set()
    pools = {name: summary for name, summary in after.items() if name != FLEET}
    return Situation(settings, pool_changes(before, after, touched), plan, live, pools)


def build_report(
    fleet: str,
    against: str,
    before: Snapshot,
    after: Snapshot,
    prices: Prices,
    *,
    plan: Plan | None = None,
    notes: Sequence[str] = (),
    live: Live | None = None,
    bakes: Sharing = (),
) -> Report:
    """A diff has no `plan`, no `live` and no `bakes`."""
    if plan is None:
        bakes = new_images(before, after)
    else:
        after = once_baked(after, bakes)
    situation = situation_of(before, after, plan or Plan(), live)
    return Report(
        fleet=fleet,
        against=against,
        settings=situation.fleet,
        pools=situation.pools,
        risks=risks_of(situation),
        prices=prices,
        cost_before=total_cost(before, prices),
        cost_after=total_cost(after, prices, situation.stuck),
        notes=[
            *notes,
            *_fleet_notes(situation.fleet),
            *_cache_notes(situation.plan),
            *_reservation_notes(situation, prices),
            *kept_notes(live.hand_policies if live else ()),
        ],
        workers=live.workers if live else None,
        drift=drift(situation.plan, situation.pools),
        resources=situation.plan.changes,
        effects=situation.effects,
        stuck=situation.stuck,
        bakes=priced(bakes, after, prices),
    )


def _reservation_notes(situation: Situation, prices: Prices) -> Iterator[str]:
    changed = reservations_in({name: pool.after for name, pool in situation.pools.items()})
    if changed - prices.reserved.keys():
        yield "A reservation is billed while idle. Its size was not looked up, so it is priced as one instance."


def _cache_notes(plan: Plan) -> Iterator[str]:
    created = {change.address for change in plan.changes if change.action == "create"}
    # A fleet whose workers reached the cache with their own role.
    if f"{_RECONCILER}.aws_iam_role.cache" in created and f"{_RECONCILER}.aws_iam_role.this" not in created:
        yield (
            "The compile cache is split by repository and branch, and starts empty. "
            "Running workers build on without it, until they are replaced."
        )
        if f"{_RECONCILER}.aws_s3_bucket_notification.job_starts[0]" in created:
            yield (
                "Jobs get the AWS CLI, for `FLEET_SCRATCH`. A worker whose baked image lacks it installs it at "
                "each boot, until you run `fleet bake --force`."
            )


def _fleet_notes(fleet: Change) -> Iterator[str]:
    """What a reviewer has to know of the fleet's settings, beside their change itself."""
    if unknown := sorted(fleet.unrecorded - {RENDERED}):
        listed = ", ".join(f"`{key}`" for key in unknown)
        yield f"The last apply did not record {listed}, so only resources can show a change there."
    if added := fleet.gains("alerts.email"):
        yield (
            f"AWS sends {counted(len(added), 'mail')} for `alerts.email`. An address gets no alarm until it has "
            "followed the link there, and `fleet doctor` names those that have not."
        )
    if fleet.changes(ALARMS) and ALARMS not in fleet.after:
        yield "The alarms and the dashboard are removed, so nobody is told when a pool stops."
