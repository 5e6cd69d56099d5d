"""The usage records of a month in which the workers were always running."""

import random
import time
from collections import Counter

from provisioner.bucket.usage_records import write_meter
from provisioner.contract.job_report import Use
from provisioner.contract.usage import (
    DAY_SECONDS,
    Capacity,
    Day,
    Machine,
    Meter,
    Totals,
    date_of,
    wait_bucket,
)
from tests.bench.repository import first_type

DAYS, JOB_SECONDS = 30, 1800


def write_month(clients, spec, workers):
    pools, dice, now = list(spec["pools"]), random.Random(1), time.time()
    *closed, today = (
        _day(date_of(now - ago * DAY_SECONDS), spec["pools"], workers, dice) for ago in reversed(range(DAYS))
    )
    machines = {
        f"i-{number:017x}": Machine(pools[number % len(pools)], now, now, 1.0, takes_job=True, ready=now)
        for number in range(workers)
    }
    write_meter(clients, Meter(today, now, machines=machines), closed, None)


def _day(date, pools, workers, dice):
    day = Day(date, DAY_SECONDS)
    for index, pool in enumerate(pools):
        size = len(range(index, workers, len(pools)))
        seconds = size * DAY_SECONDS
        # From a second to an hour, so that nearly all of a record's buckets are in use.
        waits = Counter(str(wait_bucket(3600 ** dice.random())) for _ in range(seconds // JOB_SECONDS))
        day.totals[pool] = Totals(
            seconds, busy=seconds, cost=size * 24, jobs=waits.total(), waits=dict(waits)
        )
        # Light jobs, so that each pool has cheaper types to try.
        use = Use(seconds, 0, seconds, seconds / 10, gpus=1, peak_cores=1, jobs=waits.total(), cost=size * 24)
        day.totals[pool].add_use(first_type(pools[pool]), "1", use)
        day.capacity[pool] = Capacity(max=size, has_job_queue=True)
    return day
