"""`ci.buildkite` in checks, costs, `doctor` and a destroy."""

import json
import time
from types import SimpleNamespace

import pytest
from flask import Flask, request

from provisioner.ci.buildkite.operations import Operations
from provisioner.ci.buildkite.stand_in.stacks import Stacks
from provisioner.cost.prices import shipped
from provisioner.names import fleet_bucket
from provisioner.render.variables import fleet_variables
from provisioner.review.changes import total_cost
from provisioner.review.diff import snapshot
from tests.support import check_spec, serving, spec_of

POOL = {"os": "debian-12", "instance": "c5.large", "bake": False}
POOLS = {"cpu": POOL | {"labels": ["Default"]}, "gpu": POOL}
TOKEN = "bkct_" + "a1B2" * 10


def spec(pools=POOLS, block=None, **top):
    return spec_of(pools, ci={"buildkite": {"token_parameter": "/ci/token", **(block or {})}}, **top)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (spec(block={"token_parameter": TOKEN}), ""),
        (spec(block={"api_url": "https://api.buildkite.com/v2"}), "not the address of Buildkite's agent API"),
        (spec({f"pool-{n}": POOL | {"labels": [f"{n}{'q' * 150}"]} for n in range(20)}), "more queues than"),
    ],
)
def test_a_mistake_is_one_error_that_shows_no_token(wrong, words):
    (found,) = check_spec(wrong).diagnostics
    assert (found.severity, words in found.message, TOKEN in str(found)) == ("error", True, False)


def test_the_reconciler_is_told_each_pools_queues_in_their_own_case():
    settings = json.loads(fleet_variables(check_spec(spec()).fleet)["queue"]["settings"])
    assert settings["queues"] == {"cpu": ["Default", "cpu"], "gpu": ["gpu"]}


def test_polling_counts_in_cost_in_a_review_and_in_the_budget(project):
    project.write(spec())
    shown, prices = project.json("cost"), shipped("us-east-1")
    # A month of a 1 GB function alone is $43.80.
    assert 43.8 < shown["polling"]["monthly_min"] == shown["total"]["monthly_min"] < 60
    assert total_cost(snapshot(check_spec(spec()).fleet), prices).monthly_min == shown["total"]["monthly_min"]
    (found,) = check_spec(spec(budget=int(shown["total"]["monthly_max"]) - 10)).diagnostics
    assert "over its budget" in found.message


def test_doctor_tries_the_token_and_the_queues_and_a_destroy_deregisters_the_stack(monkeypatch):
    stacks, app, warnings = Stacks(TOKEN, time.time), Flask(__name__), []
    stacks.queues = {"Default": True}

    @app.route("/<path:_>", methods=["GET", "POST"])
    def answer(_):
        status, body, headers = stacks.answer(
            request.method, request.full_path, request.headers["Authorization"], None
        )
        return body, status, headers

    ssm = SimpleNamespace(get_parameter=lambda **_: {"Parameter": {"Value": TOKEN}})
    account = SimpleNamespace(id="123456789012", sandbox_url=None, client=lambda _: ssm)
    with serving(app) as url:
        fleet = check_spec(spec(block={"api_url": url})).fleet
        operations = Operations(account, fleet.spec)
        applied = json.loads(fleet_variables(fleet)["queue"]["settings"])
        monkeypatch.setattr("provisioner.ci.buildkite.operations.applied_settings", lambda *_: applied)

        def checks(token=TOKEN):
            return [(each.status, each.message) for each in operations.login_checks(token)]

        assert checks("bkua_other") == [("error", "Buildkite answered 401. Invalid token")]
        assert ([status for status, _ in checks()], stacks.stacks) == (["ok", "warning"], set())
        stacks.stacks.add(fleet_bucket(fleet.spec, account.id))
        assert checks()[1:] == [
            ("ok", "the fleet serves Default"),
            ("error", "the cluster has no queue gpu, so the pool gpu gets no jobs"),
            ("warning", "Default is paused, so its jobs get no workers"),
        ]
        for _ in range(2):
            operations.after_destroy(applied, SimpleNamespace(warn=warnings.append))
    assert (stacks.stacks, warnings) == (set(), [])
