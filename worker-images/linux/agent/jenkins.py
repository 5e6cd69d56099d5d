"""Authorizes the controller's key once the worker is ready, and disconnects Jenkins on a spot notice."""

import os
import signal

import sshd
from machine import CI, JOB_USER, READY, all_processes, has_flag, log_once, set_flag, spot_deadline

# The processes of an SSH login, and the one server that jobs are expected to leave behind.
NOT_A_JOB = {"sshd", "sshd-session", "sftp-server", "systemd", "(sd-pam)", "dbus-daemon", "sccache"}


def stop_idle_agent() -> None:
    """Stops Jenkins's agent unless a job is running.

    A pipeline's `sh` step detaches itself from the agent, so any other process counts as a job.
    """
    processes = [process for process in all_processes() if process.user == JOB_USER]
    agents = [process for process in processes if "-jar remoting.jar" in process.command]
    if any(process not in agents and process.name not in NOT_A_JOB for process in processes):
        log_once("Spot notice", "a job is running.")
        return
    for process in agents:
        os.kill(process.id, signal.SIGTERM)


def update_access() -> None:
    if spot_deadline():
        set_flag("drain")
    if has_flag("drain"):
        sshd.authorize("")
        stop_idle_agent()
    elif READY.exists():
        sshd.start()
        sshd.authorize(f"{CI['ssh_public_key']}\n")
    else:
        sshd.authorize("")
