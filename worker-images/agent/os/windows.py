"""A Windows machine. Its paths and marks are those of the bootstrap's lib/load.ps1 and lib/identity.ps1."""

from __future__ import annotations

import json
import shutil
import stat
import subprocess
import sys
import time
import winreg
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agent.machine import CURL_OPTIONS, Disk, Identity, Load, Machine, Paths, Process
from agent.os import windows_api
from provisioner.contract.messages import SAVE_SECONDS

assert sys.platform == "win32"

JOB_USER = "fleet"
# The bootstrap registers the task, which runs job/runner.py. A task takes no variables and its arguments are
# stored, so the runner's go through the pipe.
RUNNER_TASK = "fleet-runner"
RUNNER_PIPE = r"\\.\pipe\fleet-runner"
RUNNER_START_SECONDS = 180
# It holds Windows's count of its boots. The boot time would not do: it moves when the clock is set.
BOOT_KEY = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"
SSH_PORT = 22
# By SID, since their names depend on the language.
ONLY_SYSTEM_AND_ADMINISTRATORS = ("/inheritance:r", "/grant:r", "*S-1-5-18:F", "*S-1-5-32-544:F")


class WindowsMachine(Machine):
    system = "windows"

    def __init__(self, bundle: Path, environment: Mapping[str, str], metadata: Callable[[str], str]) -> None:
        self._environment = dict(environment)
        drive = Path(f"{environment['SYSTEMDRIVE']}\\")
        self._root, self._work = drive / "fleet", drive / "w"
        self._ssh = Path(environment["PROGRAMDATA"], "ssh")
        # Windows's own programs are never looked up on PATH, where jobs' tools come first.
        self._programs = Path(environment["SYSTEMROOT"], "System32")
        worker = json.loads((self._root / "state/worker.json").read_bytes())
        self.identity = Identity(worker["instance_id"], *(worker[name] for name in Identity._fields[1:]))
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, BOOT_KEY) as key:
            self._boot = winreg.QueryValueEx(key, "BootId")[0]
        paths = Paths(
            bundle=bundle,
            can_unpack=self.boot_file("can-unpack"),
            ready=self.boot_file("ready"),
            boot_ended=self.boot_file("ended"),
            status_unsent=self.boot_file("unsent"),
            status=self._root / "status.json",
            boot_log=self._root / "log.txt",
            deadline=self._root / "timer/deadline",
            reserve=self._root / "state/reserve",
            unpacked_runner=self._root / "runner",
            unpacked_sha256=self._root / "state/runner.sha256",
            started_hook=bundle / "job/job-started.ps1",
            refusal=self._work / "runner/refusal.json",
            job_hook=bundle / "job/job-completed.ps1",
            end_reason=self._root / "state/job-ended-because.txt",
            host_key=self._ssh / "ssh_host_ed25519_key.pub",
            home=drive / "Users" / JOB_USER,
            last_use=self._work / ".work.fleet/used",
        )
        super().__init__(self.identity, paths, metadata)

    def start(self, program: Path, *arguments: str | Path) -> subprocess.Popen[str]:
        """Console programs write in the OEM code page, and those without a console may not run at all."""
        return subprocess.Popen(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="oem",
            errors="replace",
            env=self._environment,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )

    def run(self, program: str, *arguments: str | Path, seconds: float = 120) -> None:
        """Runs a program of Windows's own. A failure raises with its last line."""
        process = self.start(self._programs / program, *arguments)
        try:
            lines = process.communicate(timeout=seconds)[0].strip().splitlines()
        except subprocess.TimeoutExpired:
            windows_api.kill_tree(process.pid)
            raise TimeoutError(f"{program} was stopped after {seconds} s.") from None
        if process.returncode:
            raise OSError(f"{program} ended with exit code {process.returncode}. {''.join(lines[-1:])}")

    def _run_script(self, name: str, *arguments: str, seconds: float) -> None:
        options = ("-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File")
        script = self.paths.bundle / name
        self.run(r"WindowsPowerShell\v1.0\powershell.exe", *options, script, *arguments, seconds=seconds)

    def write(self, file: Path, text: str) -> None:
        """A file cannot be replaced while a program has it open, as the timer and a virus scanner briefly do."""
        for pause in (0.05, 0.2, 0.8):
            with suppress(PermissionError):
                return super().write(file, text)
            time.sleep(pause)
        return super().write(file, text)

    def state_file(self, name: str) -> Path:
        return self._root / f"state/mark-{self.identity.instance}-{name}"

    def boot_file(self, name: str) -> Path:
        return self.state_file(f"boot{self._boot}-{name}")

    def log_line(self, text: str) -> str:
        return f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {text}\n"

    def log(self, line: str) -> None:
        self.append(self._root / "agent.txt", line)

    def allocate(self, file: Path, size: int) -> None:
        with file.open("wb") as stream:
            stream.truncate(size)

    def disks(self) -> list[Disk]:
        usages = {str(folder): shutil.disk_usage(folder) for folder in (self._root, self._work.resolve())}
        return [Disk(folder, usage.free, usage.total) for folder, usage in usages.items()]

    def on_store(self) -> list[list[str]]:
        return [[str(self._work)]] if self.state_file("local-disk").exists() else []

    def leave_store(self, folders: Sequence[str]) -> None:
        self._run_script("leave-store.ps1", str(SAVE_SECONDS // 60), seconds=2 * SAVE_SECONDS)

    def load(self) -> Load:
        return windows_api.load()

    def processes(self) -> list[Process]:
        return windows_api.processes(JOB_USER)

    def work_of(self, agents: Sequence[Process], processes: Sequence[Process]) -> list[Process]:
        """An agent is a chain of cmd.exe and its own program, so any other child of theirs belongs to a job."""
        ids = {agent.id for agent in agents}
        return [each for each in processes if each.parent in ids and each.id not in ids]

    def variable(self, process: Process, name: str) -> None:
        """Windows documents no way to read another process's."""

    def stop(self, process: Process) -> None:
        self.kill_tree(process)

    def kill_tree(self, process: Process) -> None:
        windows_api.kill_tree(process.id)

    def start_nvidia_smi(self, *arguments: str) -> subprocess.Popen[str]:
        program = self._programs / "nvidia-smi.exe"
        of_older_driver = Path(self._environment["PROGRAMFILES"], "NVIDIA Corporation/NVSMI", program.name)
        return self.start(program if program.exists() else of_older_driver, *arguments)

    def power_off(self) -> None:
        self.run("shutdown.exe", "/s", "/f", "/t", "0")

    def has_ssh_server(self) -> bool:
        return (self._root / "state/ssh-installed").exists()

    def install_ssh_server(self) -> None:
        self._run_script("install-ssh.ps1", seconds=2400)

    def start_ssh_server(self) -> None:
        """The service makes the host keys that it lacks, and listens only after that."""
        if not self.has_ssh_server():
            raise OSError("The step `ssh` has not run.")
        if not self.state_file("host-keys").exists():
            if windows_api.is_listening(SSH_PORT):
                self.run("net.exe", "stop", "sshd", "/y")
            for file in [*self._ssh.glob("ssh_host_*"), *self._ssh.glob("*authorized_keys*")]:
                file.unlink()
            self.write(self.state_file("host-keys"), "")
        if not windows_api.is_listening(SSH_PORT):
            self.run("net.exe", "start", "sshd")
            if not windows_api.is_listening(SSH_PORT):
                raise OSError("The SSH server does not listen yet.")

    def authorize(self, keys: str) -> None:
        # Named in sshd_config. Not in the user's profile, which does not exist before a first logon.
        file = self._ssh / "fleet_authorized_keys"
        if (file.read_bytes() if file.exists() else b"") != keys.encode():
            part = file.with_suffix(".part")
            part.write_bytes(keys.encode())
            # Server 2019's sshd ignores a file that other users can so much as read.
            self.run("icacls.exe", part, *ONLY_SYSTEM_AND_ADMINISTRATORS, "/Q")
            part.replace(file)

    def grant_sudo(self) -> None:
        """On a host too, the job's user is an administrator only if the pool has `sudo`."""

    def tell_sessions(self, line: str) -> None:
        script = Path(__file__).with_name("windows_consoles.py")
        self.run(sys.executable, "-I", script, line, *(str(each.id) for each in self.processes()), seconds=10)

    def download(self, url: str, file: Path) -> None:
        """Unlike Python, curl.exe has Windows fetch a root certificate that it lacks."""
        # Closed networks cannot reach revocation lists, and the file is verified afterwards.
        options = [*CURL_OPTIONS, "--tlsv1.2", "--ssl-no-revoke"]
        self.run("curl.exe", *options, "--output", file, "--url", url, seconds=3600)

    def extract_runner(self, archive: Path) -> None:
        folder = self.paths.unpacked_runner
        _remove_folder(folder)
        folder.mkdir()
        # A folder that is moved keeps its permissions.
        self.run("icacls.exe", folder, "/grant", f"{JOB_USER}:(OI)(CI)M", "/Q")
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder)

    @property
    def _runner(self) -> Path:
        # Not through the link to a local disk: Git resolves links, and a checkout's credentials then match no folder.
        return self._work.resolve() / "runner"

    def move_runner(self) -> None:
        unpacked, runner = self.paths.unpacked_runner, self._runner
        _remove_folder(runner)
        # It fails if the work folder is on the instance store, or a virus scanner still holds a file.
        with suppress(OSError):
            unpacked.rename(runner)
            return
        # Most of a runner is the Node releases in externals, and a volume that is still loading from its snapshot
        # would take long to give them.
        shutil.copytree(
            unpacked, runner, ignore=shutil.ignore_patterns("externals"), copy_function=shutil.copy
        )
        (runner / "externals").symlink_to(unpacked / "externals", target_is_directory=True)

    def start_runner(self, program: str, variables: Mapping[str, str]) -> None:
        paths = {"program": str(self._runner / program), "folder": str(self._runner)}
        order = json.dumps({**paths, "variables": dict(variables)}).encode()
        windows_api.send_through_pipe(
            RUNNER_PIPE,
            order,
            lambda: self.run("schtasks.exe", "/Run", "/TN", RUNNER_TASK),
            RUNNER_START_SECONDS,
        )

    def _runner_tasks(self) -> list[Process]:
        script = str(self.paths.bundle / "job/runner.py").lower()
        return [each for each in self.processes() if script in each.command.lower()]

    def runner_is_active(self) -> bool:
        return bool(self._runner_tasks())

    def runner_output(self) -> str:
        file = self._runner / "output.txt"
        return file.read_text("oem", "replace") if file.exists() else ""

    def stop_runner(self, secret_files: Sequence[str]) -> None:
        for process in self._runner_tasks():
            self.kill_tree(process)
        for name in secret_files:
            with suppress(OSError):
                windows_api.delete_unless_redirected(self._runner / name)


def _remove_folder(folder: Path) -> None:
    """Windows deletes no read-only file, and Git's objects are."""

    def again(delete: Callable[..., object], path: str, _: object) -> None:
        Path(path).chmod(stat.S_IWRITE)
        delete(path)

    if folder.exists():
        shutil.rmtree(folder, onerror=again)
