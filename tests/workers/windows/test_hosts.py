"""What the user data and the bootstrap give a throwaway host: its timer, its SSH server and its agent."""

import time

from tests.workers.shapes import checked_status, step_states
from tests.workers.windows.machine import INSTALLERS, Machine
from tests.workers.windows.pools import SMALL_POOL, Pool, render, with_purpose

SHELL = r"SOFTWARE\OpenSSH\DefaultShell"


def test_a_host_whose_boot_fails_has_the_images_sshd_and_an_agent_and_ends_at_its_deadline(
    machine: Machine, bare_pool: Pool
) -> None:
    # As on Server 2025.
    machine.update("services", sshd="stopped")
    machine.update("registry", **{SHELL: "powershell.exe"})
    machine.line_up("msiexec", {"code": 1603})
    machine.power_on(with_purpose(bare_pool.launch(machine), "host"))
    assert (machine.state, machine.read("tasks")["fleet-agent"]["State"]) == ("failed", "Running")
    assert (machine.disk / "fleet/state/ssh-installed").exists()
    assert SHELL not in machine.read("registry")
    machine.run_timer()
    assert machine.calls("shutdown") == []
    assert "OpenSSH" not in str(machine.calls("curl"))
    # After a start, the deadline on its disk has passed, and counts only when the agent has written another.
    (machine.disk / "fleet/timer/deadline").write_text("1\n")
    machine.run_timer()
    assert machine.calls("shutdown") == []
    machine.run_timer(then=int(time.time()))
    assert machine.calls("shutdown") == [["shutdown", "/s", "/f", "/t", "0"]]


def test_a_host_that_never_gets_its_bundle_still_ends(machine: Machine, bare_pool: Pool) -> None:
    (machine.world / "s3-denied").touch()
    machine.power_on(with_purpose(bare_pool.launch(machine), "host", seconds=-1))
    assert machine.read("tasks")["fleet-timer"]["State"] == "Running"
    machine.run_timer()
    assert machine.is_off


def test_a_host_that_gets_no_good_python_says_so_until_s3_takes_it_and_still_ends(machine: Machine) -> None:
    pool = render(SMALL_POOL, mirror="https://mirror.example")
    url = pool.settings["own_python"]["url"]
    machine.line_up(f"cut-{url.rpartition('/')[2]}", *[True] * 4)
    machine.line_up("s3-refuses-failure", True, True)
    machine.power_on(with_purpose(pool.launch(machine), "host", seconds=-1))
    status = checked_status(machine.report("status.json"))
    assert (status.state, status.error.step, step_states(status)["python"]) == ("failed", "python", "failed")
    assert status.error.lines[-1] == f"Failed: Could not get a good copy of {url}."
    assert not list(machine.world.glob("faults/*"))
    assert machine.calls("curl")[-1][-1] == url.replace("https://", "https://mirror.example/")
    assert ("fleet-agent" in machine.read("tasks"), (machine.disk / "fleet/python").exists()) == (
        False,
        False,
    )
    machine.run_timer()
    assert machine.is_off


def test_a_baked_host_installs_nothing_has_its_pools_sudo_and_never_joins_ci(
    from_image: Machine, jenkins_pool: Pool
) -> None:
    from_image.power_on(with_purpose(jenkins_pool.changed(sudo=True).launch(from_image), "host"))
    assert from_image.state == "ready"
    assert "Jobs run as an administrator." in from_image.report("log.txt")
    assert from_image.calls(*INSTALLERS, "curl", "shutdown") == []
    assert "fleet-runner" not in from_image.read("tasks")


def test_a_held_worker_gets_its_ssh_server_at_the_second_attempt(same_worker: Machine) -> None:
    same_worker.line_up("msiexec", {"code": 1})
    (script,) = same_worker.disk.glob("fleet/bundles/*/install-ssh.ps1")
    install = f"& /c/{script.relative_to(same_worker.disk)} 6>$null"
    look = "Test-Path /c/fleet/state/ssh-installed"
    assert same_worker.run_job(f"{install}; $LASTEXITCODE; {look}; {install}; {look}") == [
        "1",
        "False",
        "True",
    ]
    assert same_worker.read("services")["sshd"] == "stopped"
    assert "msiexec.exe ended with exit code 1." in (same_worker.disk / "fleet/agent.txt").read_text()
