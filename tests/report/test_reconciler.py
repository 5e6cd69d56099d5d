"""The facts' way to a worker, and its totals' way into the usage records, in the simulation."""

import json
from datetime import date

import pytest
from pytest import approx  # noqa: PT013

from provisioner.bucket.usage_records import read_meter
from provisioner.contract.job_report import JobFacts, Use
from provisioner.contract.messages import JobStatus
from provisioner.contract.usage import date_of
from provisioner.ops.usage import last_days, usage
from tests.reconciler.scenarios import cpu, queue
from tests.reconciler.simulated_aws import SPOT_HOURLY
from tests.reconciler.simulated_worker import Machine
from tests.reconciler.simulation import Simulation
from tests.reconciler.truth import ADDRESS_HOURLY, DISK_HOURLY, ON_DEMAND_HOURLY

HONEST = {"seconds": 600, "gpu_seconds": 500, "gpu_busy_seconds": 100, "cache_hits": 30, "cache_misses": 10}


def simulated(monkeypatch, reports, seconds=600, **options):
    """Each job ends with one of these in its worker's report. Gives also each job's wait and the facts that it had."""
    set_state, left, told = Machine._set_state, list(reports), []

    def with_use(machine, state, **more):
        if state == "busy":
            machine.wait = machine.clock.now - machine.job["queued_at"]
        if state == "done" and machine.job:
            more["use"] = left.pop()
            told.append((machine.wait, JobFacts.parse(machine.s3.read(machine._key("inbox", "facts.json")))))
        set_state(machine, state, **more)

    monkeypatch.setattr(Machine, "_set_state", with_use)
    done = Simulation(monkeypatch, repositories=1, groups=[cpu(**options)], faults=set()).run(5)
    done.job_seconds = seconds, seconds
    queue(done, len(reports))
    return done.run(seconds + 600), told


def figures(done):
    today = date.fromisoformat(date_of(done.clock.now))
    return usage(done.clients, last_days(2, today), done.clock.now).pools["cpu"]


@pytest.mark.parametrize("is_spot", [False, True])
def test_even_a_short_job_learns_its_wait_and_the_price_that_usage_counts(monkeypatch, is_spot):
    _, told = simulated(monkeypatch, [None] * 3, seconds=8, is_spot=is_spot)
    assert len(told) == 3
    for wait, facts in told:
        beside = ADDRESS_HOURLY + DISK_HOURLY
        assert (facts.instance_type, facts.is_spot, facts.wait_seconds) == (
            "g6.xlarge",
            is_spot,
            approx(wait, abs=2),
        )
        assert facts.hourly == approx((SPOT_HOURLY if is_spot else ON_DEMAND_HOURLY) + beside)
        assert facts.on_demand_hourly == approx(ON_DEMAND_HOURLY + beside)


def test_each_job_counts_once_and_one_without_totals_not_as_idle(monkeypatch):
    done, _ = simulated(monkeypatch, [HONEST | {"gpus": 1}, HONEST | {"partial_seconds": 600}, None])
    found = figures(done)
    assert (found.jobs, found.reported_jobs, found.gpu_use, found.cache_hit_rate) == (3, 2, 0.2, 0.75)
    recorded = read_meter(done.clients).day.totals["cpu"].use["g6.xlarge"]
    assert {gpus: use.cost for gpus, use in recorded.items()} == approx(
        dict.fromkeys("1?", ON_DEMAND_HOURLY / 6)
    )


def test_a_forged_report_weighs_as_one_job(monkeypatch):
    forged = dict.fromkeys([*HONEST, "cpu_only_seconds", "jobs", "cost"], 10**9) | {"gpu_seconds": 10**8}
    done, _ = simulated(monkeypatch, [forged])
    use = read_meter(done.clients).day.totals["cpu"].all_use
    assert (use.jobs, use.cache_hits + use.cache_misses, use.gpu_share) == (1, 50_000, 1)
    assert (use.seconds < 800, use.cost < 0.2, use.cpu_only_seconds <= use.seconds) == (True, True, True)


@pytest.mark.parametrize(
    "wrong",
    [
        {"seconds": -1},
        {"seconds": float("nan")},
        {"peak_cores": 10**400},
        {"gpus": 17},
        {"gpus": 1.5},
        {"cost": "1"},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_impossible_totals_are_left_out_of_a_report_that_is_still_read(wrong):
    assert JobStatus.parse(json.dumps({"state": "done", "use": HONEST | {"later": []}})).use == Use(**HONEST)
    assert JobStatus.parse(json.dumps({"state": "done", "use": HONEST | wrong})) == JobStatus("done")
