"""`fleet stop` and `fleet start`."""

from datetime import timedelta

from provisioner.aws.ec2 import tag_list
from provisioner.contract import tags
from provisioner.contract.messages import SAVE_SECONDS, BootStatus, Health
from provisioner.errors import FleetError
from provisioner.hosts import lifecycle, power
from provisioner.hosts.costs import host_costs
from provisioner.hosts.lifecycle import Host
from provisioner.ops import host_guards
from provisioner.ops.hosts import DEFAULT_TTL, Hosts
from provisioner.signals import uninterrupted
from provisioner.toolchain.target import machine
from provisioner.waiting import polls
from provisioner.workers.control import DISK_KEPT, kept_until, mark_stopped
from provisioner.workers.launch import zones_offering
from provisioner.workers.reports import read_health, read_job

# A type that stands in for a host's own may cost this many times as much without a question.
_DEARER = 2
_SAVE_POLL_SECONDS = 2


def stop(hosts: Hosts, name: str) -> Host:
    account, host = hosts.account, hosts.find(name)
    if not host.can_stop:
        why = "is a spot instance" if host.instance.is_spot else "has the timer of an older release"
        raise FleetError(
            f"{host.name} {why}, and cannot stop.",
            f"Fetch what you need with `fleet cp`, and end it with `fleet down {host.name}`.",
        )
    if not host.is_stopped:
        health = _health(hosts, host)
        _confirm_any_loss(hosts, host, health)
        if health.must_save:
            _save(hosts, host, health)
    hosts.connections.forget(host.id, close=True)
    with uninterrupted():
        account.ec2.stop_instances(InstanceIds=[host.id])
        if not host.instance.stopped:
            since = lifecycle.now()
            mark_stopped(account.ec2, host.id, since, kept_until(since, host.instance.stops))
    return power.await_stopped(account, host)


def _health(hosts: Hosts, host: Host) -> Health:
    return read_health(hosts.account.s3, hosts.group(host.pool).reports, host.id) or Health()


def _save(hosts: Hosts, host: Host, before: Health) -> None:
    """Not in the machine's shutdown, which EC2 cuts short."""
    account, number = hosts.account, int(lifecycle.now().timestamp())
    lifecycle.send_stop_order(account, hosts.group(host.pool), host.id, host.name, host.idle_seconds, number)
    hosts.operator.note(
        "Its sessions end, and it moves its files off the instance store. That can take minutes..."
    )
    for _ in polls(_SAVE_POLL_SECONDS, SAVE_SECONDS):
        if not (health := _health(hosts, host)).must_save:
            break
    else:
        hosts.operator.confirm(f"{host.name} has not finished that. Stop it, and erase what is left there?")
    if lost := [each for each in health.erased_by_stop or () if each not in (before.erased_by_stop or ())]:
        hosts.operator.confirm(
            f"{host.name} could not move {' and '.join(lost)}; see `fleet logs {host.id}`. Stop it, and erase that?"
        )


def _confirm_any_loss(hosts: Hosts, host: Host, health: Health) -> None:
    s3, group = hosts.account.s3, hosts.group(host.pool)
    if host.id in group.instances:
        raise FleetError(
            f"{host.name} is still in its group, which would end it.", f"Finish `fleet hold {host.id}` first."
        )
    job = read_job(s3, group.reports, host.id)
    losses = [f"erases {folder}" for folder in health.erased_by_stop or ()]
    losses += ["ends its CI job"] * bool(job and job.state == "busy")
    if losses or host.owner != hosts.account.user:
        that = f" That {' and '.join(losses)}." if losses else ""
        hosts.operator.confirm(f"Stop {host.owner}'s host {host.name}?{that}")


def start(
    hosts: Hosts, name: str, ttl: timedelta | None, idle: int | None, instance: str | None
) -> tuple[Host, BootStatus | None]:
    """Without a `ttl`, it runs for the default time or to its old deadline, whichever is later."""
    account, operator, host = hosts.account, hosts.operator, hosts.find(name)
    if not host.is_stopped:
        if ttl or instance or idle is not None:
            raise FleetError(
                f"{host.name} is running.",
                f"`fleet extend` moves its deadline, and `fleet stop {host.name}` stops it.",
            )
        return host, hosts.follow_if_booting(host)
    if not host.can_stop:
        raise FleetError(
            f"{host.name} has the timer of an older release, which ends it at its deadline.",
            "Start it in EC2's console before then.",
        )
    group = hosts.group(host.pool)
    if instance:
        host_guards.require_fit(hosts.file, account, host.pool, instance, operator)
    types = [instance] if instance else _types_to_try(hosts, host)
    questions = _questions(hosts, host, types)
    types.sort(key=lambda each: each in questions)
    ttl = ttl or max(DEFAULT_TTL, host.expires - lifecycle.now())
    hosts.require_budget(host.pool, types, ttl, instead_of=host.id)
    hosts.tell_price(host.pool, types, ttl)
    if host.owner != account.user:
        operator.confirm(f"Start {host.owner}'s host {host.name}?")
    host = power.await_stopped(account, host)
    deadline, idle = lifecycle.now() + ttl, host.idle_seconds if idle is None else idle
    spent = host_costs(account, [host])[host.id].so_far
    # Before the start, or its timer and the reconciler would go by the old deadline.
    lifecycle.send_deadline(account, group, host.id, deadline)
    lifecycle.send_stop_order(account, group, host.id, host.name, idle)
    times = lifecycle.stop_tags(deadline, idle)
    kept = {tags.EXPIRES: max(host.deleted, deadline + DISK_KEPT).isoformat()}
    account.ec2.create_tags(Resources=[host.id], Tags=tag_list(times | kept))
    power.start(account, host, types, operator.note, questions, operator.confirm)
    # The times again, since a pass may have found it stopped in between.
    own = {tags.STOPPED: "", tags.SPENT: f"{spent or 0:.4f}"}
    own |= lifecycle.types_tag([instance, *host.types]) if instance else {}
    account.ec2.create_tags(Resources=[host.id], Tags=tag_list(times | own))
    host = hosts.find(host.id)
    operator.note(f"Started {host.id}, a {host.instance.type} in {host.instance.zone}.")
    return host, hosts.follow_if_booting(host)


def _questions(hosts: Hosts, host: Host, types: list[str]) -> dict[str, str]:
    """What to ask before each of the fallbacks that cost far more than the first type, or may."""
    prices, is_windows = hosts.account.prices(types).hourly, hosts.is_windows(host.pool)
    hourly = {name: prices.get((name, is_windows)) for name in types}
    said = {name: f"${each:.2f} an hour" if each else "price unknown" for name, each in hourly.items()}
    own, limit = types[0], _DEARER * (hourly[types[0]] or 0)
    return {
        name: f"Start {host.name} as a {name} ({said[name]}) instead of a {own} ({said[own]})?"
        for name in types[1:]
        if not 0 < (hourly[name] or 0) <= limit
    }


def _types_to_try(hosts: Hosts, host: Host) -> list[str]:
    """The pool's, as they were when its toolchain went on this disk. Work that needs its GPUs must not get fewer."""
    first = machine(host.types[0]).instance
    zones = zones_offering(hosts.account, host.types)
    others = (machine(name).instance for name in host.types[1:] if host.instance.zone in zones.get(name, ()))
    fit = (each.name for each in others if each.arch == first.arch and each.gpu_count >= first.gpu_count)
    return [first.name, *fit]
