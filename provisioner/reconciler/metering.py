"""Adds to the meter what a fleet has used since the meter was last advanced. Pure.

A machine's launch time is exact, and so are the times that the CI system gives for its job. Any other change
happened at some moment between two passes, and is put halfway, so that the errors cancel out.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from provisioner.ci.queue import JobTimes
from provisioner.contract import tags
from provisioner.contract.rows import CONTROLLER, HOSTS
from provisioner.contract.usage import (
    DAY_SECONDS,
    GAP_SECONDS,
    PARTIAL,
    Capacity,
    Day,
    Machine,
    Meter,
    Totals,
    date_of,
    wait_bucket,
)
from provisioner.cost.prices import PUBLIC_ADDRESS_PER_HOUR
from provisioner.reconciler.machine_prices import disk_key, price_key
from provisioner.reconciler.model import Action, Pool, World
from provisioner.workers.inventory import Group, Instance
from provisioner.workers.lifecycle import Worker

_TERMINATING = ("expire", "replace", "end", "discard", "abandon")
# What one pass saw is taken to have held for no longer than this.
_SAMPLE_SECONDS = 120
# A machine that is gone is kept this long: EC2 can leave it out of one list, and its job's times can come late.
_KEEP_SECONDS = 15 * 60
# A job that was queued this long before its worker was ready has waited for the boot.
_COLD_SECONDS = 5


@dataclass(frozen=True)
class Pass:
    """A pass that has been carried out."""

    world: World  # with the ledger that the pass has made
    groups: Mapping[str, Group]
    actions: Sequence[Action]
    ended: float
    is_full: bool

    @property
    def terminated(self) -> set[str]:
        return {action.subject for action in self.actions if action.verb in _TERMINATING}


def advance(meter: Meter, done: Pass) -> list[Day]:
    """Brings the meter up to the end of the pass. Gives the days that this has closed, oldest first."""
    count = _UsageCounter(meter, max(done.ended, meter.until))
    count.time()
    count.machines(done)
    for pool in done.world.pools:
        count.pool(pool, done.groups[pool.name], done.world)
    return count.close()


class _UsageCounter:
    def __init__(self, meter: Meter, now: float) -> None:
        self._meter, self._since, self._now = meter, meter.until, now
        self._days = {meter.day.date: meter.day}

    def time(self) -> None:
        prices = self._meter.prices
        for day, start, end in self._by_day(self._since, self._now):
            day.seconds += end - start
            day.gap_seconds += end - start if self._now - self._since > GAP_SECONDS else 0
        today = self._day(self._now)
        today.prices = sorted({*today.prices, prices.source} - {""})
        today.price_problems = sorted({*today.price_problems, *prices.problems})

    def machines(self, done: Pass) -> None:
        world, machines, terminated = done.world, self._meter.machines, done.terminated
        workers = {w.id: w for pool in world.pools for w in pool.machines}
        taken = world.demand.taken if world.demand else {}
        for id, instance in world.instances.items():
            machine = machines[id] = self._as_listed(machines.get(id), instance, done.groups, id in workers)
            self._follow_job(machine, workers.get(id), world, taken.get(id))
            self._count_use(machine, workers.get(id), instance)
            self._accrue(machine, self._now)
            machine.is_gone = id in terminated
        for id in machines.keys() - world.instances.keys():
            self._after_its_end(machines[id], world, taken.get(id))
            if self._now - machines[id].until > _KEEP_SECONDS:
                del machines[id]
        for action in done.actions:
            if action.leaves_note and action.pool and (failed := machines.get(action.subject)):
                self._count_failure(failed)

    def pool(self, pool: Pool, group: Group, world: World) -> None:
        today, capacity = self._day(self._now), _capacity(pool, group)
        if today.capacity.get(pool.name, capacity) != capacity and pool.name not in today.resized:
            today.resized.append(pool.name)
        today.capacity[pool.name] = capacity
        if not (queued := world.ledger.queued.get(pool.name)):
            return
        totals, seconds = today.of(pool.name), min(self._now - self._since, _SAMPLE_SECONDS)
        totals.queue_seconds += seconds
        totals.queue_job_seconds += seconds * queued
        runners = (world.ledger.runner(worker.id) for worker in pool.workers)
        unserved = queued - sum(runner is None or runner.state != "busy" for runner in runners)
        # A schedule's lower max is meant to hold jobs back.
        if unserved > 0 and len(pool.workers) >= pool.max >= capacity.max:
            totals.full_seconds += seconds
            totals.full_job_seconds += seconds * unserved
        # Those beyond its max would have waited anyway.
        refused = min(unserved, pool.max - len(pool.workers))
        scarcity = world.ledger.history(pool.name).scarcity_at(world.now)
        if refused > 0 and pool.launching and scarcity:
            if scarcity.cause == "quota":
                totals.quota_job_seconds += seconds * refused
            elif scarcity.cause == "drought":
                totals.drought_job_seconds += seconds * refused
                today.note_drought(pool.name, pool.types)

    def close(self) -> list[Day]:
        meter = self._meter
        *closed, today = (self._days[date] for date in sorted(self._days))
        if today.date[:7] != meter.day.date[:7]:
            meter.month_cost = 0
        meter.month_cost += sum(day.cost for day in closed if day.date[:7] == today.date[:7])
        meter.day, meter.until = today, self._now
        return closed

    def _as_listed(
        self, machine: Machine | None, instance: Instance, groups: Mapping[str, Group], is_member: bool
    ) -> Machine:
        """Takes in what EC2 says of it now, and counts the time before it was stopped or started."""
        launched, is_stopped = instance.launched.timestamp(), instance.power in ("stopping", "stopped")
        if machine is None:
            # Records begin with the first pass. After that, EC2 can list a machine a while after its launch.
            earliest = self._since - GAP_SECONDS if self._now > self._since else self._now
            machine = Machine(launched=launched, until=max(launched, earliest), is_stopped=is_stopped)
        elif is_stopped and not machine.is_stopped:
            self._accrue(machine, self._halfway(machine.until))
        elif not is_stopped and (machine.is_stopped or launched > machine.launched):
            self._accrue(machine, min(launched, self._now))
            machine.launched, machine.was_woken, machine.ready = launched, True, None
            self._day(launched).of(machine.row).wakes += 1
        # A held worker is one until it has left its group.
        machine.row = _row(instance, is_member)
        machine.takes_job = machine.row in groups and groups[machine.row].takes_queued_jobs
        machine.is_stopped, machine.is_spot = is_stopped, instance.is_spot
        machine.has_public_address = instance.has_public_address
        machine.hourly = self._meter.prices.instances.get(price_key(instance))
        machine.disk_hourly = self._meter.prices.disks.get(disk_key(instance), 0)
        return machine

    def _after_its_end(self, machine: Machine, world: World, times: JobTimes | None) -> None:
        self._follow_job(machine, None, world, times)
        if not machine.is_gone:
            # After a gap, it is known only to have lasted as long as its job.
            last_seen = machine.until + min(self._now - machine.until, _SAMPLE_SECONDS) / 2
            self._accrue(machine, max(last_seen, machine.job_ended or 0))
            machine.is_gone = True

    def _follow_job(
        self, machine: Machine, worker: Worker | None, world: World, times: JobTimes | None
    ) -> None:
        """Notes when the worker became ready, and its job's times. Forged reports count one job at most."""
        if not machine.takes_job:
            return
        runner = world.ledger.runner(worker.id) if worker else None
        state = runner.state if runner else None
        # A short job can start and end between two passes, in a run that no poll ever finds.
        has_done_job = worker and runner and state == "done" and not (runner.leaving or worker.job_error)
        if machine.job_started is None and (times or state == "busy" or has_done_job):
            machine.job_started = self._within(machine.until, times.started if times else None)
            self._day(machine.job_started).of(machine.row).jobs += 1
        if machine.ready is None and machine.job_started is not None:
            machine.ready = machine.job_started
        elif machine.ready is None and worker and worker.boot == "ready" and not worker.is_warm:
            machine.ready = self._halfway(machine.until)
        if machine.job_started is None:
            return
        if machine.job_ended is None and ((times and times.ended) or state == "done"):
            earliest = max(machine.until, machine.job_started)
            machine.job_ended = self._within(earliest, times.ended if times else None)
        if not machine.has_wait and times and times.queued and times.started:
            self._count_wait(machine, times.queued, times.started)

    def _count_wait(self, machine: Machine, queued: float, started: float) -> None:
        totals, bucket = self._day(started).of(machine.row), wait_bucket(max(0, started - queued))
        totals.waits[str(bucket)] = totals.waits.get(str(bucket), 0) + 1
        totals.cold_jobs += not machine.was_woken and (machine.ready or 0) - queued > _COLD_SECONDS
        self._meter.new_waits.setdefault(machine.row, []).append(bucket)
        machine.has_wait = True

    def _count_use(self, machine: Machine, worker: Worker | None, instance: Instance) -> None:
        if worker and worker.use and machine.job_started is not None and not machine.has_use:
            # The start of a job can be learned late.
            longest = max(0, self._now - max(machine.launched, machine.job_started - GAP_SECONDS))
            use = worker.use.of_one_job(longest, machine.hourly or 0)
            gpus = PARTIAL if use.partial_seconds else str(use.gpus)
            self._day(self._now).of(machine.row).add_use(instance.type, gpus, use)
            machine.has_use = True

    def _count_failure(self, machine: Machine) -> None:
        if not machine.has_failed:
            self._day(self._now).of(machine.row).failures += 1
            self._meter.new_failures[machine.row] = self._meter.new_failures.get(machine.row, 0) + 1
            machine.has_failed = True

    def _accrue(self, machine: Machine, until: float) -> None:
        for day, start, end in self._by_day(machine.until, until):
            _add_time(day.of(machine.row), machine, start, end)
        machine.until = max(machine.until, until)

    def _halfway(self, since: float) -> float:
        return (since + self._now) / 2

    def _within(self, since: float, told: float | None) -> float:
        """When something new happened, in the time that has not been counted yet."""
        return min(max(told, since), self._now) if told else self._halfway(since)

    def _by_day(self, start: float, end: float) -> Iterator[tuple[Day, float, float]]:
        while start < end:
            stop = min(end, (start // DAY_SECONDS + 1) * DAY_SECONDS)
            yield self._day(start), start, stop
            start = stop

    def _day(self, moment: float) -> Day:
        """The day to which a moment is counted. What is learned after its day has closed goes to the open one."""
        date = date_of(min(max(moment, self._since), self._now))
        return self._days.get(date) or self._days.setdefault(date, Day(date))


def running_hourly(machine: Machine, of_instance: float) -> float:
    """What it costs beside its disk."""
    return of_instance + PUBLIC_ADDRESS_PER_HOUR * machine.has_public_address


def _add_time(totals: Totals, machine: Machine, start: float, end: float) -> None:
    seconds = end - start
    totals.cost += seconds / 3600 * machine.disk_hourly
    if machine.is_stopped:
        totals.stopped += seconds
        return
    totals.running += seconds
    totals.spot += seconds * machine.is_spot
    totals.unpriced += seconds * (machine.hourly is None)
    totals.cost += seconds / 3600 * running_hourly(machine, machine.hourly or 0)
    if machine.takes_job:
        moments = (machine.ready, machine.job_started, machine.job_ended)
        ready, started, ended = (end if at is None else min(max(at, start), end) for at in moments)
        totals.booting += ready - start
        totals.busy += ended - started
        totals.idle += (started - ready) + (end - ended)


def _row(instance: Instance, is_member: bool) -> str:
    if tags.ROLE in instance.tags:
        return CONTROLLER
    is_host = tags.EXPIRES in instance.tags and not is_member
    return HOSTS if is_host else instance.tags.get(tags.POOL, HOSTS)


def _capacity(pool: Pool, group: Group) -> Capacity:
    least, _, most = group.tags.get(tags.SIZE, f"{pool.min}-{pool.max}").partition("-")
    return Capacity(int(least), int(most), pool.spare, group.warm, pool.spot_share > 0, bool(pool.labels))
