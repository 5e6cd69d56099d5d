"""Turns the usage records of some days into the figures that `fleet usage` shows. Pure."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from provisioner.contract.usage import Day, Totals


@dataclass(frozen=True)
class Figures:
    """A figure is None where nothing tells it: a fleet's jobs are known only from a queue that the reconciler reads."""

    jobs: int | None
    timed_jobs: int | None  # those of `jobs` whose wait is known
    median_wait_seconds: int | None
    p95_wait_seconds: int | None
    capacity_wait_hours: float | None  # of all jobs together, while no zone had their pool's types
    quota_wait_hours: float | None  # and while a vCPU quota had no room
    machine_hours: float
    busy_hours: float | None
    idle_share: float | None  # of `machine_hours`: ready, and with no job
    spot_share: float | None
    stopped_hours: float  # of warm workers and hosts, beside `machine_hours`
    failed_workers: int
    cost: float
    unpriced_hours: float  # the part of `machine_hours` whose instances are not in `cost`
    gpu_use: float | None  # the share of the jobs' sampled time in which the average GPU ran a kernel
    cache_hit_rate: float | None  # of the compiles that used the shared cache
    reported_jobs: int | None  # those of `jobs` on which these two rest


@dataclass(frozen=True)
class DayFigures(Figures):
    date: str


@dataclass(frozen=True)
class PeriodFigures(Figures):
    days: list[DayFigures]  # those that have a record


def period_figures(days: Sequence[Day], rows: Sequence[str]) -> PeriodFigures:
    """The figures of one pool, or of several rows together."""
    daily = [summed(day.totals[row] for row in rows if row in day.totals) for day in days]
    knows_jobs = [
        any(row in day.capacity and day.capacity[row].has_job_queue for row in rows) for day in days
    ]
    return PeriodFigures(
        **vars(_figures(summed(daily), any(knows_jobs))),
        days=[
            DayFigures(**vars(_figures(totals, knows)), date=day.date)
            for day, totals, knows in zip(days, daily, knows_jobs, strict=True)
        ],
    )


def summed(parts: Iterable[Totals]) -> Totals:
    total = Totals()
    for part in parts:
        total.add(part)
    return total


def percentile(waits: Mapping[str, int], share: float) -> int | None:
    """The shortest wait that this share of the jobs did not exceed."""
    seconds = sorted(map(int, waits))
    rank = math.ceil(round(share * sum(waits.values()), 6))
    reached = accumulate(waits[str(each)] for each in seconds)
    return next((each for each, count in zip(seconds, reached, strict=True) if count >= rank), None)


def idle_share(totals: Totals) -> float | None:
    return _share(totals.idle, totals.booting + totals.busy + totals.idle)


def _figures(totals: Totals, knows_jobs: bool) -> Figures:
    knows_jobs = knows_jobs or totals.jobs > 0
    use = totals.all_use
    return Figures(
        jobs=totals.jobs if knows_jobs else None,
        timed_jobs=sum(totals.waits.values()) if knows_jobs else None,
        median_wait_seconds=percentile(totals.waits, 0.5),
        p95_wait_seconds=percentile(totals.waits, 0.95),
        capacity_wait_hours=_hours(totals.drought_job_seconds) if knows_jobs else None,
        quota_wait_hours=_hours(totals.quota_job_seconds) if knows_jobs else None,
        machine_hours=_hours(totals.running),
        busy_hours=_hours(totals.busy) if knows_jobs else None,
        idle_share=idle_share(totals),
        spot_share=_share(totals.spot, totals.running),
        stopped_hours=_hours(totals.stopped),
        failed_workers=totals.failures,
        cost=round(totals.cost, 2),
        unpriced_hours=_hours(totals.unpriced),
        gpu_use=_share(use.gpu_busy_seconds, use.gpu_seconds),
        cache_hit_rate=_share(use.cache_hits, use.cache_hits + use.cache_misses),
        reported_jobs=use.jobs if knows_jobs else None,
    )


def _hours(seconds: float) -> float:
    return round(seconds / 3600, 3)


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 3) if whole else None
