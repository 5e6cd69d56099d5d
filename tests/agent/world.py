"""All that surrounds the agent on a machine: GitHub's runner, Jenkins's agent, nvidia-smi, sshd and the power.

fake_world.py has them in memory, and another subclass can have real processes behind a real `Machine`. Each action
returns when it has taken effect, so no scenario waits.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path

from agent.machine import Identity, Machine

# What nvidia-smi prints with exit code 15, and what GitHub's listener prints last when it is turned away.
LOST_GPU = "Unable to determine the device handle for GPU0: Unknown Error"
REFUSALS = {
    "deleted": "An error occurred: The registration has been deleted.",  # before it listens
    "deprecated": "An error occurred: Runner version v2.300.0 is deprecated and cannot receive messages.",
}


class World(ABC):
    mirror: str  # for the settings. It serves `runner_archive` at any path.
    runner_archive: bytes
    pools_hook: str  # a script that prints `the hook of the pool ran`

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @abstractmethod
    def machine(self, identity: Identity, settings: dict, metadata) -> Machine:
        """A new adapter, as an agent that starts has it. The disk and the processes stay as they are."""

    @abstractmethod
    def settle(self) -> None:
        """Follows each round, and returns when what that set off is over.

        A runner that was started listens or has ended, what was killed is gone, a killed step's successor runs or
        its job has ended, and nvidia-smi has exited unless it hangs.
        """

    @abstractmethod
    def cut_power(self) -> None:
        """Ends every process. The next `machine` is of a new boot."""

    @abstractmethod
    def is_off(self) -> bool:
        """Whether the agent has powered the machine off."""

    @abstractmethod
    def set_gpus(self, answer: str) -> None:
        """What nvidia-smi does from now on: list that many GPUs, `fails` or `hangs`."""

    # GitHub's runner. Its job has the steps `build` and `always`, which log `NAME ended`, and then runs the hook.

    @abstractmethod
    def downloads(self) -> list[str]:
        """What the mirror was asked for."""

    @abstractmethod
    def refuse_runner(self, how: str) -> None:
        """The runner that starts next ends with this one of REFUSALS."""

    @abstractmethod
    def listeners(self) -> list[str]:
        """The configuration of each listener that has started."""

    @abstractmethod
    def runner_is_alive(self) -> bool: ...

    @abstractmethod
    def credentials_file(self) -> Path:
        """Where the listener writes its configuration. It never deletes it."""

    @abstractmethod
    def assign_job(self) -> None:
        """The listener says `Running job`, and has no Runner.Worker yet."""

    @abstractmethod
    def start_job(self, is_stuck: bool = False) -> None:
        """Runner.Worker starts the first step. A stuck one never exits after the hook."""

    @abstractmethod
    def finish_job(self) -> None:
        """The steps end and Runner.Worker exits. The listener has yet to tell GitHub."""

    @abstractmethod
    def report_job(self) -> str | None:
        """The listener gives GitHub the result, `succeeded` or `failed`, and exits. None if it is dead."""

    @abstractmethod
    def job_log(self) -> list[str]: ...

    # SSH and Jenkins

    @abstractmethod
    def remove_ssh_server(self) -> None: ...

    @abstractmethod
    def sshd_is_running(self) -> bool: ...

    @abstractmethod
    def authorized_keys(self) -> str: ...

    @abstractmethod
    def connect_jenkins(self) -> None: ...

    @abstractmethod
    def jenkins_is_connected(self) -> bool: ...

    @abstractmethod
    def start_build(self, name: str) -> None:
        """Starts a step of a pipeline, in a workspace of that name."""

    @abstractmethod
    def finish_builds(self) -> bool:
        """Lets the steps end, and returns whether all had lived until then."""

    def close(self) -> None:
        self.cut_power()
