"""A fleet's groups and instances, from paged lists."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from provisioner.aws.ec2 import batches, brief_instances, filters
from provisioner.contract import keys, tags

# The launch hook of a group with a warm pool, as infra/modules/pool names it.
BOOT_HOOK = "fleet-boot"


@dataclass(frozen=True)
class Group:
    name: str
    min: int
    max: int
    desired: int
    launching: bool
    tags: Mapping[str, str]
    instances: list[str]
    types: list[str]
    subnets: list[str]
    protected: Sequence[str] = ()  # the instances that a smaller size does not end
    protects: bool = True  # whether it gives new instances that protection
    template_version: str = "$Latest"
    # With `spot: prefer`, the pool's on-demand group. `desired`, `instances` and `protected` include its own.
    fallback: "Group | None" = None
    spot: "Group | None" = None  # and then the pool's own, by itself
    spot_share: float = 0  # from 0 to 1
    warm: int = 0  # how many stopped workers it keeps
    held_by_hook: Sequence[str] = ()  # the instances that wait for BOOT_HOOK
    entering: Sequence[str] = ()  # those that are not in service yet, and so not protected
    suspended_by_aws: Sequence[str] = ()  # processes to resume, as after a day of failed launches
    zones: Sequence[str] = ()
    zone_strategy: str = ""  # how it spreads its own launches over them
    reservations: Sequence[str] = ()  # the ids of capacity reservations, or the ARN of a group of them

    @property
    def launches_at_once(self) -> bool:
        """Whether AWS takes LaunchInstances for it."""
        return not self.warm and self.spot_share in (0, 1)

    @property
    def headroom(self) -> int:
        """How many on-demand workers fit beside the spot ones that AWS launches for `min`, unasked."""
        tagged = self.fallback.tags.get(tags.HEADROOM) if self.fallback else None
        return min(self.max - self.min, int(tagged or self.max))

    @property
    def and_fallback(self) -> "list[Group]":
        """Itself, and then its on-demand group if it has one."""
        return [self, self.fallback] if self.fallback else [self]

    @property
    def bundle(self) -> str:
        return self.tags.get(tags.BUNDLE, "")

    @property
    def reports(self) -> str:
        """BUCKET/workers/ROLE-ID"""
        return self.tags.get(tags.REPORTS, "")

    @property
    def labels(self) -> list[str]:
        """What the pool offers to queued jobs, its own name last. Empty unless it takes them."""
        return labels_in(self.tags)

    @property
    def takes_queued_jobs(self) -> bool:
        """Whether the reconciler scales it from a job queue. Its workers then take one job each, and report on it."""
        return bool(self.tags.get(tags.LABELS))

    @property
    def bucket(self) -> str:
        return self.reports.partition("/")[0]

    def place(self, folder: keys.Folder, instance: str, name: str) -> dict[str, Any]:
        return machine_file(self.reports, folder, instance, name)


def labels_in(own_tags: Mapping[str, str]) -> list[str]:
    """The labels that a group's or an instance's tags name."""
    if not (listed := own_tags.get(tags.LABELS, "").split()):
        return []
    return list({label.lower(): label for label in [*listed, own_tags[tags.POOL]]}.values())


def machine_file(reports: str, folder: keys.Folder, instance: str, name: str) -> dict[str, Any]:
    """The Bucket and Key of a file that an instance writes or is sent. `reports` is its group's."""
    bucket, _, role = reports.split("/")
    return {"Bucket": bucket, "Key": keys.machine_file(folder, role, instance, name)}


@dataclass(frozen=True)
class Instance:
    id: str
    power: str
    type: str
    zone: str
    image: str
    launched: datetime
    tags: Mapping[str, str]
    is_spot: bool = False
    has_public_address: bool = False

    @property
    def expires(self) -> datetime | None:
        """When a host or a builder is terminated."""
        return self._time(tags.EXPIRES)

    @property
    def stops(self) -> datetime | None:
        """The deadline of a host that keeps its disk then."""
        return self._time(tags.STOPS)

    @property
    def stopped(self) -> datetime | None:
        """When such a host was found stopped, if that was since its last start."""
        found = self._time(tags.STOPPED) if self.tags.get(tags.STOPPED) else None
        return found if found and found >= self.launched.replace(microsecond=0) else None

    def _time(self, tag: str) -> datetime | None:
        """One that cannot be read counts as passed."""
        if tag not in self.tags:
            return None
        try:
            return datetime.fromisoformat(self.tags[tag]).astimezone(self.launched.tzinfo)
        except ValueError:
            return self.launched


def tags_of(resource: Mapping[str, Any]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in resource.get("Tags", [])}


def runs_windows(own_tags: Mapping[str, str]) -> bool:
    return own_tags.get(tags.OS, "").startswith("windows")


def of_fleet(fleet: str) -> Any:
    """The filter with which EC2 and Auto Scaling list only one fleet's resources."""
    return {"Name": f"tag:{tags.NAME}", "Values": [fleet]}


def groups(autoscaling: Any, fleet: str) -> dict[str, Group]:
    """The fleet's Auto Scaling groups, by pool."""
    pages = autoscaling.get_paginator("describe_auto_scaling_groups").paginate(
        Filters=[of_fleet(fleet)], PaginationConfig={"PageSize": 100}
    )
    listed = [_group(each) for each in pages.search("AutoScalingGroups[]")]
    fallbacks = {each.tags[tags.FALLBACK_FOR]: each for each in listed if tags.FALLBACK_FOR in each.tags}
    found = {
        each.tags[tags.POOL]: _with_fallback(each, fallbacks.get(each.name))
        for each in listed
        if tags.REPORTS in each.tags
    }
    return dict(sorted(found.items()))


def _with_fallback(group: Group, fallback: Group | None) -> Group:
    if fallback is None:
        return group
    both = replace(
        group,
        fallback=fallback,
        spot=group,
        desired=group.desired + fallback.desired,
        instances=sorted([*group.instances, *fallback.instances]),
        protected=sorted([*group.protected, *fallback.protected]),
        entering=[*group.entering, *fallback.entering],
    )
    return with_spot_pause(both) if fallback.desired and both.headroom < both.max else both


def with_spot_pause(group: Group) -> Group:
    """The pool as it is, if a suspension of its spot group alone only keeps it within `max`."""
    spot, fallback = group.spot, group.fallback
    if not (spot and fallback and fallback.launching) or spot.launching or "Launch" in spot.suspended_by_aws:
        return group
    return replace(group, launching=True, desired=len(spot.instances) + fallback.desired)


def _group(group: dict[str, Any]) -> Group:
    policy, warm_pool = group.get("MixedInstancesPolicy", {}), group.get("WarmPoolConfiguration", {})
    template = policy.get("LaunchTemplate", {})
    on_demand = policy.get("InstancesDistribution", {}).get("OnDemandPercentageAboveBaseCapacity", 100)
    reserved = group.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget", {})
    members = [
        each
        for each in group.get("Instances", [])
        if not each["LifecycleState"].startswith(("Terminat", "Detach"))
    ]
    return Group(
        name=group["AutoScalingGroupName"],
        min=group["MinSize"],
        max=group["MaxSize"],
        desired=group["DesiredCapacity"],
        launching=all(process["ProcessName"] != "Launch" for process in group.get("SuspendedProcesses", [])),
        tags=tags_of(group),
        instances=sorted(member["InstanceId"] for member in members),
        types=[override["InstanceType"] for override in template.get("Overrides", [])],
        subnets=group.get("VPCZoneIdentifier", "").split(","),
        zones=group.get("AvailabilityZones", []),
        zone_strategy=group.get("AvailabilityZoneDistribution", {}).get("CapacityDistributionStrategy", ""),
        reservations=[each for targets in reserved.values() for each in targets],
        protected=sorted(member["InstanceId"] for member in members if member.get("ProtectedFromScaleIn")),
        protects=group.get("NewInstancesProtectedFromScaleIn", False),
        template_version=template.get("LaunchTemplateSpecification", {}).get("Version", "$Latest"),
        spot_share=(100 - on_demand) / 100,
        warm=warm_pool.get("MinSize", 0),
        held_by_hook=[each["InstanceId"] for each in members if each["LifecycleState"] == "Pending:Wait"],
        entering=[each["InstanceId"] for each in members if each["LifecycleState"].startswith("Pending")],
        suspended_by_aws=[
            process["ProcessName"]
            for process in group.get("SuspendedProcesses", [])
            # A call to SuspendProcesses, ours too, leaves "User suspended at TIME".
            if not (process.get("SuspensionReason") or "User").startswith("User")
            # Rebalancing stays off whoever suspended it: it ends builds.
            and process["ProcessName"] != "AZRebalance"
        ],
    )


def warm_states(autoscaling: Any, group: Group) -> dict[str, str]:
    """The lifecycle state of each instance in a group's warm pool. The group itself does not list them."""
    if not group.warm:
        return {}
    pages = autoscaling.get_paginator("describe_warm_pool").paginate(AutoScalingGroupName=group.name)
    states = {each["InstanceId"]: each["LifecycleState"] for each in pages.search("Instances[]") if each}
    return {id: state for id, state in states.items() if "Terminat" not in state}


def spot_interruptions(ec2: Any, ids: Sequence[str]) -> set[str]:
    """Those of these instances that AWS has taken back."""
    return {
        each["InstanceId"]
        for each in describe_instances(ec2, ids)
        if each.get("StateReason", {}).get("Code") == "Server.SpotInstanceTermination"
    }


def terminated(ec2: Any, ids: Sequence[str]) -> set[str]:
    """Those of these instances that are sure to be gone, which one that EC2 does not list yet is not."""
    gone = ("shutting-down", "terminated")
    return {each["InstanceId"] for each in describe_instances(ec2, ids) if each["State"]["Name"] in gone}


def describe_instances(ec2: Any, ids: Sequence[str]) -> Iterator[dict[str, Any]]:
    """EC2 lists a terminated instance for about an hour."""
    for some in batches(ids):
        pages = ec2.get_paginator("describe_instances").paginate(Filters=filters({"instance-id": some}))
        yield from pages.search("Reservations[].Instances[]")


def instances(ec2: Any, fleet: str, only: str | None = None) -> dict[str, Instance]:
    """The fleet's instances that are not terminated, by id. `only` narrows the list to one."""
    alive = {"instance-state-name": ["pending", "running", "stopping", "stopped"]}
    wanted = [of_fleet(fleet), *filters(alive | ({"instance-id": [only]} if only else {}))]
    pages = ec2.get_paginator("describe_instances").paginate(
        Filters=wanted, PaginationConfig={"PageSize": 1000}
    )
    with brief_instances():
        return {
            each["InstanceId"]: instance_from(each) for each in pages.search("Reservations[].Instances[]")
        }


def instance_from(found: Mapping[str, Any]) -> Instance:
    return Instance(
        id=found["InstanceId"],
        power=found["State"]["Name"],
        type=found["InstanceType"],
        zone=found["Placement"]["AvailabilityZone"],
        image=found["ImageId"],
        launched=found["LaunchTime"],
        tags=tags_of(found),
        is_spot=found.get("InstanceLifecycle") == "spot",
        has_public_address="PublicIpAddress" in found,
    )
