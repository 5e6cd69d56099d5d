"""The one report that `diff`, `plan`, `apply` and `destroy` show."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from provisioner.cost.estimate import Monthly
from provisioner.cost.prices import Prices
from provisioner.render.summary import RENDERED
from provisioner.review.alerts import alert_notes
from provisioner.review.by_hand import kept_notes
from provisioner.review.changes import FLEET, Change, Snapshot, cost_of, pool_changes, total_cost
from provisioner.review.drift import Drift, drift
from provisioner.review.effects import Effects, Live, Situation
from provisioner.review.risk import Risk
from provisioner.review.risks import risks_of
from provisioner.terraform.plan import Plan, ResourceChange
from provisioner.text import counted


@dataclass(frozen=True)
class Report:
    fleet: str
    against: str
    settings: Change
    pools: dict[str, Change]
    risks: list[Risk]
    prices: Prices
    cost_before: Monthly
    cost_after: Monthly
    notes: Sequence[str]
    # These are known only to a plan.
    workers: Mapping[str, int] | None
    drift: list[Drift]
    resources: list[ResourceChange]
    effects: Mapping[str, Effects] = field(default_factory=dict)
    stuck: Mapping[str, int] = field(default_factory=dict)  # workers that stay whatever their pool's size

    @property
    def is_empty(self) -> bool:
        return not (self.pools or self.resources or self.settings.differences)

    @property
    def needs_attention(self) -> bool:
        """A fleet that nobody changes can still come to a risk, as its images age."""
        return not self.is_empty or bool(self.risks)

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
    workers: Mapping[str, int] | None = None,
    notes: Sequence[str] = (),
    live: Live | None = None,
) -> Report:
    """`live` says all that `workers` does, and more."""
    if live is None and (plan or workers is not None):
        live = Live(workers or {})
    situation = situation_of(before, after, plan or Plan(), live)
    settings, pools, resources = situation.fleet, dict(situation.pools), situation.plan.changes
    if unknown := sorted(key for key in settings.unrecorded if key != RENDERED):
        listed = ", ".join(f"`{key}`" for key in unknown)
        notes = [
            *notes,
            f"The last apply did not record {listed}, so only resources can show a change there.",
        ]
    return Report(
        fleet=fleet,
        against=against,
        settings=settings,
        pools=pools,
        risks=risks_of(situation),
        prices=prices,
        cost_before=total_cost(before, prices),
        cost_after=total_cost(after, prices, situation.stuck),
        notes=[*notes, *alert_notes(settings), *kept_notes(live.hand_policies if live else ())],
        workers=live.workers if live else None,
        drift=drift(plan, pools) if plan else [],
        resources=resources,
        effects=situation.effects,
        stuck=situation.stuck,
    )
