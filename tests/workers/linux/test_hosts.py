"""`fleet up`, `ssh`, `run` and `extend`, against a real sshd. Only Session Manager is replaced."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import pytest

from provisioner.contract import keys
from tests.workers.linux import driver
from tests.workers.linux.owner import Owner, finish
from tests.workers.linux.worker import PATIENCE_SECONDS, Worker, poll
from tests.workers.shapes import checked_status, step_states

DEADLINE = "/var/lib/cloud/instance/fleet-deadline"


@pytest.fixture(scope="module", autouse=True)
def checkout(owner: Owner) -> Iterator[Path]:
    files = {".gitignore": "secret.txt\n", "secret.txt": "", "src/grüße 1.cpp": "int main() { return 42; }\n"}
    for name, text in files.items():
        (owner.folder / name).parent.mkdir(exist_ok=True)
        (owner.folder / name).write_text(text)
    subprocess.run(["git", "init", "--quiet", owner.folder], check=True)
    with owner.with_session_manager():
        yield owner.folder


@pytest.fixture(scope="module")
def failed_host(owner: Owner, baked: Worker) -> Iterator[Worker]:
    with driver.failed_host(owner, baked, "debug") as host:
        yield host.worker


@pytest.fixture(scope="module")
def host(failed_host: Worker) -> Worker:
    failed_host.run("rm /etc/steer/fail")
    assert failed_host.rerun()["state"] == "ready"
    return failed_host


def test_status_names_the_failed_step_and_quotes_its_output(owner: Owner, failed_host: Worker) -> None:
    status = checked_status(owner.fleet.report(failed_host, keys.STATUS))
    assert (status.state, status.step, status.error.step) == ("failed", "setup", "setup")
    assert step_states(status)["setup"] == "failed"
    assert any("the licence server said no" in line for line in status.error.lines)


def test_ssh_gets_into_a_host_that_failed_to_boot(owner: Owner, failed_host: Worker) -> None:
    output = owner.run(
        "ssh", "debug", "--", "id -un; sudo id -un; cat /var/log/fleet/log.txt | grep -a licence -c"
    )
    assert output == "fleet\nroot\n1\n"


def test_ssh_passes_on_input_and_the_exit_code(owner: Owner, host: Worker) -> None:
    result = owner.attempt("ssh", "debug", stdin="gcc -dumpversion; exit 5\n")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (5, "11")


def test_ssh_passes_on_each_argument_whole(owner: Owner, host: Worker) -> None:
    assert owner.run("ssh", "debug", "--", "printf", "%s|", "a b", "$HOME;", "-f") == "a b|$HOME;|-f|"


def test_run_keeps_a_host_that_is_up_a_mirror_of_the_tree(owner: Owner, host: Worker) -> None:
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for name in ("old.h", ".env"):
        (owner.folder / name).touch()
    for line in ("add old.h", "commit --quiet -m first", "tag v1"):
        subprocess.run(["git", "-C", owner.folder, *identity, *line.split()], check=True)
    first = owner.attempt("run", "debug", "--", "git describe --tags; touch out.o; echo >>fleet.yaml")
    assert (first.stdout, "may hold a secret: .env." in first.stderr) == ("v1\n", True), first.stderr

    (owner.folder / "old.h").unlink()
    refused = owner.attempt("run", "debug", "--", "echo ran")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "on debug: fleet.yaml." in refused.stderr
    names = set(owner.run("run", "debug", "--overwrite", "--", "ls", "-A").split())
    assert names & {"out.o", "old.h", ".env"} == {"out.o"}


def test_config_entry_serves_plain_ssh_and_pins_the_host_key(owner: Owner, host: Worker) -> None:
    config = owner.fleet.folder / "ssh_config"
    config.write_text(owner.run("ssh", "debug", "--config"))

    def log_in() -> subprocess.CompletedProcess[str]:
        command = ["ssh", "-F", config, "-oBatchMode=yes", "debug", "echo $CC"]
        return subprocess.run(
            command, env=owner.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    assert log_in().stdout == "/opt/fleet/gcc/bin/gcc\n"
    another_key = owner.fleet.controller_key.with_suffix(".pub").read_text()
    (owner.folder / f".fleet/ssh/{host.instance.id}.known_hosts").write_text(
        f"{host.instance.id} {another_key}"
    )
    assert "Host key verification failed" in log_in().stderr


def test_extend_moves_the_timer_and_ssh_works_after_a_reboot(owner: Owner, host: Worker) -> None:
    def expires() -> str:
        (listed,) = (
            h for h in json.loads(owner.run("hosts", "--format", "json"))["hosts"] if h["name"] == "debug"
        )
        return f"{datetime.fromisoformat(listed['expires']).timestamp():.0f}\n"

    first = expires()
    assert host.run(f"cat {DEADLINE}") == first
    owner.run("extend", "debug", "--ttl", "9h")
    later = expires()
    assert int(later) > int(first)
    host.wait_for(lambda: host.run(f"cat {DEADLINE}") == later)

    host.cut_power()
    host.boot()
    host.wait_for(lambda: host.succeeds("test -s /run/fleet/authorized_keys"))
    assert host.run(f"cat {DEADLINE}") == later
    assert owner.run("ssh", "debug", "--", "echo", "back") == "back\n"


def test_host_keeps_its_key_through_a_reboot_with_s3_down_and_powers_off_at_its_deadline(
    owner: Owner, host: Worker
) -> None:
    """It ends the host that the tests above share."""
    facts = f"cat {DEADLINE} /etc/ssh/ssh_host_ed25519_key.pub"
    before, host.instance.s3_is_down = host.run(facts), True
    host.cut_power()
    host.boot()
    host.wait_for_polls(keys.EXPIRES)
    assert (host.run(facts), host.succeeds("systemctl is-active ssh")) == (before, True)
    assert before.endswith(owner.fleet.report(host, keys.HOST_KEY))

    deadline, host.instance.s3_is_down = int(time.time()) + 3, False
    owner.fleet.send(host, keys.EXPIRES, str(deadline))
    poll(host.is_off)
    assert time.time() >= deadline


def test_host_that_never_gets_its_bundle_still_powers_off(owner: Owner) -> None:
    with owner.starting("up", "plain", "--yes") as up, owner.machine_of(up) as host:
        host.instance.s3_is_down = True
        overdue = re.sub(
            r"fleet-purpose:host:\d+", f"fleet-purpose:host:{time.time():.0f}", host.instance.user_data
        )
        host.write("/var/lib/cloud/seed/nocloud/user-data", overdue)
        host.power_on()
        poll(host.is_off)
        assert not host.path("/opt/fleet/bundle").exists()


def test_run_streams_returns_the_exit_code_and_ends_the_host(owner: Owner, baked: Worker) -> None:
    script = "g++ src/*.cpp -o answer && echo built; until [ -e /tmp/seen ]; do sleep 0.2; done; echo oh >&2; ./answer"
    with (
        owner.starting(
            "run", "plain", "--yes", "--", "timeout", str(PATIENCE_SECONDS), "sh", "-c", script
        ) as run,
        owner.machine_of(run, image=baked) as host,
    ):
        host.boot()
        assert run.stdout.readline() == "built\n", finish(run).stderr
        assert run.poll() is None
        host.run("touch /tmp/seen")
        result = finish(run)
        assert (result.returncode, "\noh\n" in result.stderr) == (42, True), result.stderr
        copied = set(host.run("cd ~fleet/work; find . -type f -printf '%P\\n'").splitlines())
        assert copied >= {".gitignore", "fleet.yaml", "src/grüße 1.cpp"}
        assert [name for name in copied if name.startswith(("secret", ".env", ".fleet/"))] == []
        assert owner.fleet.power_of(host) == "terminated"


def test_ctrl_c_ends_the_host_of_a_run(owner: Owner, baked: Worker) -> None:
    with (
        owner.starting("run", "plain", "--yes", "--", f"echo started; sleep {PATIENCE_SECONDS}") as run,
        owner.machine_of(run, image=baked) as host,
    ):
        host.boot()
        assert run.stdout.readline() == "started\n", finish(run).stderr
        os.killpg(run.pid, signal.SIGINT)
        result = finish(run)
        assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
        assert owner.fleet.power_of(host) == "terminated"
