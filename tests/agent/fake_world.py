"""A machine whose files are in a folder, and whose processes are rows of a table."""

import io
import json
import shutil
import zipfile
from itertools import count

from agent.machine import Disk, Load, Machine, Paths, Process
from tests.agent.world import LOST_GPU, REFUSALS, World

STAMP = "2026-01-31 12:00:00Z: "


class NvidiaSmi:
    """One that hangs outlives every signal."""

    stdout = ()

    def __init__(self, answer):
        self.returncode = {"hangs": None, "fails": 15}.get(answer, 0)
        self._output = "580.65.06\n" * int(answer) if answer.isdigit() else f"{LOST_GPU}\n"

    def poll(self):
        return self.returncode

    def communicate(self):
        assert self.returncode is not None, "The agent waits for ever."
        return self._output, None

    def kill(self):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.communicate()


class FakeMachine(Machine):
    def __init__(self, world, identity, metadata):
        self.world, self.system = world, world.system
        of_boot = {"can_unpack", "ready", "boot_ended", "status_unsent"}
        files = {
            name: self.boot_file(name) if name in of_boot else world.folder / name for name in Paths._fields
        }
        super().__init__(identity, Paths(**files | {"bundle": world.folder}), metadata)

    def state_file(self, name):
        return self.world.folder / f"{self.identity.instance}-{name}"

    def boot_file(self, name):
        return self.world.folder / f"boot{self.world.boots}-{name}"

    def write(self, file, text):
        # Without the fsync, which would be most of a scenario's time.
        file.write_bytes(text.encode())

    def log_line(self, text):
        return f"{STAMP}{text}\n"

    def log(self, line):
        self.append(self.world.folder / "agent.txt", line)

    def allocate(self, file, size):
        file.touch()

    def disks(self):
        return [Disk("/", self.world.root_free, 100 * 2**30, 10**6, 10**6)]

    def on_store(self):
        return [list(group) for group in self.world.store]

    def fits(self, folders, room):
        return sum(size for group, size in self.world.store.items() if group[0] in folders) <= room

    def leave_store(self, folders):
        assert not any([self.world.is_off(), self.world.processes, self.world.authorized_keys()])
        self.world.root_free -= self.world.store.pop(tuple(folders))

    def tell_sessions(self, line):
        pass

    def load(self):
        return Load(4, 0, 0, 1024, 16384)

    def processes(self):
        return list(self.world.processes)

    def work_of(self, agents, processes):
        return [each for each in processes if each.id in self.world.builds]

    def variable(self, process, name):
        return (
            f"jenkins-{self.world.builds[process.id]}"
            if (self.system, name) == ("linux", "BUILD_TAG")
            else None
        )

    def stop(self, process):
        self.kill_tree(process)

    def kill_tree(self, process):
        self.world.processes = [each for each in self.world.processes if each != process]
        for child in [each for each in self.world.processes if each.parent == process.id]:
            self.kill_tree(child)

    def start_nvidia_smi(self, *arguments):
        if self.world.gpus is None:
            raise FileNotFoundError(2, "No such file or directory")
        # tests/report has one that gives samples.
        return NvidiaSmi("0" if arguments[-1].startswith("--loop=") else self.world.gpus)

    def power_off(self):
        self.world.has_powered_off = True

    def has_ssh_server(self):
        return self.world.has_sshd

    def install_ssh_server(self):
        self.world.has_sshd = True

    def start_ssh_server(self):
        if not self.world.has_sshd:
            raise OSError("There is no sshd.")
        self.world.sshd_runs = True
        self.update(self.paths.host_key, "ssh-ed25519 HOST\r\n")

    def authorize(self, keys):
        self.update(self.world.folder / "authorized_keys", keys)

    def grant_sudo(self):
        pass

    def download(self, url, file):
        assert url.startswith(self.world.mirror)
        self.world.requests.append(url)
        file.write_bytes(self.world.runner_archive)

    def extract_runner(self, archive):
        shutil.rmtree(self.paths.unpacked_runner, ignore_errors=True)
        shutil.unpack_archive(archive, self.paths.unpacked_runner, "zip")

    def move_runner(self):
        self.paths.unpacked_runner.rename(self.world.runner)

    def start_runner(self, program, variables):
        assert (self.world.runner / program).name in (self.world.program, "github-runner.cmd")
        self.world.start_listener(variables)

    def runner_is_active(self):
        return bool(self.world.find("Runner.Listener"))

    def runner_output(self):
        return self.world.output

    def stop_runner(self, secret_files):
        if listener := self.world.find("Runner.Listener"):
            self.kill_tree(listener)
        for name in secret_files:
            (self.world.runner / name).unlink(missing_ok=True)


class FakeLinux(World):
    system, program = "linux", "run.sh"
    last_words = (
        "Runner listener exit with 0 return code, stop the service, no retry needed.\nExiting runner...\n"
    )
    step_command = "sh -xe script.sh"
    mirror, pools_hook = "https://mirror.example", "/opt/own hook.sh"

    def __init__(self, folder):
        super().__init__(folder)
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as zipped:
            zipped.writestr(self.program, "")
        self.runner_archive, self.runner = archive.getvalue(), folder / "runner"
        self.boots, self.has_powered_off, self.gpus = 1, False, None
        self.has_sshd, self.sshd_runs = True, False
        self.root_free = 50 * 2**30
        self.store = {}  # the bytes of each group of folders
        self.processes, self.builds, self.requests, self.output = [], {}, [], ""
        self._ids, self._listeners, self._refusal, self._variables = count(100), [], None, {}
        self._steps, self._step, self._log, self._result, self._is_stuck = [], None, [], None, False

    def machine(self, identity, settings, metadata):
        (self.folder / "settings.json").write_text(json.dumps(settings))
        return FakeMachine(self, identity, metadata)

    def spawn(self, name, command, parent=None):
        self.processes.append(Process(next(self._ids), parent.id if parent else 1, name, command, True))
        return self.processes[-1]

    def find(self, name):
        return next((each for each in self.processes if each.name == name), None)

    def settle(self):
        # The hook takes a round, in which the agent has to spare it.
        if self._step and self._step not in self.processes:
            self._result = "failed"
            self._next_step()
        elif self._step and self._step.name == "hook":
            self._end_step()

    def cut_power(self):
        self.processes, self.sshd_runs, self._step = [], False, None
        self.boots += 1

    def is_off(self):
        return self.has_powered_off

    def set_gpus(self, answer):
        self.gpus = answer

    def downloads(self):
        return self.requests

    def refuse_runner(self, how):
        self._refusal = how

    def start_listener(self, variables):
        self._variables = variables
        self._listeners.append(variables["ACTIONS_RUNNER_INPUT_JITCONFIG"])
        self.credentials_file().write_text(self._listeners[-1])
        self.output = "" if self._refusal == "deleted" else f"{STAMP}Listening for Jobs\n"
        if self._refusal:
            self.output += f"{REFUSALS[self._refusal]}\n\n{self.last_words}"
        else:
            self.spawn("Runner.Listener", "Runner.Listener run")

    def listeners(self):
        return self._listeners

    def runner_is_alive(self):
        return bool(self.processes)

    def credentials_file(self):
        return self.runner / ".credentials"

    def assign_job(self):
        self.output += f"{STAMP}Running job: build\n"

    def start_job(self, is_stuck=False):
        self.spawn("Runner.Worker", "Runner.Worker spawnclient", self.find("Runner.Listener"))
        self._steps, self._result, self._is_stuck = ["build", "always", "hook"], "succeeded", is_stuck
        self._next_step()

    def _next_step(self):
        worker, self._step = self.find("Runner.Worker"), None
        if worker and self._steps:
            name = self._steps.pop(0)
            script = self._variables["ACTIONS_RUNNER_HOOK_JOB_COMPLETED"] if name == "hook" else f"{name}.sh"
            self._step = self.spawn(name, f"bash -e {script}", worker)
        elif worker and not self._is_stuck:
            self.processes.remove(worker)

    def _end_step(self):
        if self._step.name != "hook":
            self._log.append(f"{self._step.name} ended")
        else:
            if (reason := self.folder / self._variables["FLEET_END_REASON_FILE"]).exists():
                self._log.append(f"::error::{reason.read_text()}")
            if self._variables["FLEET_POOL_HOOK"] == self.pools_hook:
                self._log.append("the hook of the pool ran")
        self.processes.remove(self._step)
        self._next_step()

    def finish_job(self):
        while self._step:
            self._end_step()

    def report_job(self):
        assert not self.find("Runner.Worker")
        if not (listener := self.find("Runner.Listener")):
            return None
        self.processes.remove(listener)
        self.output += f"{STAMP}Job build completed with result: {self._result}\n{self.last_words}"
        return self._result

    def job_log(self):
        return self._log

    def remove_ssh_server(self):
        self.has_sshd = False

    def sshd_is_running(self):
        return self.sshd_runs

    def authorized_keys(self):
        file = self.folder / "authorized_keys"
        return file.read_bytes().decode() if file.exists() else ""

    def connect_jenkins(self):
        self.spawn("java", "java -jar remoting.jar -workDir jenkins")

    def jenkins_is_connected(self):
        return bool(self.find("java"))

    def start_build(self, name):
        self.builds[self.spawn("step", self.step_command.format(name)).id] = name

    def finish_builds(self):
        steps = [each for each in self.processes if each.id in self.builds]
        self.processes = [each for each in self.processes if each not in steps]
        return len(steps) == len(self.builds)


class FakeWindows(FakeLinux):
    system, program = "windows", "run.cmd"
    last_words = "".join(f'"{line}"\r\n' for line in FakeLinux.last_words.splitlines())
    step_command = r'cmd /c call "C:\w\workspace\{}@tmp\durable-1a2b\jenkins-wrap.bat"'
