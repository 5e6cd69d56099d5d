"""A developer's day on one host. Until its deletion the reconciler is down, so the host does all of it by itself."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import urllib3

from provisioner.contract import keys, tags
from provisioner.contract.messages import StopOrder
from provisioner.hosts import ssh_entries
from provisioner.workers import inventory
from tests.support import free_port
from tests.workers.sandbox.hosts import await_inside, await_power, host_up


@contextmanager
def reconciler_down(booted):
    events = booted.client("events")
    rules = [rule["Name"] for rule in events.list_rules()["Rules"]]
    for name in rules:
        events.disable_rule(Name=name)
    try:
        yield
    finally:
        for name in rules:
            events.enable_rule(Name=name)


def answer(port):
    try:
        return urllib3.request("GET", f"http://127.0.0.1:{port}/work/out/result", retries=False).data
    except urllib3.exceptions.HTTPError:
        return None


def test_a_day(booted, tmp_path):
    def fleet(verb, *arguments, **options):
        return booted.run(verb, "--sandbox", *arguments, **options)

    def send(name, text):
        """As `up --idle` and `extend` do, which take no time under a minute."""
        group = inventory.groups(booted.client("autoscaling"), booted.name)["build"]
        booted.client("s3").put_object(**group.place(keys.INBOX, id, name), Body=text)

    def listed():
        return next(host for host in booted.json("hosts", "--sandbox")["hosts"] if host["id"] == id)

    source, result = booted.folder / "day.c", booted.folder / "out/result"
    build = "mkdir -p out; cc day.c -o out/day && out/day | tee out/result"
    config = tmp_path / "config"
    config.write_text(ssh_entries.include_line())
    try:
        with host_up(booted, "build", "today") as id:
            with reconciler_down(booted):
                for word in ("first", "second"):
                    source.write_text(f'#include <stdio.h>\nint main() {{ puts("{word}"); }}\n')
                    done = fleet("run", "today", "--", build, env={"PYTHONPROFILEIMPORTTIME": "1"})
                    assert (done.stdout, "today stops in " in done.stderr) == (f"{word}\n", True)
                assert ("Sent 1 file," in done.stderr, "boto3" in done.stderr) == (True, False)

                fleet("run", "today", "--detach", "--", "cd; echo serving; exec python3 -m http.server 8000")
                forward = ("-L", f"{(port := free_port())}:8000")
                with booted.start("ssh", "today", "--sandbox", *forward) as session:
                    assert "today stops in " in session.stderr.readline()
                    booted.wait_for(lambda: answer(port) == b"second\n")

                # The detached command keeps it up, and the connection that `run` has left open does not.
                send(keys.STOP, StopOrder("today", keeps_disk=True, idle_seconds=8).as_json())
                await_inside(booted, id, "grep -q ': 8' /var/lib/fleet/machines/*/stop.json")
                assert fleet("run", "today", "--", "sleep 1; echo up").stdout == "up\n"
                assert fleet("follow", "today", "--kill", expect=143).stdout.startswith("serving\n")
                await_power(booted, id, "stopped")
                assert "Nobody has used this host" in fleet("logs", id).stdout
                assert "today is stopped" in fleet("run", "today", "--", "true", expect=1).stderr

                assert "Ready" in fleet("start", "today").stderr
                fleet("run", "today", "--pull", "out/result", "--", "test -x out/day")
                assert result.read_text() == "second\n"

                login = ["ssh", "-F", config, "-oBatchMode=yes", "-tt", "today", "echo in; read -r _"]
                with subprocess.Popen(
                    login, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
                ) as terminal:
                    assert terminal.stdout.readline() == "in\n"
                    fleet("extend", "today", "--ttl", "9m", "--yes")
                    assert "This host stops in 9 minutes" in next(filter(str.strip, terminal.stdout))
                    send(keys.EXPIRES, f"{time.time():.0f}")
                    await_power(booted, id, "stopped")

                # Its disk has a deadline that has passed.
                fleet("start", "today")
                fleet("cp", "today:work/out", os.fspath(tmp_path / "saved"))
                assert (tmp_path / "saved/result").read_text() == "second\n"
                ec2 = booted.client("ec2")
                ec2.stop_instances(InstanceIds=[id])
                await_power(booted, id, "stopped")

            booted.wait_for(lambda: fleet("reconcile") and booted.instances()[id].stopped)
            assert (listed()["state"], round(listed()["seconds_left"] / 3600)) == ("stopped", 24)
            ec2.create_tags(
                Resources=[id], Tags=[{"Key": tags.EXPIRES, "Value": "2020-01-01T00:00:00+00:00"}]
            )
            fleet("reconcile")
            await_power(booted, id, None)
        fleet("hosts")
        assert id not in ssh_entries.entries_file().read_text()
    finally:
        source.unlink(missing_ok=True)
        shutil.rmtree(result.parent, ignore_errors=True)
