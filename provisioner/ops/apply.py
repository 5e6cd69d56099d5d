"""Plans, applies and destroys a fleet, and asks for consent where that is due."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from botocore.exceptions import ClientError

from provisioner import names
from provisioner.aws.account import Account, fleet_clients
from provisioner.contract.messages import UnreadableMessageError
from provisioner.errors import FleetError
from provisioner.hosts.costs import stopped_remarks
from provisioner.hosts.lifecycle import Host, temporary_instances
from provisioner.images.found import Images
from provisioner.images.pruning import applys_images, remove_image
from provisioner.migrations.function_variables import ledger_format
from provisioner.ops.bake_mark import require_no_other_bake
from provisioner.ops.ci_operations import applied_settings, ci_operations
from provisioner.ops.diff import with_workflows
from provisioner.ops.host_entries import HostEntries
from provisioner.ops.kept_usage import keep_usage
from provisioner.ops.lambda_libraries import lambda_libraries
from provisioner.ops.operator import Operator
from provisioner.ops.rollout import Rollout, carry_out, require_consent_to_losses, tidy
from provisioner.ops.session import Session
from provisioner.ops.specs import load_fleet
from provisioner.ops.status import read_status
from provisioner.ops.terraform_run import Deployment, Proposal
from provisioner.render.images import apply_bakes, usable_baked
from provisioner.render.root import Files, render, render_without_pools
from provisioner.review.lock_notes import some_pools
from provisioner.review.report import Report
from provisioner.review.saved import Sources, open_sources
from provisioner.sandbox.tools import sandbox_engine, terraform_program, with_one_provider
from provisioner.spec.load import disk_reader
from provisioner.spec.models import Spec
from provisioner.terraform.engine import users_engine, users_program
from provisioner.terraform.plan import Plan
from provisioner.terraform.state import StateStore
from provisioner.terraform.workdir import Workdir
from provisioner.text import counted, listed_briefly
from provisioner.toolchain.picks import Fleet
from provisioner.workers.inventory import groups
from provisioner.workers.launch import Launcher
from provisioner.workspace import local_folder


def plan(session: Session, out: Path | None = None, base: str | None = None) -> Report:
    """Finds what an apply would do, and saves that to `out` if given. It creates nothing in the account.

    With a git revision as `base`, the risks include the jobs that the changes since then strand.
    """
    sources = Sources(session.file.name)
    fleet = load_fleet(session.file, session.operator, sources.recording(disk_reader(session.file.parent)))
    with open_deployment(session, fleet.spec) as deployment:
        session.stand_in(fleet, deployment.account)
        proposal, report, images = propose(deployment, session, fleet)
        if out:
            deployment.save(
                proposal, out, replace(sources, recipes=images.digests) if images.need_builders else None
            )
    return with_workflows(report, session.file, fleet, base) if base else report


def apply(
    session: Session, saved: Path | None = None, *, allow_destroy: bool = False, adopt: bool = False
) -> Report:
    """Plans the spec, or opens a saved plan; asks; bakes the images that it lacks; and applies it."""
    images: Images | None = None
    operator, fleet = session.operator, None if saved else session.fleet()
    with open_deployment(session, fleet.spec if fleet else session.spec()) as deployment:
        if fleet:
            session.stand_in(fleet, deployment.account)
            if operator.agreed and not groups(deployment.account.autoscaling, fleet.spec.name):
                # Nothing runs that could stand in the way, so the first plan need not be made twice.
                deployment.open_store()
            proposal, report, images = propose(deployment, session, fleet, adopt=adopt)
        elif saved:
            proposal, report, images = _propose_saved(deployment, session, saved)
        operator.show_report(report)
        deployment.require_own_state(proposal)
        require_readable_ledger(proposal.plan)
        if adopt:
            _require_same_subnets(proposal)
        is_empty = proposal.plan.is_empty and not report.bakes
        if not is_empty:
            require_consent_to_losses(report, allow_destroy, "nothing was changed")
            more = [f"bake {counted(len(report.bakes), 'image')}"] * bool(report.bakes)
            more += [f"create the state bucket {deployment.store.bucket}"] * (not deployment.store.exists)
            operator.confirm(f"{', and '.join([f'Apply this to {deployment.account}', *more])}?")
        require_no_other_bake(deployment, operator.note)
        if images and images.need_builders:
            libraries = _libraries(session, images.fleet)
            Rollout(deployment, proposal, images, libraries, operator, allow_destroy).run()
        else:
            carry_out(deployment, proposal, operator)
            tidy(deployment, images.fleet if images else None, operator)
    if not is_empty:
        operator.note(f"Applied. `fleet status{' --sandbox' if session.sandbox else ''}` shows the workers.")
    return report


def require_readable_ledger(plan: Plan) -> None:
    """Refuses a reconciler that would stop at the deployed one's ledger, and so start no worker."""
    for change in plan.changes:
        if change.type == "aws_lambda_function" and change.before.get("environment") and change.after:
            before, after = (each["environment"][0]["variables"] for each in (change.before, change.after))
            if before and ledger_format(after) < ledger_format(before):
                raise FleetError(
                    "The plan deploys an older release's reconciler, which could not read the fleet's ledger.",
                    "Plan and apply with the release that applied last, or with a newer one.",
                )


def _require_same_subnets(proposal: Proposal) -> None:
    """Without a state, nothing tells which VPC the fleet was in, so a move would leave that behind."""
    adopted = (change for change in proposal.plan.changes if change.action == "adopt")
    if moved := [change.pool or "" for change in adopted if "vpc_zone_identifier" in change.edits]:
        raise FleetError(
            f"The spec puts {', '.join(moved)} in other subnets than the running fleet does, so nothing was changed.",
            "Adopt the fleet with the spec that was last applied, and change it afterwards.",
        )


def destroy(session: Session) -> None:
    operator, spec = session.operator, session.spec()
    with open_deployment(session, spec) as deployment:
        proposal = deployment.propose(render_without_pools(spec), destroy=True)
        deployment.require_own_state(proposal)
        # All hosts end, whatever the plan does to their pools.
        images = applys_images(deployment.account, spec.name)
        ending = [image["ImageId"] for image in images]
        proposal = replace(proposal, live=replace(proposal.live, hosts=(), removed_images=ending))
        hosts = [Host(instance) for instance in temporary_instances(deployment.account, spec.name)]
        remarks = stopped_remarks(deployment.account, hosts)
        notes = [
            f"It also ends the host {host.name} ({host.id}) of {host.owner or 'a bake'}{remarks[host.id]}."
            for host in hosts
        ]
        notes += [f"It removes the images that applies have baked: {listed_briefly(ending)}."] * bool(images)
        notes += running_jobs(session, spec, deployment.account)
        operator.show_report(deployment.report(proposal, notes=notes))
        if proposal.plan.is_empty and not (hosts or images):
            operator.note("There is nothing to destroy.")
            return
        operator.confirm(f"Destroy {spec.name} in {deployment.account}?")
        store = deployment.store
        has_usage = store.exists and keep_usage(fleet_clients(deployment.account, spec), store, operator.warn)
        # First, since the network cannot go while they are in it.
        Launcher(deployment.account, operator.note).terminate(*(host.id for host in hosts))
        HostEntries(session.file, spec, deployment.account).keep_only(())
        if not proposal.plan.is_empty:
            settings = applied_settings(deployment.account, spec) if spec.ci_block.has_job_queue else {}
            deployment.apply(proposal)
            ci_operations(deployment.account, spec).after_destroy(settings, operator)
        for image in images:
            remove_image(deployment.account, image)
    operator.note(f"Destroyed. The images of `fleet bake` stay, as does the state bucket {store.bucket}.")
    if has_usage:
        operator.note("That has the usage records, and `fleet usage` still reads them.")


def running_jobs(session: Session, spec: Spec, account: Account) -> list[str]:
    """Notes on the jobs that a destroy ends. Nothing that is wrong with a fleet may keep it from being destroyed."""
    try:
        found = read_status(session, spec, account)
    except (ClientError, FleetError, UnreadableMessageError):
        return ["Its workers may be running jobs: `fleet status` shows why that cannot be told."]
    notes = []
    for name, pool in found.pools.items():
        if busy := [worker.id for worker in pool.workers if worker.job == "busy"]:
            notes.append(
                f"It ends the jobs of {counted(len(busy), 'busy worker')} in {name}: {listed_briefly(busy)}."
            )
        if unknown := [worker.id for worker in pool.workers if worker.state == "ready" and not worker.job]:
            notes.append(
                f"Nothing tells whether these workers of {name} are busy: {listed_briefly(unknown)}."
            )
    return notes


def unlock(session: Session, lock_id: str) -> None:
    spec = session.spec()
    with open_deployment(session, spec) as deployment:
        session.operator.confirm(
            "If the run that holds the lock is still alive, two will write the state. Release it?"
        )
        deployment.unlock(render_without_pools(spec), lock_id)
    session.operator.note("Released the lock.")


@contextmanager
def open_deployment(session: Session, spec: Spec) -> Iterator[Deployment]:
    with session.account(spec) as account, ExitStack() as stack:
        folder = local_folder(
            session.file, "sandbox" if session.sandbox else "aws", names.fleet_resource(spec)
        )
        store = StateStore(spec, account)
        if account.sandbox_url:
            engine = sandbox_engine(local_folder(session.file, "sandbox"), account.sandbox_url, spec.region)
            engine = stack.enter_context(with_one_provider(engine, folder, store.types()))
        else:
            engine = users_engine(users_program() or terraform_program(), account)
        workdir = Workdir(engine, folder, session.operator.terraform_event)
        with workdir.held():
            yield Deployment(spec, account, store, workdir)


def propose(
    deployment: Deployment, session: Session, fleet: Fleet, *, adopt: bool = False
) -> tuple[Proposal, Report, Images]:
    """Plans a fleet with those of its images that exist, and reports the others as bakes."""
    images, notes = session.images(fleet, deployment.account)
    proposal = deployment.propose(render(images.fleet, _libraries(session, fleet)), adopt=adopt)
    images = _with_untried(images, session, proposal)
    if images.untried:
        notes.append(
            f"A builder first runs the self-test with the new `env` and `path` of {some_pools([*images.untried])}."
        )
    emulated = [
        name
        for name, pool in fleet.pools.items()
        if apply_bakes(fleet, pool) and not (session.boots(pool) or usable_baked(images.fleet, pool))
    ]
    if emulated and not proposal.plan.is_empty:
        notes.append(
            f"On AWS, an apply bakes {some_pools(emulated)}. Here those instances do not boot, so it does not."
        )
    return proposal, deployment.report(proposal, images.fleet, notes, images.sharing), images


def _propose_saved(
    deployment: Deployment, session: Session, path: Path
) -> tuple[Proposal, Report, Images | None]:
    """Only a plan that bakes has its spec, from which it is rendered again with the new images."""
    proposal, sources = deployment.propose_saved(path), open_sources(path)
    if sources is None:
        return proposal, deployment.report(proposal), None
    fleet = load_fleet(session.file.with_name(sources.spec), Operator(), sources.read)
    images, _ = session.images(fleet, deployment.account)
    if (
        render(images.fleet, _libraries(session, fleet)) != proposal.files
        or images.digests != sources.recipes
    ):
        message = f"{path} is stale: an image, or the release of fleet, has changed since."
        raise FleetError(message, "Plan again, and review the new plan.")
    report = deployment.report(proposal, bakes=images.sharing)
    return proposal, report, _with_untried(images, session, proposal)


def _with_untried(images: Images, session: Session, proposal: Proposal) -> Images:
    fleet, changes = images.fleet, proposal.situation.pools
    # A bake tests its own pool as it is.
    baking = {recipe.pool.name for recipe in images.missing}
    untried = [
        name
        for name, pool in fleet.pools.items()
        if name in changes.keys() - baking and changes[name].changes("env", "env_values", "path")
        if apply_bakes(fleet, pool) and session.boots(pool) and not proposal.adopts
    ]
    return replace(images, untried=untried)


def _libraries(session: Session, fleet: Fleet) -> Files:
    return lambda_libraries(fleet.spec, session.operator.note)
