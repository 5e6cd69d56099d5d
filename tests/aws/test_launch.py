"""EC2's refusals, injected at the HTTP layer so that the client's own retries run."""

import base64
import os
import re
import signal
from dataclasses import replace
from urllib.parse import parse_qs

import flask
import pytest
from botocore.exceptions import ClientError
from botocore.stub import Stubber

from provisioner.aws import errors
from provisioner.aws.account import Account
from provisioner.errors import FleetError
from provisioner.hosts.lifecycle import now
from provisioner.ops.doctor.quotas import quota_checks
from provisioner.workers.inventory import Group
from provisioner.workers.launch import Launcher, LaunchRequest
from tests.support import check_spec, serving, spec_of

GROUP = Group("pool", 0, 1, 0, True, {"fleet:bundle": "abc"}, [], [], ["subnet-a", "subnet-b"])
ORDER = LaunchRequest("host", now(), {}, ["g6.xlarge", "p5.4xlarge"])
TEMPLATE = f"""<r><launchTemplateVersionSet><item><versionNumber>1</versionNumber><launchTemplateData>
<userData>{base64.b64encode(b"fleet-purpose:worker:0").decode()}</userData>
<tagSpecificationSet><item/></tagSpecificationSet></launchTemplateData></item></launchTemplateVersionSet></r>"""
STARTED = """<r><instancesSet><item><instanceId>i-1</instanceId><spotInstanceRequestId>sir-1</spotInstanceRequestId>
<imageId>ami-1</imageId><instanceType>{}</instanceType>
<instanceState><name>pending</name></instanceState><placement><availabilityZone>a</availabilityZone></placement>
<launchTime>2026-01-01T00:00:00Z</launchTime></item></instancesSet></r>"""
REFUSAL = "<Response><Errors><Error><Code>{}</Code></Error></Errors></Response>"


@pytest.fixture
def ec2(monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _: None)
    app = flask.Flask(__name__)
    app.launches, app.ended, app.denials, app.cancelled = [], [], 0, []

    @app.post("/")
    def answer():
        asked = {key: values[0] for key, values in parse_qs(flask.request.get_data(as_text=True)).items()}
        if asked["Action"] == "RunInstances":
            app.launches.append(asked)
            if refusal := app.refuse(asked):
                return REFUSAL.format(refusal[0]), refusal[1]
            return STARTED.format(asked["InstanceType"])
        if asked["Action"] == "DescribeInstances":
            return STARTED.replace("<r>", "<r><reservationSet><item>").replace(
                "</r>", "</item></reservationSet></r>"
            )
        if asked["Action"] == "CancelSpotInstanceRequests":
            assert not app.ended, "A persistent request would have launched another."
            app.cancelled.append(asked["SpotInstanceRequestId.1"])
        if asked["Action"] == "TerminateInstances":
            if app.denials:
                app.denials -= 1
                return REFUSAL.format("InvalidInstanceID.NotFound"), 400
            app.ended.append(asked["InstanceId.1"])
        return TEMPLATE

    with serving(app) as url:
        app.launcher = Launcher(Account("us-east-1", url), print)
        yield app


def test_no_capacity_falls_back_on_each_zone_and_then_each_type(ec2):
    wanted = ("p5.4xlarge", "subnet-b")
    ec2.refuse = lambda asked: (
        (asked["InstanceType"], asked["SubnetId"]) != wanted and ("InsufficientInstanceCapacity", 500)
    )
    assert ec2.launcher.launch(GROUP, ORDER).type == "p5.4xlarge"
    assert len({(asked["InstanceType"], asked["SubnetId"]) for asked in ec2.launches}) == 4
    assert ec2.launches[-1]["InstanceInitiatedShutdownBehavior"] == "terminate"


@pytest.mark.parametrize(
    ("code", "words"), [("VcpuLimitExceeded", "L-DB2E81BA"), ("Unsupported", "No zone has capacity")]
)
def test_a_refusal_everywhere_is_explained(ec2, code, words):
    ec2.refuse = lambda _: (code, 400)
    with pytest.raises(FleetError) as refused:
        ec2.launcher.launch(GROUP, ORDER)
    assert words in refused.value.message + refused.value.hint


def test_throttling_is_retried_with_one_token_and_then_explained(ec2):
    ec2.refuse = lambda _: len(ec2.launches) < 3 and ("RequestLimitExceeded", 503)
    ec2.launcher.launch(GROUP, ORDER)
    assert len({asked["ClientToken"] for asked in ec2.launches}) == 1
    ec2.refuse = lambda _: ("RequestLimitExceeded", 503)
    with pytest.raises(ClientError) as refused:
        ec2.launcher.launch(GROUP, ORDER)
    assert errors.explain(refused.value).hint == errors.WAIT


@pytest.mark.parametrize("denials", [0, 3], ids=["known at once", "not known yet"])
def test_ctrl_c_while_ec2_answers_leaks_no_instance(ec2, denials):
    ec2.denials = denials
    ec2.refuse = lambda _: os.kill(os.getpid(), signal.SIGINT)
    with pytest.raises(KeyboardInterrupt), ec2.launcher:
        ec2.launcher.launch(GROUP, ORDER)
    assert ec2.ended == ["i-1"]


def test_quotas_are_held_against_the_pools_maximum():
    gpu = {"os": "ubuntu-24.04", "instance": ["g5.xlarge", "g6.2xlarge"], "size": {"max": 3}}
    pools = {"a": gpu, "b": gpu, "c": gpu | {"instance": "c7i.large", "spot": True}}
    client = Account("us-east-1", "http://127.0.0.1:1").client("service-quotas")
    with Stubber(client) as stub:
        stub.add_client_error("get_service_quota", "NoSuchResourceException")
        stub.add_response("get_aws_default_service_quota", {"Quota": {"Value": 0.0}})
        stub.add_response(
            "get_service_quota", {"Quota": {"Value": 6.0}}, {"ServiceCode": "ec2", "QuotaCode": "L-34B43A08"}
        )
        gpus, cpus = quota_checks(client, check_spec(spec_of(pools)).fleet)
    assert (gpus.status, cpus.status) == ("error", "ok")
    assert ("48 needed" in gpus.message, gpus.hint.endswith("L-DB2E81BA --desired-value 96")) == (True, True)


def test_a_builder_gets_its_bundle_whichever_the_template_names(ec2, monkeypatch):
    """After an apply that was cut short, the template and the group's tag can name different bundles."""
    stub = f"fleet-purpose:worker:0 bundles/{'a' * 64}.tar {'a' * 64}".encode()
    monkeypatch.setitem(
        globals(), "TEMPLATE", re.sub("(?<=<userData>)[^<]*", base64.b64encode(stub).decode(), TEMPLATE)
    )
    ec2.refuse = lambda _: None
    ec2.launcher.launch(GROUP, replace(ORDER, purpose="builder", bundle="b" * 64))
    assert (
        base64.b64decode(ec2.launches[0]["UserData"]).decode().endswith(f"bundles/{'b' * 64}.tar {'b' * 64}")
    )


@pytest.mark.parametrize(
    ("purpose", "kind", "cancelled"), [("host", "one-time", []), ("builder", "persistent", ["sir-1"])]
)
def test_a_spot_builder_can_stop_and_its_request_does_not_outlive_it(ec2, purpose, kind, cancelled):
    ec2.refuse = lambda _: None
    with ec2.launcher:
        ec2.launcher.launch(GROUP, replace(ORDER, purpose=purpose, spot=True))
    asked = {key.rpartition(".")[2]: value for key, value in ec2.launches[0].items()}
    assert (asked["MarketType"], asked["SpotInstanceType"], "ValidUntil" in asked) == (
        "spot",
        kind,
        bool(cancelled),
    )
    assert (ec2.cancelled, ec2.ended) == (cancelled, ["i-1"])


def test_the_request_of_a_builder_that_another_command_started_is_cancelled_too(ec2):
    ec2.launcher.terminate("i-1")
    assert (ec2.cancelled, ec2.ended) == (["sir-1"], ["i-1"])


def test_a_spot_quota_is_named_by_its_own_code(ec2):
    ec2.refuse = lambda _: ("MaxSpotInstanceCountExceeded", 400)
    with pytest.raises(FleetError) as raised:
        ec2.launcher.launch(GROUP, replace(ORDER, spot=True))
    assert "L-3819A6DF" in raised.value.hint
