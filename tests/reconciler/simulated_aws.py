"""S3, Auto Scaling and EC2 in simulated time, with the methods of boto3's clients that the reconciler calls."""

import io
import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from types import SimpleNamespace

from botocore.exceptions import ClientError

BUCKET = "bucket"
DISK_GB, SPOT_HOURLY = 100, 0.31
HOOK_SECONDS = 7200
# As infra/modules/pool/unattended.tf has it, and what CloudWatch takes beyond that.
ALARM_SECONDS = 15 * 60 + 3 * 60
ZONES = "abcdef"
# Assumed, not measured: what LaunchInstances takes to answer, and how long a terminated GPU keeps its place.
LAUNCH_SECONDS, SHUTDOWN_SECONDS = 0.8, (120, 360)
# A group that has failed in every zone waits twice as long each time.
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 10, 600
MESSAGES = {
    "InsufficientInstanceCapacity": "We currently do not have sufficient {type} capacity in the Availability Zone "
    "you requested ({zone}).",
    "UnfulfillableCapacity": "Unable to fulfill capacity due to your request configuration.",
    "VcpuLimitExceeded": "You have requested more vCPU capacity than your current vCPU limit of 8 allows for the "
    "instance bucket that the specified instance type belongs to.",
    "MaxSpotInstanceCountExceeded": "Max spot instance count exceeded",
}


class NoSuchKeyError(ClientError):
    pass


def refusal(code, message="", kind=ClientError):
    return kind({"Error": {"Code": code, "Message": message}}, "")


class S3:
    exceptions = SimpleNamespace(
        ClientError=ClientError, NoSuchKey=NoSuchKeyError, NoSuchBucket=NoSuchKeyError
    )

    def __init__(self, clock, on_inbox=lambda key: None):
        self.clock, self.on_inbox, self.calls = clock, on_inbox, Counter()
        # By folder, so that a list does not go through all that was ever written.
        self.folders = {}

    def read(self, key):
        return self.folders.get(key.rpartition("/")[0], {}).get(key, (None, None))[0]

    def write(self, key, text):
        self.folders.setdefault(key.rpartition("/")[0], {})[key] = text, str(next(self.clock.serial))

    def _call(self, name, key):
        self.clock.call(0.003)
        self.calls[name] += 1
        return self.folders.get(key.rpartition("/")[0], {})

    def get_object(self, Key, **_):
        if Key not in (folder := self._call("get", Key)):
            raise refusal("NoSuchKey", kind=NoSuchKeyError)
        text, etag = folder[Key]
        return {"Body": io.BytesIO(text if isinstance(text, bytes) else text.encode()), "ETag": etag}

    def put_object(self, Key, Body, IfMatch=None, IfNoneMatch=None, **_):
        _, etag = self._call("put", Key).get(Key, (None, None))
        if (IfMatch and IfMatch != etag) or (IfNoneMatch and etag):
            raise refusal("PreconditionFailed" if etag else "NoSuchKey")
        self.write(Key, Body)
        if Key.startswith("inbox/"):
            self.on_inbox(Key)

    def list_objects_v2(self, Prefix, **_):
        found = sorted(key for key in self._call("list", Prefix) if key.startswith(Prefix))[:1000]
        return {"KeyCount": len(found), "Contents": [{"Key": key} for key in found]}

    def delete_object(self, Key, **_):
        self._call("delete", Key).pop(Key, None)

    def delete_objects(self, Delete, **_):
        folder = self._call("delete", Delete["Objects"][0]["Key"])
        for each in Delete["Objects"]:
            folder.pop(each["Key"], None)


@dataclass
class Group:
    name: str
    tags: dict
    min: int
    max: int
    desired: int
    is_spot: bool = False
    warm_size: int = 0
    has_capacity: bool = True
    suspension: str | None = None
    launched_bundle: str | None = None  # if its launch template is not the one that its tag names
    machines: dict = field(default_factory=dict)
    warm: dict = field(default_factory=dict)
    types: tuple = ("g6.xlarge",)
    reservation: str | None = None
    activities: list = field(default_factory=list)  # the latest first
    failures: int = 0  # of its own launches, in a row
    next_try: float = 0

    def described(self):
        suspended = (
            [{"ProcessName": "Launch", "SuspensionReason": self.suspension}] if self.suspension else []
        )
        distribution = {"OnDemandPercentageAboveBaseCapacity": 0 if self.is_spot else 100}
        return {
            "AutoScalingGroupName": self.name,
            "MinSize": self.min,
            "MaxSize": self.max,
            "DesiredCapacity": self.desired,
            "Tags": _listed(self.tags),
            "Instances": _states(self.machines),
            "SuspendedProcesses": suspended,
            "MixedInstancesPolicy": {
                "InstancesDistribution": distribution,
                "LaunchTemplate": {"Overrides": [{"InstanceType": each} for each in self.types]},
            },
            "AvailabilityZones": [*ZONES],
            "VPCZoneIdentifier": ",".join(f"subnet-{zone}" for zone in ZONES),
            "CapacityReservationSpecification": self._reserved(),
            "WarmPoolConfiguration": {"MinSize": self.warm_size},
        }

    def _reserved(self):
        if not self.reservation:
            return {"CapacityReservationPreference": "default"}
        key = "CapacityReservationResourceGroupArns" if ":" in self.reservation else "CapacityReservationIds"
        return {
            "CapacityReservationPreference": "capacity-reservations-first",
            "CapacityReservationTarget": {key: [self.reservation]},
        }


@dataclass
class Reservation:
    id: str
    zone: str
    count: int
    type: str = "g6.xlarge"
    group: str | None = None


def _listed(tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def _states(machines):
    return [{"InstanceId": id, "LifecycleState": machine.lifecycle} for id, machine in machines.items()]


class Compute:
    """Both Auto Scaling and EC2. `new_machine` makes a group's next machine, which boots by itself."""

    def __init__(self, clock, groups, new_machine):
        self.clock, self.groups, self.new_machine = (
            clock,
            {group.name: group for group in groups},
            new_machine,
        )
        self.machines, self.interrupted, self.refuses_prices = {}, set(), False
        self.launches_above_max, self.heartbeat = [], clock.now
        self.empty = set()  # of types and zones
        self.quota = {False: math.inf, True: math.inf}  # machines, by whether they are spot
        self.reservations, self.shutting_down = [], set()

    def pools(self):
        """Each pool's own group, and then its on-demand one."""
        found = defaultdict(list)
        for group in self.groups.values():
            found[group.tags["fleet:pool"]].append(group)
        return found

    def scale(self):
        for group in self.groups.values():
            if self.clock.now - self.heartbeat > ALARM_SECONDS:
                group.desired = group.min
            self._scale_in(group)
            while len(group.machines) < group.desired and (room := self._own_try(group)):
                stopped = next((m for m in group.warm.values() if m.lifecycle == "Warmed:Stopped"), None)
                if stopped and self.clock.chance(0.1, "warm workers without capacity"):
                    self.remove(stopped)
                    self._launch(group, group.machines, *room)
                elif stopped:
                    group.machines[stopped.id], stopped.lifecycle = group.warm.pop(stopped.id), "Pending:Wait"
                    self._note_launch(group, stopped)
                    self.clock.after(2, 8, stopped.wake)
                else:
                    self._launch(group, group.machines, *room)
            while len(group.warm) < group.warm_size and (room := self._own_try(group)):
                self._launch(group, group.warm, *room).lifecycle = "Warmed:Pending:Wait"

    def _scale_in(self, group):
        """Protection starts only in service."""
        unprotected = [each for each in group.machines.values() if each.lifecycle == "Pending:Wait"]
        for machine in unprotected[: max(0, len(group.machines) - group.desired)]:
            self._terminate(machine)

    def remove(self, machine):
        for place in (self.machines, machine.group.machines, machine.group.warm):
            place.pop(machine.id, None)
        machine.power_off()
        if not machine.is_stopped and (machine.reservation or self.quota[machine.group.is_spot] < math.inf):
            self.shutting_down.add(machine)
            self.clock.after(*SHUTDOWN_SECONDS, self.shutting_down.discard, machine)

    def _own_try(self, group):
        """A group tries one zone at a time, and tells of a failure only in its activities."""
        if group.suspension or self.clock.now < group.next_try:
            return None
        zone = ZONES[group.failures % len(ZONES)]
        room, errors = self._room(group, zone)
        activity = {
            "Description": "Launching a new EC2 instance",
            "StartTime": datetime.fromtimestamp(self.clock.now, UTC),
            "StatusCode": "Successful" if room else "Failed",
            "Details": json.dumps({"Subnet ID": f"subnet-{zone}", "Availability Zone": zone}),
        }
        group.activities = [activity, *group.activities[:99]]
        group.failures = 0 if room else group.failures + 1
        if not room:
            market, said = "Spot" if group.is_spot else "On-Demand", "{ErrorCode} - {ErrorMessage}"
            activity["StatusMessage"] = f"Could not launch {market} Instances. {said.format(**errors[0])}"
            rounds, zones_left = divmod(group.failures, len(ZONES))
            wait = min(LONGEST_RETRY_SECONDS, FIRST_RETRY_SECONDS * 2 ** min(rounds, 10))
            group.next_try = self.clock.now + (1 if zones_left else wait)
        return room

    def _counted(self):
        return (each for each in (*self.machines.values(), *self.shutting_down) if not each.is_stopped)

    def _free(self, reservation):
        return reservation.count - sum(each.reservation is reservation for each in self._counted())

    def _room(self, group, zone):
        """The type, zone and reservation of one more machine, and the errors of the types that came before."""
        for each in self.reservations if group.reservation else ():
            if group.reservation in (each.id, each.group) and each.zone == zone and self._free(each):
                return (each.type, zone, each), []
        quota, errors = self.quota[group.is_spot], []
        is_over = quota < math.inf and quota <= sum(m.group.is_spot == group.is_spot for m in self._counted())
        for type in group.types:
            if is_over:
                code = "MaxSpotInstanceCountExceeded" if group.is_spot else "VcpuLimitExceeded"
            elif not group.has_capacity or (type, zone) in self.empty:
                code = "UnfulfillableCapacity" if group.is_spot else "InsufficientInstanceCapacity"
            else:
                return (type, zone, None), errors
            self.clock.counts[code] += 1
            where = {"InstanceType": type, "AvailabilityZone": zone, "SubnetId": f"subnet-{zone}"}
            errors.append(
                where | {"ErrorCode": code, "ErrorMessage": MESSAGES[code].format(type=type, zone=zone)}
            )
        return None, errors

    def _launch(self, group, place, type, zone, reservation):
        machine = self.new_machine(group)
        machine.type, machine.zone, machine.reservation = type, zone, reservation
        machine.lifecycle = "Pending:Wait" if group.warm_size else "InService"
        place[machine.id] = self.machines[machine.id] = machine
        self.clock.counts["launched"] += 1
        self.clock.counts["launched on demand in place of spot"] += "fleet:fallback-for" in group.tags
        self._note_launch(group, machine)
        return machine

    def _note_launch(self, group, machine):
        groups = self.pools()[group.tags["fleet:pool"]]
        size = sum(len(each.machines) for each in groups)
        if machine.id in group.machines and size > groups[0].max:
            self.launches_above_max.append(f"{machine.id} made {groups[0].name} {size}")
        machine.hooked = self.clock.now
        if group.warm_size:
            self.clock.after(HOOK_SECONDS, HOOK_SECONDS, self._time_hook_out, machine)

    def _time_hook_out(self, machine):
        if machine.lifecycle.endswith("Wait") and self.clock.now - machine.hooked >= HOOK_SECONDS - 1:
            self._end_hook(machine, "CONTINUE")

    def get_paginator(self, operation):
        def paginate(AutoScalingGroupName=None, Filters=(), **request):
            if "capacity_reservation" in operation:
                return SimpleNamespace(search=lambda _: self._reserved(request))
            if operation in ("describe_volumes", "describe_spot_price_history"):
                return SimpleNamespace(search=lambda _: self._priced(operation, Filters))
            self.clock.call(self.clock.random.uniform(0.3, 1.5))
            if operation == "describe_auto_scaling_groups":
                found = [group.described() for group in self.groups.values()]
            elif operation == "describe_warm_pool":
                found = _states(self.groups[AutoScalingGroupName].warm)
            elif Filters[0]["Name"] == "instance-id":
                found = [self._fate(id) for id in Filters[0]["Values"] if id not in self.machines]
            else:
                found = [
                    self._described(machine)
                    for machine in self.machines.values()
                    if machine.listed <= self.clock.now
                ]
            return SimpleNamespace(search=lambda _: found)

        return SimpleNamespace(paginate=paginate)

    def _reserved(self, request):
        self.clock.call(0.2)
        if id := request.get("CapacityReservationId"):
            return [each.group for each in self.reservations if each.id == id and each.group]
        ids = request.get("CapacityReservationIds")
        if not (found := [each for each in self.reservations if not ids or each.id in ids]) and ids:
            raise refusal("InvalidCapacityReservationId.NotFound")
        return [
            {"CapacityReservationId": each.id, "InstanceType": each.type, "AvailabilityZone": each.zone}
            | {"InstancePlatform": "Linux/UNIX", "State": "active", "TotalInstanceCount": each.count}
            | {"AvailableInstanceCount": self._free(each)}
            for each in found
        ]

    def _fate(self, id):
        code = "Server.SpotInstanceTermination" if id in self.interrupted else "Client.UserInitiatedShutdown"
        return {"InstanceId": id, "State": {"Name": "terminated"}, "StateReason": {"Code": code}}

    def _priced(self, operation, filters):
        self.clock.call(0.1)
        self.clock.counts["price look-ups"] += 1
        if self.refuses_prices:
            raise refusal("UnauthorizedOperation")
        if operation == "describe_volumes":
            volume = {"Size": DISK_GB, "Iops": 3000, "Throughput": 125}
            return [volume | {"Attachments": [{"InstanceId": id}]} for id in filters[0]["Values"]]
        offer = {"InstanceType": "g6.xlarge", "ProductDescription": "Linux/UNIX"}
        history = [*((zone, 2, SPOT_HOURLY) for zone in ZONES), ("a", 1, 9), ("z", 3, 9)]
        return [
            offer | {"AvailabilityZone": zone, "Timestamp": at, "SpotPrice": str(price)}
            for zone, at, price in history
        ]

    def _described(self, machine):
        return {
            "InstanceId": machine.id,
            "State": {"Name": "stopped" if machine.is_stopped else "running"},
            "InstanceType": machine.type,
            "Placement": {"AvailabilityZone": machine.zone},
            "ImageId": machine.image,
            "LaunchTime": datetime.fromtimestamp(int(machine.launched), UTC),
            "Tags": _listed(machine.tags),
            **({"InstanceLifecycle": "spot"} if machine.group.is_spot else {}),
            **({} if machine.is_stopped else {"PublicIpAddress": "192.0.2.1"}),
        }

    def _group(self, name):
        self.clock.call(0.1)
        return self.groups[name]

    def set_desired_capacity(self, AutoScalingGroupName, DesiredCapacity, **_):
        group = self._group(AutoScalingGroupName)
        assert group.min <= DesiredCapacity <= group.max
        if DesiredCapacity != group.desired:
            group.failures = group.next_try = 0
        group.desired = DesiredCapacity

    def launch_instances(self, AutoScalingGroupName, RequestedCapacity, RetryStrategy, **place):
        self.clock.call(LAUNCH_SECONDS)
        self.clock.counts["LaunchInstances"] += 1
        group, ((named,),) = self.groups[AutoScalingGroupName], place.values()
        assert RetryStrategy == "none"
        assert not group.warm_size
        assert RequestedCapacity <= 100
        if (
            group.desired + RequestedCapacity > group.max
            or len(group.machines) + RequestedCapacity > group.max
        ):
            raise refusal("ValidationError", "That is above the group's max")
        if group.suspension:
            raise refusal("ValidationError", "The group's Launch process is suspended")
        launched, errors = defaultdict(list), {}
        for _ in range(RequestedCapacity):
            room, refused = self._room(group, named.removeprefix("subnet-"))
            errors |= {each["InstanceType"]: each for each in refused}
            if not room:
                break
            group.desired += 1
            launched[room[0]].append(self._launch(group, group.machines, *room).id)
        where = {"AvailabilityZone": named[-1], "SubnetId": f"subnet-{named[-1]}"}
        instances = [where | {"InstanceType": type, "InstanceIds": ids} for type, ids in launched.items()]
        return {"Instances": instances, "Errors": [*errors.values()]}

    def suspend_processes(self, AutoScalingGroupName, **_):
        self._group(AutoScalingGroupName).suspension = f"User suspended at {self.clock.text()}"
        self.clock.counts["halts"] += 1

    def create_or_update_tags(self, Tags):
        for tag in Tags:
            self._group(tag["ResourceId"]).tags[tag["Key"]] = tag["Value"]

    def resume_processes(self, AutoScalingGroupName, **_):
        self._group(AutoScalingGroupName).suspension = None

    def complete_lifecycle_action(self, AutoScalingGroupName, InstanceId, LifecycleActionResult, **_):
        group = self._group(AutoScalingGroupName)
        machine = group.machines.get(InstanceId) or group.warm.get(InstanceId)
        if not (machine and machine.lifecycle.endswith("Wait")):
            raise refusal(
                "ValidationError", f"No active Lifecycle Action found with instance ID {InstanceId}"
            )
        assert machine.is_ready or (machine.lifecycle, LifecycleActionResult) != (
            "Warmed:Pending:Wait",
            "CONTINUE",
        )
        self._end_hook(machine, LifecycleActionResult)

    def _end_hook(self, machine, result):
        if result == "ABANDON" or machine.id not in self.machines:
            self._terminate(machine)
        elif machine.lifecycle == "Pending:Wait":
            machine.lifecycle = "InService"
        else:
            machine.lifecycle, machine.is_stopped = "Warmed:Stopped", True
            machine.power_off()

    def terminate_instance_in_auto_scaling_group(self, InstanceId, **_):
        self.clock.call(0.1)
        machine = self.machines.get(InstanceId)
        if machine is None or InstanceId in machine.group.warm:
            raise refusal("ValidationError", "Instance Id not found")
        self._terminate(machine)

    def terminate_instances(self, InstanceIds):
        self.clock.call(0.1)
        for id in {*InstanceIds} & self.machines.keys():
            self.lose(self.machines[id])

    def lose(self, machine):
        """Ends an instance behind its group's back. AWS checks the health of none that a hook holds."""
        if machine.lifecycle.endswith("Wait"):
            del self.machines[machine.id]
            machine.is_faulty = True
            machine.power_off()
        else:
            self._terminate(machine)

    def _terminate(self, machine):
        self.clock.counts["killed builds"] += machine.is_building
        machine.lifecycle = "Terminated"
        self.remove(machine)

    def record_lifecycle_action_heartbeat(self, AutoScalingGroupName, InstanceId, **_):
        assert self._group(AutoScalingGroupName).warm[InstanceId].lifecycle == "Warmed:Pending:Wait"

    def describe_scaling_activities(self, AutoScalingGroupName, MaxRecords):
        return {"Activities": self._group(AutoScalingGroupName).activities[:MaxRecords]}

    def get_console_output(self, **_):
        return {"Output": "Kernel panic"}


class CloudWatch:
    """It holds a request to AWS's limits, and keeps the values of each metric."""

    def __init__(self, clock):
        self.clock, self.is_down = clock, False
        self.values = defaultdict(list)  # by name and pool
        self.requests = 0

    def put_metric_data(self, Namespace, MetricData):
        self.clock.call(0.02)
        if self.is_down:
            raise refusal("AccessDenied")
        assert 1 <= len(MetricData) <= 1000
        self.requests += 1
        for datum in MetricData:
            values = datum.get("Values") or [datum["Value"]]
            assert len(values) <= 150
            key = datum["MetricName"], *(each["Value"] for each in datum["Dimensions"])
            for value, count in zip(values, datum.get("Counts", [1]), strict=True):
                self.values[key] += [value] * int(count)

    def latest(self, *key):
        return self.values[key][-1] if key in self.values else None
