"""Reads the state of a fleet's workers: the one place that does.

Most workers of a large fleet are in the middle of a job, and the ledger knows that. Their reports are read when
something says that they have changed, and otherwise a few at a time.
"""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from provisioner.aws.connection import FleetClients, in_parallel
from provisioner.contract import tags
from provisioner.contract.ledger import Ledger, WorkerRecord
from provisioner.contract.messages import BootStatus, Health
from provisioner.workers.inventory import Group, Instance, labels_in, warm_states
from provisioner.workers.lifecycle import SILENT, UNREADABLE, WAKING, Worker
from provisioner.workers.reports import UNREADABLE_REPORT, find_job, read_health, read_report

_STEP_LENGTH = 40
# Auto Scaling throttles far sooner than S3.
_WARM_POOLS_AT_ONCE = 4


@dataclass(frozen=True)
class Rechecks:
    """How many of the workers from which nothing new is expected are read all the same."""

    count: int
    every_seconds: float  # how often the turn moves on to others
    includes_booting: bool  # if not, each booting worker is read

    def turn(self, workers: Sequence[str], now: float) -> set[str]:
        start = int(now // self.every_seconds) * self.count
        return {workers[(start + step) % len(workers)] for step in range(min(self.count, len(workers)))}


FULL = Rechecks(100, 60, includes_booting=False)
QUICK = Rechecks(20, 1, includes_booting=True)


def observe_workers(
    clients: FleetClients,
    groups: Mapping[str, Group],
    instances: Mapping[str, Instance],
    ledger: Ledger,
    *,
    reread_ready: bool = False,
    changed: Collection[str] = (),
    rechecks: Rechecks = FULL,
    now: float | None = None,
) -> dict[str, list[Worker]]:
    """Each pool's live workers. Those in `changed` are sure to be read.

    Once a worker has been ready, a job could have written its status, so nothing may act on that. `reread_ready`
    is for showing it all the same.
    """
    now = now or time.time()
    group_of = {id: group for group in groups.values() for id in group.instances if id in instances}
    workers = {id: _remembered(group, instances[id], ledger.worker(id)) for id, group in group_of.items()}
    settled = [id for id, group in group_of.items() if _is_settled(ledger.worker(id), group)]
    booting = [id for id, worker in workers.items() if worker.boot != "ready" and rechecks.includes_booting]
    unread = {*settled, *booting} - rechecks.turn(settled, now) - rechecks.turn(booting, now) - {*changed}
    for id, group in group_of.items():
        # Its group lists it before EC2 has started it, and gives it the time by which its old reports are told.
        if group.warm and workers[id].boot != "ready" and instances[id].power in ("stopping", "stopped"):
            workers[id] = replace(workers[id], boot=WAKING, launched=now, is_remembered=False)
            unread.add(id)
    fresh = in_parallel(
        lambda worker: read_worker(clients, group_of[worker.id], worker, reread_ready=reread_ready),
        [worker for id, worker in workers.items() if id not in unread],
    )
    workers |= {worker.id: worker for worker in fresh}
    return {pool: [workers[id] for id in group.instances if id in workers] for pool, group in groups.items()}


class WarmPool(NamedTuple):
    states: Mapping[str, str]  # each instance's lifecycle state, also if EC2 does not list it
    workers: Sequence[Worker]


def observe_warm_pools(
    clients: FleetClients,
    groups: Mapping[str, Group],
    instances: Mapping[str, Instance],
    rechecks: Rechecks = FULL,
) -> dict[str, WarmPool]:
    """By pool. Each takes a call of its own, so several are read at once."""

    def observe(pool: str) -> WarmPool:
        states = warm_states(clients.autoscaling, groups[pool])
        return WarmPool(states, _warm_workers(clients, groups[pool], instances, rechecks, states))

    warm = [pool for pool, group in groups.items() if group.warm]
    found = zip(warm, in_parallel(observe, warm, _WARM_POOLS_AT_ONCE), strict=True)
    return dict.fromkeys(groups, WarmPool({}, ())) | dict(found)


def _warm_workers(
    clients: FleetClients,
    group: Group,
    instances: Mapping[str, Instance],
    rechecks: Rechecks,
    states: Mapping[str, str],
) -> list[Worker]:
    """A quick look takes those past the boot hook for ready."""
    found = []
    for id, state in sorted(states.items()):
        if id not in instances:
            continue
        is_stopped = state not in ("Warmed:Pending", "Warmed:Pending:Wait")
        unread = _remembered(group, instances[id], WorkerRecord())
        unread = replace(unread, is_warm=True, is_stopped=is_stopped, held_by_hook=state.endswith(":Wait"))
        known_ready = replace(unread, boot="ready")
        worker = known_ready if is_stopped and rechecks is QUICK else read_worker(clients, group, unread)
        # That a stopped worker is ready is no news.
        found.append(known_ready if is_stopped and worker.boot == "ready" else worker)
    return found


def read_worker(clients: FleetClients, group: Group, worker: Worker, *, reread_ready: bool = False) -> Worker:
    """Brings what is remembered of a worker up to date, from its reports."""
    has_job, job = (
        find_job(clients.s3, group.reports, worker.id) if group.takes_queued_jobs else (False, None)
    )
    # What a woken worker reported before it was stopped says nothing of the hardware that it has now.
    if group.warm and job and job.state == "waiting" and job.since and job.since < int(worker.launched):
        has_job, job = False, None
    is_past_waiting = has_job and not (job and job.state == "waiting")
    is_ready = worker.boot == "ready" or is_past_waiting
    status = read_report(clients.s3, group.reports, worker.id) if reread_ready or not is_ready else None
    # Only a ready worker reports on its job. Its report of being ready may have been lost, or have expired.
    if (is_ready or has_job) and (status is None or (has_job and status.state == "booting")):
        status = BootStatus("ready")
    has_slept = bool(group.warm and status and not is_ready and _is_older(status, worker.launched))
    status = None if has_slept else status
    boot = UNREADABLE if status is UNREADABLE_REPORT else status.state if status else SILENT
    asks_health = job.has_fault if job else boot == "ready" and not group.takes_queued_jobs
    health = (read_health(clients.s3, group.reports, worker.id) if asks_health else None) or Health()
    return replace(
        worker,
        boot=WAKING if has_slept else boot,
        step=(status.current_step or "")[:_STEP_LENGTH] or None if status else None,
        job=job.state if job else None,
        # A runner exits with an error when its registration is removed.
        job_error=job.error if job and not worker.draining else None,
        refusal=job.refusal if job else None,
        use=job.use if job else None,
        error=status.error.lines if status and status.error else (),
        is_remembered=False,
        has_unreadable_job=has_job and job is None,
        interrupted=bool(job and job.interrupted),
        fault=health.fault,
        has_left=health.has_left,
    )


def _remembered(group: Group, instance: Instance, record: WorkerRecord) -> Worker:
    runner = record.runner
    bundle = instance.tags.get(tags.BUNDLE, "")
    # The same scripts on another image make another toolchain.
    is_on_other_image = group.tags.get(tags.IMAGE, instance.image) != instance.image
    return Worker(
        id=instance.id,
        launched=instance.launched.timestamp(),
        bundle=f"{bundle} on {instance.image}" if is_on_other_image else bundle,
        boot="ready" if record.is_ready else "booting",
        job=runner.state if runner and runner.has_reported else None,
        draining=bool(runner and runner.leaving),
        is_remembered=True,
        labels=frozenset(map(str.lower, labels_in(instance.tags))) or None,
        is_fallback=bool(group.fallback and instance.id in group.fallback.instances),
        held_by_hook=instance.id in group.held_by_hook,
        is_entering=instance.id in group.entering,
        is_held=tags.HELD in instance.tags,
    )


def _is_settled(record: WorkerRecord, group: Group) -> bool:
    """Whether the worker will stay as it is until its CI system says otherwise."""
    runner = record.runner
    if not (record.is_ready and runner and runner.has_reported):
        return record.is_ready and not group.takes_queued_jobs
    return not runner.due_since and (runner.state == "busy" or (runner.state == "idle" and not runner.wanted))


def _is_older(status: BootStatus, launched: float) -> bool:
    return bool(
        status.updated and status.updated < time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(launched))
    )
