"""A worker runs one GitHub job, with a stand-in for the runner, and reports its state."""

import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import asdict

import pytest

from provisioner.contract import keys
from tests.workers.contract.driver import SECRET, Driver
from tests.workers.contract.shapes import check_job, checked_status, step_states

ONE_LISTENER = [f"fleet {hashlib.sha256(SECRET.encode()).hexdigest()}"]
NOT_AN_ORDER = "runner.json is not JSON with a url, a sha256 and a jitconfig."


def send_drain(worker: Driver) -> None:
    worker.send(keys.DRAIN, "")


def give_spot_notice(worker: Driver) -> None:
    worker.set_spot_notice(True)


drains = pytest.mark.parametrize("drain", [send_drain, give_spot_notice], ids=["drain", "spot notice"])


@pytest.fixture
def machine(system: str, request: pytest.FixtureRequest) -> Iterator[Driver]:
    driver = request.getfixturevalue(f"{system}_github_worker")
    yield driver
    driver.reset()


@pytest.fixture
def worker(machine: Driver) -> Driver:
    """A ready worker whose agent has yet to start."""
    machine.finish_boot()
    machine.reset()
    machine.clear_downloads()
    return machine


def start_listening(worker: Driver) -> None:
    worker.send_order()
    worker.start_agent()
    worker.reach("idle")


def start_job(worker: Driver, **order: int) -> None:
    worker.let("assigned", "renewed")
    worker.send_order(**order)
    worker.start_agent()
    worker.reach("busy")
    worker.wait_for(lambda: worker.has_happened("started"))


def name_current_runner(worker: Driver) -> None:
    release = {"url": worker.order.url, "sha256": worker.order.sha256}
    worker.put_object(worker.release_key, json.dumps(release).encode())


def state_after_a_poll(worker: Driver) -> str:
    """A draining agent asks AWS for nothing, so it shows that it has polled by correcting its record."""
    worker.overwrite_job_record("waiting", since=1)
    worker.wait_for(lambda: worker.recorded_state() not in ("waiting", None))
    return worker.recorded_state()


def test_runner_is_unpacked_during_the_boot_and_no_order_is_taken_before_it_ends(machine: Driver) -> None:
    # As the first release wrote it, with no format.
    machine.send(keys.ORDER, json.dumps(asdict(machine.order)))
    name_current_runner(machine)
    machine.boot_into_setup()
    machine.wait_for(machine.unpacked_runner_record.exists)
    status = checked_status(machine)
    assert (status.state, status.step, status.error) == ("booting", "setup", None)
    assert step_states(status)["setup"] == "running"
    assert (machine.job(), machine.listeners()) == (None, [])

    # The reconciler may replace an order until the worker is ready.
    machine.send_order(jitconfig="newer")
    machine.clear_downloads()
    machine.finish_boot()
    machine.reach("idle")
    assert (machine.downloads(), machine.listeners()) == (
        [],
        [f"fleet {hashlib.sha256(b'newer').hexdigest()}"],
    )
    status = checked_status(machine)
    assert (status.state, status.step, status.error) == ("ready", None, None)
    assert set(step_states(status).values()) == {"done", "skipped"}


def test_order_with_unknown_keys_runs_from_waiting_to_done_through_an_s3_outage(worker: Driver) -> None:
    worker.start_agent()
    worker.reach("waiting")
    check_job(worker)
    worker.wait_for(lambda: f"The bucket has no {worker.release_key}" in worker.report(keys.LOG))
    unknown = {"timeout": 7200, "labels": ["gpu"], "hooks": {"started": None}}
    worker.send(keys.ORDER, json.dumps(json.loads(worker.order.as_json()) | unknown))
    worker.reach("idle")
    assert worker.holders_of_the_secret() == [worker.credentials_file]
    worker.let("assigned", "renewed")
    worker.reach("busy")

    failures = worker.times_logged("publish.job: ")
    with worker.s3_outage():
        worker.let("finished", "acknowledged")
        worker.wait_for(lambda: worker.times_logged("publish.job: ") > failures)
        assert (worker.recorded_state(), worker.job().state) == ("done", "busy")
    worker.reach("done")
    check_job(worker)
    assert (worker.has_happened("reported"), worker.listeners()) == (True, ONE_LISTENER)
    assert worker.job_outcome() == ("succeeded", ["build ended", "always ended"])
    assert worker.holders_of_the_secret() == []


@drains
def test_waiting_worker_that_is_drained_starts_no_runner(worker: Driver, drain) -> None:
    drain(worker)
    worker.send_order()
    worker.start_agent()
    assert worker.reach("done").error is None
    assert (worker.downloads(), worker.listeners()) == ([], [])


@drains
def test_idle_worker_that_is_drained_stops_its_runner(worker: Driver, drain) -> None:
    start_listening(worker)
    drain(worker)
    worker.skip(15)
    worker.reach("done")
    check_job(worker)
    assert (worker.runner_is_alive(), worker.holders_of_the_secret()) == (False, [])


@drains
def test_busy_worker_that_is_drained_finishes_its_job(worker: Driver, drain) -> None:
    start_listening(worker)
    # The listener has accepted the job, and there is no Runner.Worker yet.
    worker.let("assigned")
    worker.wait_for(lambda: worker.has_happened("accepted"))
    drain(worker)
    # A busy agent asks for no drain, so this is one that it read just before the listener spoke.
    worker.state_file("drain").touch()
    assert state_after_a_poll(worker) == "busy"

    worker.let("renewed")
    worker.wait_for(lambda: worker.has_happened("started"))
    assert state_after_a_poll(worker) == "busy"

    # Runner.Worker has exited, and the listener has yet to tell GitHub the result.
    worker.let("finished")
    worker.wait_for(lambda: worker.has_happened("reporting"))
    assert state_after_a_poll(worker) == "busy"

    worker.let("acknowledged")
    done = worker.reach("done")
    assert (done.error, done.interrupted) == (None, drain is give_spot_notice)
    assert (worker.job_outcome()[0], worker.listeners()) == ("succeeded", ONE_LISTENER)
    assert worker.has_happened("reported")


@pytest.mark.parametrize("fault", ["cut off", "a second line in the secret"])
def test_bad_order_is_named_and_not_quoted(worker: Driver, fault: str) -> None:
    if fault == "cut off":
        worker.send(keys.ORDER, worker.order.as_json()[:-2])
    else:
        worker.send_order(jitconfig=f"{SECRET}\nLD_PRELOAD=x")
    worker.start_agent()
    worker.wait_for(lambda: worker.recorded_state() in ("idle", "done"))
    assert worker.reach("done").error == NOT_AN_ORDER
    check_job(worker, "error")
    assert (worker.downloads(), worker.listeners(), worker.holders_of_the_secret()) == ([], [], [])


def test_runner_with_another_checksum_is_never_started(worker: Driver) -> None:
    worker.send_order(sha256="0" * 64)
    worker.start_agent()
    assert worker.reach("done").error == worker.checksum_error
    assert (worker.listeners(), worker.holders_of_the_secret()) == ([], [])


@pytest.mark.parametrize("copy", ["right", "damaged"])
def test_runner_comes_from_the_bucket_if_its_copy_is_the_right_one(worker: Driver, copy: str) -> None:
    archive = worker.runner_archive()
    worker.put_object(
        keys.runner_archive(worker.order.sha256), archive if copy == "right" else archive + b"\0"
    )
    start_listening(worker)
    assert len(worker.downloads()) == (0 if copy == "right" else 1)


def test_idle_worker_seldom_asks_s3_and_a_busy_one_only_looks_for_a_hold_and_reports_again(
    worker: Driver,
) -> None:
    start_listening(worker)
    before, started = len(worker.requests_to_s3()), time.monotonic()
    for _ in range(3):
        worker.wait_for_rounds()
    asked = worker.requests_to_s3()[before:]
    # The agent's clock runs three times as fast.
    assert asked.count(keys.DRAIN) <= 1 + (time.monotonic() - started) * 3 / 15
    assert keys.ORDER not in asked

    worker.let("assigned", "renewed")
    busy = worker.reach("busy")
    worker.delete(keys.WORKERS, keys.JOB)
    before, started = len(worker.requests_to_s3()), time.monotonic()
    worker.skip(300)
    worker.wait_for_rounds()
    assert {*worker.requests_to_s3()[before:]} <= {keys.EXPIRES}
    worker.skip(300)
    assert worker.reach("busy") == busy
    asked = worker.requests_to_s3()[before:]
    assert [name for name in asked if name != keys.EXPIRES] == [keys.HEALTH, keys.JOB]
    assert asked.count(keys.EXPIRES) <= 3 + (time.monotonic() - started) * 3 / 30


def test_worker_that_was_stopped_while_waiting_reports_anew_and_takes_an_order(worker: Driver) -> None:
    worker.start_agent()
    worker.reach("waiting")
    worker.stop_agent()
    worker.overwrite_job_record("waiting", since=1)
    for name in (keys.STATUS, keys.JOB):
        worker.delete(keys.WORKERS, name)
    woken, probes = time.time(), worker.report(keys.LOG).count("only the probe runs")
    with worker.s3_outage():
        worker.restart()
        worker.finish_boot()
    assert worker.reach("waiting").since >= int(woken)
    assert worker.status().updated >= time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(woken))
    assert worker.report(keys.LOG).count("only the probe runs") > probes
    worker.send_order()
    worker.reach("idle")


def test_wedged_runner_on_a_full_disk_is_stopped_and_reported(worker: Driver) -> None:
    start_job(worker)
    with worker.full_disk():
        # Runner.Worker ends, and the listener never does.
        worker.let("finished")
        worker.wait_for(lambda: worker.has_happened("reporting"))
        worker.wait_for_rounds()
        worker.skip(120)
        worker.wait_for_rounds()
        assert worker.job().state == "busy"
        worker.skip(180)
        assert worker.reach("done").error is None
        assert "for 5 minutes with no Runner.Worker" in worker.report(keys.LOG)
        assert not worker.runner_is_alive()
    assert worker.recorded_state() == "busy"


def test_job_past_its_timeout_fails_and_its_own_log_says_why(worker: Driver) -> None:
    reason = "fleet ended this job after 120 minutes, the job_timeout of its pool."
    with worker.pools_own_hook():
        start_job(worker, job_seconds=7200)
        worker.overwrite_job_record("busy", since=int(time.time()) - 7000)
        worker.wait_for_rounds()
        assert not worker.has_happened("reporting")
        worker.overwrite_job_record("busy", since=int(time.time()) - 7201)
        assert worker.job_outcome() == ("failed", [f"::error::{reason}", "the hook of the pool ran"])
    worker.let("acknowledged")
    worker.reach("done")
    check_job(worker)
    assert (worker.has_happened("reported"), reason in worker.report(keys.LOG)) == (True, True)


def test_job_is_ended_before_aws_takes_the_machine_even_if_its_runner_goes_on(worker: Driver) -> None:
    worker.let("stuck")
    start_job(worker)
    since = worker.job().since
    worker.set_spot_notice(True, seconds=43)
    ends = time.time() + 2
    worker.wait_for(lambda: worker.job().interrupted)
    assert (worker.job().state, worker.job().since) == ("busy", since)
    log = worker.ci_folder / "job-log"
    worker.wait_for(lambda: "::error::AWS took this spot machine back" in log.read_text())
    assert (time.time() >= ends - 1, "runs the job again once" in log.read_text()) == (True, True)

    worker.let("acknowledged")
    worker.skip(30)
    assert worker.reach("done").interrupted
    check_job(worker, "interrupted")
    assert (worker.ci_folder / "result").read_text() == "failed\n"


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        ("deleted", "ended before it listened: An error occurred: The registration has been deleted."),
        ("deprecated", "stopped listening: An error occurred: Runner version v2.300.0 is deprecated"),
    ],
)
def test_runner_that_github_refuses_gives_the_reason(worker: Driver, refusal: str, reason: str) -> None:
    worker.let(refusal)
    worker.send_order()
    worker.start_agent()
    assert worker.reach("done").error.startswith(f"The runner {reason}")
    assert (worker.listeners(), worker.holders_of_the_secret()) == (ONE_LISTENER, [])


@pytest.mark.parametrize("state", ["idle", "busy"])
def test_restart_starts_no_second_runner(worker: Driver, state: str) -> None:
    start_listening(worker)
    if state == "busy":
        worker.let("assigned", "renewed")
        worker.reach("busy")
    worker.clear_downloads()
    worker.restart()
    worker.finish_boot()
    assert worker.reach("done").error is None
    assert (worker.downloads(), worker.listeners()) == ([], ONE_LISTENER)
    assert (worker.runner_is_alive(), worker.holders_of_the_secret()) == (False, [])


@pytest.mark.parametrize(("state", "patience"), [("waiting", 1800), ("idle", 7200)])
def test_worker_without_a_job_leaves_once_the_heartbeat_has_long_stayed_the_same(
    worker: Driver, state: str, patience: int
) -> None:
    def skip_to_a_poll(seconds: int) -> None:
        before = worker.requests_to_s3().count("heartbeat")
        worker.skip(seconds)
        worker.wait_for(lambda: worker.requests_to_s3().count("heartbeat") > before)

    worker.put_object(keys.HEARTBEAT, b"1")
    if state == "idle":
        worker.send_order()
    worker.start_agent()
    worker.reach(state)
    worker.put_object(keys.HEARTBEAT, b"2")
    skip_to_a_poll(patience)
    worker.wait_for_rounds()
    skip_to_a_poll(patience - 300)
    worker.wait_for_rounds()
    assert worker.job().state == state
    worker.skip(300)
    assert worker.reach("done").error is None
    assert not worker.runner_is_alive()


def test_worker_that_nobody_terminates_powers_off_five_minutes_after_it_is_done(worker: Driver) -> None:
    worker.send(keys.DRAIN, "any text")
    worker.start_agent()
    worker.overwrite_job_record("done", worker.reach("done").since - 300)
    worker.wait_until_off()
