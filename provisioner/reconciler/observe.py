"""Gathers what a pass decides on, from AWS and from the job queue."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.connection import FleetClients, in_parallel
from provisioner.aws.reservations import reservations_of
from provisioner.bucket.records import read_record
from provisioner.ci.queue import JobQueue
from provisioner.contract import keys, tags
from provisioner.contract.ledger import Ledger
from provisioner.contract.offers import Offer, parse_offers
from provisioner.reconciler.choice import Chooser
from provisioner.reconciler.model import IDLE_SECONDS, Market, Markets, Pool, World
from provisioner.reconciler.runners import is_passed_over
from provisioner.reconciler.scaling import has_left_registration
from provisioner.reconciler.scarcity import GroupKey, own_attempt
from provisioner.workers import inventory
from provisioner.workers.inventory import Group
from provisioner.workers.lifecycle import Worker
from provisioner.workers.observer import FULL, Rechecks, observe_warm_pools, observe_workers, read_worker
from provisioner.workers.zone_walk import Attempt, own_failures

_log = logging.getLogger(__name__)
_SWEEP_SECONDS = 10 * 60
# A group can fail this long before a pass finds it short.
_NOTICED_SECONDS = 10


def read_world(
    clients: FleetClients, groups: Mapping[str, Group], ledger: Ledger, now: float, rechecks: Rechecks
) -> World:
    instances = inventory.instances(clients.ec2, clients.fleet)
    workers = observe_workers(clients, groups, instances, ledger, rechecks=rechecks, now=now)
    has_queue = any(group.takes_queued_jobs for group in groups.values())
    offers = (has_queue and read_record(clients, keys.OFFERS, parse_offers).record) or {}
    warm_pools, pools = observe_warm_pools(clients, groups, instances, rechecks), []
    for name, listed in groups.items():
        # With its history lost, a pool that could have been paused is taken to be.
        history = ledger.pools.get(name)
        is_ours = history.pauses_spot if history else listed.headroom < listed.max
        group = inventory.with_spot_pause(listed) if is_ours else listed
        states, warm = warm_pools[name]
        held = [*group.held_by_hook, *(id for id, state in states.items() if state.endswith(":Wait"))]
        unlisted = [id for id in held if id not in instances and rechecks is FULL]
        pool = _pool(name, group, workers[name], warm, inventory.terminated(clients.ec2, unlisted))
        pools.append(replace(pool, described=offers.get(name, Offer())))
    expiries = {id: instance.expires.timestamp() for id, instance in instances.items() if instance.expires}
    failed = dict(_failed_launches(clients, groups, ledger, now))
    world = World(now, pools, expiries, ledger, instances=instances, failed_launches=failed)
    if not any(pool.spot_share for pool in pools):
        return world
    lost = [id for id, runner in world.gone.items() if runner.state != "done"]
    return replace(world, interrupted=inventory.spot_interruptions(clients.ec2, lost))


def _failed_launches(
    clients: FleetClients, groups: Mapping[str, Group], ledger: Ledger, now: float
) -> Iterator[tuple[GroupKey, Attempt]]:
    """Asks only of a pool that the last pass found short too."""
    for name, pool in groups.items():
        since = ledger.history(name).unlaunched_since
        for is_fallback, group in ((False, pool.spot or pool), (True, pool.fallback)):
            if since and group and group.launching and len(group.instances) < group.desired:
                with _doing_without(f"why {group.name} launches nothing"):
                    if refusals := own_failures(clients.autoscaling, group, since - _NOTICED_SECONDS):
                        yield (name, is_fallback), own_attempt(group, refusals, now - since)


def with_reservations(world: World, clients: FleetClients, groups: Mapping[str, Group]) -> World:
    """Adds the free places of the pools that may be about to launch."""

    def free_places(group: Group) -> dict[str, int]:
        free, windows = Counter[str](), inventory.runs_windows(group.tags)
        with _doing_without(f"the reservations of {group.name}"):
            for target in group.reservations:
                for each in reservations_of(clients.ec2, target, group.types):
                    if each.free and not each.why_unfit(group.types, group.zones, windows=windows):
                        free[each.zone] += each.free
        return dict(free)

    has_jobs = world.demand and world.demand.jobs
    pools = [
        replace(pool, reserved=free_places(group))
        if (group := groups[pool.name]).reservations and (has_jobs or pool.spare)
        else pool
        for pool in world.pools
    ]
    return replace(world, pools=pools)


@contextmanager
def _doing_without(what: str) -> Iterator[None]:
    """Jobs get their workers all the same, and IAM can lag behind a new release's code."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        _log.warning("Could not read %s: %s", what, error)


def _pool(name: str, group: Group, workers: Sequence[Worker], warm: Sequence[Worker], gone: set[str]) -> Pool:
    return Pool(
        name=name,
        min=group.min,
        max=group.max,
        desired=group.desired,
        bundle=group.bundle,
        launching=group.launching,
        boot_seconds=60 * float(group.tags.get(tags.BOOT_MINUTES, "inf")),
        workers=workers,
        labels=frozenset(label.lower() for label in group.labels),
        hourly=float(group.tags.get(tags.HOURLY, "inf")),
        spot_share=group.spot_share,
        markets=_markets(group),
        spare=int(group.tags.get(tags.SPARE, 0)),
        idle_seconds=float(group.tags.get(tags.IDLE_SECONDS, IDLE_SECONDS)),
        job_seconds=float(group.tags.get(tags.JOB_SECONDS, "inf")),
        is_baked=tags.BAKED in group.tags,
        is_suspended_by_aws=any(each.suspended_by_aws for each in group.and_fallback),
        warm=warm,
        gone_in_hook=sorted(gone),
        image=group.tags.get(tags.IMAGE, ""),
        types=group.types,
        unlisted=len(group.instances) - len(workers),
        launches_at_once=group.launches_at_once,
    )


def _markets(group: Group) -> Markets | None:
    if not (group.spot and group.fallback):
        return None
    spot, on_demand = (Market(each.desired, len(each.instances)) for each in (group.spot, group.fallback))
    return Markets(spot, on_demand, group.headroom, group.launching and not group.spot.launching)


def with_demand(world: World, queue: JobQueue, *, poll: bool) -> World:
    """Adds the queued jobs. Read after the workers, a job that starts in between is not paid for twice."""
    is_sweep = world.now - world.ledger.swept > _SWEEP_SECONDS
    is_sweep_due = is_sweep or has_left_registration(world)
    needs_origin = Chooser(pool.offer for pool in world.pools if pool.labels).needs_origin
    demand = queue.demand(
        world.now, with_registrations=poll and is_sweep_due, poll=poll, needs_origin=needs_origin
    )
    world = replace(world, demand=demand, limits=queue.limits)
    return replace(world, registered=_registered(world, queue, is_sweep)) if poll and world.can_ask else world


def _registered(world: World, queue: JobQueue, is_sweep: bool) -> dict[str, bool]:
    """Whether idle workers are still registered. A runner listens on when a cancellation has removed it."""
    running = {*world.demand.running, *world.demand.finished} if world.demand else ()
    idle = [
        (worker, runner.scope)
        for pool in world.pools
        for worker in pool.workers
        if worker.job == "idle"
        and worker.id not in running
        and (runner := world.ledger.runner(worker.id))
        and not runner.leaving
    ]
    # A spare one is passed over by no job for long, since its successor takes that.
    doubted = {scope for worker, scope in idle if is_sweep or is_passed_over(worker, world)}
    answers = {w.id: queue.is_registered(scope, w.id) for w, scope in idle if scope and scope in doubted}
    return {id: answer for id, answer in answers.items() if answer is not None}


def with_finished_read(world: World, clients: FleetClients, groups: Mapping[str, Group]) -> World:
    """Reads the workers that were taken from the ledger, and whose jobs the CI system says have ended."""
    finished = world.demand.finished if world.demand else ()
    due = [
        (groups[pool.name], w)
        for pool in world.pools
        for w in pool.workers
        if w.is_remembered and w.id in finished
    ]
    if not due:
        return world
    fresh = {worker.id: worker for worker in in_parallel(lambda each: read_worker(clients, *each), due)}
    pools = [replace(pool, workers=[fresh.get(w.id, w) for w in pool.workers]) for pool in world.pools]
    return replace(world, pools=pools)
