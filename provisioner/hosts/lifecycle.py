"""Finds, times and follows a fleet's hosts."""

import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from provisioner.aws.account import Account
from provisioner.aws.ec2 import tag_list
from provisioner.contract import keys, tags
from provisioner.contract.messages import BootStatus, StopOrder
from provisioner.errors import FleetError
from provisioner.spec.diagnostics import did_you_mean, quote
from provisioner.waiting import polls
from provisioner.workers import inventory
from provisioner.workers.control import DISK_KEPT, kept_until, mark_stopped
from provisioner.workers.inventory import Group, Instance
from provisioner.workers.reports import read_report

POLL_SECONDS = 3
# EC2 may not list an instance for a while after it has started it.
LISTING_SECONDS = 120
_LONGEST_TAG = 256


@dataclass(frozen=True)
class Host:
    instance: Instance

    @property
    def id(self) -> str:
        return self.instance.id

    @property
    def name(self) -> str:
        return self.instance.tags.get(tags.HOST, self.id)

    @property
    def pool(self) -> str:
        return self.instance.tags[tags.POOL]

    @property
    def owner(self) -> str:
        return self.instance.tags.get(tags.OWNER, "")

    @property
    def expires(self) -> datetime:
        """Its deadline."""
        return self.instance.stops or self.instance.expires or self.instance.launched

    @property
    def deleted(self) -> datetime:
        """When its disk goes, if nothing changes."""
        if self.can_stop and self.is_stopped and not self.instance.stopped:
            return kept_until(now(), self.instance.stops)
        return self.instance.expires or self.expires

    @property
    def can_stop(self) -> bool:
        return self.instance.stops is not None

    @property
    def is_stopped(self) -> bool:
        return self.instance.power in ("stopping", "stopped")

    @property
    def idle_seconds(self) -> int:
        text = self.instance.tags.get(tags.IDLE, "")
        return int(text) if text.isdecimal() else 0

    @property
    def types(self) -> list[str]:
        return self.instance.tags.get(tags.TYPES, "").split() or [self.instance.type]

    @property
    def was_worker(self) -> bool:
        return tags.HELD in self.instance.tags

    @property
    def since(self) -> datetime:
        """When it became a host, or was last started."""
        try:
            return max(
                datetime.fromisoformat(self.instance.tags[tags.HELD]).astimezone(UTC), self.instance.launched
            )
        except (KeyError, ValueError):
            return self.instance.launched


def instance_id_in(name: str) -> str:
    """A job's log shows its runner's name, which has the worker's id in it."""
    found = re.search(r"\bi-[0-9a-f]{8,17}\b", name.lower())
    return found[0] if found else name


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def temporary_instances(account: Account, fleet: str) -> list[Instance]:
    """Hosts and builders."""
    return [each for each in inventory.instances(account.ec2, fleet).values() if tags.PURPOSE in each.tags]


def list_hosts(account: Account, fleet: str) -> list[Host]:
    return hosts_among(temporary_instances(account, fleet))


def hosts_among(instances: Iterable[Instance]) -> list[Host]:
    hosts = (Host(each) for each in instances if each.tags.get(tags.PURPOSE) == "host")
    return sorted(hosts, key=lambda host: host.name)


def find_host(account: Account, fleet: str, name: str) -> Host:
    hosts = list_hosts(account, fleet)
    found = [host for host in hosts if host.name == name or host.id == instance_id_in(name)]
    if not found:
        hint = did_you_mean(name, (host.name for host in hosts)) if hosts else "`fleet up POOL` starts one."
        raise FleetError(f"{fleet} has no host {quote(name)}.", hint)
    if len(found) > 1:
        raise FleetError(
            f"Several hosts are named {name}.", f"Use an id: {', '.join(host.id for host in found)}."
        )
    return found[0]


def send_deadline(account: Account, group: Group, instance: str, expires: datetime) -> None:
    account.s3.put_object(
        **group.place(keys.INBOX, instance, keys.EXPIRES), Body=f"{expires.timestamp():.0f}".encode()
    )


def send_stop_order(
    account: Account, group: Group, instance: str, name: str, idle: int | None, save: int = 0
) -> None:
    """`idle` is None for a host that cannot stop."""
    order = StopOrder(name, keeps_disk=idle is not None, idle_seconds=idle or 0, save=save)
    account.s3.put_object(**group.place(keys.INBOX, instance, keys.STOP), Body=order.as_json().encode())


def stop_tags(deadline: datetime, idle: int) -> dict[str, str]:
    """A reconciler of an older release knows only EXPIRES, and so leaves the disk its day too."""
    times = {tags.STOPS: deadline.isoformat(), tags.EXPIRES: (deadline + DISK_KEPT).isoformat()}
    return times | {tags.IDLE: str(idle)}


def types_tag(types: Iterable[str]) -> dict[str, str]:
    lines = textwrap.wrap(" ".join(dict.fromkeys(types)), _LONGEST_TAG, break_on_hyphens=False)
    return {tags.TYPES: lines[0]} if lines else {}


def extend(account: Account, group: Group, host: Host, expires: datetime) -> None:
    """Moves the host's own timer and the reconciler's tags, or else a stopped host's deletion."""
    if host.can_stop and host.is_stopped:
        mark_stopped(account.ec2, host.id, host.instance.stopped or now(), expires)
        return
    send_deadline(account, group, host.id, expires)
    times = stop_tags(expires, host.idle_seconds) if host.can_stop else {tags.EXPIRES: expires.isoformat()}
    account.ec2.create_tags(Resources=[host.id], Tags=tag_list(times))


def require_alive(account: Account, instance: Instance) -> Instance:
    found = inventory.instances(account.ec2, instance.tags[tags.NAME], instance.id).get(instance.id)
    if found is None and (now() - instance.launched).total_seconds() > LISTING_SECONDS:
        raise FleetError(f"{instance.id} has ended.", f"`fleet logs {instance.id}` shows how far it got.")
    return found or instance


def report_of_this_boot(account: Account, group: Group, instance: Instance) -> BootStatus | None:
    """After a start, the bucket still has the last boot's."""
    report = read_report(account.s3, group.reports, instance.id)
    launched = f"{instance.launched.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    is_old = tags.SPENT in instance.tags and report and (report.updated or launched) < launched
    return None if is_old else report


def follow_boot(
    account: Account, group: Group, instance: Instance, tell: Callable[[str], None]
) -> BootStatus:
    """Tells each step as it starts and ends, until the boot does. The host's deadline bounds the wait."""
    told: set[tuple[str, str]] = set()
    for _ in polls(POLL_SECONDS):
        report = report_of_this_boot(account, group, instance)
        for step in report.steps if report else ():
            if step.state in ("running", "done") and (step.name, step.state) not in told:
                told.add((step.name, step.state))
                outcome = f": done in {step.seconds or 0:.0f} s" if step.state == "done" else "..."
                tell(f"  {step.name}{outcome}")
        if report and report.state != "booting":
            return report
        if Host(require_alive(account, instance)).expires <= now():
            break
    raise FleetError(f"{instance.id} was not ready by its deadline.", f"See `fleet logs {instance.id}`.")


def boot_failure(instance: str, report: BootStatus) -> str:
    lines = report.error.lines[-8:] if report.error else []
    return "\n  | ".join([f"{instance} failed at {report.current_step}:", *lines])
