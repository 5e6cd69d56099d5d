"""The further instance types that `fleet usage` proposes."""

from datetime import date
from types import SimpleNamespace

import pytest

from provisioner.cli.usage import usage_text
from provisioner.contract.usage import DAY_SECONDS, Day, Totals, date_of
from provisioner.cost.more_types import candidates, long_wait, more_types
from provisioner.cost.prices import shipped
from provisioner.ops import more_types as proposing
from provisioner.ops.usage import last_days, usage
from tests.reconciler.scenarios import HOUR, MINUTE, queue
from tests.reconciler.simulation import Simulation, group
from tests.support import check_spec, spec_of

G6 = {"os": "ubuntu-24.04", "instance": "g6.xlarge", "cuda": "12.8"}


def proposed(fields):
    pool = check_spec(spec_of({"a": fields})).fleet.pools["a"]
    return more_types(pool, HOUR, candidates(pool), shipped("us-east-1"))


@pytest.mark.parametrize(
    ("fields", "first", "archs"),
    [
        (G6, "g5.xlarge", None),
        (G6 | {"cuda_arch": "8.9"}, "g5.xlarge", ["8.6", "8.9"]),
        (G6 | {"cuda_arch": ["8.0", "8.9"]}, "g5.xlarge", None),
        (G6 | {"instance": "g4dn.xlarge"}, "g6.xlarge", None),
        (G6 | {"instance": "g6.12xlarge"}, "g5.12xlarge", None),
        (G6 | {"os": "windows-2022"}, "g5.xlarge", None),
        ({"os": "debian-12", "instance": "c7g.xlarge"}, "c6g.xlarge", None),
    ],
)
def test_what_is_proposed_makes_a_valid_spec(fields, first, archs):
    more = proposed(fields)
    assert (more.types[0].type, more.cuda_arch) == (first, archs)
    changed = fields | {"instance": more.instance} | ({"cuda_arch": more.cuda_arch} if archs else {})
    assert check_spec(spec_of({"a": changed})).diagnostics == check_spec(spec_of({"a": fields})).diagnostics


def test_no_type_is_proposed_that_has_less_gpu_memory_or_needs_another_toolchain():
    assert not [name for name in proposed(G6).instance if name.startswith(("g4dn", "g6f"))]
    g6e = G6 | {"instance": "g6e.2xlarge", "driver": "580"}
    assert proposed(g6e).instance == ["g6e.2xlarge", "g7e.2xlarge"]
    assert proposed(g6e | {"cuda": "12.6"}).types == []


def test_a_wait_is_long_for_the_periods_length_and_only_with_the_pools_present_types():
    dry = Day(
        "", DAY_SECONDS, totals={"a": Totals(drought_job_seconds=HOUR)}, scarce_types={"a": ["g6.xlarge"]}
    )
    assert long_wait([dry], "a", ["g6.xlarge"]) == HOUR
    assert long_wait([dry, *[Day("", DAY_SECONDS)] * 29], "a", ["g6.xlarge"]) == 0
    assert long_wait([dry], "a", ["g6.xlarge", "g5.xlarge"]) == 0


@pytest.mark.parametrize("cause", ["capacity", "quota"])
def test_usage_tells_how_long_jobs_waited_and_proposes_types_only_for_a_drought(monkeypatch, cause):
    pool = group("a", "linux x64", 0, 3, 1.0, has_capacity=cause == "quota")
    done = Simulation(monkeypatch, repositories=1, groups=[pool], faults=()).run(5)
    done.compute.quota[False] = 0 if cause == "quota" else 9
    queue(done, 4)
    done.run(20 * MINUTE)
    pool.has_capacity, done.compute.quota[False] = True, 9
    now = done.run(5 * MINUTE).clock.now
    monkeypatch.setattr(proposing, "zones_offering", lambda *_: {"g6.xlarge": {"a"}, "g5.xlarge": {"a"}})
    account = SimpleNamespace(prices=lambda _: shipped("us-east-1"))
    fleet = check_spec(spec_of({"a": G6 | {"cuda_arch": "8.9"}})).fleet
    period = last_days(2, date.fromisoformat(date_of(now)))
    found = usage(
        done.clients, period, now, propose=lambda days: proposing.propose_types(account, fleet, days)
    )
    waits = {"capacity": found.total.capacity_wait_hours, "quota": found.total.quota_wait_hours}
    # The fourth job would have waited for the pool's max.
    assert waits == {"capacity": 0, "quota": 0, cause: pytest.approx(3 * 20 / 60, rel=0.06)}
    proposal = (
        "Beside g6.xlarge ($0.80 an hour), its toolchain fits g5.xlarge (A10G, $1.01). "
        "Set `instance: [g6.xlarge, g5.xlarge]` and `cuda_arch: [8.6, 8.9]`."
    )
    text = usage_text(found, 200)
    assert (proposal in text, "for a vCPU quota" in text) == (cause == "capacity", cause == "quota")
