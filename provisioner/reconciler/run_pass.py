"""Runs a whole pass: observes, decides, records the decision, and carries it out."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import write_text
from provisioner.bucket.ledger import keep_suspensions, read_ledger, write_ledger
from provisioner.ci.queue import BindingQueue, JobQueue
from provisioner.contract import keys
from provisioner.contract.ledger import Ledger
from provisioner.reconciler.broker import Broker
from provisioner.reconciler.decide import decide
from provisioner.reconciler.metering import Pass
from provisioner.reconciler.model import Action
from provisioner.reconciler.monitor import Monitor
from provisioner.reconciler.observe import read_world, with_demand, with_finished_read, with_reservations
from provisioner.reconciler.pace import next_pass_in
from provisioner.reconciler.scarcity import GroupKey, with_attempts
from provisioner.workers import control, inventory
from provisioner.workers.inventory import Group
from provisioner.workers.observer import FULL, QUICK
from provisioner.workers.zone_walk import Attempt

_SHOWN_PROBLEMS = 5
# The schedule's pass has not come.
_POLL_OVERDUE_SECONDS = 90
# From this long after a pass began, groups launch at their own pace. Many empty zones must not use up its time.
_LAUNCHING_SECONDS = 45


@dataclass(frozen=True)
class PassResult:
    actions: list[Action]
    errors: list[str]
    next_pass_in: float | None = None  # seconds, if something is expected of which no event will tell
    is_heartbeat: bool = False  # it was a full pass, which read the queue and could size the groups
    poll_seconds: float | None = None  # when the next is due otherwise, if the queue is polled


@dataclass(frozen=True)
class _Launches:
    deadline: float
    attempts: dict[GroupKey, Attempt] = field(default_factory=dict)


def run_pass(
    clients: FleetClients,
    open_queue: Callable[[], JobQueue | None],
    *,
    dry_run: bool = False,
    quick: bool = False,
    monitor: Monitor | None = None,
    broker: Broker | None = None,
) -> PassResult:
    """Makes one pass. A quick one goes by events, and polls neither the CI system nor most workers.

    It starts again once if the ledger was written under it, as when the lease is damaged or boto3 repeats a write.
    """
    try:
        for _ in range(2):
            queue = open_queue()
            try:
                result = _attempt(clients, queue, dry_run, quick, monitor, broker)
            finally:
                if queue and not dry_run:
                    queue.save()
            if result:
                return result
    except Exception:
        if monitor and not dry_run:
            monitor.report_crash()
        raise
    return PassResult([], [], poll_seconds=queue.limits.poll_seconds if queue else None)


def _attempt(
    clients: FleetClients,
    queue: JobQueue | None,
    dry_run: bool,
    quick: bool,
    monitor: Monitor | None,
    broker: Broker | None,
) -> PassResult | None:
    (ledger, etag), now = read_ledger(clients, repair=not dry_run), time.time()
    poll = not quick or now - ledger.polled > _POLL_OVERDUE_SECONDS
    groups = inventory.groups(clients.autoscaling, clients.fleet)
    world = read_world(clients, groups, ledger, now, FULL if poll else QUICK)
    if queue:
        world = with_finished_read(with_demand(world, queue, poll=poll), clients, groups)
        world = with_reservations(world, clients, groups)
    actions, next_ledger = decide(world)
    errors = queue.problems if queue else []
    if dry_run:
        return PassResult(actions, errors)
    # The ledger first, so that nothing is done that a later pass would not know of.
    polled = now if poll and queue else ledger.polled
    next_ledger = replace(next_ledger, polled=polled, problems=errors[:_SHOWN_PROBLEMS])
    keep_suspensions(clients, ledger, next_ledger)
    if next_ledger != ledger and not write_ledger(clients, next_ledger, etag):
        return None
    recorded = len(errors)
    # Before the actions, which can take long: jobs wait for these.
    ungranted = broker.send_grants(world, groups) if broker else []
    if isinstance(queue, BindingQueue):
        _answer_jobs(queue, actions)
    launches = _Launches(now + _LAUNCHING_SECONDS)
    undone = [each for each in actions if not _carry_out(each, clients, groups, queue, errors, launches)]
    planned, answered = next_ledger, time.time()
    next_ledger = with_attempts(planned, world, launches.attempts, answered)
    unsent = [action for action in undone if action.verb in ("configure", "renew", "relabel")]
    is_heartbeat = poll and world.demand is not None and all(action.verb != "resize" for action in undone)
    if is_heartbeat:
        write_text(clients, keys.HEARTBEAT, f"{now:.0f}\n")
    if poll and queue:
        queue.publish_runners(group.labels for group in groups.values() if group.labels)
    is_troubled = len(errors) > recorded
    errors += ungranted
    if monitor:
        done = Pass(replace(world, ledger=next_ledger), groups, actions, time.time(), is_full=poll)
        errors += monitor.record(done, has_failed=bool(errors))
    if len(errors) > recorded or unsent or next_ledger != planned:
        ledger, etag = read_ledger(clients)
        ledger = with_attempts(ledger, world, launches.attempts, answered)
        write_ledger(clients, replace(_with_unsent(ledger, unsent), problems=errors[:_SHOWN_PROBLEMS]), etag)
    # What has just failed would fail again.
    delay = None if is_troubled else next_pass_in(world, actions, next_ledger)
    return PassResult(actions, errors, delay, is_heartbeat, world.limits.poll_seconds)


def _answer_jobs(queue: BindingQueue, actions: Sequence[Action]) -> None:
    """In batches, and before any worker is registered, since only a reserved job can be given to one."""
    reserved, refused, told = (
        {each.subject: each.why for each in actions if each.verb == verb}
        for verb in ("reserve", "refuse", "tell")
    )
    queue.reserve(list(reserved))
    queue.refuse(refused)
    queue.tell(told)


def _with_unsent(ledger: Ledger, unsent: Sequence[Action]) -> Ledger:
    """Marks these workers' orders as not sent, so that the next pass tries again."""
    runners = {
        each.subject: replace(runner, labels=[]) if each.verb == "relabel" else replace(runner, ordered_at=0)
        for each in unsent
        if (runner := ledger.runner(each.subject))
    }
    marked = {id: replace(ledger.workers[id], runner=runner) for id, runner in runners.items()}
    return replace(ledger, workers=ledger.workers | marked)


def _carry_out(
    action: Action,
    clients: FleetClients,
    groups: Mapping[str, Group],
    queue: JobQueue | None,
    errors: list[str],
    launches: _Launches,
) -> bool:
    """Says whether it was done. A failure goes to `errors`, and the next pass comes back to it."""
    try:
        try:
            # First, since a console goes with its instance.
            if action.leaves_note:
                control.leave_note(clients, action.subject, action.why)
        finally:
            is_done = _perform(action, clients, groups, queue, launches)
    except (BotoCoreError, ClientError) as error:
        errors.append(f"Could not {action.verb} {action.subject}: {error}")
        return False
    return is_done


def _perform(
    action: Action,
    clients: FleetClients,
    groups: Mapping[str, Group],
    queue: JobQueue | None,
    launches: _Launches,
) -> bool:
    """False if the CI system did not register the worker."""
    autoscaling, pool, subject, scope = clients.autoscaling, action.pool, action.subject, action.scope or ""
    is_ordered = action.unless_ordered and control.has_order(clients.s3, groups[pool], subject)
    match "drain" if is_ordered else action.verb:
        case "expire" | "discard":
            # Auto Scaling refuses to terminate a warm worker, and replaces it by itself.
            clients.ec2.terminate_instances(InstanceIds=[subject])
        case "stop":
            clients.ec2.stop_instances(InstanceIds=[subject])
        case "keep":
            since = datetime.fromtimestamp(int(time.time()), UTC)
            control.mark_stopped(clients.ec2, subject, since, control.kept_until(since, action.deadline))
        case "replace" | "end":
            control.terminate_worker(clients, subject)
        case "halt":
            control.set_launching(autoscaling, *groups[pool].and_fallback, to=False)
        case "resume":
            control.resume_launches(autoscaling, groups[pool])
        case "reinstate":
            control.lift_aws_suspension(autoscaling, groups[pool])
        case "pause-spot" | "resume-spot":
            control.set_launching(autoscaling, groups[pool], to=action.verb == "resume-spot")
        case "resize":
            launches.attempts[pool, action.is_fallback] = control.resize(
                autoscaling,
                groups[pool],
                action.size or 0,
                fallback=action.is_fallback,
                route=action.route,
                deadline=launches.deadline,
            )
        case "release":
            control.complete_boot_hook(autoscaling, groups[pool], subject)
        case "abandon":
            control.abandon_boot_hook(autoscaling, groups[pool], subject)
        case "extend":
            control.extend_boot_hook(autoscaling, groups[pool], subject)
        # The CI system keeps the registration of a runner that it has given a job, before the worker knows of that
        # job. Without credentials there is no asking it, and the worker must still be able to go.
        case "drain" if not queue or queue.withdraw(action.scope, subject) is not False:
            control.drain_worker(clients, groups[pool], subject)
        case "configure" if control.has_order(clients.s3, groups[pool], subject):
            pass
        case "relabel" if queue and not queue.withdraw(scope, subject):
            return False
        case "configure" | "renew" | "relabel" if queue:
            if not (order := queue.register(scope, subject, groups[pool].labels, action.labels)):
                return False
            control.send_order(
                clients.s3, groups[pool], subject, replace(order, replaces=action.verb == "relabel")
            )
        case "deregister" if queue:
            queue.deregister(scope, subject)
        case "rerun" if queue:
            queue.rerun(subject)
        case "cancel" if queue:
            queue.cancel(subject)
    return True
