"""Carries out a plan that has been agreed to: it bakes, and moves a pool only to an image that has passed.

Terraform runs once, after the bakes. It also runs before them if a builder needs what the plan creates.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from botocore.exceptions import BotoCoreError, ClientError

from provisioner import names
from provisioner.aws import errors
from provisioner.errors import FleetError
from provisioner.images.bake import AT_ONCE, Bakery, NeverStartedError, applys_builders
from provisioner.images.found import Images
from provisioner.images.pruning import mark_left, remove_image, superseded_images
from provisioner.images.recipes import Recipe, trial_of
from provisioner.ops.bake_mark import baking
from provisioner.ops.ci_operations import ci_operations
from provisioner.ops.operator import Operator
from provisioner.ops.running_pool import RunningPool
from provisioner.ops.terraform_run import Deployment, Proposal
from provisioner.render.images import usable_baked
from provisioner.render.permissions import PERMISSION_KEYS
from provisioner.render.recipe import Contents
from provisioner.render.root import VARIABLES_FILE, AppliedPool, Files, render
from provisioner.render.variables import vendor_buckets
from provisioner.review.changes import ci_of
from provisioner.review.report import Report
from provisioner.spec.lock import BakedImage
from provisioner.terraform.plan import Plan
from provisioner.text import counted, listed_briefly
from provisioner.toolchain.picks import Fleet, ResolvedPool
from provisioner.workers.inventory import groups, runs_windows
from provisioner.workers.launch import Launcher, ShortageError

_NO_BUILDER = (ShortageError, NeverStartedError)


def require_consent_to_losses(report: Report, allow_destroy: bool, outcome: str) -> None:
    if report.destroys and not allow_destroy:
        message = (
            "The plan ends workers or hosts, removes a pool or stored data, or takes the fleet from its "
            f"repositories, so {outcome}."
        )
        raise FleetError(message, "If that is meant, add --allow-destroy.")


def carry_out(deployment: Deployment, proposal: Proposal, operator: Operator) -> None:
    """Applies one of Terraform's plans, which may be empty."""
    account, spec, plan = deployment.account, deployment.spec, proposal.plan
    if plan.is_empty:
        deployment.resume_paused_launches()
        deployment.follow_reservations()
    else:
        before = proposal.before.summaries
        kept = {summary.get("ami") for summary in plan.summaries_after(before).values()}
        left = {
            name: each["ami"] for name, each in before.items() if "baked" in each and each["ami"] not in kept
        }
        mark_left(account, spec.name, left)
        _start_silence_clock(deployment, plan, operator)
        deployment.apply(proposal)
    ci_operations(account, spec).after_apply(plan, operator)


def tidy(deployment: Deployment, fleet: Fleet | None, operator: Operator) -> None:
    """Ends the builders that a killed apply has left. Given the fleet that was applied, it prunes its images."""
    account = deployment.account
    try:
        strays = [builder.id for builder in applys_builders(account, deployment.spec.name)]
        Launcher(account, operator.note).terminate(*strays)
        for image in superseded_images(account, fleet) if fleet else ():
            remove_image(account, image)
            operator.note(f"Removed the image {image['ImageId']}, which nothing uses.")
    except (BotoCoreError, ClientError) as error:
        operator.warn(f"Old images and builders may be left. {errors.explain(error).message}")


class Rollout:
    def __init__(
        self,
        deployment: Deployment,
        reviewed: Proposal,
        images: Images,
        libraries: Files,
        operator: Operator,
        allow_destroy: bool,
    ) -> None:
        self._deployment, self._account, self._operator = deployment, deployment.account, operator
        self._reviewed, self._images, self._libraries = reviewed, images, libraries
        self._allow_destroy = allow_destroy
        self._revision, self._has_applied = reviewed.before.revision, False
        self._failures: dict[str, FleetError] = {}  # by pool
        self._on_old_base: set[str] = set()
        pools, applied = images.fleet.pools, groups(self._account.autoscaling, deployment.spec.name)
        # From Linux to Windows or back, a pool is as good as new: its user data could not start the builder.
        self._running = {
            name: RunningPool(self._account, name, group, reviewed.before)
            for name, group in applied.items()
            if name in pools and runs_windows(group.tags) == pools[name].spec.is_windows
        }
        self._untried = self._running.keys() & images.untried

    def run(self) -> None:
        """Raises FleetError if a bake has failed or a pool had to stay as it was, once all else is applied."""
        ready = [recipe for recipe in self._images.missing if self._can_start(recipe)]
        if len(ready) < len(self._images.missing):
            if not all(map(self._as_applied, self._staying())):
                self._bake([recipe for recipe in self._images.missing if self._running.keys() & recipe.names])
                self._try()
            self._apply(asleep=self._unbaked().keys() - self._running.keys())
        self._bake([recipe for recipe in self._images.missing if recipe.pool.name not in self._failures])
        self._try()
        self._apply()
        tidy(self._deployment, self._images.fleet, self._operator)
        self._tell_what_is_left()

    def _unbaked(self) -> dict[str, ResolvedPool]:
        return {pool.name: pool for recipe in self._images.missing for pool in recipe.pools}

    def _can_start(self, recipe: Recipe) -> bool:
        """Whether its builder finds a launch template and a role that will do. An unfinished apply may lack some."""
        if self._reviewed.adopts or not (pool := self._running.get(self._site(recipe))):
            return False
        return not pool.as_applied or {*vendor_buckets(recipe.pool)} <= {*pool.as_applied.vendor_buckets}

    def _site(self, recipe: Recipe) -> str:
        return next(
            (name for name in (recipe.pool.name, *recipe.names) if name in self._running), recipe.pool.name
        )

    def _bake(self, recipes: Sequence[Recipe]) -> None:
        if not recipes:
            return
        note = self._operator.note
        note(f"Baking {counted(len(recipes), 'image')}. Ctrl-C ends the builders; finished images are kept.")
        for recipe, result in self._built(recipes):
            if isinstance(result, FleetError):
                self._failures |= dict.fromkeys(recipe.names, result)
                note(f"{recipe.pool.name}: no image")
                self._keep_old_base(recipe)
            else:
                self._images = self._images.with_image(recipe, result)
                note(f"{listed_briefly(recipe.names)}: baked {result.id}")

    def _try(self) -> None:
        """Every worker would fail its self-test with an `env` or a `path` that breaks the compilers."""
        fleet, names = self._images.fleet, sorted(self._untried - self._failures.keys())
        self._untried -= self._unbaked().keys() | self._on_old_base
        pools = (fleet.pools[name] for name in names)
        trials = [trial_of(pool, image) for pool in pools if (image := usable_baked(fleet, pool))]
        for trial, result in self._built(trials) if trials else ():
            name = trial.pool.name
            if isinstance(result, _NO_BUILDER):
                self._operator.warn(
                    f"The new `env` and `path` of {name} are applied untried. {result.message}"
                )
            elif isinstance(result, FleetError):
                self._failures[name] = result
                continue
            self._untried.remove(name)

    def _built(self, recipes: Sequence[Recipe]) -> Iterator[tuple[Recipe, BakedImage | FleetError]]:
        sites, note = {recipe.digest: self._site(recipe) for recipe in recipes}, self._operator.note
        with baking(self._deployment) as beat, Launcher(self._account, note) as launcher:
            bakery = Bakery(self._account, self._images.fleet, launcher, note, spot=False, for_apply=True)
            yield from bakery.bake(recipes, AT_ONCE, sites, beat)

    def _keep_old_base(self, recipe: Recipe) -> None:
        """If only the vendor's image is new, that must not hold back a lower `size` or a revoked permission."""
        pool, running = recipe.pool, self._running.get(self._site(recipe))
        if pool.spec.image or not (running and running.installs(Contents.of(self._images.fleet, pool))):
            return
        if (image := running.baked_image) and image.disk <= pool.toolchain.disk:
            self._images = self._images.with_image(recipe, image.model_copy(update={"recipe": recipe.digest}))
            self._on_old_base |= {*recipe.names}

    def _staying(self) -> list[str]:
        """The pools that must not change until they have their image, and it has passed with their settings."""
        return sorted({name for name, pool in self._unbaked().items() if self._stays(pool)} | self._untried)

    def _stays(self, pool: ResolvedPool) -> bool:
        running = self._running.get(pool.name)
        if not (running and running.has_its_image):
            return False
        if running.is_baked:
            return True
        failure = self._failures.get(pool.name)
        # With no worker in the way, the account has no quota for any. So there are no jobs to protect.
        is_over_quota = isinstance(failure, ShortageError) and failure.shortage == "quota"
        if is_over_quota and not any(each.group.instances for each in self._running.values()):
            return False
        return not running.installs(Contents.of(self._images.fleet, pool))

    def _as_applied(self, name: str) -> AppliedPool | None:
        """None also if the rest of the change would leave that pool without its network, CI system or labels."""
        fleet, applied = self._reviewed.situation.fleet, self._running[name].as_applied
        if applied is None or fleet.changes("vpc", "ci", *ci_of(fleet.after).worker_keys):
            return None
        # The fleet's own controller is configured from the spec, so it would give old workers the new labels.
        change = self._reviewed.situation.pools.get(name)
        if "controller" in fleet.after and change and change.changes("labels"):
            return None
        # AWS's own buckets of drivers, which the builder reads with the pool's role.
        buckets = sorted({*applied.vendor_buckets, *vendor_buckets(self._images.fleet.pools[name])})
        return replace(applied, variables={**applied.variables, "vendor_buckets": buckets})

    def _apply(self, asleep: Collection[str] = ()) -> None:
        staying = self._staying()
        kept = {name: applied for name in staying if (applied := self._as_applied(name))}
        if len(kept) < len(staying):
            raise self._error(staying, "The rest of the change needs that, and was not applied.")
        files = render(_with_no_workers(self._images.fleet, asleep), self._libraries, kept=kept)
        is_as_reviewed = (
            not self._has_applied and files[VARIABLES_FILE] == self._reviewed.files[VARIABLES_FILE]
        )
        carry_out(self._deployment, self._reviewed if is_as_reviewed else self._plan(files), self._operator)
        self._revision, self._has_applied = self._deployment.store.applied().revision, True

    def _plan(self, files: Files) -> Proposal:
        """Nobody sees this plan, so it must start from the state that was reviewed, and bring no new loss."""
        deployment = self._deployment
        if deployment.store.applied().revision != self._revision:
            raise FleetError(
                "Someone else applied the fleet while its images were baked, so no pool was moved to them.",
                "Apply again, and review the new plan. The images are kept.",
            )
        deployment.open_store()
        proposal = deployment.propose(files, adopt=self._reviewed.adopts and not self._has_applied)
        if not proposal.plan.is_empty:
            report = deployment.report(proposal)
            require_consent_to_losses(report, self._allow_destroy, "what was left of it was not applied")
        return proposal

    def _tell_what_is_left(self) -> None:
        staying = self._staying()
        if staying or not all(isinstance(each, _NO_BUILDER) for each in self._failures.values()):
            raise self._error(staying, "All else was applied.")
        if self._failures:
            left = self._error((), "The fleet is applied all the same.")
            self._operator.warn(f"{left.message}\n{left.hint}")

    def _error(self, staying: Collection[str], rest: str) -> FleetError:
        failed = defaultdict[FleetError, list[str]](list)
        for name, error in self._failures.items():
            failed[error].append(name)
        tried = self._untried - self._unbaked().keys() - self._on_old_base
        lines = [
            f"{listed_briefly(pools)} {'got a bad `env` or `path`' if pools[0] in tried else 'got no image'}. "
            f"{error.message}"
            for error, pools in failed.items()
        ]
        if staying:
            lines.append(f"Jobs go on with the old toolchain in {listed_briefly(sorted(staying))}.")
        if old := sorted(self._on_old_base - {*staying}):
            lines.append(f"Workers keep the same toolchain on an older base image in {listed_briefly(old)}.")
        if unbaked := sorted(self._failures.keys() - {*staying, *old}):
            lines.append(f"Workers install everything at each boot in {listed_briefly(unbaked)}.")
        hints = dict.fromkeys(error.hint for error in failed)
        changes = self._reviewed.situation.pools
        if any(name in changes and changes[name].changes(*PERMISSION_KEYS) for name in staying):
            hints[
                "A builder has its pool's old `permissions`: if `setup` needs the new, apply those first."
            ] = None
        return FleetError(
            "\n".join([*lines, rest]), "\n".join([*hints, "The next apply bakes what is left."])
        )


def _with_no_workers(fleet: Fleet, pools: Collection[str]) -> Fleet:
    """These pools keep none ready, since they would install at boot, and might take the builder's quota."""

    def asleep(pool: ResolvedPool) -> ResolvedPool:
        size = pool.spec.size.model_copy(update={"min": 0, "spare": 0})
        return replace(pool, spec=pool.spec.model_copy(update={"size": size, "warm": 0, "schedule": ()}))

    return replace(fleet, pools={**fleet.pools, **{name: asleep(fleet.pools[name]) for name in pools}})


def _start_silence_clock(deployment: Deployment, plan: Plan, operator: Operator) -> None:
    """Gives `reconciler-silent` one value before `plan` creates it, so that its ten minutes count from now.

    CloudWatch judges a new alarm at once, and takes the time before the fleet existed for silence. Its own
    warm-up period is beyond the oldest provider that the modules allow.
    """
    if not any(
        change.address.endswith('["reconciler-silent"]') and change.action == "create"
        for change in plan.changes
    ):
        return
    try:
        deployment.account.client("cloudwatch").put_metric_data(
            Namespace=f"Fleet/{names.fleet_resource(deployment.spec)}",
            MetricData=[{"MetricName": "FailedPass", "Value": 0, "Unit": "Count"}],
        )
    except (BotoCoreError, ClientError) as error:
        operator.warn(f"reconciler-silent may be raised once, for nothing. {errors.explain(error).message}")
