"""A Linux machine, with systemd."""

from __future__ import annotations

import errno
import fcntl
import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agent.aws import Metadata
from agent.machine import CACHE_PORT, CURL_OPTIONS, Disk, Identity, Load, Machine, Paths, Process
from agent.main import main
from provisioner.contract.messages import SAVE_SECONDS

JOB_USER = "fleet"
HOME = Path("/home", JOB_USER)
RUNNER = HOME / "runner"
DOCKER_FOLDERS = ("/var/lib/docker", "/var/lib/containerd")
DOCKER_UNITS = ("docker.socket", "docker.service", "containerd.service")
WORK_FOLDERS = ("/", str(HOME), str(HOME / "jenkins"), *DOCKER_FOLDERS)
# files/fleet-runner.service names the two files. Anyone can read a unit's own variables, so the runner's go
# through a folder in memory that only root can read.
RUNNER_UNIT = "fleet-runner.service"
RUNNER_OUTPUT = Path("/var/log/fleet/runner.txt")
RUNNER_VARIABLES = Path("/run/fleet-agent/variables")
# The processes of an SSH login, and the one server that jobs are expected to leave behind.
NOT_A_JOB = {"sshd", "sshd-session", "sftp-server", "systemd", "(sd-pam)", "dbus-daemon", "sccache"}
# In memory, so that no image holds a key and a restarted worker has to be ready again first.
AUTHORIZED_KEYS = Path("/run/fleet/authorized_keys")
# The session of a closed laptop would count as use, so it ends after ten minutes of silence.
SSHD_CONFIGURATION = f"""\
Match User {JOB_USER}
    AuthenticationMethods publickey
    AuthorizedKeysFile {AUTHORIZED_KEYS}
    ClientAliveInterval 60
    ClientAliveCountMax 10
"""
# As start.sh writes it on a host.
SUDOERS = Path("/etc/sudoers.d/fleet-host")
SIOCGIFADDR = 0x8915


def run(*command: str | Path, seconds: int = 120, stdin: Path = Path(os.devnull)) -> str:
    """Runs a command and returns its output. A failure raises with the last line of its stderr."""
    with stdin.open("rb") as source:
        result = subprocess.run(command, stdin=source, capture_output=True, errors="replace", timeout=seconds)
    if result.returncode:
        lines = result.stderr.strip().splitlines()
        raise OSError(lines[-1] if lines else f"{command[0]} failed with exit code {result.returncode}")
    return result.stdout


def read_load(proc: Path = Path("/proc")) -> Load:
    total, *rest = (proc / "stat").read_text().splitlines()
    # The two after these are guests' time, which the first two include.
    user, nice, system, idle, iowait, irq, softirq, steal = map(int, total.split()[1:9])
    busy, cores = user + nice + system + irq + softirq, sum(line.startswith("cpu") for line in rest)
    memory = dict(line.split()[:2] for line in (proc / "meminfo").read_text().splitlines())
    size, available = (int(memory[name]) / 1024 for name in ("MemTotal:", "MemAvailable:"))
    return Load(cores, busy, busy + idle + iowait + steal, size - available, size)


def _copies_on_store() -> dict[str, Path]:
    """Where the step `local-disk` has bound each folder from: the folder `fleet` of the store."""
    mounts = [line.split()[2:5] for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    tops = {device: at for device, source, at in mounts if source == "/"}
    return {
        at: Path(tops[device] + source)
        for device, source, at in mounts
        if at in WORK_FOLDERS and source == f"/fleet/{Path(at).name}" and device in tops
    }


class LinuxMachine(Machine):
    system = "linux"

    def __init__(self, bundle: Path, environment: Mapping[str, str]) -> None:
        paths = Paths(
            bundle=bundle,
            can_unpack=Path("/var/lib/fleet/done/system"),
            ready=Path("/run/fleet/ready"),
            boot_ended=Path("/run/fleet/steps/.ended"),
            status_unsent=Path("/run/fleet/status.unsent"),
            status=Path("/var/lib/fleet/status.json"),
            boot_log=Path("/var/log/fleet/log.txt"),
            deadline=Path("/var/lib/cloud/instance/fleet-deadline"),
            reserve=Path("/var/lib/fleet/reserve"),
            unpacked_runner=Path("/opt/fleet/runner"),
            unpacked_sha256=Path("/opt/fleet/runner.sha256"),
            started_hook=bundle / "files/job-started.sh",
            refusal=RUNNER / "refusal.json",
            job_hook=bundle / "files/job-completed.sh",
            end_reason=self.boot_file("job-ended-because"),
            host_key=Path("/etc/ssh/ssh_host_ed25519_key.pub"),
            home=HOME,
            last_use=HOME / ".work.fleet/used",
        )
        identity = Identity(*(environment[f"FLEET_{name.upper()}"] for name in Identity._fields))
        super().__init__(identity, paths, Metadata().get)
        self._has_started_ssh = False

    def write(self, file: Path, text: str) -> None:
        super().write(file, text)
        # The new name outlasts a power cut only then.
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def state_file(self, name: str) -> Path:
        return Path("/var/lib/fleet/machines", self.identity.instance, name)

    def boot_file(self, name: str) -> Path:
        return Path("/run/fleet", name)

    def log_line(self, text: str) -> str:
        return f"{time.strftime('[%F %T]')} {text}\n"

    def log(self, line: str) -> None:
        os.write(1, line.encode(errors="replace"))

    def allocate(self, file: Path, size: int) -> None:
        with file.open("wb") as stream:
            os.posix_fallocate(stream.fileno(), 0, size)

    def disks(self) -> list[Disk]:
        return [
            Disk(
                folder,
                disk.f_bavail * disk.f_frsize,
                disk.f_blocks * disk.f_frsize,
                disk.f_favail,
                disk.f_files,
            )
            for folder in filter(os.path.isdir, WORK_FOLDERS)
            for disk in [os.statvfs(folder)]
        ]

    def on_store(self) -> list[list[str]]:
        bound = _copies_on_store()
        groups = ([each for each in group if each in bound] for group in ([str(HOME)], DOCKER_FOLDERS))
        return [group for group in groups if group]

    def fits(self, folders: Sequence[str], room: int) -> bool:
        if super().fits(folders, room):
            return True
        # It fails for a file that goes meanwhile, and still gives the total.
        du = ["du", "--summarize", "--total", "--one-file-system", "--block-size=1", *folders]
        return int(subprocess.run(du, capture_output=True).stdout.split()[-2]) <= room

    def leave_store(self, folders: Sequence[str]) -> None:
        on_store, copies = _copies_on_store(), [f"{folder}.saved" for folder in folders]
        # Containers write to the home folder too.
        units = [each for each in DOCKER_UNITS if not subprocess.call(["systemctl", "-q", "is-active", each])]
        try:
            if units:
                run("systemctl", "stop", *units, seconds=600)
            run("rm", "-rf", *copies, seconds=SAVE_SECONDS)
            for folder, copy in zip(folders, copies):
                run("cp", "--archive", "--one-file-system", f"{folder}/.", copy, seconds=SAVE_SECONDS)
            os.sync()
            for folder, copy in zip(folders, copies):
                run("umount", "--lazy", folder)
                try:
                    # The mount hid the image's own folder, which may be a volume.
                    Path(folder).rename(f"{folder}.old")
                except OSError:
                    run("mount", "--bind", on_store[folder], folder)
                    raise
                Path(copy).rename(folder)
                Path(f"{folder}.old").rename(copy)
                # Or the step would bind that older copy again after a reboot.
                on_store[folder].rename(f"{on_store[folder]}.partial")
        finally:
            run("rm", "-rf", "--one-file-system", *copies, seconds=SAVE_SECONDS)
            os.sync()
            if units:
                # Docker allows itself only a few starts in a row.
                subprocess.call(["systemctl", "reset-failed", *units], stderr=subprocess.DEVNULL)
                run("systemctl", "start", "--no-block", *units)

    def load(self) -> Load:
        return read_load()

    def processes(self) -> list[Process]:
        found = []
        for line in run("ps", "-eww", "-o", "user:32=,pid=,ppid=,stat=,comm:16=,args=").splitlines():
            user, process, parent, state, *words = line.split()
            if words and not state.startswith("Z"):
                found.append(
                    Process(int(process), int(parent), words[0], " ".join(words[1:]), user == JOB_USER)
                )
        return found

    def work_of(self, agents: Sequence[Process], processes: Sequence[Process]) -> list[Process]:
        """A step can detach itself from the agent, so any other process of its user counts."""
        return [
            each
            for each in processes
            if each.is_job_users and each not in agents and each.name not in NOT_A_JOB
        ]

    def variable(self, process: Process, name: str) -> str | None:
        with suppress(OSError):
            environment = Path(f"/proc/{process.id}/environ").read_bytes().decode(errors="replace")
            return dict(each.partition("=")[::2] for each in environment.split("\0")).get(name)
        return None

    def stop(self, process: Process) -> None:
        with suppress(ProcessLookupError):
            os.kill(process.id, signal.SIGTERM)

    def kill_tree(self, process: Process) -> None:
        processes, doomed = self.processes(), [process]
        for parent in doomed:
            doomed.extend(each for each in processes if each.parent == parent.id)
            with suppress(ProcessLookupError):
                os.kill(parent.id, signal.SIGKILL)

    def start_nvidia_smi(self, *arguments: str) -> subprocess.Popen[str]:
        command = ["nvidia-smi", *arguments]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")

    def power_off(self) -> None:
        run("systemctl", "poweroff", "--check-inhibitors=no")

    def cache_addresses(self) -> list[tuple[str, int]]:
        """Docker's `host-gateway` is the address of docker0, for the containers of every network."""
        addresses = super().cache_addresses()
        with suppress(OSError), socket.socket() as probe:
            interface = fcntl.ioctl(probe, SIOCGIFADDR, b"docker0".ljust(40, b"\0"))
            addresses.append((socket.inet_ntoa(interface[20:24]), CACHE_PORT))
        return addresses

    def has_ssh_server(self) -> bool:
        return all(map(os.path.exists, ("/usr/sbin/sshd", "/usr/bin/sudo")))

    def install_ssh_server(self) -> None:
        if subprocess.call(["timeout", "20m", "bash", "lib/phase.sh", "ssh", "apply"], cwd=self.paths.bundle):
            raise OSError("see /var/log/fleet/agent.txt.")

    def start_ssh_server(self) -> None:
        if self._has_started_ssh:
            return
        pwd.getpwnam(JOB_USER)  # raises until the bootstrap has added the user
        self.update(Path("/etc/ssh/sshd_config.d/99-fleet.conf"), SSHD_CONFIGURATION)
        run("ssh-keygen", "-A")
        # Debian's sshd.service is only an alias, which Ubuntu lacks while a socket starts the server.
        run(
            "systemctl",
            "restart",
            "ssh.service" if Path("/lib/systemd/system/ssh.service").exists() else "sshd.service",
        )
        self._has_started_ssh = True

    def authorize(self, keys: str) -> None:
        self.update(AUTHORIZED_KEYS, keys)

    def grant_sudo(self) -> None:
        if self.update(SUDOERS, f"{JOB_USER} ALL=(ALL) NOPASSWD: ALL\n"):
            SUDOERS.chmod(0o440)

    def tell_sessions(self, line: str) -> None:
        """Not with wall, which misses an editor's terminals and tmux's."""
        user = pwd.getpwnam(JOB_USER).pw_uid
        for terminal in Path("/dev/pts").glob("[0-9]*"):
            with suppress(OSError):
                if terminal.stat().st_uid == user:
                    with os.fdopen(
                        os.open(terminal, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb", 0
                    ) as stream:
                        stream.write(f"\r\n\a{line}\r\n".encode())

    def download(self, url: str, file: Path) -> None:
        run("curl", *CURL_OPTIONS, "--max-time", "600", "--output", file, "--url", url, seconds=660)

    def extract_runner(self, archive: Path) -> None:
        folder = self.paths.unpacked_runner
        run("rm", "-rf", folder)
        run("install", "--directory", f"--owner={JOB_USER}", f"--group={JOB_USER}", folder)
        tar = ["/bin/tar", "--extract", "--gzip", "--directory", str(folder)]
        run("runuser", "--user", JOB_USER, "--", *tar, stdin=archive, seconds=600)

    def move_runner(self) -> None:
        unpacked = self.paths.unpacked_runner
        run("rm", "-rf", RUNNER)
        try:
            unpacked.rename(RUNNER)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        # The home folder is on the instance store, or the runner in a container's image. Most of a runner is the
        # Node releases in externals/, which a volume that is loading from its snapshot would take long to give.
        RUNNER.mkdir()
        shutil.chown(RUNNER, JOB_USER, JOB_USER)
        run("cp", "--archive", *(entry for entry in unpacked.iterdir() if entry.name != "externals"), RUNNER)
        (RUNNER / "externals").symlink_to(unpacked / "externals")

    def start_runner(self, program: str, variables: Mapping[str, str]) -> None:
        RUNNER_OUTPUT.unlink(missing_ok=True)
        try:
            RUNNER_VARIABLES.write_bytes(
                environment_file({**variables, "FLEET_RUNNER": str(RUNNER / program)})
            )
            run("systemctl", "start", RUNNER_UNIT)
        finally:
            RUNNER_VARIABLES.unlink(missing_ok=True)

    def runner_is_active(self) -> bool:
        state = run("systemctl", "show", "--value", "-p", "ActiveState", RUNNER_UNIT)
        return state.strip() not in ("inactive", "failed")

    def runner_output(self) -> str:
        return RUNNER_OUTPUT.read_text(errors="replace") if RUNNER_OUTPUT.exists() else ""

    def stop_runner(self, secret_files: Sequence[str]) -> None:
        run("systemctl", "stop", RUNNER_UNIT)
        files = [RUNNER / name for name in secret_files]
        with suppress(OSError):
            run("runuser", "--user", JOB_USER, "--", "/bin/rm", "-f", *files)


def environment_file(variables: Mapping[str, str]) -> bytes:
    """In systemd's syntax."""
    quoted = {name: re.sub(r'["\\`$]', r"\\\g<0>", value) for name, value in variables.items()}
    return "".join(f'{name}="{value}"\n' for name, value in quoted.items()).encode()


if __name__ == "__main__":
    main(LinuxMachine(Path(__file__).resolve().parents[2], os.environ))
