"""The advice of `fleet usage`, on a week whose savings can be worked out by hand."""

from dataclasses import replace

import pytest
from pytest import approx  # noqa: PT013

from provisioner.contract.job_report import Use
from provisioner.contract.usage import DAY_SECONDS, PARTIAL, Day, Totals
from provisioner.cost.prices import shipped
from provisioner.cost.smaller_types import advice
from tests.support import check_spec, spec_of

GIB, HOUR = 1024, 3600
# Ten of these a day are this many hours a month.
HOURS = 10 * 730 / 24
LIGHT = Use(
    HOUR, 0, HOUR, HOUR / 8, gpus=1, peak_cores=3, peak_memory_mib=10 * GIB, peak_gpu_memory_mib=4 * GIB
)


def price(instance, windows=False):
    return shipped("us-east-1").hourly[instance, windows]


def advised(instance, jobs, *, days=7, paid=1, ran_on=None, unreported=0, **fields):
    """`jobs` are a day's."""
    pool = {"os": "ubuntu-24.04", "instance": instance, **fields}
    checked = check_spec(spec_of({"pool": pool}))
    assert checked.fleet, checked.diagnostics
    totals, ran_on = Totals(busy=(len(jobs) + unreported) * HOUR), ran_on or instance
    for use in jobs:
        hourly = paid * price(ran_on, pool["os"].startswith("windows"))
        totals.add_use(
            ran_on, PARTIAL if use.partial_seconds else str(use.gpus), use.of_one_job(HOUR, hourly)
        )
    week = [Day(str(number), DAY_SECONDS, totals={"pool": totals}) for number in range(days)]
    return [(each.kind, each.instance, each.monthly_saving) for each in advice(week, checked.fleet.pools)]


def test_a_pool_with_a_reservation_would_save_nothing():
    assert advised("g5.8xlarge", [LIGHT] * 10, reservation="cr-0123456789abcdef0") == []


def saving(old, new, share=1, windows=False):
    return approx(HOURS * share * (price(old, windows) - price(new, windows)), abs=0.01)


@pytest.mark.parametrize(
    ("old", "changes", "kind", "new"),
    [
        ("g5.12xlarge", {}, "fewer-gpus", "g5.xlarge"),
        ("g5.12xlarge", {"peak_cores": 48}, "fewer-gpus", "g5.16xlarge"),
        ("g5.48xlarge", {"gpus": 2}, "fewer-gpus", "g5.12xlarge"),
        ("g5.8xlarge", {}, "smaller-type", "g5.xlarge"),
        ("g5.8xlarge", {"peak_memory_mib": 15 * GIB}, "smaller-type", "g5.2xlarge"),
        ("g6e.xlarge", {}, "smaller-type", "g6.xlarge"),
        ("c7i.8xlarge", {"gpus": 0, "gpu_seconds": 0}, "smaller-type", "c7i.2xlarge"),
    ],
)
def test_the_cheapest_type_that_holds_the_peaks(old, changes, kind, new):
    assert advised(old, [replace(LIGHT, **changes)] * 10) == [(kind, new, saving(old, new))]


def test_spot_saves_its_share_and_windows_its_licence_too():
    assert advised("g5.8xlarge", [LIGHT] * 10, paid=0.4)[0][2] == saving("g5.8xlarge", "g5.xlarge", 0.4)
    found = advised("g5.8xlarge", [LIGHT] * 10, os="windows-2022", cuda=12.8)
    assert found[0][2] == saving("g5.8xlarge", "g5.xlarge", windows=True)


def test_jobs_that_use_one_of_four_gpus_get_a_pool_of_their_own_beside_those_that_use_all():
    jobs = [LIGHT] * 8 + [replace(LIGHT, gpus=4)] * 2
    assert advised("g5.12xlarge", jobs) == [
        ("fewer-gpus", "g5.xlarge", saving("g5.12xlarge", "g5.xlarge", 0.8))
    ]


def test_a_build_beside_an_idle_gpu_goes_to_a_type_without_one():
    jobs = [replace(LIGHT, cpu_only_seconds=HOUR * 0.75, peak_cores=16, peak_memory_mib=40 * GIB)] * 10
    found = advised("g5.4xlarge", jobs, cuda=12.8)
    assert found == [("idle-gpu", "m7i.4xlarge", saving("g5.4xlarge", "m7i.4xlarge", 0.75))]


@pytest.mark.parametrize(
    ("instance", "jobs", "more"),
    [
        pytest.param(
            "g5.8xlarge", [LIGHT] * 9 + [replace(LIGHT, peak_memory_mib=100 * GIB)], {}, id="one large job"
        ),
        pytest.param("g5.8xlarge", [replace(LIGHT, partial_seconds=1)] * 10, {}, id="missing samples"),
        pytest.param("g5.8xlarge", [LIGHT] * 10, {"unreported": 2}, id="missing reports"),
        pytest.param("g5.12xlarge", [replace(LIGHT, gpus=0, gpu_seconds=0)] * 10, {}, id="GPUs not sampled"),
        pytest.param("g5.8xlarge", [LIGHT] * 10, {"days": 1}, id="few jobs"),
        pytest.param("g5.2xlarge", [LIGHT] * 10, {"ran_on": "g5.8xlarge"}, id="another type since"),
        pytest.param("g6e.xlarge", [replace(LIGHT, peak_gpu_memory_mib=20 * GIB)] * 10, {}, id="GPU memory"),
        pytest.param("g6e.xlarge", [replace(LIGHT, gpu_busy_seconds=HOUR / 2)] * 10, {}, id="a busy GPU"),
        pytest.param("g6.xlarge", [LIGHT] * 10, {}, id="no slice of a GPU"),
        pytest.param("g7e.2xlarge", [LIGHT] * 10, {"cuda": 12.8, "driver": 580}, id="the resolver refuses"),
    ],
)
def test_no_advice_where_it_could_be_wrong(instance, jobs, more):
    assert advised(instance, jobs, **more) == []


def test_a_type_is_advised_once_the_pools_driver_can_run_it():
    assert advised("g7e.2xlarge", [LIGHT] * 10, cuda=12.8, driver=595)[0][1] == "g7.2xlarge"
