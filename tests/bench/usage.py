"""`fleet usage` over a month in which 1,500 workers were always running."""

import random
import time
from collections import Counter
from functools import partial

from provisioner.bucket.usage_records import write_meter
from provisioner.contract.job_report import Use
from provisioner.contract.usage import (
    DAY_SECONDS,
    Capacity,
    Day,
    Machine,
    Meter,
    Totals,
    as_json,
    date_of,
    wait_bucket,
)
from tests.bench.measure import head, once, row, side_by_side
from tests.reconciler.bare import BareFleet
from tests.support import FLEET

DAYS, JOB_SECONDS = 30, 1800


def measure(project, scale):
    spec, workers = scale.spec, scale.pick(1500, 2)
    project.write(spec)
    pools, dice, now = list(spec["pools"]), random.Random(1), time.time()
    *closed, today = (
        _day(date_of(now - ago * DAY_SECONDS), spec["pools"], workers, dice) for ago in reversed(range(DAYS))
    )
    machines = {
        f"i-{number:017x}": Machine(pools[number % len(pools)], now, now, 1.0, takes_job=True, ready=now)
        for number in range(workers)
    }
    write_meter(BareFleet(project).clients, Meter(today, now, machines=machines), closed, None)
    jobs = project.json("usage", "--sandbox")["total"]["jobs"]
    runs = {
        form: partial(once, [[*FLEET, "usage", "--sandbox", "--format", form]], project.folder)
        for form in ("text", "json")
    }
    costs = side_by_side(scale.pick(5, 1), runs)
    head("Pools", "Workers", "Jobs", "A day's record", "`usage`", "`usage --format json`")
    row(len(pools), f"{workers:,}", f"{jobs:,}", f"{len(as_json(today)) / 1000:.0f} kB", *costs.values())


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
        types = pools[pool]["instance"]
        day.totals[pool].add_use(types if isinstance(types, str) else types[0], "1", use)
        day.capacity[pool] = Capacity(max=size, has_job_queue=True)
    return day
