import json

import boto3
import pytest
from botocore.stub import ANY, Stubber

from provisioner.aws.account import regional_prices
from provisioner.aws.prices import from_api
from provisioner.cost.estimate import Usage, fleet_costs, pool_cost
from provisioner.cost.prices import shipped
from tests.support import check_spec, spec_of

LINUX = {"os": "ubuntu-24.04", "instance": "g4dn.xlarge", "disk": 100}
BESIDE = 100 * 0.08 + 0.005 * 730


def test_cost_runs_from_idle_to_the_dearest_type_at_the_largest_size(project):
    schedule = [{"cron": "0 8 * * *", "min": 2, "max": 10}]
    pools = {
        "windows": LINUX | {"os": "windows-2022", "size": 2},
        "mixed": LINUX | {"instance": ["g4dn.xlarge", "g5.xlarge"], "schedule": schedule, "spot": True},
    }
    project.write(spec_of(pools))
    cost = project.json("cost")
    windows, mixed = cost["pools"]["windows"], cost["pools"]["mixed"]
    assert (windows["hourly"], mixed["hourly"], mixed["monthly_min"]) == (0.71, 0.526, 0)
    assert windows["monthly_min"] == windows["monthly_max"] == pytest.approx(2 * (0.71 * 730 + BESIDE))
    assert mixed["monthly_max"] == pytest.approx(10 * (1.006 * 730 + BESIDE))
    assert cost["total"]["monthly_max"] == pytest.approx(windows["monthly_max"] + mixed["monthly_max"])
    assert "spot: at most this" in project.run("cost").stdout


def test_spare_workers_run_warm_ones_keep_a_disk_and_spot_is_at_most_on_demand(project):
    big, night = LINUX | {"size": {"max": 4}}, [{"cron": "0 20 * * *", "max": 1}]
    pools = {
        "spare": LINUX | {"size": {"min": 1, "max": 4, "spare": 2}},
        "night": LINUX | {"size": {"max": 4, "spare": 2}, "schedule": night},
        "warm": big | {"warm": 3},
        "share": big | {"spot": "70%"},
        "prefer": big | {"spot": "prefer"},
    }
    project.write(spec_of(pools, ci={"github": {"org": "acme", "token_parameter": "/token"}}))
    cost, worker = project.json("cost")["pools"], 0.526 * 730 + BESIDE
    idle = {"spare": 2 * worker, "night": worker, "warm": 3 * 8, "share": 0, "prefer": 0}
    assert {name: each["monthly_min"] for name, each in cost.items()} == pytest.approx(idle)
    full = dict.fromkeys(pools, 4 * worker) | {"warm": 4 * worker + 3 * 8}
    assert {name: each["monthly_max"] for name, each in cost.items()} == pytest.approx(full)
    markets = [[cost[name][key] for key in ("spot", "spot_percent", "spot_fallback")] for name in pools]
    assert markets[2:] == [[False, 0, False], [True, 70, False], [True, 100, True]]
    project.write(spec_of({"spare": pools["spare"]}))
    assert project.json("cost")["total"]["monthly_min"] == pytest.approx(worker)


def test_an_unknown_price_is_never_zero_and_the_source_is_named(project):
    project.write(spec_of({"new": LINUX | {"instance": "g9.xlarge"}}, region="eu-west-1"))
    cost = project.json("cost", "--live")
    assert (cost["pools"]["new"]["hourly"], cost["total"]["monthly_max"]) == (None, None)
    assert "standing in for those of eu-west-1 (No AWS credentials" in cost["prices"]
    assert "unknown" in project.run("cost").stdout


@pytest.mark.parametrize(
    ("budget", "instance", "words"),
    [(396, "g4dn.xlarge", None), (395, "g4dn.xlarge", "$395.63"), (10**6, "g9.xlarge", "no known price")],
)
def test_budget(budget, instance, words):
    found = check_spec(spec_of({"a": LINUX | {"instance": instance}}, budget=budget)).diagnostics
    refusals = [(d.severity, d.line, words in d.message) for d in found if d.rule == "budget"]
    assert refusals == ([("error", 3, True)] if words else [])


@pytest.mark.parametrize(
    ("system", "hourly", "credits"), [("ubuntu-24.04", 0.0832, 0.05), ("windows-2022", 0.1752, 0.096)]
)
def test_the_maximum_of_a_burstable_type_counts_its_surplus_credits(system, hourly, credits):
    # c5.large costs more by the hour, and less at full load.
    pool = LINUX | {"os": system, "instance": ["t3.large", "c5.large"], "size": 1}
    cost = fleet_costs(check_spec(spec_of({"a": pool})).fleet, shipped("us-east-1"))["a"]
    assert cost.monthly_min == pytest.approx(hourly * 730 + BESIDE, abs=0.01)
    assert cost.monthly_max == pytest.approx((hourly + 2 * credits) * 730 + BESIDE, abs=0.01)
    refused = check_spec(spec_of({"a": pool}, budget=cost.monthly_max - 1))
    assert [each.rule for each in refused.diagnostics] == ["budget"]


def test_the_jenkins_controller_is_burstable_too():
    cost = pool_cost(Usage.of_controller(True), shipped("us-east-1"))
    assert cost.monthly_max - cost.monthly_min == pytest.approx(2 * 0.05 * 730)


def test_no_other_partition_is_asked_for_prices():
    assert (
        "its partition has a price list of its own"
        in regional_prices(None, "eusc-de-east-1", {"c5.large"}).source
    )


def product(price, **attributes):
    terms = {"OnDemand": {"a.b": {"priceDimensions": {"a.b.c": {"pricePerUnit": {"USD": price}}}}}}
    return json.dumps({"product": {"attributes": attributes}, "terms": terms})


def test_the_price_list_api_is_paged_and_its_zeros_are_not_prices():
    client = boto3.client("pricing", "us-east-1", aws_access_key_id="x", aws_secret_access_key="x")
    asked = {"ServiceCode": "AmazonEC2", "Filters": ANY}
    first = [product("1.123", instanceType="g5.xlarge", operation="RunInstances")]
    second = [
        product("1.307", instanceType="g5.xlarge", operation="RunInstances:0002"),
        product("0.0000", instanceType="p5.48xlarge", operation="RunInstances"),
    ]
    with Stubber(client) as stub:
        stub.add_response("get_products", {"PriceList": first, "NextToken": "2"}, asked)
        stub.add_response("get_products", {"PriceList": second}, asked | {"NextToken": "2"})
        stub.add_response("get_products", {"PriceList": [product("0.088")]}, asked)
        prices = from_api(client, "eu-west-1", {"g5.xlarge", "p5.48xlarge"})
    assert prices.hourly == {("g5.xlarge", False): 1.123, ("g5.xlarge", True): 1.307}
    assert (prices.disk_per_gb_month, prices.source) == (0.088, "eu-west-1 prices from the Price List API")
