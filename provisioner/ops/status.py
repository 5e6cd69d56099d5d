"""Each pool's workers and jobs as they are now."""

import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice

from provisioner.aws.account import Account, fleet_clients, paged
from provisioner.aws.connection import PARALLEL_REQUESTS, FleetClients
from provisioner.aws.errors import explained
from provisioner.aws.lambda_function import webhook_url
from provisioner.bucket.lease import last_leased
from provisioner.bucket.ledger import read_ledger
from provisioner.ci.scheduler import Node
from provisioner.contract import tags
from provisioner.contract.ledger import Ledger
from provisioner.errors import FleetError
from provisioner.hosts.costs import describe_hosts
from provisioner.hosts.lifecycle import Host, hosts_among
from provisioner.ops.sandbox_ci import scheduler_of
from provisioner.ops.session import Session
from provisioner.ops.status_capacity import empty_zones, shortage
from provisioner.ops.status_model import FleetStatus, HeldWorker, PoolStatus, WorkerStatus
from provisioner.permissions.policy import partition_of
from provisioner.spec.load import load
from provisioner.spec.models import Spec
from provisioner.text import counted
from provisioner.waiting import polls
from provisioner.workers import inventory
from provisioner.workers.inventory import Group, Instance
from provisioner.workers.lifecycle import SILENT, UNREADABLE, WAKING, Phase, Worker
from provisioner.workers.observer import observe_warm_pools, observe_workers

_SILENT_MINUTES = 10
# For the rest of a first apply, and then the minute until its schedule fires.
_FIRST_PASS_WITHIN = timedelta(minutes=4)
_FIRST_PASS_POLL_SECONDS = 5


@dataclass(frozen=True)
class SchedulerView:
    """What a CI system that scales the pools itself has said."""

    nodes: Mapping[str, Node]
    queued: Mapping[str, int]


def fleet_status(session: Session, *, await_first_pass: bool = False) -> FleetStatus:
    spec = session.spec()
    with session.account(spec) as account:
        found = _first_reading(session, spec, account, await_first_pass)
    if found.ci_problem:
        session.operator.warn(found.ci_problem)
    return found


def watch_status(
    session: Session, seconds: float, *, await_first_pass: bool = False
) -> Iterator[FleetStatus | FleetError]:
    """Read the status again and again. After the first reading a failure is yielded, since it may pass."""
    spec = session.spec()
    with session.account(spec) as account:
        yield _first_reading(session, spec, account, await_first_pass)
        for _ in islice(polls(seconds), 1, None):
            try:
                with explained():
                    yield read_status(session, spec, account)
            except FleetError as error:
                yield error


def _first_reading(session: Session, spec: Spec, account: Account, await_first_pass: bool) -> FleetStatus:
    """A check right after a first apply must neither fail for being early nor pass a reconciler that never runs."""
    found = read_status(session, spec, account)
    if await_first_pass and found.awaits_first_pass and not found.problems and not session.sandbox:
        session.operator.note("The fleet is new. Waiting for the reconciler's first pass...")
        for _ in islice(polls(_FIRST_PASS_POLL_SECONDS), 1, None):
            found = read_status(session, spec, account)
            if found.problems or not found.awaits_first_pass:
                break
    return found


def read_status(session: Session, spec: Spec, account: Account) -> FleetStatus:
    clients, scheduler, ci_problem = fleet_clients(account, spec), None, None
    try:
        scheduler = _ask_scheduler(session, spec, account)
    except FleetError as error:
        # A CI system that is down must not hide the workers.
        ci_problem = f"{error.message} {error.hint}"
    groups = inventory.groups(clients.autoscaling, spec.name)
    instances = inventory.instances(clients.ec2, spec.name)
    found = status(clients, groups, scheduler, instances=instances)
    silence = _first_pass_overdue(clients) if found.awaits_first_pass else reconciler_silence(found.last_pass)
    # A pool's role has its group's name.
    roles = f"arn:{partition_of(spec.region)}:iam::{account.id}:role/"
    return replace(
        found,
        pools={name: replace(pool, role=roles + pool.group) for name, pool in found.pools.items()},
        # A sandbox runs no schedule until it is booted, and sleeps with its laptop.
        problems=[*([] if session.sandbox else silence), *found.problems],
        fleet=spec.name,
        location=str(account),
        webhook_url=webhook_url(account, spec),
        ci_problem=ci_problem,
        hosts=describe_hosts(account, groups, hosts_among(instances.values())),
    )


def _first_pass_overdue(clients: FleetClients) -> list[str]:
    ours, now = [inventory.of_fleet(clients.fleet)], datetime.now(UTC)
    made = paged(clients.autoscaling, "describe_auto_scaling_groups", "AutoScalingGroups[]", Filters=ours)
    if now - min((each["CreatedTime"] for each in made), default=now) < _FIRST_PASS_WITHIN:
        return []
    return [_silence("has never made a pass")]


def reconciler_silence(last_pass: str | None) -> list[str]:
    minutes = (
        (datetime.now(UTC) - datetime.fromisoformat(last_pass)).total_seconds() // 60 if last_pass else 0
    )
    if minutes < _SILENT_MINUTES:
        return []
    return [_silence(f"has made no pass for {counted(int(minutes), 'minute')}")]


def _silence(what: str) -> str:
    return (
        f"The reconciler {what}, and should make one each minute. "
        "`fleet reconcile` makes one here and shows what fails, and `fleet plan` shows whether its function "
        "or schedule was changed."
    )


def _ask_scheduler(session: Session, spec: Spec, account: Account) -> SchedulerView | None:
    if not (scheduler := scheduler_of(account, spec)):
        return None
    labels = {name: [name, *pool.labels] for name, pool in load(session.file).pools.items()}
    return SchedulerView(scheduler.nodes(), scheduler.queued(labels))


def status(
    clients: FleetClients,
    groups: Mapping[str, Group],
    scheduler: SchedulerView | None = None,
    *,
    changed: Collection[str] = (),
    instances: Mapping[str, Instance] | None = None,
) -> FleetStatus:
    """In a large fleet most ready workers are as the reconciler last saw them. Those in `changed` are read."""
    instances = inventory.instances(clients.ec2, clients.fleet) if instances is None else instances
    ledger, ledger_version = read_ledger(clients)
    nodes, queued = (scheduler.nodes, scheduler.queued) if scheduler else ({}, ledger.queued)
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
        launch_problems = {
            pool: threads.submit(_launch_problem, clients, pool, group, ledger)
            for pool, group in groups.items()
        }
        observed = observe_workers(clients, groups, instances, ledger, reread_ready=True, changed=changed)
        warm_pools = observe_warm_pools(clients, groups, instances)
    pools, hosts = {}, [Host(instance) for instance in instances.values() if instance.expires]
    for pool, group in groups.items():
        workers = [
            _describe(
                each, group, instances[each.id], nodes.get(each.id), has_order=bool(ledger.runner(each.id))
            )
            for each in observed[pool]
        ]
        warm = warm_pools[pool].workers
        jobs = [worker.job for worker in workers if worker.state == "ready"]
        knows_jobs = scheduler or group.takes_queued_jobs
        history, now = ledger.history(pool), time.time()
        short = shortage(
            group, history, now, is_needed=bool(queued.get(pool)) or len(workers) < group.desired
        )
        problem = launch_problems[pool].result()
        # AWS's own message tells of one zone's last try.
        problem = short.problem if short.cause and group.launching else problem
        pools[pool] = PoolStatus(
            group.min,
            group.max,
            group.desired,
            group.name,
            problem or _left_by_ci_change(pool, group, workers, ledger),
            idle=jobs.count("idle") + jobs.count("waiting") if knows_jobs else None,
            busy=jobs.count("busy") if knows_jobs else None,
            queued=queued.get(pool),
            workers=workers,
            warm=[_describe(each, group, instances[each.id], None, has_order=False) for each in warm],
            notice=" ".join(filter(None, [_market_notice(history.on_demand_until), short.notice])) or None,
            shortage=short.cause,
            empty=list(empty_zones(group, history)),
            held_workers=[
                HeldWorker(host.id, host.name, host.owner, host.expires.isoformat())
                for host in hosts
                if host.was_worker and host.pool == pool
            ],
        )
    last_pass = _last_pass(clients, groups, ledger)
    return FleetStatus(
        pools,
        ledger.problems,
        unmatched=ledger.unmatched,
        unserved=ledger.unserved,
        refused=[*ledger.refused, *(each.job for each in reversed(ledger.worker_refusals.values()))],
        notices=ledger.notices,
        last_pass=last_pass,
        awaits_first_pass=bool(groups) and not (last_pass or ledger_version),
    )


def _last_pass(clients: FleetClients, groups: Mapping[str, Group], ledger: Ledger) -> str | None:
    """The ledger has the time only where passes poll a queue. Every pass takes the lease."""
    polled = any(group.takes_queued_jobs for group in groups.values()) and ledger.polled
    moment = datetime.fromtimestamp(polled, UTC) if polled else last_leased(clients)
    return moment.isoformat() if moment else None


def _describe(
    worker: Worker, group: Group, instance: Instance, node: Node | None, *, has_order: bool
) -> WorkerStatus:
    if node:
        worker = replace(worker, job="idle" if node.idle else "busy", draining=node.held)
    if worker.boot == UNREADABLE:
        worker = replace(worker, boot="failed")
    # In the sandbox, only an emulated worker is left as `running`.
    elif worker.boot == WAKING or (worker.boot == SILENT and tags.CONTAINER in instance.tags):
        worker = replace(worker, boot="booting")
    # One that was registered during its boot can have a job the moment that it is ready.
    awaits_job = has_order and worker.boot != "ready"
    return WorkerStatus(
        id=worker.id,
        state=worker.boot if worker.boot != SILENT and instance.power == "running" else instance.power,
        stale=worker.bundle != group.bundle,
        type=instance.type,
        zone=instance.zone,
        launched=instance.launched.isoformat(),
        step=worker.step,
        error=list(worker.error),
        job=worker.job or ("waiting" if awaits_job else None),
        held=worker.is_held or bool(node and node.held),
        phase=worker.phase,
        fault=worker.fault,
    )


def _launch_problem(clients: FleetClients, pool: str, group: Group, ledger: Ledger) -> str | None:
    """Why a group does not get the workers that it wants."""
    streak, retry_at = ledger.streaks.get(pool), ledger.history(pool).retry_at
    if streak and streak.suspends_launches and not group.launching:
        again = f"One is tried again {from_now(retry_at)}. " if retry_at else ""
        return (
            f"Launches are stopped, because {len(streak.workers)} boots of one bundle failed in a row; {streak.last}. "
            f"{again}See `fleet logs {streak.workers[-1]}`. "
            f"An applied change, or `fleet reconcile --retry {pool}`, starts them at once."
        )
    if "Launch" in group.suspended_by_aws:
        return "AWS has suspended the group, as it does after a day of failed launches. The next pass resumes it."
    if not group.launching:
        return "Someone has suspended the group's Launch process."
    if len(group.instances) >= group.desired:
        return None
    fallback = group.fallback
    short = fallback if fallback and len(fallback.instances) < fallback.desired else group
    answer = clients.autoscaling.describe_scaling_activities(AutoScalingGroupName=short.name, MaxRecords=1)
    failed = [each for each in answer["Activities"] if each["StatusCode"] in ("Failed", "Cancelled")]
    return failed[0].get("StatusMessage") if failed else None


def _market_notice(on_demand_until: float) -> str | None:
    if on_demand_until <= time.time():
        return None
    return (
        f"It gets no spot instances, and launches on demand. Spot is tried again {from_now(on_demand_until)}."
    )


def from_now(moment: float) -> str:
    minutes = round((moment - time.time()) / 60)
    return f"in {counted(minutes, 'minute')}" if minutes > 0 else "at the next pass"


def _left_by_ci_change(pool: str, group: Group, workers: list[WorkerStatus], ledger: Ledger) -> str | None:
    """Names the workers that a change of `ci` has left behind, which nothing but a roll ends."""
    if group.protected and not group.protects:
        protected = counted(len(group.protected), "worker")
        return f"The fleet has no ci, so nothing ends {protected} with scale-in protection. Run `fleet roll {pool}`."
    asking = {id for id, runner in ledger.runners.items() if runner.has_reported}
    agentless = [
        each for each in workers if each.stale and each.phase is Phase.READY and each.id not in asking
    ]
    if group.takes_queued_jobs and agentless:
        return (
            f"{counted(len(agentless), 'worker')} booted before the fleet served this CI system, and can take no job. "
            f"Run `fleet roll {pool} --force`."
        )
    return None
