"""Plans and applies one fleet in one account: the state store, the rendered files and the engine together."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.account import Account
from provisioner.cost.estimate import over_budget
from provisioner.errors import FleetError
from provisioner.images.pins import expiring_images
from provisioner.ops.ci_operations import ci_operations
from provisioner.ops.reservations import plan_notes, with_reserved_places
from provisioner.ops.survey import added_by_hand, survey
from provisioner.render.root import Files, backend, imports, pools_with_fallback, rendered_pools
from provisioner.review.bakes import Sharing
from provisioner.review.changes import reservations_in, types_in
from provisioner.review.effects import FALLBACK_ADDRESS, Live, Situation
from provisioner.review.report import Report, build_report, situation_of
from provisioner.review.saved import Manifest, Sources, open_plan, save_plan
from provisioner.spec.models import Spec
from provisioner.terraform.before_apply import (
    all_groups,
    delete_warm_pool,
    evacuate,
    make_room_for_min,
    release_held_workers,
    resume_launches,
)
from provisioner.terraform.importable import import_ids
from provisioner.terraform.plan import Plan, pool_of
from provisioner.terraform.reserved_zones import follow_reservations
from provisioner.terraform.state import Applied, StateStore, locked_error
from provisioner.terraform.workdir import Workdir
from provisioner.toolchain.picks import Fleet
from provisioner.workers.inventory import groups
from provisioner.workers.launch import Launcher

_EC2_ID = re.compile(r"(vpc|vpce|subnet|igw|rtb|sg|lt|vol|i)-[0-9a-f]+")
_PLAN_AGAIN = "Plan again, and review the new plan."
# Terraform replaces these new before old, which their fixed names forbid.
_IRREPLACEABLE = {"module.storage.aws_s3_bucket.this", "module.network.aws_security_group.controller[0]"}


@dataclass(frozen=True)
class Proposal:
    files: Files
    before: Applied
    plan: Plan
    # Addresses at which the state has a resource that was replaced. It must drop those before Terraform can import.
    superseded: Sequence[str] = ()
    live: Live = field(default_factory=lambda: Live({}))
    notes: Sequence[str] = ()
    adopts: bool = False

    @property
    def situation(self) -> Situation:
        before = self.before.summaries
        return situation_of(before, self.plan.summaries_after(before), self.plan, self.live)


@dataclass(frozen=True)
class Deployment:
    spec: Spec
    account: Account
    store: StateStore
    workdir: Workdir

    def propose(self, files: Files, *, destroy: bool = False, adopt: bool = False) -> Proposal:
        """Plans, and changes nothing: no resource, and not the state. With no bucket yet, the state is local.

        `adopt` imports a running fleet that the state lacks.
        """
        if lock := self.store.lock():
            raise locked_error(lock)
        before, adopts = self.store.applied(), adopt or self.store.is_unfinished()
        found = {}
        if adopts:
            running = groups(self.account.autoscaling, self.spec.name)
            # What is rendered for a destroy has no pools.
            pools = list(running) if destroy else rendered_pools(files)
            _require_in_spec(running.keys() - pools - {pool_of(address) for address in before.addresses})
            found = import_ids(self.account, self.spec, pools)
            found.update(ci_operations(self.account, self.spec).import_ids())
        unrecorded = {address: id for address, id in found.items() if address not in before.addresses}
        if destroy:
            _require_in_state([*unrecorded, *_under_another_id(found, before)])
        else:
            _require_preferring_spot(unrecorded, files)
        plan = Plan()
        if before.addresses or not destroy:
            self._prepare(files | imports(unrecorded))
            plan = self.workdir.plan(destroy=destroy)
        # The apply that was cut short had replaced these.
        superseded = [
            seen.address for seen in plan.drift if seen.action == "delete" and seen.address in found
        ]
        if superseded and not destroy:
            # On a local copy of the state, which stays as it is until the apply is agreed to.
            copy = {"terraform.tfstate": self.store.without(superseded)}
            self.workdir.prepare(
                files | imports(unrecorded | {each: found[each] for each in superseded}) | copy
            )
            plan = self.workdir.plan()
        has_state = bool(before.addresses) or adopts
        if has_state and plan.is_empty:
            return Proposal(files, before, plan)
        live, notes = survey(self.account, self.spec, rendered_pools(files), has_state=has_state)
        return Proposal(files, before, plan, superseded, live, notes, adopts)

    def report(
        self,
        proposal: Proposal,
        budgeted: Fleet | None = None,
        notes: Sequence[str] = (),
        bakes: Sharing = (),
    ) -> Report:
        """Reviews a proposal. It also holds `budgeted` to its budget, at the region's own prices."""
        plan, before = proposal.plan, proposal.before.summaries
        after = plan.summaries_after(before)
        prices = self.account.prices(() if plan.is_empty and not bakes else types_in(before, after))
        # The sandbox has no reservations, and must not show them as free of charge.
        if (targets := reservations_in(before, after)) and not self.account.sandbox_url:
            prices = with_reserved_places(self.account, prices, targets)
            notes = [*notes, *(plan_notes(self.account, budgeted) if budgeted else ())]
        if budgeted and (refusal := over_budget(budgeted, prices)):
            raise refusal
        expiring = expiring_images(self.account, budgeted, date.today()) if budgeted else ()
        by_hand = added_by_hand(self.account, proposal.before.ids, plan)
        return build_report(
            self.spec.name,
            f"in {self.account}",
            before,
            after,
            prices,
            plan=plan,
            bakes=bakes,
            live=replace(proposal.live, expiring_images=expiring, hand_policies=by_hand),
            notes=[*notes, *proposal.notes],
        )

    def require_own_state(self, proposal: Proposal) -> None:
        """Refuses a second state of a running fleet. Each would hold a part, and a destroy would leave the other."""
        if proposal.live.pools_outside_state:
            raise FleetError(
                f"{self.spec.name} is running in {self.account}, but {self.store} does not hold its state.",
                "Put `state` back as it was, or copy the state there with `aws s3 cp`. "
                "If the state is lost, `fleet apply --adopt` makes a new one from what is running.",
            )

    def save(self, proposal: Proposal, path: Path, sources: Sources | None) -> None:
        manifest = Manifest(
            target=self._target(), revision=proposal.before.revision, intent=proposal.plan.intent
        )
        save_plan(path, manifest, proposal.files, sources)

    def propose_saved(self, path: Path) -> Proposal:
        manifest, files = open_plan(path)
        for what, here in self._target().items():
            if (there := manifest.target.get(what)) != here:
                message = f"{path} is for another {what}: {there}, where this is {here}."
                raise FleetError(message, "Apply it where it was made, or plan again here.")
        if manifest.revision != self.store.applied().revision:
            raise FleetError(f"{path} is stale: the fleet has been applied since.", _PLAN_AGAIN)
        proposal = self.propose(files)
        if proposal.plan.intent != manifest.intent:
            raise FleetError(f"{path} is stale: a resource or a base image has changed since.", _PLAN_AGAIN)
        return proposal

    def _target(self) -> dict[str, str]:
        return {
            "fleet": f"{self.spec.name} in {self.spec.region}",
            "sandbox": self.account.sandbox_url or "none",
            "account": self.account.id,
            "state": str(self.store),
        }

    def open_store(self) -> None:
        if not self.store.exists:
            self.store.create()
        self.store.secure()

    def apply(self, proposal: Proposal) -> None:
        self.require_own_state(proposal)
        situation = proposal.situation
        if situation.ended_hosts or situation.fleet.changes("vpc") or _losing_warm_pool(situation):
            self._require_current(proposal)
        planned_locally = bool(proposal.superseded) or not self.store.exists
        self.open_store()
        if proposal.superseded:
            self._prepare(proposal.files)
            self.workdir.forget(list(proposal.superseded))
        # A saved plan names its backend, so one that was made on a local state is made again, and must be the same.
        if (
            planned_locally
            and self.propose(proposal.files, adopt=proposal.adopts).plan.intent != proposal.plan.intent
        ):
            raise FleetError(
                "The account changed after the plan was made, so none of the plan was applied.",
                "Apply again, and review the new plan.",
            )
        with self._machines_ended(situation), self.store.applying():
            self._leave_warm_pools(situation)
            self._make_room_for_mins(situation)
            self._leave_reservations(situation)
            try:
                self.workdir.apply()
            except FleetError:
                self._keep_irreplaceable()
                raise
        self.follow_reservations()

    def follow_reservations(self) -> None:
        """Sets what Terraform cannot. An apply with no changes does so too, after one that was cut short."""
        follow_reservations(self.account.autoscaling, self.spec.name)

    def _leave_reservations(self, situation: Situation) -> None:
        changed = {name: pool for name, pool in situation.pools.items() if pool.changes("reservation")}
        if leaving := [name for name, pool in changed.items() if "reservation" not in pool.after]:
            follow_reservations(self.account.autoscaling, self.spec.name, leaving=leaving)

    def _leave_warm_pools(self, situation: Situation) -> None:
        pools = _losing_warm_pool(situation)
        running = groups(self.account.autoscaling, self.spec.name) if pools else {}
        for name in running.keys() & pools:
            if running[name].warm and "spot" in situation.pools[name].after:
                delete_warm_pool(self.account, running[name])
            release_held_workers(self.account, running[name])

    def _make_room_for_mins(self, situation: Situation) -> None:
        sizes = {
            name: change.after["size"]
            for name, change in situation.pools.items()
            if change.changes("size") and change.after.get("spot") == "prefer"
        }
        running = groups(self.account.autoscaling, self.spec.name) if sizes else {}
        for name in running.keys() & sizes.keys():
            make_room_for_min(self.account.autoscaling, running[name], *map(int, sizes[name].split("-")))

    def _require_current(self, proposal: Proposal) -> None:
        """Terraform checks the same, but only after machines have been ended for its sake."""
        if lock := self.store.lock():
            raise locked_error(lock)
        if self.store.applied().revision != proposal.before.revision:
            raise FleetError("The state changed after this plan was made.", _PLAN_AGAIN)

    @contextmanager
    def _machines_ended(self, situation: Situation) -> Iterator[None]:
        """Ends the machines that the report said would end and that Terraform does not know, for its block."""
        try:
            if situation.fleet.changes("vpc"):
                launching = [each.name for each in all_groups(self.account, self.spec) if each.launching]
                # Recorded first, so that the next apply resumes them if this one is killed.
                self.store.set_paused_groups({*self.store.paused_groups(), *launching})
                had_workers = situation.live is not None and any(situation.live.workers.values())
                evacuate(self.account, self.spec, launching, may_end_workers=had_workers)
            Launcher(self.account, lambda _: None).terminate(*(host.id for host in situation.ended_hosts))
            yield
        except BaseException:
            # What stopped the apply may stop this too, and is the error to show.
            with suppress(BotoCoreError, ClientError):
                self.resume_paused_launches()
            raise
        self.resume_paused_launches()

    def resume_paused_launches(self) -> None:
        """Lets the groups launch again that a move to another VPC has paused."""
        if paused := self.store.paused_groups():
            resume_launches(self.account, self.spec, paused)
            self.store.set_paused_groups(())

    def _keep_irreplaceable(self) -> None:
        """Untaints what cannot be replaced, so that the next apply finishes it in place."""
        # What stopped the apply may stop this too, and is the error to show.
        with suppress(FleetError, BotoCoreError, ClientError):
            for address in _IRREPLACEABLE & self.store.applied().tainted:
                self.workdir.untaint(address)

    def unlock(self, files: Files, lock_id: str) -> None:
        lock = self.store.lock()
        if lock is None:
            raise FleetError(f"{self.store} is not locked.", "There is nothing to release.")
        if lock.get("ID") != lock_id:
            raise locked_error(lock)
        self._prepare(files)
        self.workdir.unlock(lock_id)

    def _prepare(self, files: Files) -> None:
        store = self.store
        self.workdir.prepare(files | (backend(store.bucket, store.key, store.region) if store.exists else {}))


def _require_in_spec(pools: Collection[str]) -> None:
    """Terraform imports only what its configuration has, so these groups would be left running."""
    if pools:
        raise FleetError(
            f"These pools are running, and neither the state nor the spec has them: {', '.join(sorted(pools))}.",
            "Put them back in the spec and apply, which adopts them. They can then be removed.",
        )


def _require_preferring_spot(unrecorded: Collection[str], files: Files) -> None:
    """As above, for a pool's on-demand group."""
    found = {pool_of(address) or "" for address in unrecorded if address.endswith(FALLBACK_ADDRESS)}
    if pools := found and found - pools_with_fallback(files):
        raise FleetError(
            f"These pools have an on-demand group that neither the state nor the spec has: {', '.join(sorted(pools))}.",
            "Give them `spot: prefer` and apply, which adopts it. It can then be removed.",
        )


def _losing_warm_pool(situation: Situation) -> set[str]:
    """The pools that stay, while their warm pool or its hook goes."""
    return {
        change.pool
        for change in situation.plan.changes
        if change.pool
        and (change.type == "aws_autoscaling_lifecycle_hook" or change.before.get("warm_pool"))
        and (after := situation.pools[change.pool].after)
        and "warm" not in after
    }


def _under_another_id(found: Mapping[str, str], before: Applied) -> list[str]:
    """What was replaced without the state hearing of it. A plan to destroy does not show that as drift."""
    return [
        address
        for address, id in found.items()
        if _EC2_ID.fullmatch(id) and before.ids.get(address, id) != id
    ]


def _require_in_state(unrecorded: Collection[str]) -> None:
    """A destroy would leave these behind."""
    if unrecorded:
        raise FleetError(
            f"An apply was cut short, and left these outside the state: {', '.join(unrecorded)}.",
            "Run `fleet apply` with the same spec, which adopts them, and then destroy.",
        )
