"""`fleet usage` on records whose figures can be worked out by hand."""

import datetime
import time
from unittest.mock import Mock

import pytest

from provisioner.bucket.usage_records import write_meter
from provisioner.cli.usage import usage_text
from provisioner.contract import keys
from provisioner.contract.job_report import Use
from provisioner.contract.rows import HOSTS
from provisioner.contract.usage import DAY_SECONDS, Capacity, Day, Meter, Totals, date_of
from provisioner.ops.usage import last_days, usage
from tests.manual import TEXTS, blocks
from tests.reconciler.bare import BareFleet
from tests.support import spec_of

HOUR = 3600
SPEC = spec_of({"linux-gpu": {"os": "debian-12", "instance": "g5.2xlarge"}}) | {"name": "gpu-ci"}


def day(date, load):
    """A job takes half an hour, after a boot of 4 minutes. `lint` keeps a spare worker, which is mostly idle."""
    jobs = 20 * load
    gpu = Totals(
        running=jobs * 2040,
        booting=jobs * 240,
        busy=jobs * 1800,
        cost=jobs * 0.6,
        jobs=jobs,
        cold_jobs=jobs,
        waits={"240": jobs - 2 * load, "600": 2 * load},
    )
    peaks = {"gpus": 1, "peak_cores": 3.1, "peak_memory_mib": 9216, "peak_gpu_memory_mib": 6144}
    use = Use(1800, 0, 1800, 720, cache_hits=90, cache_misses=10, **peaks).of_one_job(1800, hourly=1)
    for _ in range(jobs):
        gpu.add_use("g5.2xlarge", "1", use)
    lint = Totals(24 * HOUR, 24 * HOUR, busy=6 * HOUR, idle=18 * HOUR, cost=1.92, jobs=90, waits={"2": 90})
    capacity = {
        "linux-gpu": Capacity(max=8, has_job_queue=True),
        "lint": Capacity(max=4, spare=1, is_spot=True, has_job_queue=True),
    }
    totals = {"linux-gpu": gpu, "lint": lint, HOSTS: Totals(running=HOUR, cost=1)}
    return Day(date, DAY_SECONDS, totals=totals, capacity=capacity)


@pytest.fixture(scope="module")
def fleet(shared_project):
    shared_project.write(SPEC)
    shared_project.clients = BareFleet(shared_project).clients
    shared_project.before = shared_project.run("usage", "--sandbox").stdout
    now, loads = time.time(), (4, 5, 6, 5, 4, 1, 1)
    *closed, today = (day(date_of(now - (6 - n) * DAY_SECONDS), load) for n, load in enumerate(loads))
    write_meter(shared_project.clients, Meter(today, now), closed, None)
    return shared_project


@pytest.mark.slow
def test_a_fleet_without_records_says_who_writes_them(fleet):
    assert "has no records" in fleet.before
    assert "`fleet reconcile`" in fleet.before


@pytest.mark.slow
def test_the_figures(fleet):
    found = fleet.json("usage", "--sandbox")
    gpu, lint = found["pools"]["linux-gpu"], found["pools"]["lint"]
    assert (gpu["jobs"], gpu["median_wait_seconds"], gpu["p95_wait_seconds"]) == (520, 240, 600)
    assert (lint["machine_hours"], lint["idle_share"], lint["spot_share"]) == (168, 0.75, 1)
    assert (gpu["gpu_use"], gpu["cache_hit_rate"], gpu["reported_jobs"]) == (0.4, 0.9, 520)
    assert (lint["gpu_use"], lint["cache_hit_rate"], lint["reported_jobs"]) == (None, None, 0)
    assert [(each["kind"], each["instance"]) for each in found["advice"]] == [("smaller-type", "g5.xlarge")]
    assert found["total"]["cost"] == pytest.approx(520 * 0.6 + 7 * 1.92 + 7)
    assert found["notes"] == [f"The records begin on {gpu['days'][0]['date']}."]


@pytest.mark.slow
def test_the_manual_shows_what_is_printed(fleet):
    shown = next(body for language, body in blocks(TEXTS["usage.md"]) if language == "console")
    printed = fleet.run("usage", "--sandbox", "--days", "7", env={"COLUMNS": "80"}).stdout
    # The first line has the dates.
    assert printed.splitlines()[1:] == shown.splitlines()[2:]


@pytest.mark.slow
def test_a_damaged_record_is_named(fleet):
    key = keys.usage_day(date_of(time.time() - 20 * DAY_SECONDS))
    fleet.clients.s3.put_object(Bucket=fleet.clients.bucket, Key=key, Body="{")
    assert key in fleet.run("usage", "--sandbox", expect=1).stderr
    fleet.clients.s3.delete_object(Bucket=fleet.clients.bucket, Key=key)


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--month", "2026-13"], 1, "is not a month"),
        (["--month", "2999-01"], 1, "has not begun"),
        (["--month", "last", "--days", "3"], 2, "not both"),
    ],
)
def test_a_period_that_makes_no_sense_is_refused(project, arguments, code, words):
    project.write(SPEC)
    assert words in project.run("usage", "--sandbox", *arguments, expect=code).stderr


@pytest.mark.parametrize("hours", [0, 1200])
def test_the_disks_of_stopped_hosts_are_named(monkeypatch, hours):
    today = Day("2027-01-04", DAY_SECONDS, totals={HOSTS: Totals(running=HOUR, stopped=hours * HOUR, cost=1)})
    monkeypatch.setattr("provisioner.ops.usage.read_meter", lambda _: None)
    monkeypatch.setattr("provisioner.ops.usage.read_days", lambda *_: [today])
    found = usage(Mock(fleet="gpu-ci"), last_days(1, datetime.date(2027, 1, 4)), 0)
    said = [line for line in usage_text(found, 80).splitlines() if "stopped" in line]
    assert said == ["That of (hosts) includes the disks of stopped hosts, for 1,200.0 hours."] * bool(hours)
