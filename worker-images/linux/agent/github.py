"""Runs GitHub's runner for one job, and reports its state: waiting, idle, busy, done.

The state is on the disk, so a restart never starts a second runner.
"""

from __future__ import annotations

import json
import re
import time
from pathlib import Path
from typing import NamedTuple

import health
import heartbeat
import hold
import job_ending
import reports
import runner_files
from machine import (
    JOB_USER,
    READY,
    Process,
    Timer,
    all_processes,
    has_flag,
    log,
    log_to_bucket,
    publish_change,
    read_inbox,
    read_state,
    run,
    save_state,
    set_flag,
    spot_deadline,
    write_state,
)

POWER_OFF_DELAY_SECONDS = 300
# How long a silent reconciler is waited for. A runner that listens can still get a job, and a boot can still end.
ORDER_PATIENCE_SECONDS = 1800
PATIENCE_SECONDS = 7200
IDLE_DRAIN_POLL_SECONDS = 15
# How long a listener may hold a job without a Runner.Worker, before or after it.
WEDGED_SECONDS = 300
# A job is ended this long before AWS takes the machine, and its runner is stopped if that takes too long.
SPOT_MARGIN_SECONDS = 40
ENDING_SECONDS = 30
SPOT_REASON = (
    "AWS took this spot machine back, so the job was ended. "
    "fleet runs the job again once, when the rest of its run has ended."
)
# files/fleet-runner.service names the two files.
UNIT = "fleet-runner.service"
OUTPUT = Path("/var/log/fleet/runner.txt")
JITCONFIG_FILE = Path("/run/fleet-agent/jitconfig")
# The `system` step adds the job's user and curl.
SYSTEM_STEP_DONE = Path("/var/lib/fleet/done/system")
# The listener unpacks its configuration into these, and removes them only after a job.
CREDENTIAL_FILES = [
    str(runner_files.FOLDER / name) for name in (".runner", ".credentials", ".credentials_rsaparams")
]
LISTENING = ": Listening for Jobs"
# run.sh ends every run with lines of its own, which do not say why.
WRAPPER_LINE = re.compile("Runner listener exit|Exiting runner|Restarting runner")

_drain_poll = Timer(IDLE_DRAIN_POLL_SECONDS)
_without_worker = Timer(WEDGED_SECONDS, is_due=False)
_ending = Timer(ENDING_SECONDS, is_due=False)
_was_ready = False


class Order(NamedTuple):
    release: runner_files.Release
    jitconfig: str
    job_seconds: int | None


def read_job() -> dict:
    return json.loads(read_state("job.json") or "{}")


def set_state(state: str, error: str = "", renew: bool = False) -> None:
    before = read_job()
    if state == "done":
        health.leave()
    if renew or before.get("state") != state:
        job = {"format": 1, "state": state, "since": int(time.time())}
        details = {"error": error, "interrupted": before.get("interrupted")}
        save_state("job.json", json.dumps(job | {key: value for key, value in details.items() if value}))
        log(f"The job's state is {state}. {error}")


def has_job_to_report() -> bool:
    # After a boot, `waiting` is an earlier boot's word until the worker is ready again.
    return bool(job := read_job()) and (job["state"] != "waiting" or _was_ready)


def publish_job() -> None:
    if has_job_to_report():
        publish_change("job.json", json.dumps(read_job() | ({"has_fault": True} if health.fault() else {})))


def publish_status() -> None:
    # A job.json says that the worker has booted.
    if has_job_to_report():
        reports.send_unsent()
    else:
        reports.publish_status()


def is_draining(ask_inbox: bool = True) -> bool:
    if not has_flag("drain") and (spot_deadline() or (ask_inbox and read_inbox("drain") is not None)):
        set_flag("drain")
    return has_flag("drain") or hold.is_held() or bool(health.fault())


def give_up_if_unattended(seconds: int) -> None:
    if not has_flag("drain") and heartbeat.silent_seconds() >= seconds:
        log_to_bucket(f"The reconciler has been silent for {seconds // 60} minutes, so this worker leaves.")
        set_flag("drain")


def has_job() -> bool:
    return has_flag("runner") and read_job().get("state") != "done"


def update_held_access() -> None:
    hold.update_access(has_job)


def parse_order(text: str) -> Order:
    try:
        order = json.loads(text)
        if order["url"] and order["sha256"] and re.fullmatch(r"[A-Za-z0-9+/=_-]+", order["jitconfig"]):
            release = runner_files.Release(order["url"].strip(), order["sha256"].lower())
            seconds = order.get("job_seconds")
            return Order(release, order["jitconfig"], seconds if isinstance(seconds, int) else None)
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise ValueError("runner.json is not JSON with a url, a sha256 and a jitconfig.")


def start_runner(order: Order) -> None:
    """Starts the runner's service.

    Anyone can read a unit's own variables, so the secret goes through a file in memory that only root can read.
    """
    runner_files.move_into_place()
    job_ending.prepare_hook()
    OUTPUT.unlink(missing_ok=True)
    write_state("runner", json.dumps({"job_seconds": order.job_seconds}))
    try:
        JITCONFIG_FILE.write_text(
            f"ACTIONS_RUNNER_INPUT_JITCONFIG={order.jitconfig}\n{job_ending.HOOK_VARIABLE}={job_ending.HOOK}\n"
        )
        run("systemctl", "start", UNIT)
    finally:
        JITCONFIG_FILE.unlink(missing_ok=True)


def wait_for_order() -> None:
    global _was_ready
    set_state("waiting", renew=not _was_ready)
    _was_ready = True
    give_up_if_unattended(ORDER_PATIENCE_SECONDS)
    if is_draining():
        set_state("done")
    # Read at every round, also while the runner is being unpacked: a newer order may have replaced it.
    elif (text := read_inbox("runner.json")) is None:
        runner_files.unpack_ahead()
    else:
        try:
            order = parse_order(text)
            if runner_files.unpack(order.release):
                start_runner(order)
        except Exception as error:
            set_state("done", str(error))


def stop_runner(error: str = "") -> None:
    run("systemctl", "stop", UNIT)
    run("runuser", "--user", JOB_USER, "--", "/bin/rm", "-f", *CREDENTIAL_FILES)
    set_state("done", error)


def reason_to_end_job() -> str | None:
    deadline = spot_deadline()
    limit = json.loads(read_state("runner") or "{}").get("job_seconds")
    if deadline and time.time() >= deadline - SPOT_MARGIN_SECONDS:
        return SPOT_REASON
    # `since` is rounded down.
    if limit and int(time.time()) > read_job()["since"] + limit:
        length = f"{limit // 60} minutes" if limit > 60 and limit % 60 == 0 else f"{limit} seconds"
        return f"fleet ended this job after {length}, the job_timeout of its pool."
    return None


def watch_job(worker: Process | None, processes: list[Process]) -> None:
    set_state("busy")
    if spot_deadline() and not (job := read_job()).get("interrupted"):
        save_state("job.json", json.dumps(job | {"interrupted": True}))
        log_to_bucket("AWS has given notice that it takes this spot machine back.")
    if worker:
        _without_worker.restart()
        if not job_ending.has_begun() and (reason := reason_to_end_job()):
            job_ending.begin(reason)
            _ending.restart()
            log_to_bucket(reason)
        if job_ending.has_begun():
            job_ending.kill_steps(worker, processes)
            if _ending.is_due():
                log_to_bucket(f"The job has not ended within {ENDING_SECONDS} s, so its runner is stopped.")
                stop_runner()
    elif _without_worker.is_due():
        log_to_bucket(
            f"GitHub's runner has held a job for {WEDGED_SECONDS // 60} minutes with no Runner.Worker, "
            "so it is stopped. A full disk can cause this."
        )
        stop_runner()


def why_runner_ended(output: str) -> str:
    """For a runner that took no job. Empty if the machine was shut down under it. run.sh always exits with 0."""
    lines = [line for line in output.splitlines() if line.strip() and not WRAPPER_LINE.match(line)]
    if LISTENING not in output:
        return f"The runner ended before it listened: {lines[-1] if lines else 'it said nothing.'}"
    # GitHub turns a runner that is too old away only once it listens.
    return (
        "" if lines[-1].endswith((LISTENING, "Exiting...")) else f"The runner stopped listening: {lines[-1]}"
    )


def watch_runner() -> None:
    was_busy = read_job()["state"] == "busy"
    if not was_busy:
        _without_worker.restart()
        give_up_if_unattended(PATIENCE_SECONDS)
    # S3 can be slow, so ask it first: the runner's state must be fresh when the listener is stopped.
    draining = is_draining(ask_inbox=not was_busy and _drain_poll.take())
    state = run("systemctl", "show", "--value", "-p", "ActiveState", UNIT).strip()
    processes = all_processes()
    worker = next((each for each in processes if (each.user, each.name) == (JOB_USER, "Runner.Worker")), None)
    output = OUTPUT.read_text(errors="replace") if OUTPUT.exists() else ""
    # The listener owns a job from before it starts its worker until it has reported the result.
    took_job = worker or ": Running job: " in output or was_busy
    if state in ("inactive", "failed"):
        stop_runner("" if took_job or draining else why_runner_ended(output))
    elif took_job:
        watch_job(worker, processes)
    elif draining:
        stop_runner()
    elif LISTENING in output:
        set_state("idle")


def update_runner() -> None:
    global _was_ready
    job = read_job()
    if job.get("state") == "done":
        if not hold.is_held():
            hold.read_order()
        # The reconciler should have terminated this worker long ago.
        if not hold.is_held() and time.time() >= job["since"] + POWER_OFF_DELAY_SECONDS:
            run("systemctl", "poweroff", "--check-inhibitors=no")
    elif has_flag("runner"):
        _was_ready = True
        watch_runner()
    elif READY.exists():
        wait_for_order()
    else:
        _was_ready = False
        if heartbeat.silent_seconds() >= PATIENCE_SECONDS:
            set_state("done")
        elif SYSTEM_STEP_DONE.exists():
            runner_files.unpack_ahead()
