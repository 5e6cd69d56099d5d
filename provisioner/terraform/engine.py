"""Finds Terraform or OpenTofu, and owns its process. python-terraform builds the command lines."""

import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from python_terraform import IsFlagged, Terraform

from provisioner.aws.account import Account
from provisioner.aws.credentials import needs_sharing, shared_credentials
from provisioner.errors import FleetError, InterruptError
from provisioner.signals import handling
from provisioner.terraform.errors import explain

Event = dict[str, Any]
Listener = Callable[[Event], None]

FLAG = IsFlagged
OLDEST_VERSION = (1, 10)

_INSTALL = (
    "Install Terraform or OpenTofu 1.10 or newer, or name one in FLEET_TERRAFORM. --sandbox brings its own."
)
# These would move the state or the working data away from where fleet looks for them.
_DROPPED_VARIABLES = ("TF_WORKSPACE", "TF_DATA_DIR")
_UNATTENDED = {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1"}
# Loading the AWS provider's schema is mostly garbage collection at Go's default of 100.
GO_SETTINGS = {"GOGC": "400"}


@dataclass(frozen=True)
class Engine:
    program: Path
    version: str
    environment: Mapping[str, str]
    credentials_of: Account | None = None  # set if the engine cannot sign in by itself

    def run(self, folder: Path, command: str, *arguments: str, listen: Listener, **options: object) -> None:
        """Run a command to its end, handing each of its JSON events to `listen`."""
        line = Terraform(terraform_bin_path=str(self.program)).generate_cmd_string(
            command, *arguments, no_color=FLAG, **options
        )
        errors: list[dict[str, Any]] = []
        plain: list[str] = []
        with (
            shared_credentials(self.credentials_of, self.environment) as environment,
            _single_interrupt(listen) as interrupt,
            self._start(line, folder, environment) as process,
        ):
            interrupt.attach(process)
            assert process.stdout is not None
            try:
                for text in process.stdout:
                    if not text.startswith('{"'):
                        plain.append(text.rstrip())
                    elif (event := json.loads(text)).get("diagnostic", {}).get("severity") == "error":
                        errors.append(event["diagnostic"])
                    else:
                        listen(event)
            except BaseException:
                # Our own output may be gone. The engine still has to save its state, so keep reading.
                interrupt.send()
                process.stdout.read()
                raise
        if interrupt.sent:
            done = "What was done is saved, and the state is unlocked. " if command == "apply" else ""
            raise InterruptError(f"Interrupted during {command}.", f"{done}Repeat the command to carry on.")
        if process.returncode:
            raise explain(command, errors, plain, folder)

    def _start(
        self, line: list[str], folder: Path, environment: Mapping[str, str]
    ) -> "subprocess.Popen[str]":
        # In a process group of its own, or a terminal's Ctrl-C would reach it twice and it would stop at once.
        return subprocess.Popen(
            line,
            cwd=folder,
            env={**GO_SETTINGS, **environment, **_UNATTENDED},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )


class _Interrupt:
    """Interrupts a process at most once, even if asked before it has started."""

    def __init__(self) -> None:
        self.sent = False
        self._process: subprocess.Popen[str] | None = None

    def attach(self, process: "subprocess.Popen[str]") -> None:
        self._process = process
        if self.sent:
            self._signal()

    def send(self) -> None:
        if not self.sent:
            self.sent = True
            self._signal()

    def _signal(self) -> None:
        if self._process:
            self._process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGINT))


@contextmanager
def _single_interrupt(listen: Listener) -> Iterator[_Interrupt]:
    """Forwards only the first stop signal to the engine: a second would make it leave the state locked."""
    interrupt = _Interrupt()

    def handle(*_: object) -> None:
        interrupt.send()
        listen({"type": "interrupt"})

    stops = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    with handling(stops, handle):
        yield interrupt


def users_program() -> Path | None:
    """The user's own Terraform or OpenTofu, if they have one."""
    chosen = os.environ.get("FLEET_TERRAFORM")
    found = shutil.which(chosen) if chosen else shutil.which("terraform") or shutil.which("tofu")
    if chosen and found is None:
        raise FleetError(f"FLEET_TERRAFORM names {chosen}, which is not a program.", _INSTALL)
    return Path(found) if found else None


def users_engine(found: Path, account: Account | None = None) -> Engine:
    """That program, to run with the user's CLI configuration, mirrors and AWS variables.

    It is handed the credentials of `account` if it could not get them from the same profile.
    """
    environment = {name: value for name, value in os.environ.items() if name not in _DROPPED_VARIABLES}
    answer = subprocess.run([found, "version"], capture_output=True, text=True, env=environment | _UNATTENDED)
    version = re.search(r"(?:Terraform|OpenTofu) v(\d+)\.(\d+)\S*", answer.stdout)
    if version is None:
        raise FleetError(f"{found} does not say that it is Terraform or OpenTofu.", _INSTALL)
    if (int(version[1]), int(version[2])) < OLDEST_VERSION:
        raise FleetError(f"{found} is {version[0]}, which cannot lock its state in S3.", _INSTALL)
    credentials_of = account if account and needs_sharing(account) else None
    return Engine(found.absolute(), version[0], environment, credentials_of)
