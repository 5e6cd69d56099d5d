"""What hosts cost, on demand and with their disks, and how they are described."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from provisioner.aws.account import Account
from provisioner.aws.connection import in_parallel
from provisioner.aws.prices import disk_prices
from provisioner.contract import tags
from provisioner.hosts.lifecycle import Host, now, report_of_this_boot
from provisioner.workers.inventory import Group, runs_windows
from provisioner.workers.reports import read_health


@dataclass(frozen=True)
class HostCost:
    so_far: float | None  # None if its type has no known price
    to_come: float  # at most
    disk_a_day: float


def host_costs(account: Account, hosts: Sequence[Host]) -> dict[str, HostCost]:
    prices, moment = account.prices({host.instance.type for host in hosts}), now()
    disks = disk_prices(account.ec2, [host.id for host in hosts], prices)

    def hours(start: datetime, end: datetime) -> float:
        return max(0, (end - start) / timedelta(hours=1))

    def cost(host: Host) -> HostCost:
        hourly, disk, earlier = (
            prices.hourly.get((host.instance.type, runs_windows(host.instance.tags))),
            disks[host.id],
            0.0,
        )
        with suppress(ValueError):
            earlier = float(host.instance.tags.get(tags.SPENT, 0))
        ran_until = host.instance.stopped or min(moment, host.expires) if host.is_stopped else moment
        so_far = hourly and earlier + hourly * hours(host.since, ran_until) + disk * hours(host.since, moment)
        running = 0 if host.is_stopped else (hourly or 0) * hours(moment, host.expires)
        return HostCost(so_far, running + disk * hours(moment, host.deleted), 24 * disk)

    return {host.id: cost(host) for host in hosts}


def stopped_remarks(account: Account, hosts: Sequence[Host]) -> dict[str, str]:
    """For a list of hosts that are about to be ended, by id."""
    costs = host_costs(account, [host for host in hosts if host.is_stopped])
    remarks = {
        id: f", which is stopped and costs ${each.disk_a_day:,.2f} a day" for id, each in costs.items()
    }
    return {host.id: remarks.get(host.id, "") for host in hosts}


def describe_hosts(account: Account, groups: Mapping[str, Group], hosts: list[Host]) -> list[dict[str, Any]]:
    costs, moment, s3 = host_costs(account, hosts), now(), account.s3

    def describe(host: Host) -> dict[str, Any]:
        group, cost = None if host.is_stopped else groups.get(host.pool), costs[host.id]
        health = read_health(s3, group.reports, host.id) if group else None
        boot = report_of_this_boot(account, group, host.instance) if group else None
        unreported = "booting" if account.boots(host.instance.tags) else "ready"
        state = {"ready": "running", "failed": "failed"}.get(boot.state if boot else unreported, "booting")
        return {
            "name": host.name,
            "id": host.id,
            "pool": host.pool,
            "type": host.instance.type,
            "state": "stopped" if host.is_stopped else state,
            "owner": host.owner,
            "expires": host.expires.isoformat(),
            "deleted": host.deleted.isoformat(),
            "seconds_left": max(
                0, int(((host.deleted if host.is_stopped else host.expires) - moment).total_seconds())
            ),
            "can_stop": host.can_stop,
            "idle_seconds": host.idle_seconds,
            "cost": cost.so_far and round(cost.so_far, 2),
            "disk_cost_a_day": round(cost.disk_a_day, 2),
            "held": host.was_worker,
            "fault": health.fault if health else None,
        }

    return in_parallel(describe, hosts)
