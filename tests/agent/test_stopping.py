"""A host warns its sessions, and stops when it is idle. A held worker does too."""

import pytest

from agent.activity import is_in_use
from agent.machine import Load, Process
from agent.report.gpus import GpuSample, GpuSampler
from provisioner.contract import keys
from provisioner.contract.messages import StopOrder
from tests.agent.rig import HOUR

CODE = "/home/fleet/.vscode-server/cli/server/node"
LOGIN = ["sshd: fleet@notty"]
EDITOR = [*LOGIN, "bash", CODE]
TERMINALS = [
    "/bin/bash --init-file /home/fleet/.vscode-server/cli/scripts/shellIntegration-bash.sh",
    r'powershell.exe -noexit -command . "C:\Users\fleet\.vscode-server\shellIntegration.ps1"',
    "bash --rcfile /home/fleet/.cache/JetBrains/RemoteDev/dist/bash-integration.bash -i",
]


def processes(*chains):
    """Each chain is a line of descent, and chains that start alike share those processes."""
    found = {}
    for chain in chains:
        for length, command in enumerate(chain, 1):
            name = command.split()[0].replace("\\", "/").rpartition("/")[2].removesuffix(".exe")
            parent = found[tuple(chain[: length - 1])].id if length > 1 else 0
            name, is_users = name.replace("sshd:", "sshd"), name not in ("sudo", "dockerd")
            found.setdefault(tuple(chain[:length]), Process(len(found) + 1, parent, name, command, is_users))
    return list(found.values())


@pytest.mark.parametrize(
    ("chains", "is_used"),
    [
        ([LOGIN, ["systemd --user", "(sd-pam)"], ["sccache"], ["dockerd"]], False),
        ([["sshd: fleet@pts/0", "bash"]], True),
        ([[*LOGIN, "bash -c x", "sleep 3600"]], True),
        ([[*LOGIN, "bash -c x", "sudo apt-get"]], True),
        ([[*LOGIN, "rsync --server"]], True),
        ([["/usr/bin/python3 -I -S", "bash -c x"]], True),
        ([["tmux: server", "bash"]], False),
        ([["tmux: server", "bash", "python train.py"]], True),
        ([[*EDITOR, "clangd", "clang"], [*EDITOR, "bash"], [*LOGIN, "bash", "sleep 180"]], False),
        ([[*EDITOR, "bash", "make"]], True),
        *(([[*EDITOR, shell, "wget x"]], True) for shell in TERMINALS),
        *(([[*EDITOR, shell]], False) for shell in TERMINALS),
        ([[*EDITOR, f"sh {CODE}.sh", "clangd"]], False),
        ([["sshd.exe -z", r"c:\windows\system32\cmd.exe"]], True),
        (
            [
                [
                    "sshd.exe -z",
                    'cmd.exe /c "powershell"',
                    "powershell",
                    r"C:\Users\fleet\.vscode-server\code.exe",
                    "cmd",
                ]
            ],
            False,
        ),
    ],
)
def test_what_counts_as_use(chains, is_used):
    assert is_in_use(processes(*chains), earlier=range(100)) == is_used


def test_an_editors_own_short_commands_do_not_count():
    assert not is_in_use(processes([*EDITOR, "sh -c x", "grep socket:"]))
    assert is_in_use(processes([*LOGIN, "sh -c x", "grep socket:"]))


def watched(rig, running=()):
    """Gives the lines that its sessions are shown."""
    told = []
    rig.machine.tell_sessions, rig.machine.processes = told.append, lambda: list(running)
    rig.machine.load = lambda: Load(4, 0, 0, 0, 0)
    return told


@pytest.fixture
def host(rig):
    rig.send(keys.STOP, StopOrder("box", keeps_disk=True, idle_seconds=HOUR).as_json())
    rig.send_deadline(9 * HOUR)
    return rig.launch(None, "host")


def test_sessions_are_warned_three_times_and_again_after_an_extension(host):
    told = watched(host, processes(["sshd: fleet@pts/0"]))
    host.send_deadline(1900)
    for seconds in (1, 100, 5, 1200, 500, 5):
        host.skip(seconds)
    assert [line.split(" stops in ")[1].split(".")[0] for line in told] == [
        "30 minutes",
        "10 minutes",
        "2 minutes",
    ]
    assert told[0].endswith("Its disk stays for a day. For more time: fleet extend box --ttl 2h")
    host.send(keys.STOP, StopOrder("box", keeps_disk=False).as_json())
    host.send_deadline(75)
    host.skip(15)
    assert "is deleted in 1 minute, with its disk" in told[-1]


@pytest.mark.parametrize("use", ["command", "gpu", "cpu", "copy", "save"])
def test_it_stops_an_hour_after_its_last_use(host, world, use, monkeypatch):
    running = []
    told = watched(host, running)
    host.rounds()
    host.skip(HOUR - 200)
    assert "is idle, and stops in 4 minutes" in told[0]
    with monkeypatch.context() as patch:
        if use == "command":
            running += processes(["make"])
        elif use == "gpu":
            patch.setattr(GpuSampler, "take", lambda _: [GpuSample(0, 0, 80, 1, 2, "L4")])
        elif use == "cpu":
            patch.setattr(host.machine, "load", lambda: Load(4, 25, 100, 0, 0))
        else:
            trace = (
                host.paths.last_use
                if use == "copy"
                else host.paths.home / ".vscode-server/data/User/History/a"
            )
            trace.parent.mkdir(parents=True, exist_ok=True)
            trace.touch()
        host.skip(100)
    running.clear()
    host.skip(HOUR - 20)
    host.rounds()
    assert not world.is_off()
    host.skip(20)
    assert "Nobody has used this host for 60 minutes" in host.report(keys.LOG)
    host.rounds()
    assert world.is_off()


@pytest.mark.parametrize("reason", ["never", "cannot stop", "booting"])
def test_it_does_not_stop_where_that_is_unwanted(host, world, reason):
    watched(host)
    host.send(keys.STOP, StopOrder("box", reason != "cannot stop", 0 if reason == "never" else 60).as_json())
    if reason == "booting":
        host.paths.boot_ended.unlink()
    for _ in range(3):
        host.skip(HOUR)
    assert not world.is_off()


def test_a_held_worker_is_not_idle_during_its_job(github, world):
    github.start_job()
    github.send(keys.STOP, StopOrder("crash", keeps_disk=True, idle_seconds=60).as_json())
    github.send_deadline(9 * HOUR)
    for _ in range(3):
        github.skip(100)
    assert not world.is_off()
    github.finish_job()
    github.reach("done")
    watched(github)
    for _ in range(4):
        github.skip(100)
    assert world.is_off()


def test_a_held_worker_that_is_started_again_waits_for_its_new_deadline(github, world):
    github.send_deadline(30)
    github.reach("done")
    with github.s3_outage():
        github.reboot()
        github.rounds(2)
    github.send_deadline(HOUR)
    github.skip(700)
    assert not world.is_off()
