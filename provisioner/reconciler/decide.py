"""Decides what a pass does. Pure: no clock, no network."""

from collections.abc import Iterator
from dataclasses import replace

from provisioner.contract.ledger import Ledger, WorkerRecord
from provisioner.reconciler.backoff import judge_launches
from provisioner.reconciler.failed_boots import failed_workers, silences, why_it_left
from provisioner.reconciler.hosts import host_actions
from provisioner.reconciler.model import Action, Pool, Verb, World
from provisioner.reconciler.scaling import scale
from provisioner.reconciler.scarcity import watch_scarcity
from provisioner.reconciler.staleness import why_stale
from provisioner.reconciler.unhealthy import with_faults

# Auto Scaling lets a hook wait two hours from its last heartbeat.
_HEARTBEAT_AFTER_SECONDS = 3600


def decide(world: World) -> tuple[list[Action], Ledger]:
    """The actions, in the order to take them, and the ledger for the next pass."""
    expiries = list(host_actions(world))
    world = replace(world, ledger=watch_scarcity(world))
    silent_since = silences(world)
    failed = {pool.name: failed_workers(pool, world, silent_since) for pool in world.pools}
    halts, resumes, ledger = judge_launches(world, failed)
    replaced = {id for each in failed.values() for id in each}
    scaling, runners, ledger = scale(replace(world, ledger=ledger), replaced)
    ledger = with_faults(ledger, world)
    releases = [action for pool in world.pools for action in _releases(pool)]
    warm = [each for pool in world.pools for each in _warm_upkeep(pool, ledger, failed[pool.name], world.now)]
    upkeep = [action for pool in world.pools for action in _upkeep(pool, failed[pool.name])]
    ready = {worker.id for pool in world.pools for worker in pool.workers if worker.boot == "ready"}
    known = sorted({*ready, *silent_since, *runners})
    workers = {id: WorkerRecord(id in ready, silent_since.get(id), runners.get(id)) for id in known}
    # Workers go into service before a group shrinks, since only there are they protected. Outdated warm workers go
    # before it grows, or it would start them. Launches stop, and groups shrink, before the failed workers go: or their
    # replacements would start first. For the same reason launches resume only once a group has the size for a trial.
    actions = [*expiries, *releases, *halts, *warm, *_reruns(world), *scaling, *resumes, *upkeep]
    return actions, replace(ledger, workers=workers)


def _releases(pool: Pool) -> Iterator[Action]:
    # The hook is for the warm pool's sake, but holds every launch.
    for worker in pool.workers:
        if worker.held_by_hook:
            yield Action("release", pool.name, worker.id, "it goes into service")
    # AWS checks no instance's health until its hook has ended.
    for id in pool.gone_in_hook:
        yield Action("abandon", pool.name, id, "it has been terminated")


def _upkeep(pool: Pool, failed: dict[str, str]) -> Iterator[Action]:
    if pool.is_suspended_by_aws:
        yield Action("reinstate", pool.name, pool.name, "AWS has suspended its group")
    for worker in pool.workers:
        if worker.id in failed:
            yield Action("replace", pool.name, worker.id, failed[worker.id], leaves_note=True)
        # The planner ends those of a pool with a job queue. A job can fill any disk, so these suspend no launches.
        elif worker.has_left and not (pool.labels or worker.is_held):
            yield Action("replace", pool.name, worker.id, why_it_left(worker), leaves_note=True)


def _warm_upkeep(pool: Pool, ledger: Ledger, failed: dict[str, str], now: float) -> Iterator[Action]:
    for worker in pool.warm:
        id = worker.id
        verb: Verb = "abandon" if worker.held_by_hook else "discard"
        if id in failed:
            yield Action(verb, pool.name, id, failed[id], leaves_note=True)
        elif why := why_stale(worker, pool, ledger.history(pool.name)):
            yield Action(verb, pool.name, id, why)
        elif worker.job == "done":
            yield Action(verb, pool.name, id, "it gave up while the reconciler was down")
        elif worker.is_stopped and worker.boot != "ready":
            # A warm pool that is added to a group starts to fill before its hook is there. Reports also expire.
            yield Action("discard", pool.name, id, "it is stopped, and no report says that it was ready")
        elif worker.held_by_hook and worker.boot == "ready":
            yield Action("release", pool.name, id, "it is ready to be stopped")
        elif worker.held_by_hook and now - worker.launched > _HEARTBEAT_AFTER_SECONDS:
            yield Action("extend", pool.name, id, "it is still booting")


def _reruns(world: World) -> Iterator[Action]:
    why = "AWS took this spot instance back"
    if world.limits.reruns_jobs:
        why += ". A job that it lost is run again, once, when its run has ended"
    # A job can write that report, and gains no more than one further try by it.
    warned = [w.id for pool in world.pools if pool.spot_share for w in pool.workers if w.interrupted]
    ending = {w.id for pool in world.pools for w in pool.workers if w.job == "done"}
    for id in sorted({*world.interrupted, *(ending & {*warned})}):
        yield Action("rerun", "", id, why, leaves_note=True)
