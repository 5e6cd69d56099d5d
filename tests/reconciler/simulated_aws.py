"""S3, Auto Scaling and EC2 in simulated time, with the methods of boto3's clients that the reconciler calls."""

import io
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
            "MixedInstancesPolicy": {"InstancesDistribution": distribution},
            "WarmPoolConfiguration": {"MinSize": self.warm_size},
        }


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
            while self._can_launch(group) and len(group.machines) < group.desired:
                stopped = next((m for m in group.warm.values() if m.lifecycle == "Warmed:Stopped"), None)
                if stopped and self.clock.chance(0.1, "warm workers without capacity"):
                    self.remove(stopped)
                    self._launch(group, group.machines)
                elif stopped:
                    group.machines[stopped.id], stopped.lifecycle = group.warm.pop(stopped.id), "Pending:Wait"
                    self._note_launch(group, stopped)
                    self.clock.after(2, 8, stopped.wake)
                else:
                    self._launch(group, group.machines)
            while self._can_launch(group) and len(group.warm) < group.warm_size:
                self._launch(group, group.warm).lifecycle = "Warmed:Pending:Wait"

    def _scale_in(self, group):
        """Protection starts only in service."""
        unprotected = [each for each in group.machines.values() if each.lifecycle == "Pending:Wait"]
        for machine in unprotected[: max(0, len(group.machines) - group.desired)]:
            self._terminate(machine)

    def remove(self, machine):
        for place in (self.machines, machine.group.machines, machine.group.warm):
            place.pop(machine.id, None)
        machine.power_off()

    def _can_launch(self, group):
        return group.has_capacity and not group.suspension

    def _launch(self, group, place):
        machine = self.new_machine(group)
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
        def paginate(AutoScalingGroupName=None, Filters=(), **_):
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
        history = [("a", 2, SPOT_HOURLY), ("a", 1, 9), ("b", 3, 9)]
        return [
            offer | {"AvailabilityZone": zone, "Timestamp": at, "SpotPrice": str(price)}
            for zone, at, price in history
        ]

    def _described(self, machine):
        return {
            "InstanceId": machine.id,
            "State": {"Name": "stopped" if machine.is_stopped else "running"},
            "InstanceType": "g6.xlarge",
            "Placement": {"AvailabilityZone": "a"},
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
        group.desired = DesiredCapacity

    def launch_instances(self, AutoScalingGroupName, RequestedCapacity, **_):
        group = self._group(AutoScalingGroupName)
        assert not group.warm_size
        assert RequestedCapacity <= 100
        if (
            group.desired + RequestedCapacity > group.max
            or len(group.machines) + RequestedCapacity > group.max
        ):
            raise refusal("ValidationError", "That is above the group's max")
        group.desired += RequestedCapacity
        for _ in range(RequestedCapacity if self._can_launch(group) else 0):
            self._launch(group, group.machines)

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

    def describe_scaling_activities(self, **_):
        return {"Activities": []}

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
