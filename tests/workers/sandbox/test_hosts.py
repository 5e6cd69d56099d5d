"""`fleet up`, `ssh`, `run`, `extend` and `hold` on booted machines, and what EC2 does to one."""

import os
import re
import signal
import subprocess
from datetime import datetime

import pytest

from tests.workers.sandbox.hosts import await_inside, await_power, host_up, ssh

DEADLINE = "/var/lib/cloud/instance/fleet-deadline"


@pytest.fixture
def tree(booted):
    """Files of the test's own in the working tree, which is clean again afterwards."""

    def write(files):
        for name, text in files.items():
            (booted.folder / name).parent.mkdir(exist_ok=True)
            (booted.folder / name).write_text(text)
            written.append(booted.folder / name)

    written = []
    yield write
    for file in written:
        file.unlink(missing_ok=True)


def test_ssh_passes_on_input_the_exit_code_and_each_argument_whole(booted, host):
    shell = booted.run("ssh", "mine", "--sandbox", input="id -un; sudo id -un; exit 5\n", expect=5)
    assert shell.stdout.splitlines()[-2:] == ["fleet", "root"]
    words = booted.run("ssh", "mine", "--sandbox", "--", "printf", "%s|", "a b", "$HOME;", "-f")
    assert words.stdout == "a b|$HOME;|-f|"


def test_the_config_entry_serves_plain_ssh_with_a_terminal_and_pins_the_host_key(booted, host, tmp_path):
    config = tmp_path / "ssh_config"
    config.write_text(booted.run("ssh", "mine", "--config", "--sandbox").stdout)

    def log_in():
        command = ["ssh", "-F", config, "-oBatchMode=yes", "-tt", "mine", "test -t 0 && echo $CC"]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert log_in().stdout == "/opt/fleet/gcc/bin/gcc\n"
    keys = booted.folder / ".fleet/ssh"
    (keys / f"{host}.known_hosts").write_text(f"{host} {(keys / 'id_ed25519.pub').read_text()}")
    assert "Host key verification failed" in log_in().stderr


def test_run_keeps_a_host_that_is_up_a_mirror_of_the_tree(booted, host, tree):
    def run(*arguments, **options):
        return booted.run("run", "mine", "--sandbox", *arguments, **options)

    tree({"old.h": "", ".env": ""})
    first = run("--", "git log --format=%s -1; touch out.o; echo >>fleet.yaml")
    assert (first.stdout, "may hold a secret: .env." in first.stderr) == ("change\n", True), first.stderr

    (booted.folder / "old.h").unlink()
    refused = run("--", "echo ran", expect=1)
    assert (refused.stdout, "on mine: fleet.yaml." in refused.stderr) == ("", True), refused.stderr
    assert set(run("--overwrite", "--", "ls", "-A").stdout.split()) & {"out.o", "old.h", ".env"} == {"out.o"}


def test_run_streams_and_ctrl_c_leaves_no_container(booted, tree):
    tree({".gitignore": "secret.txt\n", "secret.txt": "", "src/grüße 1.cpp": "int main() { return 42; }\n"})
    script = "g++ src/*.cpp && ./a.out; echo $? $(ls -A); sleep 3600"
    with booted.start("run", "build", "--sandbox", "--yes", "--", script, start_new_session=True) as run:
        code, *copied = run.stdout.readline().split()
        assert (code, {"secret.txt", ".fleet", ".gitignore"} & set(copied)) == ("42", {".gitignore"})
        before = set(booted.containers())
        os.killpg(run.pid, signal.SIGINT)
        said = run.communicate()[1]
    assert (run.returncode, "Traceback" in said) == (1, False), said
    id = re.search(r"Ended (i-\w+)", said)[1]
    (container,) = (name for name in before if name.endswith(id))
    booted.wait_for(lambda: container not in booted.containers())


def test_a_hosts_disk_outlasts_a_reboot_and_a_stop_and_its_own_timer_stops_it(booted):
    ec2, is_back = booted.client("ec2"), "[[ ! -e /run/this-boot && -s /run/fleet/authorized_keys ]]"
    with host_up(booted, "build", "day") as id:
        booted.run("extend", "day", "--ttl", "9h", "--sandbox")
        (listed,) = (each for each in booted.json("hosts", "--sandbox")["hosts"] if each["id"] == id)
        await_inside(
            booted, id, f"grep -x {datetime.fromisoformat(listed['expires']).timestamp():.0f} {DEADLINE}"
        )
        ssh(
            booted, "day", "echo work >kept; sudo touch /run/this-boot; sudo systemd-run --on-active=1 reboot"
        )
        await_inside(booted, id, is_back)

        ec2.stop_instances(InstanceIds=[id])
        await_power(booted, id, "stopped")
        assert booted.containers()[booted.container(id)] == "exited"
        ec2.start_instances(InstanceIds=[id])
        await_inside(booted, id, is_back)
        assert ssh(booted, "day", "cat kept; ls /var/lib/cloud/instances") == f"work\n{id}\n"

        booted.inside(id, f"systemctl stop fleet-agent; echo 1 >{DEADLINE}")
        await_power(booted, id, "stopped")


def test_a_failed_boot_shows_its_step_and_the_host_stays_up(booted):
    failed = booted.run("up", "broken", "--name", "failing", "--sandbox", "--yes", expect=1)
    assert "failed at setup" in failed.stderr
    assert "this script is broken" in failed.stderr
    assert "broken.sh failed with exit code 3" in ssh(booted, "failing", "cat /var/log/fleet/log.txt")
    booted.run("down", "failing", "--sandbox", "--yes")
