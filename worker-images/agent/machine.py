"""What the agent needs of the machine that it runs on. os/ has the answers of each OS."""

from __future__ import annotations

import errno
import json
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from subprocess import Popen
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from provisioner.contract.settings import WorkerSettings

_GIVE_UP = ("--connect-timeout", "30", "--speed-limit", "1000", "--speed-time", "60")
CURL_OPTIONS = ("--fail", "--location", "--silent", "--show-error", "--globoff", *_GIVE_UP)
# Of the cache service. cache_guard/install.py gives it to jobs.
CACHE_PORT = 8743
# The variable that holds the runner's argument, if it takes one. fleet-runner.service and job/runner.py read it.
RUNNER_ARGUMENT = "FLEET_RUNNER_ARGUMENT"
# What a disk writes whole or not at all.
_SECTOR_BYTES = 512


class Identity(NamedTuple):
    """What the user data has recorded."""

    instance: str
    role_id: str
    purpose: str  # worker, host or builder
    region: str
    bucket: str


class Paths(NamedTuple):
    bundle: Path
    # The bootstrap makes these four at each boot, and leaves them empty.
    can_unpack: Path  # the job's user is there, and what `download` and `extract` need
    ready: Path  # the self-test has passed
    boot_ended: Path  # `status` is this boot's last, whether ready or failed
    status_unsent: Path  # that status has not reached S3
    status: Path
    boot_log: Path  # what `fleet logs` shows
    deadline: Path  # of a host or builder. The user data's timer reads it, and powers the machine off.
    reserve: Path
    # Outside the work folder, which the bootstrap may be moving to the instance store. No runner ever ran here.
    unpacked_runner: Path
    unpacked_sha256: Path
    started_hook: Path  # the script that a runner runs first in each job
    refusal: Path  # which that script writes, as the job's user, if the pool does not admit the job
    job_hook: Path  # the script that a runner runs last in each job
    end_reason: Path  # which that script reads
    host_key: Path  # the public one
    home: Path  # of the job's user
    last_use: Path  # which `fleet run`, `cp` and `follow` touch


class Process(NamedTuple):
    id: int
    parent: int
    name: str  # of its program, without a folder or .exe
    command: str
    is_job_users: bool


class Disk(NamedTuple):
    folder: str
    free: int
    size: int
    free_inodes: int = 0
    inodes: int = 0


class Load(NamedTuple):
    """Of the whole machine, so with the job's containers."""

    cores: int
    # Since the boot, of all cores and in any unit.
    busy_ticks: int
    ticks: int
    used_mib: float  # without the caches that the OS would give up
    total_mib: float


def _put(file: Path, mode: str, data: bytes) -> None:
    with file.open(mode) as stream:
        stream.write(data)
        stream.truncate()
        stream.flush()
        os.fsync(stream)


class Machine(ABC):
    """A method that cannot do its work raises. Most are called again at the next round."""

    system: Literal["linux", "windows"]

    def __init__(self, identity: Identity, paths: Paths, metadata: Callable[[str], str]) -> None:
        self.identity, self.paths, self.metadata = identity, paths, metadata
        self.settings: WorkerSettings = json.loads((paths.bundle / "settings.json").read_bytes())

    # Files

    def write(self, file: Path, text: str) -> None:
        """Replaces the file, of which a power cut never leaves a half."""
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary, data = file.with_name(f".{file.name}.next"), text.encode()
        try:
            _put(temporary, "wb", data)
            temporary.replace(file)
        except OSError as error:
            if error.errno != errno.ENOSPC or len(data) > _SECTOR_BYTES or not file.exists():
                raise
            # A deadline must move on a full disk too, and the file's own block needs no room.
            _put(file, "r+b", data)

    def update(self, file: Path, text: str) -> bool:
        """Writes the file unless it has this text, and returns whether it did."""
        if is_new := not file.exists() or file.read_bytes() != text.encode():
            self.write(file, text)
        return is_new

    def append(self, file: Path, text: str) -> None:
        with file.open("ab") as stream:
            stream.write(text.encode(errors="replace"))

    @abstractmethod
    def state_file(self, name: str) -> Path:
        """A file that outlasts a reboot. One that came with an image is never taken for it."""

    @abstractmethod
    def boot_file(self, name: str) -> Path:
        """A file that outlasts a restart of the agent, and no reboot."""

    @abstractmethod
    def log_line(self, text: str) -> str:
        """The text as a line of the bootstrap's log, with its time."""

    @abstractmethod
    def log(self, line: str) -> None:
        """Adds the line to the agent's own log, which stays on the machine."""

    @abstractmethod
    def allocate(self, file: Path, size: int) -> None:
        """Makes a file that takes up this many bytes of its disk."""

    @abstractmethod
    def disks(self) -> list[Disk]:
        """Those that jobs write to, the root volume first."""

    @abstractmethod
    def on_store(self) -> list[list[str]]:
        """The job's folders on the instance store, in groups that are of use only whole, the most valuable first."""

    def fits(self, folders: Sequence[str], room: int) -> bool:
        """Whether these folders of the instance store are sure to hold no more than so many bytes."""
        return shutil.disk_usage(os.path.realpath(folders[0])).used <= room

    @abstractmethod
    def leave_store(self, folders: Sequence[str]) -> None:
        """Moves a group to the root volume, under the same paths. If the copy fails, it stays as it was."""

    # Processes and power

    @abstractmethod
    def load(self) -> Load:
        """It starts no program, since it is asked every few seconds."""

    @abstractmethod
    def processes(self) -> list[Process]: ...

    @abstractmethod
    def work_of(self, agents: Sequence[Process], processes: Sequence[Process]) -> list[Process]:
        """The processes of jobs that a CI system's agents, which came in over SSH, have started."""

    @abstractmethod
    def variable(self, process: Process, name: str) -> str | None:
        """A variable of its environment. None if it has none or has ended, or the OS does not tell."""

    @abstractmethod
    def stop(self, process: Process) -> None:
        """Ends the process, in good order where the OS has a way. It may have ended already."""

    @abstractmethod
    def kill_tree(self, process: Process) -> None:
        """Ends the process and all its descendants at once. They may have ended already."""

    @abstractmethod
    def start_nvidia_smi(self, *arguments: str) -> Popen[str]:
        """Its stdout is a pipe, and has its stderr too."""

    @abstractmethod
    def power_off(self) -> None: ...

    def cache_addresses(self) -> list[tuple[str, int]]:
        """Where jobs and their containers reach the cache service, and no other machine does."""
        return [("127.0.0.1", CACHE_PORT)]

    # SSH

    @abstractmethod
    def has_ssh_server(self) -> bool:
        """Whether the step `ssh` has nothing left to install, and is not running."""

    @abstractmethod
    def install_ssh_server(self) -> None:
        """Runs the step `ssh` to its end, which takes minutes."""

    @abstractmethod
    def start_ssh_server(self) -> None:
        """Returns only if the server accepts connections, with host keys of its own. Open sessions survive."""

    @abstractmethod
    def authorize(self, keys: str) -> None:
        """Sets the public keys that may log in as the job's user."""

    @abstractmethod
    def grant_sudo(self) -> None:
        """Gives the job's user the rights that it has on a host."""

    @abstractmethod
    def tell_sessions(self, line: str) -> None:
        """Shows the line on each terminal of the job's user. It does not wait for one that is stuck."""

    # A CI system's runner, which takes one job

    @abstractmethod
    def download(self, url: str, file: Path) -> None:
        """One attempt, which gives up on a server that has gone silent."""

    @abstractmethod
    def extract_runner(self, archive: Path) -> None:
        """Replaces `paths.unpacked_runner` by the archive's files, which the job's user may change."""

    @abstractmethod
    def move_runner(self) -> None:
        """Moves `paths.unpacked_runner` to the work folder, since a runner keeps the job's files below its own."""

    @abstractmethod
    def start_runner(self, program: str, variables: Mapping[str, str]) -> None:
        """Starts a program in the runner's folder, as the job's user, to outlive the agent.

        The variables are added to the job's. They hold a secret, so no disk or command line may get them.
        """

    @abstractmethod
    def runner_is_active(self) -> bool: ...

    @abstractmethod
    def runner_output(self) -> str:
        """All that it has printed."""

    @abstractmethod
    def stop_runner(self, secret_files: Sequence[str]) -> None:
        """Ends what is left of its processes, and then deletes these files of its folder, if a job lets it."""
