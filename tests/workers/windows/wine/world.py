"""The agent's scenarios with the real Windows adapter, over real processes, files, pipes and ports.

Wine has no Task Scheduler, services or access lists, so `Windows.run` acts out the system's programs.
"""

import _winapi
import ast
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import winreg
import zipfile
from contextlib import suppress
from pathlib import Path

from agent.os.windows import BOOT_KEY, WindowsMachine
from tests.agent.world import LOST_GPU, REFUSALS, World

SCRIPTS = Path(__file__).parents[4] / "worker-images/windows"
PUPPET = Path(__file__).with_name("puppet.py")
STAMP = "2026-01-31 12:00:00Z: "
# Seconds. Only a hang takes this long.
PATIENCE = 300
# Like GitHub's, the helper asks for another start after an update, and both hide the listener's exit code.
RUNNER_SCRIPTS = {
    "run-helper.cmd.template": f"""\
@echo off
"{Path(sys.executable).with_name("Runner.Listener.exe")}" {PUPPET}
if %ERRORLEVEL% EQU 4 exit /b 1
exit /b 0
""",
    "run.cmd": """\
@echo off
:again
copy /y run-helper.cmd.template run-helper.cmd
call run-helper.cmd
if %ERRORLEVEL% EQU 1 goto again
echo "Exiting runner..."
""",
}


def archive(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as target:
        for name, text in files.items():
            target.writestr(name, text)
    return buffer.getvalue()


def set_boot(number):
    with winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, BOOT_KEY) as key:
        winreg.SetValueEx(key, "BootId", 0, winreg.REG_DWORD, number)


def puppet_command(program, *words):
    return " ".join([str(Path(sys.executable).with_name(f"{program}.exe")), str(PUPPET), *words])


def idle_command(remark):
    """It runs until it is killed, and costs less than a Python."""
    return f'cmd.exe /d /c pause "{remark}"'


class Running:
    """A process, watched without the adapter's help."""

    def __init__(self, process_id):
        self.id, self._handle = process_id, _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, process_id)

    def is_alive(self):
        return _winapi.WaitForSingleObject(self._handle, 0) == _winapi.WAIT_TIMEOUT

    def wait(self):
        assert _winapi.WaitForSingleObject(self._handle, PATIENCE * 1000) == _winapi.WAIT_OBJECT_0

    def end(self, code=0):
        with suppress(PermissionError):
            _winapi.TerminateProcess(self._handle, code)
        self.wait()


class Puppet(Running):
    def __init__(self, server):
        self._line = server.accept()[0]
        self._line.settimeout(PATIENCE)
        self._answers = self._line.makefile()
        super().__init__(self.ask("os.getpid()"))

    def ask(self, expression):
        self._line.sendall(expression.encode())
        return ast.literal_eval(self._answers.readline())

    def say(self, text):
        self.ask(f"say({text!r})")

    def spawn(self, command):
        return Running(self.ask(f"spawn({command!r})"))


class Windows(WindowsMachine):
    def run(self, program, *arguments, seconds=120):
        if program == sys.executable:  # It writes to the consoles, and the tests' own is among them.
            return
        name = Path(program).stem
        self.world.calls.append([name, *map(str, arguments)])
        getattr(self.world, name)(*map(str, arguments))

    def start(self, program, *arguments):
        if arguments[-1].startswith("--loop="):
            return super().start("cmd.exe", "/d", "/c", "exit")
        assert (program.name, arguments[0]) == ("nvidia-smi.exe", "--query-gpu=driver_version")
        self.world.query = super().start(*self.world.nvidia_smi())
        return self.world.query


class WineWorld(World):
    mirror, pools_hook = "https://mirror.example", r"C:\own hook.ps1"
    runner_archive = archive(RUNNER_SCRIPTS | {"externals/node24/bin/node.exe": ""})

    def __init__(self, folder):
        super().__init__(folder)
        self.root, self.ssh, self.bundle = folder / "fleet", folder / "ssh", folder / "fleet/bundles/0123"
        for each in (self.root / "state", self.bundle / "job", self.ssh, folder / "w"):
            each.mkdir(parents=True)
        for name in ("runner.py", "github-runner.cmd"):
            shutil.copy(SCRIPTS / "job" / name, self.bundle / "job")
        (self.root / "state/ssh-installed").touch()
        self._server = socket.create_server(("127.0.0.1", 0))
        self._server.settimeout(PATIENCE)
        self.variables = os.environ | {"PUPPET_PORT": str(self._server.getsockname()[1])}
        self.calls, self.query, self.task, self.listener = [], None, None, None
        self._boot, self._processes, self._listeners, self._builds, self._log = 1, [], [], [], []
        self._gpus = self._refusal = self._sshd = self._worker = self._step = self._java = None
        self._is_starting = False

    def machine(self, identity, settings, metadata):
        set_boot(self._boot)
        worker = identity._asdict() | {"instance_id": identity.instance}
        (self.root / "state/worker.json").write_text(json.dumps(worker))
        (self.bundle / "settings.json").write_text(json.dumps(settings))
        # A pool's `env` is machine-wide.
        self.variables |= settings["env"]
        disk = {"SYSTEMDRIVE": str(self.folder), "PROGRAMDATA": str(self.folder)}
        machine = Windows(self.bundle, self.variables | disk, metadata)
        machine.world = self
        return machine

    def watch(self, process):
        self._processes.append(process)
        return process

    def launch(self, command):
        process = subprocess.Popen(command, env=self.variables, stdin=subprocess.DEVNULL)
        return self.watch(Running(process.pid))

    def next_puppet(self):
        return self.watch(Puppet(self._server))

    def settle(self):
        if self.query and self._gpus != "hangs":
            self.query.wait(PATIENCE)
        if self._is_starting:
            self._start_listener()
        # The hook takes a round, in which the agent has to spare it.
        if self._step and not self._step.is_alive():
            self._result = "failed"
            self._next_step()
        elif self._step and not self._steps:
            self._end_step()

    def cut_power(self):
        for process in self._processes:
            process.end()
        if self.query:
            self.query.kill()
        self.net("stop")
        self._boot, self._step = self._boot + 1, None

    def close(self):
        super().close()
        self._server.close()

    # Windows's programs

    def shutdown(self, *arguments):
        assert arguments == ("/s", "/f", "/t", "0")

    def icacls(self, path, *arguments):
        assert Path(path).exists()

    def curl(self, *arguments):
        Path(arguments[arguments.index("--output") + 1]).write_bytes(self.runner_archive)

    def powershell(self, *arguments):
        assert (SCRIPTS / Path(arguments[-1]).relative_to(self.bundle)).read_text().count(r"steps\ssh.ps1")
        (self.root / "state/ssh-installed").touch()

    def net(self, verb, *arguments):
        if verb == "start":
            if self._sshd:
                raise OSError("The requested service has already been started.")
            for name in ("ssh_host_ed25519_key", "ssh_host_ed25519_key.pub"):
                if not (self.ssh / name).exists():
                    (self.ssh / name).write_text(f"ssh-ed25519 {os.urandom(8).hex()}\n")
            self._sshd = socket.create_server(("127.0.0.1", 22))
        elif self._sshd:
            self._sshd = self._sshd.close()

    def schtasks(self, *arguments):
        assert arguments == ("/Run", "/TN", "fleet-runner")
        self.task, self._is_starting = self.launch([sys.executable, self.bundle / "job/runner.py"]), True

    def nvidia_smi(self):
        if self._gpus == "hangs":
            return sys.executable, "-c", "import time; time.sleep(9999)"
        lines = (
            [f"echo {LOST_GPU}", "exit 15"] if self._gpus == "fails" else ["echo 580.65"] * int(self._gpus)
        )
        (script := self.folder / "nvidia-smi.cmd").write_text("\n".join(["@echo off", *lines, ""]))
        return "cmd.exe", "/d", "/c", script

    def is_off(self):
        return any(call[0] == "shutdown" for call in self.calls)

    def set_gpus(self, answer):
        self._gpus = answer

    # GitHub's runner

    def downloads(self):
        return [call[-1] for call in self.calls if call[0] == "curl" and call[-1].startswith(self.mirror)]

    def refuse_runner(self, how):
        self._refusal = how

    def _start_listener(self):
        self.listener, self._is_starting = self.next_puppet(), False
        self._job_variables = self.listener.ask("dict(os.environ)")
        self._listeners.append(self._job_variables["ACTIONS_RUNNER_INPUT_JITCONFIG"])
        Path(self.listener.ask("os.getcwd()"), ".credentials").write_text(self._listeners[-1])
        if self._refusal != "deleted":
            self.listener.say(f"{STAMP}Listening for Jobs")
        if self._refusal:
            self.listener.say(REFUSALS[self._refusal])
            self._end_listener()

    def _end_listener(self):
        self.listener.end()
        self.task.wait()

    def listeners(self):
        return self._listeners

    def runner_is_alive(self):
        return any(process.is_alive() for process in self._processes)

    def credentials_file(self):
        return self.folder / "w/runner/.credentials"

    def assign_job(self):
        self.listener.say(f"{STAMP}Running job: build")

    def start_job(self, is_stuck=False):
        self.listener.spawn(puppet_command("Runner.Worker", "spawnclient"))
        self._worker, self._result, self._is_stuck = self.next_puppet(), "succeeded", is_stuck
        self._steps = ["build", "always", self._job_variables["ACTIONS_RUNNER_HOOK_JOB_COMPLETED"]]
        self._next_step()

    def _next_step(self):
        self._step = None
        if self._steps and self._worker.is_alive():
            self._step_name = self._steps.pop(0)
            self._step = self.watch(self._worker.spawn(idle_command(self._step_name)))
        elif not self._is_stuck:
            self._worker.end()

    def _end_step(self):
        assert self._step.is_alive()
        if self._steps:
            self._log.append(f"{self._step_name} ended")
        else:
            # What job-completed.ps1 does with these is in test_github.py.
            if (reason := Path(self._job_variables["FLEET_END_REASON_FILE"])).exists():
                self._log.append(f"::error::{reason.read_text()}")
            if self._job_variables.get("FLEET_REPLACED_ACTIONS_RUNNER_HOOK_JOB_COMPLETED") == self.pools_hook:
                self._log.append("the hook of the pool ran")
        self._step.end()
        self._next_step()

    def finish_job(self):
        while self._step:
            self._end_step()

    def report_job(self):
        assert not self._worker.is_alive()
        if not self.listener.is_alive():
            return None
        self.listener.say(f"{STAMP}Job build completed with result: {self._result}")
        self._end_listener()
        return self._result

    def job_log(self):
        return self._log

    # SSH and Jenkins

    def remove_ssh_server(self):
        (self.root / "state/ssh-installed").unlink()

    def sshd_is_running(self):
        return bool(self._sshd)

    def authorized_keys(self):
        file = self.ssh / "fleet_authorized_keys"
        return file.read_bytes().decode() if file.exists() else ""

    def connect_jenkins(self):
        self.launch(f"cmd.exe /d /c {puppet_command('java', '-jar remoting.jar -workDir C:/w')}")
        self._java = self.next_puppet()

    def jenkins_is_connected(self):
        return self._java.is_alive()

    def start_build(self, name):
        script = rf"C:\w\workspace\{name}@tmp\durable-1a2b\jenkins-wrap.bat"
        self._builds.append(self.watch(self._java.spawn(idle_command(script))))

    def finish_builds(self):
        were_alive = all(build.is_alive() for build in self._builds)
        for build in self._builds:
            build.end()
        return were_alive
