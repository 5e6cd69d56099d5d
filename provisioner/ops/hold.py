"""Takes a worker out of CI and out of its group, and keeps it as a throwaway host."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from botocore.exceptions import ClientError

from provisioner.aws.account import fleet_clients
from provisioner.aws.ec2 import tag_list
from provisioner.ci.scheduler import Scheduler
from provisioner.ci.system import ci_system
from provisioner.contract import tags
from provisioner.contract.messages import Health
from provisioner.errors import FleetError
from provisioner.hosts import lifecycle
from provisioner.hosts.lifecycle import Host
from provisioner.ops.hosts import DEFAULT_IDLE_SECONDS, Hosts
from provisioner.ops.reconcile import withdraw_runner
from provisioner.ops.sandbox_ci import scheduler_of
from provisioner.signals import uninterrupted
from provisioner.spec.diagnostics import quote
from provisioner.spec.load import load
from provisioner.spec.models import Spec
from provisioner.waiting import polls
from provisioner.workers import inventory
from provisioner.workers.control import drain_worker
from provisioner.workers.inventory import Group, Instance
from provisioner.workers.reports import read_health, read_job, read_report

# Jenkins's plugin looks every 10 seconds, and then ends a worker that has had its `max_jobs`.
_POLL_SECONDS = 1
# An idle agent reads its inbox every 15 seconds.
_ANSWER_SECONDS = 60
_PROGRESS_SECONDS = 60
_WITHDRAW_SECONDS = 5


def hold_worker(hosts: Hosts, worker: str, name: str | None, ttl: timedelta, *, force: bool = False) -> Host:
    """Asks, and holds the worker. Repeating it finishes a hold that was interrupted."""
    worker = lifecycle.instance_id_in(worker)
    hold = _find(hosts, worker)
    hold.require_agent()
    scheduler = None if force else _scheduler(hosts)
    before = hold.instance.tags.get(tags.HOST)
    name = name or before or f"{hold.pool[:58]}-{worker[-4:]}"
    if name != before:
        hosts.require_free_name(name)
    if before:
        hosts.confirm_if_sooner(Host(hold.instance), ttl)
    hold.confirm(name, ttl, force=force)
    if scheduler:
        scheduler.hold(worker, "fleet hold")
    host = hold.mark(name, ttl)
    # Jenkins's plugin removes the node of an instance that has left its group, and so would end its job.
    if scheduler:
        hold.wait_for_idle_node(scheduler, host)
    hold.detach()
    if hold.group.takes_queued_jobs:
        hold.wait_for_runner()
    return host


def _find(hosts: Hosts, worker: str) -> "_Hold":
    account, fleet = hosts.account, hosts.spec.name
    instance = inventory.instances(account.ec2, fleet, worker).get(worker)
    if instance is None or tags.POOL not in instance.tags:
        raise FleetError(
            f"{fleet} has no worker {quote(worker)}.",
            "`fleet status` lists the workers. `fleet logs` still has the log of one that has ended.",
        )
    group = hosts.group(instance.tags[tags.POOL])
    if worker not in group.instances and tags.PURPOSE in instance.tags:
        hint = "`fleet extend` moves its deadline." if instance.tags[tags.PURPOSE] == "host" else ""
        raise FleetError(f"{worker} is a {instance.tags[tags.PURPOSE]}, and no worker.", hint)
    if worker in inventory.warm_states(account.autoscaling, group):
        raise FleetError(
            f"{worker} waits in the warm pool, and has had no job.",
            f"`fleet up {instance.tags[tags.POOL]}` starts a host like it.",
        )
    if worker not in group.instances or instance.power in ("stopping", "stopped"):
        raise FleetError(f"{worker} is being terminated.", f"`fleet logs {worker}` has its log.")
    if worker in group.held_by_hook or instance.power == "pending":
        raise FleetError(f"{worker} is not in service yet.", "Try again in a minute.")
    return _Hold(hosts, group, instance)


def _scales_itself(spec: Spec) -> bool:
    return spec.ci is not None and not spec.ci_block.has_job_queue


def _scheduler(hosts: Hosts) -> Scheduler | None:
    ci = ci_system(hosts.spec)
    scheduler = scheduler_of(hosts.account, hosts.spec)
    if _scales_itself(hosts.spec) and not scheduler:
        raise FleetError(
            f"{hosts.spec.ci_block.title} cannot be asked whether the worker has a job.",
            f"{ci.scheduler_hint} Or add --force, which disconnects the worker whatever it runs.",
        )
    return scheduler


@dataclass(frozen=True)
class _Hold:
    hosts: Hosts
    group: Group
    instance: Instance

    @property
    def pool(self) -> str:
        return self.instance.tags[tags.POOL]

    @cached_property
    def _health(self) -> Health | None:
        return read_health(self.hosts.account.s3, self.group.reports, self.instance.id)

    @property
    def _idle(self) -> int | None:
        """None if it cannot stop."""
        can_restart = self._health is not None and self._health.erased_by_stop is not None
        return DEFAULT_IDLE_SECONDS if can_restart and not self.instance.is_spot else None

    def require_agent(self) -> None:
        """Every agent that knows the order also reports on its health."""
        s3, id = self.hosts.account.s3, self.instance.id
        if self._health:
            return
        boot = read_report(s3, self.group.reports, id)
        if boot and boot.state == "ready":
            raise FleetError(
                f"{id} was started by an older release of fleet, whose agent cannot be held.",
                f"`fleet apply` and `fleet roll {self.pool}` replace such workers.",
            )
        if boot or self.hosts.account.boots(self.instance.tags):
            raise FleetError(
                f"The agent of {id} has not reported, so nothing would let you log in.",
                f"It starts early in the boot, unless it is an older release's. See `fleet logs {id}`.",
            )

    def confirm(self, name: str, ttl: timedelta, *, force: bool) -> None:
        operator = self.hosts.operator
        self.hosts.require_budget(self.pool, [self.instance.type], ttl, instead_of=self.instance.id)
        self.hosts.tell_price(self.pool, [self.instance.type], ttl, stops=self._idle is not None)
        operator.note("A job that is still running at that time ends with it.")
        if self.instance.is_spot:
            operator.warn("It is a spot instance, so AWS can end it sooner, with its disk. It cannot stop.")
        ci = self.hosts.spec.ci_block
        if _scales_itself(self.hosts.spec) and force:
            operator.warn(f"{ci.title} is disconnected from it at once, and a job that it runs fails.")
        elif ci.reuses_workers and (pool := load(self.hosts.file).pools.get(self.pool)) and pool.max_jobs:
            operator.warn(
                f"If its job is the last of its max_jobs, {ci.title} may end it before it can be held."
            )
        operator.confirm(f"Take {self.instance.id} out of CI, and keep it as {name}?")
        # Its job may have ended while the question was open.
        self._require_alive()

    def mark(self, name: str, ttl: timedelta) -> Host:
        """Gives it both deadlines, so that it cannot outlive them once it has left its group."""
        account, id, now = self.hosts.account, self.instance.id, lifecycle.now()
        own = {
            "Name": name,
            tags.PURPOSE: "host",
            tags.HOST: name,
            tags.OWNER: account.user,
            tags.HELD: now.isoformat(),
            tags.EXPIRES: (now + ttl).isoformat(),
        }
        if (idle := self._idle) is not None:
            # A pool that has changed since may have types that this worker's toolchain does not suit.
            others = self.group.types if self.instance.tags.get(tags.BUNDLE) == self.group.bundle else []
            own |= lifecycle.stop_tags(now + ttl, idle) | lifecycle.types_tag([self.instance.type, *others])
        host = Host(replace(self.instance, tags={**self.instance.tags, **own}))
        with uninterrupted():
            # An older agent would power off again after a start. A spot instance is terminated anyway.
            if not self.instance.is_spot:
                account.ec2.modify_instance_attribute(
                    InstanceId=id,
                    Attribute="instanceInitiatedShutdownBehavior",
                    Value="terminate" if idle is None else "stop",
                )
            # From here on the reconciler and `fleet roll` leave it alone.
            account.ec2.create_tags(Resources=[id], Tags=tag_list(own))
            if self.group.takes_queued_jobs:
                self._withdraw_runner()
            lifecycle.send_stop_order(account, self.group, id, name, idle)
            lifecycle.send_deadline(account, self.group, id, now + ttl)
            if self.group.takes_queued_jobs:
                drain_worker(fleet_clients(account, self.hosts.spec), self.group, id)
        return host

    def _withdraw_runner(self) -> None:
        """The deadline stops an idle runner. A CI system refuses to remove one that it has just given a job."""
        account, id = self.hosts.account, self.instance.id
        for _ in polls(_WITHDRAW_SECONDS, _ANSWER_SECONDS):
            job = read_job(account.s3, self.group.reports, id)
            if job and job.state in ("busy", "done"):
                return
            try:
                is_withdrawn = withdraw_runner(account, self.hosts.spec, id)
            except ClientError:
                is_withdrawn = None
            if is_withdrawn is None and not account.sandbox_url:
                self.hosts.operator.warn(
                    f"These credentials cannot read {self.hosts.spec.ci_block.title}'s, "
                    "so a job that it assigns just now would be lost."
                )
            if is_withdrawn is not False:
                return

    def wait_for_idle_node(self, scheduler: Scheduler, host: Host) -> None:
        id = self.instance.id
        for number in polls(_POLL_SECONDS):
            if not (node := scheduler.nodes().get(id)) or node.idle:
                return
            if lifecycle.now() >= host.expires:
                raise FleetError(f"{id} reached its deadline before its job had ended.", "It is being ended.")
            if number * _POLL_SECONDS % _PROGRESS_SECONDS == 0:
                self.hosts.operator.note(
                    f"Waiting for the job of {id} to end. If you interrupt this, run it again, or "
                    f"{self.hosts.spec.ci_block.title} ends the worker once it is idle."
                )

    def detach(self) -> None:
        """Its group replaces it. Auto Scaling, and so a scheduler or a pass under way, can no longer end it."""
        account, id = self.hosts.account, self.instance.id
        own = next(each for each in reversed(self.group.and_fallback) if id in each.instances)
        try:
            account.autoscaling.detach_instances(
                AutoScalingGroupName=own.name, InstanceIds=[id], ShouldDecrementDesiredCapacity=False
            )
        except ClientError as error:
            # A request that boto3 repeated is refused too, after the first has detached it.
            members = account.autoscaling.describe_auto_scaling_instances(InstanceIds=[id])
            states = [each["LifecycleState"] for each in members["AutoScalingInstances"]]
            if any(state.startswith("Terminat") for state in states):
                raise self._too_late() from None
            if not all(state.startswith("Detach") for state in states):
                raise FleetError(
                    f"{id} takes no further job, but could not be taken out of its group: {error}",
                    f"Run `fleet hold {id}` again, or end it with `fleet down {id}`.",
                ) from None
        self._require_alive()

    def _require_alive(self) -> None:
        if not inventory.instances(self.hosts.account.ec2, self.hosts.spec.name, self.instance.id):
            raise self._too_late()

    def _too_late(self) -> FleetError:
        id = self.instance.id
        return FleetError(
            f"{id} was terminated before it could be held.",
            f"Hold a worker while its job is running. `fleet logs {id}` has its log.",
        )

    def wait_for_runner(self) -> None:
        """Until an idle runner has stopped, or has taken a job just before. Nothing else could still get one."""
        operator, id = self.hosts.operator, self.instance.id
        for waited in polls(_POLL_SECONDS, _ANSWER_SECONDS):
            job = read_job(self.hosts.account.s3, self.group.reports, id)
            if job is None or job.state in ("busy", "done"):
                if job and job.state == "busy":
                    operator.note("It finishes the job that it is running.")
                return
            if not waited:
                operator.note("Waiting for its runner to stop...")
        operator.warn(f"Its agent has not answered, so it may still take one job. See `fleet logs {id}`.")
