"""Starts one instance from a pool's launch template, outside its group and outside Terraform's state."""

import base64
import re
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from botocore.exceptions import ClientError

from provisioner import catalog
from provisioner.aws.account import Account, paged
from provisioner.aws.ec2 import batches, filters, tag_list
from provisioner.aws.errors import error_code, ignoring
from provisioner.aws.quotas import quota_of
from provisioner.aws.shortages import Shortage, shortage_of
from provisioner.contract import tags
from provisioner.errors import FleetError
from provisioner.signals import uninterrupted
from provisioner.spec.diagnostics import did_you_mean, quote
from provisioner.waiting import polls
from provisioner.workers import inventory
from provisioner.workers.inventory import Group, Instance

# The stub's word for what the machine is for, and for its deadline.
_AS_WORKER = "fleet-purpose:worker:0"
# In a stub whose timer lets a stopped machine start again after its deadline.
_RESTARTS = re.compile("grace_?ends", re.IGNORECASE)
_BUNDLE_DIGEST = re.compile(r"\b[0-9a-f]{64}\b")
_POLL_SECONDS, _UNKNOWN_FOR_SECONDS = 2, 60


@dataclass(frozen=True)
class LaunchRequest:
    purpose: Literal["host", "builder"]
    expires: datetime
    tags: Mapping[str, str]
    types: list[str]
    overrides: Mapping[str, Any] = field(default_factory=dict)
    bundle: str | None = None  # the digest of one to run in place of the pool's
    spot: bool = False
    suggests_spot: bool = True  # whether the command that asks has --spot
    keeps_disk: bool = False  # when a host powers off


class ShortageError(FleetError):
    """Nothing is wrong with the launch, but there is no room for it now."""

    def __init__(self, shortage: Shortage, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.shortage = shortage


def applied_group(account: Account, fleet: str, pool: str) -> Group:
    groups = inventory.groups(account.autoscaling, fleet)
    if pool not in groups:
        hint = f"{did_you_mean(pool, groups)} " if groups else ""
        raise FleetError(
            f"{fleet} has no pool {quote(pool)} in {account}.", f"{hint}`fleet apply` creates pools."
        )
    return groups[pool]


def zones_offering(account: Account, types: Iterable[str]) -> dict[str, set[str]]:
    """The zones of each of these types that the region has."""
    zones: dict[str, set[str]] = {}
    for some in batches(types):
        wanted = {"LocationType": "availability-zone", "Filters": filters({"instance-type": some})}
        for offer in paged(
            account.ec2, "describe_instance_type_offerings", "InstanceTypeOfferings[]", **wanted
        ):
            zones.setdefault(offer["InstanceType"], set()).add(offer["Location"])
    return zones


def offered_types(account: Account, types: Sequence[str]) -> list[str]:
    """Those that some zone of the region offers, in the same order. EC2 refuses a launch of any other outright."""
    offered = zones_offering(account, types)
    if not offered:
        raise FleetError(f"{account.region} offers no {' or '.join(types)}.", "Add another type to the pool.")
    return [name for name in types if name in offered]


class Launcher:
    """Launches instances. As its block is left, for any reason, it terminates those that it was not told to keep."""

    def __init__(self, account: Account, tell: Callable[[str], None]) -> None:
        self._account = account
        self._tell = tell
        self._started: set[str] = set()
        self._spot_requests: dict[str, str | None] = {}  # of each instance that it has launched

    def __enter__(self) -> "Launcher":
        return self

    def __exit__(self, *_: object) -> None:
        self.terminate(*self._started)

    def adopt(self, instance: str) -> None:
        self._started.add(instance)

    def keep(self, instance: str) -> None:
        self._started.discard(instance)

    def terminate(self, *instances: str) -> None:
        if instances:
            with uninterrupted():
                self._cancel_spot_requests(instances)
                self._terminate_once_known(instances)
                self._started -= set(instances)
                self._tell(f"Ended {', '.join(instances)}.")

    def _cancel_spot_requests(self, instances: tuple[str, ...]) -> None:
        """A builder's request is persistent, and would launch another as soon as the builder is terminated."""
        requests = [self._spot_requests.get(id) for id in instances]
        if others := [id for id in instances if id not in self._spot_requests]:
            builders = filters({"instance-id": others, f"tag:{tags.PURPOSE}": "builder"})
            path = "Reservations[].Instances[].SpotInstanceRequestId"
            requests += paged(self._account.ec2, "describe_instances", path, Filters=builders)
        if persistent := [request for request in requests if request]:
            try:
                self._account.ec2.cancel_spot_instance_requests(SpotInstanceRequestIds=persistent)
            except ClientError as error:
                self._tell(f"Cancel the spot request {', '.join(persistent)} yourself: {error_code(error)}.")

    def _terminate_once_known(self, instances: tuple[str, ...]) -> None:
        """For some seconds EC2 may deny knowing an instance that it has just started."""
        for _ in polls(_POLL_SECONDS, _UNKNOWN_FOR_SECONDS):
            with ignoring("InvalidInstanceID.NotFound"):
                self._account.ec2.terminate_instances(InstanceIds=instances)
                return
        self._account.ec2.terminate_instances(InstanceIds=instances)

    def launch(self, group: Group, order: LaunchRequest) -> Instance:
        request = self._request(group, order)
        over_quota = []
        for instance_type in order.types:
            for subnet in group.subnets:
                try:
                    return self._run({**request, "InstanceType": instance_type, "SubnetId": subnet})
                except ClientError as error:
                    shortage = shortage_of(error_code(error))
                    if shortage == "quota":
                        over_quota.append(instance_type)
                        break
                    if not shortage:
                        raise
                    self._tell(f"No {instance_type} in {subnet} ({error_code(error)}).")
        if over_quota:
            raise self._quota_error(over_quota[0], order)
        raise ShortageError(
            "drought",
            f"No zone has capacity for {' or '.join(order.types)} now.",
            "Try again later, or add another type to the pool's list.",
        )

    def _run(self, request: dict[str, Any]) -> Instance:
        with uninterrupted():
            # The token keeps a retried request from starting a second instance.
            answer = self._account.ec2.run_instances(**request, ClientToken=str(uuid.uuid4()))
            (started,) = answer["Instances"]
            id, is_builder = started["InstanceId"], request["InstanceInitiatedShutdownBehavior"] == "stop"
            self._started.add(id)
            self._spot_requests[id] = started.get("SpotInstanceRequestId") if is_builder else None
        return inventory.instance_from(started)

    def can_restart(self, group: Group) -> bool:
        """Whether the pool's hosts can stop. Not until this release has applied it."""
        return bool(_RESTARTS.search(self._template(group)[1]))

    def _template(self, group: Group) -> tuple[Any, str]:
        # The group's version: an apply that was cut short can have left a later one.
        versions = self._account.ec2.describe_launch_template_versions(
            LaunchTemplateName=group.name, Versions=[group.template_version]
        )
        template = versions["LaunchTemplateVersions"][0]
        return template, base64.b64decode(template["LaunchTemplateData"]["UserData"]).decode()

    def _request(self, group: Group, order: LaunchRequest) -> dict[str, Any]:
        template, stub = self._template(group)
        data = template["LaunchTemplateData"]
        if _AS_WORKER not in stub:
            raise FleetError(
                "The pool's user data cannot start a host or a builder.", "Run `fleet apply` first."
            )
        stub = stub.replace(_AS_WORKER, f"fleet-purpose:{order.purpose}:{order.expires.timestamp():.0f}")
        own = {tags.PURPOSE: order.purpose, tags.EXPIRES: order.expires.isoformat(timespec="seconds")}
        all_tags = inventory.tags_of(data["TagSpecifications"][0]) | own | dict(order.tags)
        return {
            "LaunchTemplate": {"LaunchTemplateName": group.name, "Version": str(template["VersionNumber"])},
            "MinCount": 1,
            "MaxCount": 1,
            "UserData": _BUNDLE_DIGEST.sub(order.bundle, stub) if order.bundle else stub,
            # A builder's disk has to outlast its shutdown, to become the image.
            "InstanceInitiatedShutdownBehavior": "stop"
            if order.purpose == "builder" or order.keeps_disk
            else "terminate",
            "TagSpecifications": [{"ResourceType": "instance", "Tags": tag_list(all_tags)}],
            **({"InstanceMarketOptions": _spot_market(order)} if order.spot else {}),
            **order.overrides,
        }

    def _quota_error(self, instance_type: str, order: LaunchRequest) -> ShortageError:
        quota, known = quota_of(instance_type, order.spot), catalog.load().instances.get(instance_type)
        message = f"The account's vCPU quota has no room for a {instance_type} in {self._account.region}."
        if not (quota and known):
            return ShortageError("quota", message, "Ask for more in the Service Quotas console.")
        has_choice = order.suggests_spot and not order.spot
        ask = "Add --spot, which has a quota of its own, or ask" if has_choice else "Ask"
        return ShortageError(
            "quota",
            f"{message} A new account has 0 for GPUs.",
            f"{ask} for {known.vcpus} more than are in use: "
            f"{quota.request(self._account.region, known.vcpus)}",
        )


def _spot_market(order: LaunchRequest) -> dict[str, Any]:
    """A builder has to stop, which only the instance of a persistent request can. That request ends with it."""
    persistent = {
        "SpotInstanceType": "persistent",
        "InstanceInterruptionBehavior": "stop",
        "ValidUntil": order.expires,
    }
    return {
        "MarketType": "spot",
        "SpotOptions": persistent if order.purpose == "builder" else {"SpotInstanceType": "one-time"},
    }
