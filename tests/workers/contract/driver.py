"""What a scenario may do to a machine and see of it. Each system has a driver that supplies the abstract part."""

import json
import re
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from provisioner.contract import keys
from provisioner.contract.messages import BootStatus, Health, JobStatus, RunnerOrder

# As long as a real one, and with each of base64's signs.
SECRET = "c2VjcmV0+/" * 600 + "=="
# Gives the answers in the file `gpus` one by one, and then repeats the last.
NVIDIA_SMI = """\
#!{python} -IS
import os, sys, time
os.chdir("{folder}")
with open("gpu-queries", "a") as queries:
    answer = open("gpus").read().split()[: queries.tell() + 1][-1]
    queries.write(".")
if answer == "hangs":
    time.sleep(600)
if answer == "fails":
    print("Unable to determine the device handle for GPU0: Unknown Error")
    sys.exit(15)
print("580.65.06\\n" * int(answer), end="")
"""


def spot_time(seconds: int) -> str:
    """The `time` of a notice that the machine ends in that many seconds."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))


@dataclass(frozen=True)
class JenkinsAgent:
    responds: Callable[[], bool]
    has_exited: Callable[[], bool]
    start_next_build: Callable[[], object]


class Driver(ABC):
    # The stand-ins for the CI systems' programs and the scenario talk through files in this folder.
    ci_folder: Path
    # A valid order for the stand-in of GitHub's runner, the file in which that keeps its secret, and the
    # agent's words for a download with the wrong checksum.
    order: RunnerOrder
    credentials_file: str
    checksum_error: str
    unpacked_runner_record: Path
    release_key: str  # where the bucket names the current runner

    # Booting and power

    @abstractmethod
    def boot_into_setup(self) -> None:
        """Boots as far as the setup script, which waits for `finish_boot`."""

    @abstractmethod
    def finish_boot(self) -> None:
        """Lets the boot run to its end, whether that is ready or failed. A ready machine stays as it is."""

    @abstractmethod
    def retry_boot(self) -> None:
        """Runs a failed boot again, to its end."""

    @abstractmethod
    def broken_selftest(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def restart(self) -> None:
        """Cuts the power, and boots again."""

    @abstractmethod
    def wait_until_off(self) -> None: ...

    @abstractmethod
    def wait_for(self, condition: Callable[[], object]) -> None: ...

    # AWS

    @abstractmethod
    def send(self, name: str, text: str) -> None: ...

    @abstractmethod
    def report(self, name: str) -> str | None: ...

    @abstractmethod
    def report_names(self) -> set[str]: ...

    @abstractmethod
    def delete(self, folder: keys.Folder, name: str) -> None: ...

    @abstractmethod
    def put_object(self, key: str, data: bytes | None) -> None:
        """Writes an object of the fleet's bucket, or deletes it."""

    @abstractmethod
    def requests_to_s3(self) -> list[str]:
        """The last part of each key that the machine has read or written."""

    @abstractmethod
    def set_spot_notice(self, is_given: bool, seconds: int = 3600) -> None: ...

    @abstractmethod
    def s3_outage(self) -> AbstractContextManager[None]: ...

    # The agent

    @abstractmethod
    def start_agent(self) -> None: ...

    @abstractmethod
    def stop_agent(self) -> None:
        """Stops GitHub's runner too."""

    @abstractmethod
    def agent_log(self) -> str: ...

    @abstractmethod
    def state_file(self, name: str) -> Path:
        """Where the agent keeps a flag or its job record."""

    @abstractmethod
    def wait_for_polls(self, name: str) -> None:
        """Waits for a whole round of the agent, counted by its requests for this file of the inbox."""

    @abstractmethod
    def wait_for_rounds(self) -> None:
        """Likewise, counted by its requests for a spot notice."""

    @abstractmethod
    def skip(self, seconds: int) -> None:
        """Moves the clock of the agent's intervals forward."""

    @abstractmethod
    def full_disk(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def full_work_disk(self) -> AbstractContextManager[None]:
        """The work folder's disk has no room. Unlike `full_disk`, it leaves the agent's own files alone."""

    @abstractmethod
    def nvidia_driver(self) -> AbstractContextManager[None]:
        """An agent that starts now finds a driver in its settings, and NVIDIA_SMI."""

    @abstractmethod
    def mark_ready(self) -> None:
        """Leaves the bootstrap's sign of a passed self-test."""

    # GitHub's runner

    @abstractmethod
    def downloads(self) -> list[str]: ...

    @abstractmethod
    def clear_downloads(self) -> None: ...

    @abstractmethod
    def runner_archive(self) -> bytes: ...

    @abstractmethod
    def pools_own_hook(self) -> AbstractContextManager[None]:
        """The pool's `env` names a hook for the end of jobs, which prints `the hook of the pool ran`."""

    @abstractmethod
    def runner_is_alive(self) -> bool: ...

    @abstractmethod
    def holders_of_the_secret(self) -> list[str]: ...

    # SSH, for hosts and Jenkins

    @abstractmethod
    def remove_ssh_server(self) -> None: ...

    @abstractmethod
    def deadline(self) -> int: ...

    @abstractmethod
    def host_key(self) -> str: ...

    @abstractmethod
    def authorized_keys(self) -> str: ...

    @abstractmethod
    def sshd_is_running(self) -> bool: ...

    @abstractmethod
    def admits_controller(self) -> bool: ...

    @abstractmethod
    def refuses_controller(self) -> bool:
        """Not the opposite of `admits_controller`: a login that breaks off is neither."""

    @abstractmethod
    def jenkins_agent(self) -> AbstractContextManager[JenkinsAgent]:
        """Connects Jenkins's agent and starts a job, which runs until `finished`."""

    # The same on every system

    def status(self) -> BootStatus | None:
        text = self.report(keys.STATUS)
        return BootStatus.parse(text) if text else None

    def job(self) -> JobStatus | None:
        text = self.report(keys.JOB)
        return JobStatus.parse(text) if text else None

    def health(self) -> Health | None:
        text = self.report(keys.HEALTH)
        return Health.parse(text) if text else None

    def gpus(self, *answers: str) -> AbstractContextManager[None]:
        """nvidia-smi gives these answers in turn: a number of GPUs, `fails` or `hangs`."""
        (self.ci_folder / "gpus").write_text(" ".join(answers))
        (self.ci_folder / "gpu-queries").touch()
        return self.nvidia_driver()

    def gpu_queries(self) -> int:
        return (self.ci_folder / "gpu-queries").stat().st_size

    def wait_for_disk(self, *, is_full: bool) -> str | None:
        """Moves the clock on from one check to the next, until the report says so. Gives the fault."""
        self.wait_for(self.health)
        self.wait_for(lambda: bool(self.health().fault) == is_full or self.skip(30))
        return self.health().fault

    def reach(self, state: str) -> JobStatus:
        """Waits until the worker reports this state of its job."""
        self.wait_for(lambda: (job := self.job()) and job.state in (state, "done"))
        job = self.job()
        assert job.state == state, job
        self.wait_for(lambda: (status := self.status()) and status.state != "booting")
        return job

    def send_order(self, **changes: str | int) -> None:
        self.send(keys.ORDER, replace(self.order, **changes).as_json())

    def let(self, *events: str) -> None:
        """Plays the CI system: the stand-ins wait for these events."""
        for event in events:
            (self.ci_folder / event).touch()

    def has_happened(self, event: str) -> bool:
        return (self.ci_folder / event).exists()

    def listeners(self) -> list[str]:
        """The user and the digest of the configuration of each listener that has started."""
        return (
            (self.ci_folder / "listeners").read_text().splitlines() if self.has_happened("listeners") else []
        )

    def job_outcome(self) -> tuple[str, list[str]]:
        """The result that GitHub is given, and the lines of the job's own log."""
        self.wait_for(lambda: self.has_happened("reporting"))
        result, log = ((self.ci_folder / name).read_text() for name in ("result", "job-log"))
        return result.strip(), log.splitlines()

    def times_logged(self, pattern: str) -> int:
        return len(re.findall(pattern, self.agent_log(), re.IGNORECASE))

    def recorded_state(self) -> str | None:
        """The job's state on the disk, which S3 may not have yet."""
        # PowerShell replaces a file by deleting it first.
        with suppress(FileNotFoundError):
            return JobStatus.parse(self.state_file(keys.JOB).read_text()).state
        return None

    def overwrite_job_record(self, state: str, since: int) -> None:
        temporary = self.state_file("forged")
        temporary.write_text(json.dumps({"state": state, "since": since}))
        temporary.replace(self.state_file(keys.JOB))

    def clear_ci_folder(self) -> None:
        shutil.rmtree(self.ci_folder, ignore_errors=True)
        self.ci_folder.mkdir(parents=True)
        self.ci_folder.chmod(0o777)

    def reset(self) -> None:
        """Stops the agent, and removes every trace of a job, a drain, a fault, a hold and a spot notice."""
        self.stop_agent()
        self.set_spot_notice(False)
        for name in (keys.JOB, "runner", "drain", "fault", "held"):
            self.state_file(name).unlink(missing_ok=True)
        for name in (keys.ORDER, keys.DRAIN, keys.EXPIRES, keys.AUTHORIZED_KEYS):
            self.delete(keys.INBOX, name)
        for name in (keys.JOB, keys.HEALTH, keys.HOST_KEY, keys.AUTHORIZED_KEYS):
            self.delete(keys.WORKERS, name)
        for key in (self.release_key, keys.HEARTBEAT, keys.runner_archive(self.order.sha256)):
            self.put_object(key, None)
        self.unpacked_runner_record.unlink(missing_ok=True)
        self.clear_ci_folder()
