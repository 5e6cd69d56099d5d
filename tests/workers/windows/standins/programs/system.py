"""The programs that come with Windows."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import world

LAUNCH_STATE = Path("/c/ProgramData/Amazon/EC2Launch/state/.run-once")


def curl(arguments):
    url, target = world.after(arguments, "--url"), Path(world.after(arguments, "--output"))
    source = world.WORLD / "web" / quote(url, safe="")
    if not source.exists():
        world.fail("curl: (22) The requested URL returned error: 404", 22)
    data = source.read_bytes()
    target.write_bytes(data[:-5] if world.next_fault(f"cut-{url.rpartition('/')[2]}") else data)
    target.chmod(0o755)


def update_task(name, **values):
    with world.changing("tasks") as tasks:
        # A task that is removed while it runs stays removed.
        tasks.get(name, {}).update(values)


def run_task(name):
    """A task with no time limit only counts as running. wine/ has the agent's and the runner's."""
    task = world.read("tasks")[name]
    if task["endless"]:
        update_task(name, State="Running")
        return
    variables = world.logon_variables(task["user"])
    # User Account Control filters the token of an administrator's task, unless it asks for the highest level.
    if task.get("level") == "Highest" and "S-1-5-32-544" in world.read("users")[task["user"]]["groups"]:
        variables["STANDIN_ELEVATED"] = "1"
    update_task(
        name, State="Ready", LastTaskResult=subprocess.call(shlex.split(task["command"]), env=variables)
    )


def schtasks(arguments):
    (name,) = arguments
    task = world.read("tasks")[name]
    if task["user"] == "SYSTEM" and not task["endless"]:
        # It runs once the user data has ended: see boot.py.
        update_task(name, State="Queued")
    elif (
        task["user"] == "SYSTEM"
        or f"*{world.read('users')[task['user']]['SID']}" in world.read("rights")["SeBatchLogonRight"]
    ):
        run_task(name)
    else:
        update_task(name, LastTaskResult=0x80070569)


def own_python(arguments):
    """It runs any script but the agent, with Windows's ways to find the home folder and a program."""
    if any(word.endswith("start-agent.py") for word in arguments):
        return
    with suppress(FileExistsError, TypeError):
        Path("/tmp/aws").symlink_to(shutil.which("aws.exe"))
    variables = {"HOME": os.environ["USERPROFILE"], "PATH": f"{os.environ['PATH']}:/tmp"}
    sys.exit(subprocess.call(["/python", *arguments], env=os.environ | variables))


def secedit(arguments):
    policy = Path(world.after(arguments, "/cfg"))
    if arguments[0] == "/export":
        lines = (f"{right} = {','.join(holders)}\r\n" for right, holders in world.read("rights").items())
        policy.write_text(f"[Privilege Rights]\r\n{''.join(lines)}", "utf-16")
    else:
        rights = re.findall(r"(Se\w+) = (\S+)", policy.read_text("utf-16"))
        world.update("rights", **{right: holders.split(",") for right, holders in rights})


def pnputil(arguments):
    world.fail("Server 2019 knows no such command.")


def icacls(arguments):
    if not Path(arguments[0]).exists():
        world.fail("The system cannot find the file specified.", 2)


def robocopy(arguments):
    shutil.copytree(*arguments[:2], symlinks=True, dirs_exist_ok=True)
    sys.exit(1)  # Some files were copied.


def shutdown(arguments):
    world.update("machine", **{"off" if "/s" in arguments else "restarting": True})


def kill_tree(root):
    children = Path(f"/proc/{root}/task/{root}/children").read_text().split()
    os.kill(root, signal.SIGKILL)
    for child in children:
        kill_tree(int(child))


def taskkill(arguments):
    assert "/T" in arguments
    kill_tree(int(world.after(arguments, "/PID")))


def dism(arguments):
    """For the bundles of releases."""
    assert "/CapabilityName:OpenSSH.Server~~~~0.0.1.0" in arguments
    world.update("services", sshd="stopped")


def ec2launch(arguments):
    LAUNCH_STATE.unlink()
    if arguments == ["reset"]:
        return
    # The builders of a995634.
    assert arguments[0] == "sysprep"
    off = "--shutdown=false" not in arguments
    world.update("machine", image_state="IMAGE_STATE_GENERALIZE_RESEAL_TO_OOBE", off=off)
