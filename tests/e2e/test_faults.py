"""One fleet's first apply, cut short again and again. The tests run in this order.

Each cut comes when AWS has carried out a call and Terraform has not yet heard so.
"""

import itertools
import os
import re
import shlex
import signal
from contextlib import contextmanager

import pytest

from provisioner import names
from provisioner.sandbox import tools
from provisioner.spec.load import load
from provisioner.workspace import local_folder
from tests.e2e.fault_proxy import FaultProxy
from tests.e2e.one_provider import one_provider
from tests.support import Project, serving, spec_of

pytestmark = pytest.mark.slow

POOLS = {"cpu": {"os": "debian-12", "instance": "c7i.large", "size": 1}}


@pytest.fixture(scope="module")
def fleet(shared_project):
    project = shared_project
    project.write(spec_of(POOLS))
    engine, project.engine_pid = project.folder / "engine", project.folder / "engine.pid"
    quoted = [shlex.quote(str(path)) for path in (project.engine_pid, tools.terraform_program())]
    engine.write_text('#!/bin/sh\necho $$ > {}\nexec {} "$@"\n'.format(*quoted))
    engine.chmod(0o755)
    project.env = project.sandbox_variables("--terraform") | {
        "FLEET_TERRAFORM": str(engine),
        "no_proxy": "127.0.0.1",
    }
    project.proxy = FaultProxy(project.env["AWS_ENDPOINT_URL"])
    with serving(project.proxy) as project.env["AWS_ENDPOINT_URL"]:
        yield project


@pytest.fixture
def relayed(fleet):
    """The provider runs as under --sandbox. In a test without this, Terraform starts it."""
    workdir = local_folder(fleet.file, "aws", names.fleet_resource(load(fleet.file).spec))
    with one_provider(fleet, workdir):
        yield


@contextmanager
def apply_until(fleet, action):
    with fleet.proxy.holding(action) as reached:
        running = fleet.start("apply", "--yes", start_new_session=True)
        while not reached.wait(0.2):
            assert running.poll() is None, "".join(running.communicate())
        yield running


def ending(running):
    with running:
        said = running.stderr.read()
    assert "Traceback" not in said
    return running.returncode, said


def is_locked(fleet):
    return any(key.endswith(".tflock") for key in fleet.objects(fleet.bucket(state=True)))


def unlock_as_told(fleet):
    said = fleet.run("apply", "--yes", expect=1).stderr
    assert re.search(r"locked by \S+@\S+, for apply since", said)
    fleet.run(*re.search(r"`fleet (unlock [\w-]+)`", said)[1].split(), "--yes")


def assert_two_signals_let_terraform_save_and_unlock(fleet, stop, action):
    with apply_until(fleet, action) as running:
        # To the whole group, as a terminal sends it.
        os.killpg(running.pid, stop)
        assert any("Letting Terraform finish" in line for line in running.stderr)
        os.killpg(running.pid, stop)
    code, said = ending(running)
    assert (code, is_locked(fleet)) == (1, False)
    assert "Interrupted during apply" in said


def test_ctrl_c_twice_lets_terraform_save_and_unlock(fleet):
    assert_two_signals_let_terraform_save_and_unlock(fleet, signal.SIGINT, "CreateVpc")


def test_sigterm_twice_does_too_with_the_sandboxs_provider(fleet, relayed):
    assert_two_signals_let_terraform_save_and_unlock(fleet, signal.SIGTERM, "CreateSubnet")


def test_credentials_that_expire_in_an_apply(fleet, relayed):
    with apply_until(fleet, "CreateLaunchTemplate") as running:
        fleet.proxy.refuse = lambda _: (400, "ExpiredToken")
    code, said = ending(running)
    assert code == 1
    assert "credentials expired while Terraform ran" in said
    assert "Sign in again" in fleet.run("status", expect=1).stderr
    fleet.proxy.refuse = lambda _: None
    unlock_as_told(fleet)


def test_a_second_apply_is_refused_and_a_killed_one_leaves_a_named_lock(fleet, relayed, tmp_path):
    elsewhere = Project(tmp_path)
    elsewhere.env = fleet.env | {"FLEET_TERRAFORM": str(tools.terraform_program())}
    elsewhere.write(spec_of(POOLS))
    with apply_until(fleet, "CreateAutoScalingGroup") as running:
        engine = int(fleet.engine_pid.read_text())
        assert "The state is locked by" in elsewhere.run("apply", "--yes", expect=1).stderr
        assert "Another fleet command" in fleet.run("apply", "--yes", expect=1).stderr
        os.kill(running.pid, signal.SIGKILL)
        os.killpg(engine, signal.SIGKILL)
    assert ending(running)[0] == -signal.SIGKILL
    unlock_as_told(fleet)
    assert "outside the state: " in (said := fleet.run("destroy", "--yes", expect=1).stderr)
    assert 'module.pool["cpu"].aws_autoscaling_group.this' in said


def test_lasting_server_errors_are_a_sentence(fleet):
    fleet.proxy.refuse = lambda _: (503, "ServiceUnavailable")
    said = fleet.run("plan", expect=1, env={"AWS_MAX_ATTEMPTS": "1"}).stderr
    assert "AWS kept answering GetCallerIdentity with ServiceUnavailable" in said


def test_the_next_apply_adopts_what_was_left_and_converges_through_throttling(fleet, relayed):
    calls, faults = itertools.count(), itertools.cycle([(400, "Throttling"), (500, "InternalError")])
    fleet.proxy.refused.clear()
    fleet.proxy.refuse = lambda _: next(calls) % 30 == 0 and next(faults)
    applied = fleet.run("apply", "--yes")
    assert len(fleet.proxy.refused) > 3
    assert re.search(
        r'left outside the state: .*module.pool\["cpu"].aws_autoscaling_group.this', applied.stdout
    )
    assert "drift" not in applied.stdout.lower()
    fleet.proxy.refuse = lambda _: None
    assert "No changes" in fleet.run("plan").stdout, applied.stdout + applied.stderr
    ec2 = fleet.client("ec2")
    assert len(fleet.groups()["cpu"]["Instances"]) == 1
    assert len([vpc for vpc in ec2.describe_vpcs()["Vpcs"] if not vpc["IsDefault"]]) == 1
    assert len(ec2.describe_launch_templates()["LaunchTemplates"]) == 1


def test_a_replacement_that_the_state_never_heard_of_is_adopted(fleet, relayed):
    ec2, state = fleet.client("ec2"), fleet.bucket(state=True)
    (key,) = fleet.objects(state)
    fleet.client("s3").put_object(Bucket=state, Key=f"{key}.unfinished", Body=b"{}")
    ours = [{"Name": "tag:fleet:name", "Values": ["test"]}]
    (old,) = ec2.describe_vpc_endpoints(Filters=ours)["VpcEndpoints"]
    ec2.delete_vpc_endpoints(VpcEndpointIds=[old["VpcEndpointId"]])
    new = ec2.create_vpc_endpoint(
        **{name: old[name] for name in ("VpcId", "ServiceName", "RouteTableIds")},
        TagSpecifications=[{"ResourceType": "vpc-endpoint", "Tags": old["Tags"]}],
    )["VpcEndpoint"]["VpcEndpointId"]
    before = fleet.objects(state)
    assert "outside the state: module.network.aws_vpc_endpoint.s3[0]" in fleet.run("destroy", expect=1).stderr
    refused = fleet.run("apply", input="n\n", expect=1)
    assert "Adopts what was left" in refused.stdout
    assert "nothing was changed" in refused.stderr
    assert fleet.objects(state) == before

    assert "outside the state: module.network.aws_vpc_endpoint.s3[0]\n" in fleet.run("apply", "--yes").stdout
    assert new.encode() in fleet.objects(state)[key]
