"""A pool's `reservation`: its forms, its price, and what a review and `doctor` say of it."""

from dataclasses import replace
from types import SimpleNamespace

import boto3
import pytest
from botocore.stub import Stubber

from provisioner.cost.estimate import fleet_costs
from provisioner.cost.prices import shipped
from provisioner.ops.doctor.launching import reservation_checks
from provisioner.ops.reservations import plan_notes, with_reserved_places
from provisioner.review.diff import snapshot
from provisioner.review.report import build_report
from tests.support import check_spec, spec_of

ID, GROUP = "cr-0123456789abcdef0", "arn:aws:resource-groups:us-east-1:123456789012:group/gpus"
POOL = {"os": "ubuntu-24.04", "instance": "g4dn.xlarge", "disk": 100, "size": {"max": 4}}
RESERVED = POOL | {"reservation": ID}
MONTH, BESIDE = 0.526 * 730, 100 * 0.08 + 0.005 * 730
PRICES = shipped("us-east-1")
HELD = {
    "CapacityReservationId": ID,
    "InstanceType": "g4dn.xlarge",
    "InstancePlatform": "Linux/UNIX",
    "AvailabilityZone": "us-east-1b",
    "State": "active",
    "TotalInstanceCount": 3,
    "AvailableInstanceCount": 2,
}


def fleet(**pools):
    return check_spec(spec_of(pools)).fleet


class NamedAccount(SimpleNamespace):
    def __str__(self):
        return "account 123456789012"


def account_with(held):
    ec2 = boto3.Session("x", "x", region_name="us-east-1").client("ec2")
    stub, call = Stubber(ec2), "describe_capacity_reservations"
    if isinstance(held, str):
        stub.add_client_error(call, held)
    else:
        stub.add_response(call, {"CapacityReservations": [held]}, {"CapacityReservationIds": [ID]})
    stub.activate()
    return NamedAccount(ec2=ec2, prices=lambda _: PRICES)


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        ({"reservation": "cr-12"}, "invalid-value"),
        ({"reservation": [ID, GROUP]}, "invalid-value"),
        ({"reservation": GROUP.replace("us-east-1", "us-west-2")}, "reservation-region"),
        ({"reservation": ID, "spot": True}, "reservation-spot"),
    ],
)
def test_what_aws_would_refuse_or_never_use_is_refused(fields, rule):
    assert [each.rule for each in check_spec(spec_of({"a": POOL | fields})).diagnostics] == [rule]


@pytest.mark.parametrize(
    ("held", "idle", "full"),
    [
        (HELD, 3, 4),
        (HELD | {"TotalInstanceCount": 6}, 6, 6),
        (HELD | {"State": "expired"}, 0, 4),
        (HELD | {"InstanceType": "g5.xlarge", "TotalInstanceCount": 1}, 1.006 / 0.526, 4 + 1.006 / 0.526),
        ("UnauthorizedOperation", 1, 4),
    ],
)
def test_a_reservation_is_billed_while_idle_and_in_place_of_the_workers_in_it(held, idle, full):
    cost = fleet_costs(fleet(a=RESERVED), with_reserved_places(account_with(held), PRICES, [ID]))["a"]
    assert (cost.monthly_min, cost.monthly_max) == pytest.approx((idle * MONTH, full * MONTH + 4 * BESIDE))


def test_cost_says_what_it_assumes_and_counts_a_shared_reservation_once(project):
    project.write(spec_of({"a": RESERVED, "b": RESERVED}))
    cost, text = project.json("cost", "--sandbox"), project.run("cost", "--sandbox").stdout
    assert ([each["reserved"] for each in cost["pools"].values()], cost["total"]["monthly_min"]) == (
        [1, 0],
        383.98,
    )
    assert ("1 reserved: billed while idle" in text, "taken to hold one" in text) == (True, True)


def test_a_review_prices_a_reservation_and_warns_when_the_last_pool_leaves_it():
    def review(before, after):
        prices = replace(PRICES, reserved={ID: ["g4dn.xlarge"] * 3})
        return build_report("test", "", snapshot(fleet(**before)), snapshot(fleet(**after)), prices)

    plain, one, both = ({"a": a, "b": b} for a, b in ((POOL, POOL), (POOL, RESERVED), (RESERVED, RESERVED)))
    assert "+$1,152 idle" in review(plain, both).verdict
    assert (review(both, one).risks, "same cost" in review(both, one).verdict) == ([], True)
    assert [(risk.kind, risk.subjects) for risk in review(one, plain).risks] == [("billing", [ID])]


@pytest.mark.parametrize(
    ("held", "status", "words"),
    [
        (HELD, "ok", "2 of 3 g4dn.xlarge free in us-east-1b"),
        (HELD | {"State": "expired"}, "error", "it is expired"),
        (HELD | {"InstanceType": "g5.xlarge"}, "error", "the pool does not list"),
        (HELD | {"InstancePlatform": "Windows"}, "error", "it is for Windows"),
        (HELD | {"ReservationType": "capacity-block"}, "error", "Capacity Block"),
        (HELD | {"Interruptible": True}, "error", "interruptible"),
        ("InvalidCapacityReservationId.NotFound", "error", "has no reservation"),
    ],
)
def test_doctor_tells_whether_the_pool_can_use_it(held, status, words):
    (check,) = reservation_checks(account_with(held), fleet(a=RESERVED))
    assert (check.status, words in check.message) == (status, True)
    notes = plan_notes(account_with(held), fleet(a=RESERVED))
    assert notes == ([f"{check.message}. Its workers launch on demand."] if status == "error" else [])


def test_a_diff_says_that_it_has_not_looked_a_reservation_up():
    report = build_report("test", "", snapshot(fleet(a=POOL)), snapshot(fleet(a=RESERVED)), PRICES)
    assert ("+$384 idle" in report.verdict, "priced as one instance" in report.notes[0]) == (True, True)
