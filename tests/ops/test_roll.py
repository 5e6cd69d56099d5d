import signal

import pytest

from provisioner.ops.roll import Roll
from tests.ci.jenkins.controller import Agent, Controller
from tests.reconciler.bare import BareFleet, inbox, report
from tests.support import serving, spec_of

pytestmark = pytest.mark.slow

POOLS = {"jenkins": {"os": "debian-12", "instance": "c5.large", "labels": "cuda"}}
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGD9r0cT0nZ0r1yq0m8o0Yq0m8o0Yq0m8o0Yq0m8o0Yq"


@pytest.fixture(scope="module")
def bare(shared_project):
    shared_project.env = {"FLEET_SANDBOX": "1"}
    shared_project.write(spec_of(POOLS))
    return BareFleet(shared_project)


def stale_pool(bare, name, jobs, ci=None, labels=None):
    bare.project.write(spec_of(POOLS, ci=ci))
    workers = bare.add_pool(name, len(jobs), labels=labels)
    for worker, job in zip(workers, jobs, strict=True):
        report(bare.clients.s3, bare.group(name), worker, job)
    bare.change_bundle(name)
    return workers


def wait_for(running, words):
    assert any(words in line for line in running.stderr), f"It never said {words!r}."


def test_plain_hosts_are_replaced_after_a_warning(bare):
    old = stale_pool(bare, "plain", [None, None])
    assert "2 workers may be running jobs" in bare.project.run("roll", "plain", input="n\n", expect=1).stderr
    assert sorted(bare.project.json("roll", "plain", "--yes")["ended"]) == old
    workers = bare.project.json("status")["pools"]["plain"]["workers"]
    assert [worker["stale"] for worker in workers] == [False, False]


def test_jenkins_finishes_its_build_across_an_interrupted_roll(bare):
    controller = Controller(queue=["cuda"] * 3)
    with serving(controller) as url:
        busy, idle = stale_pool(
            bare, "jenkins", [None, None], {"jenkins": {"ssh_public_key": KEY, "url": url}}
        )
        controller.agents = {busy: Agent(builds=1), idle: Agent()}
        assert "1 busy, 1 idle, 3 queued" in bare.project.run("status", env=controller.env).stdout
        assert "JENKINS_TOKEN" in bare.project.run("status").stderr

        with bare.project.start("roll", "jenkins", "--yes", env=controller.env) as running:
            wait_for(running, f"ended {idle}")
            wait_for(running, f"{busy} takes no more jobs")
            running.send_signal(signal.SIGINT)
            assert "Repeat the command" in running.stderr.read()
        with bare.project.start("roll", "jenkins", "--yes", env=controller.env) as running:
            wait_for(running, "1 stale worker left, 1 busy")
            assert busy in bare.group("jenkins").instances
            controller.agents[busy].builds = 0
            wait_for(running, f"ended {busy}")
            assert running.stdout.read() == "jenkins has no stale workers.\n"
        assert running.returncode == 0


def test_without_jenkins_to_ask_no_ready_worker_ends(bare):
    old = stale_pool(bare, "unseen", [None], {"jenkins": {"ssh_public_key": KEY}})
    assert "--force" in bare.project.run("roll", "unseen", "--yes", expect=1).stderr
    assert bare.group("unseen").instances == old


def test_a_github_worker_ends_only_on_its_own_word_and_a_bad_replacement_stops_the_roll(bare):
    ci = {"github": {"repos": "a/b", "token_parameter": "/token"}}
    idle, busy = stale_pool(bare, "github", ["idle", "busy"], ci, "self-hosted linux x64")
    s3, group = bare.clients.s3, bare.group("github")
    with bare.project.start("roll", "github", "--yes") as running:
        wait_for(running, f"{idle} takes no more jobs")
        assert inbox(s3, group, idle, "drain")
        assert bare.group("github").instances == [idle, busy]
        report(s3, group, idle, "done")
        wait_for(running, f"ended {idle}")
        (new,) = set(bare.group("github").instances) - {busy}
        report(s3, group, new, state="failed")
        wait_for(running, f"The new worker {new} failed")
        assert f"fleet logs {new}" in running.stderr.read()
    assert running.returncode == 1
    assert busy in bare.group("github").instances


def test_a_drained_worker_whose_report_becomes_unreadable_is_waited_for(bare):
    (worker,) = stale_pool(bare, "quiet", ["idle"], labels="self-hosted linux x64")
    roll = Roll(bare.account, bare.spec, "quiet", None, 1, False, print)
    assert not roll.step()
    report(bare.clients.s3, bare.group("quiet"), worker, "overwritten by its job")
    assert not roll.step()
    assert bare.group("quiet").instances == [worker]
