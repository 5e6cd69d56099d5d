"""Describes hosts, for `fleet hosts` and `fleet status`."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from provisioner.aws.account import Account
from provisioner.aws.connection import in_parallel
from provisioner.hosts import lifecycle
from provisioner.hosts.lifecycle import Host
from provisioner.workers.inventory import Group, runs_windows
from provisioner.workers.reports import read_health, read_report


def describe_hosts(account: Account, groups: Mapping[str, Group], hosts: list[Host]) -> list[dict[str, Any]]:
    prices, now = account.prices({host.instance.type for host in hosts}), lifecycle.now()
    s3 = account.s3

    def describe(host: Host) -> dict[str, Any]:
        hourly = prices.hourly.get((host.instance.type, runs_windows(host.instance.tags)))
        group = groups.get(host.pool)
        health = read_health(s3, group.reports, host.id) if group else None
        boot = read_report(s3, group.reports, host.id) if group else None
        # The sandbox's instances have no boot to wait for.
        unreported = "ready" if account.sandbox_url else "booting"
        return {
            "name": host.name,
            "id": host.id,
            "pool": host.pool,
            "type": host.instance.type,
            "state": _state(host, boot.state if boot else unreported),
            "owner": host.owner,
            "expires": host.expires.isoformat(),
            "seconds_left": max(0, int((host.expires - now).total_seconds())),
            "cost": hourly and round(hourly * max(0, (now - host.since) / timedelta(hours=1)), 2),
            "held": host.was_worker,
            "fault": health.fault if health else None,
        }

    return in_parallel(describe, hosts)


def _state(host: Host, boot: str) -> str:
    if host.instance.power in ("stopping", "stopped"):
        return "stopped"
    return {"ready": "running", "failed": "failed"}.get(boot, "booting")
