import json
from datetime import datetime, timedelta

import pytest

from provisioner.contract import keys, tags
from provisioner.contract.messages import Health, StopOrder
from provisioner.errors import FleetError
from provisioner.ops.hold import hold_worker
from provisioner.ops.hosts import Hosts
from provisioner.ops.operator import Operator
from provisioner.spec.load import load
from provisioner.workers import inventory
from provisioner.workers.control import terminate_worker
from tests.ci.jenkins.controller import Agent, Controller
from tests.ops.test_roll import KEY, wait_for
from tests.reconciler.bare import BareFleet, inbox, report
from tests.support import assert_fits_80_columns, serving, spec_of

pytestmark = pytest.mark.slow

POOLS = {"jenkins": {"os": "debian-12", "instance": "c5.large"}}
GITHUB = {"github": {"repos": "a/b", "token_parameter": "/token"}}


@pytest.fixture(scope="module")
def bare(shared_project):
    shared_project.env = {"FLEET_SANDBOX": "1"}
    shared_project.write(spec_of(POOLS))
    return BareFleet(shared_project)


def ready_worker(bare, pool, ci=None, job=None, health=True, fault=None):
    bare.project.write(spec_of(POOLS, ci=ci))
    (worker,) = bare.add_pool(pool, 1, labels="self-hosted" if job else None)
    report(bare.clients.s3, bare.group(pool), worker, job, has_fault=bool(fault))
    if health:
        place = bare.group(pool).place(keys.WORKERS, worker, keys.HEALTH)
        bare.clients.s3.put_object(**place, Body=json.dumps({"fault": fault}))
    return worker


def instance(bare, id):
    return inventory.instances(bare.clients.ec2, bare.spec.name).get(id)


def test_a_busy_github_worker_becomes_a_host_and_its_pool_gets_another(bare):
    pool, fault, run = "linux-gpu-with-a-rather-long-name", "The disk of / is full.", bare.project.run
    worker = ready_worker(bare, pool, GITHUB, "busy", fault=fault)
    assert f"! {fault}" in run("status", "--check", expect=3).stdout
    assert "until it ends" in run("hold", worker, input="n\n", expect=1).stderr
    assert tags.EXPIRES not in instance(bare, worker).tags

    runner = f"fleet-0a1b2c3d-{worker}-4e5f60"
    assert bare.project.json("logs", f"'{runner}'")["worker"] == worker
    host = bare.project.json("hold", runner, "--name", "crash", "--ttl", "2h", "--yes")
    assert (host["id"], host["held"], host["fault"]) == (worker, True, fault)
    group = bare.group(pool)
    assert (len(group.instances), worker in group.instances) == (1, False)
    deadline = int(inbox(bare.clients.s3, group, worker, keys.EXPIRES))
    assert (
        deadline
        == datetime.fromisoformat(host["expires"]).timestamp()
        == instance(bare, worker).expires.timestamp()
    )
    assert inbox(bare.clients.s3, group, worker, keys.DRAIN)
    shutdown = "instanceInitiatedShutdownBehavior"
    attribute = bare.clients.ec2.describe_instance_attribute(InstanceId=worker, Attribute=shutdown)
    assert attribute["InstanceInitiatedShutdownBehavior"]["Value"] == "terminate"

    assert f"{worker}  held as crash" in run("status").stdout
    assert f"! crash: {fault}" in run("hosts").stdout
    assert_fits_80_columns(bare.project, "hosts")
    assert "`fleet extend`" in run("hold", worker, "--yes", expect=1).stderr
    run("extend", "crash", "--ttl", "8h")
    assert int(inbox(bare.clients.s3, group, worker, keys.EXPIRES)) > deadline
    run("down", "crash", "--yes")
    assert "has no worker" in run("hold", worker, "--yes", expect=1).stderr


@pytest.mark.parametrize("erased", [[], ["/var/lib/docker"]])
def test_a_held_worker_stops_and_never_erases_its_instance_store_unasked(bare, erased):
    worker = ready_worker(bare, f"stops-{len(erased)}")
    place = bare.group(f"stops-{len(erased)}").place(keys.WORKERS, worker, keys.HEALTH)
    bare.clients.s3.put_object(**place, Body=Health(erased_by_stop=erased).as_json())
    host = bare.project.json("hold", worker, "--yes")
    assert (host["can_stop"], host["idle_seconds"]) == (True, 3600)
    stop = bare.project.run("stop", worker, expect=len(erased))
    assert ("That erases /var/lib/docker." in stop.stderr) == bool(erased)


@pytest.mark.parametrize("failed", [[], ["/home/fleet"]])
def test_stop_waits_until_a_held_worker_has_left_its_instance_store(bare, failed):
    s3, worker = bare.clients.s3, ready_worker(bare, pool := f"saves-{len(failed)}")
    place = bare.group(pool).place(keys.WORKERS, worker, keys.HEALTH)
    s3.put_object(**place, Body=Health(erased_by_stop=[], must_save=True).as_json())
    bare.project.run("hold", worker, "--yes")

    def is_stopped():
        return {each["id"]: each["state"] for each in bare.project.json("status")["hosts"]}[
            worker
        ] == "stopped"

    with bare.project.start("stop", worker) as stopping:
        stopping.stdin.close()
        wait_for(stopping, "off the instance store")
        order = StopOrder.parse(inbox(s3, bare.group(pool), worker, keys.STOP))
        assert (order.save > 0, order.idle_seconds, is_stopped()) == (True, 3600, False)
        s3.put_object(**place, Body=Health(erased_by_stop=failed).as_json())
        assert ("could not move /home/fleet" in stopping.stderr.read()) == bool(failed)
        assert stopping.wait() == len(failed)
    assert is_stopped() != bool(failed)


def test_a_jenkins_worker_leaves_its_group_only_after_its_job(bare):
    controller = Controller()
    with serving(controller) as url:
        worker = ready_worker(bare, "jenkins", {"jenkins": {"ssh_public_key": KEY, "url": url}})
        controller.agents = {worker: Agent(builds=1)}
        with bare.project.start("hold", worker, "--yes", env=controller.env) as holding:
            wait_for(holding, "Waiting for the job")
            holding.terminate()
        assert (controller.agents[worker].held, bare.group("jenkins").instances) == ("fleet hold", [worker])

        bare.change_bundle("jenkins")
        controller.agents[worker].builds = 0
        assert bare.project.json("roll", "jenkins", "--yes", env=controller.env)["ended"] == []
        sooner = bare.project.run("hold", worker, "--ttl", "1m", env=controller.env, expect=1)
        assert "End it sooner" in sooner.stderr
        bare.project.run("hold", worker, "--yes", env=controller.env)
    assert worker not in bare.group("jenkins").instances
    assert instance(bare, worker).tags[tags.HOST] == f"jenkins-{worker[-4:]}"


def test_a_released_agent_and_a_jenkins_that_cannot_be_asked_are_refused(bare):
    old = ready_worker(bare, "old", health=False)
    assert "older release" in bare.project.run("hold", old, "--yes", expect=1).stderr
    unseen = ready_worker(bare, "unseen", {"jenkins": {"ssh_public_key": KEY}})
    assert "--force" in bare.project.run("hold", unseen, "--yes", expect=1).stderr
    assert [instance(bare, id).expires for id in (old, unseen)] == [None, None]
    assert "a job that it runs fails" in bare.project.run("hold", unseen, "--yes", "--force").stderr


def test_a_worker_that_a_pass_ends_meanwhile_is_not_called_held(bare):
    worker = ready_worker(bare, "late", GITHUB, "done")

    class Slow(Operator):
        def confirm(self, question):
            terminate_worker(bare.clients, worker)

    hosts = Hosts(bare.project.file, load(bare.project.file).spec, bare.account, Slow())
    with pytest.raises(FleetError, match="terminated before it could be held"):
        hold_worker(hosts, worker, None, timedelta(hours=1))


def test_an_idle_worker_is_told_only_once_github_can_give_it_no_job(bare, monkeypatch):
    worker, told = ready_worker(bare, "idle", GITHUB, "idle"), []
    group = bare.group("idle")

    def refuse_since_it_has_a_job(*_):
        told.append(inbox(bare.clients.s3, group, worker, keys.EXPIRES))
        if len(told) == 2:
            report(bare.clients.s3, group, worker, "busy")
        return False

    monkeypatch.setattr("provisioner.ops.hold.withdraw_runner", refuse_since_it_has_a_job)
    monkeypatch.setattr("time.sleep", lambda _: None)
    hosts = Hosts(bare.project.file, load(bare.project.file).spec, bare.account, Operator(agreed=True))
    hold_worker(hosts, worker, None, timedelta(hours=1))
    assert told == [None, None]
    assert inbox(bare.clients.s3, group, worker, keys.EXPIRES)
