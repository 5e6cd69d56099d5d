"""Starts, finds and stops the emulator: one background process for each spec folder."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from provisioner.errors import FleetError
from provisioner.http_client import NoResponseError, request
from provisioner.waiting import wait_until

CONTROL_PATH = "/_fleet/"
ADDRESS_FILE = "address.json"
# The server holds this lock while it runs. Unlike a process id, a lock cannot be stale.
ALIVE_FILE = "alive.lock"

_START_SECONDS = 120
_STOP_SECONDS = 30


@dataclass(frozen=True)
class Sandbox:
    port: int
    token: str
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def stand_in(self, wanted: Mapping[str, object]) -> list[str]:
        """Asks for stand-ins for what a spec names. Gives those that had to be made."""
        status, answer = self.post("stand-in", json.dumps(wanted).encode())
        if status != 200:
            message = "The sandbox could not stand in for the spec's images and network."
            raise FleetError(message, "Run `fleet sandbox stop`, and repeat the command.")
        return list(json.loads(answer))

    def post(self, action: str, body: bytes = b"") -> tuple[int, bytes]:
        url = f"{self.url}{CONTROL_PATH}{self.token}/{action}"
        with request("POST", url, body=body, timeout=_STOP_SECONDS, use_proxy=False) as response:
            return response.status, response.read()


def find(folder: Path) -> Sandbox | None:
    try:
        with FileLock(folder / ALIVE_FILE, timeout=0):
            return None
    except Timeout:
        return Sandbox(**json.loads((folder / ADDRESS_FILE).read_text()))


def ensure(folder: Path, account: str | None) -> tuple[Sandbox, bool]:
    """Starts the folder's sandbox unless it is running. Returns it, and whether it had to be started."""
    with FileLock(folder / "start.lock"):
        running = find(folder)
        return running or _start(folder, account), running is None


def stop(folder: Path) -> bool:
    with FileLock(folder / "start.lock"):
        sandbox = find(folder)
        if sandbox is None:
            return False
        try:
            # The server may exit before it has sent its reply.
            with suppress(NoResponseError):
                sandbox.post("stop")
            with FileLock(folder / ALIVE_FILE, timeout=_STOP_SECONDS):
                return True
        except OSError as error:
            raise FleetError("The sandbox does not answer.", f"End its process, {sandbox.pid}.") from error


def _start(folder: Path, account: str | None) -> Sandbox:
    address, log = folder / ADDRESS_FILE, folder / "server.log"
    address.unlink(missing_ok=True)
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "MOTO_"))
    }
    environment |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull}
    environment |= {"MOTO_ACCOUNT_ID": account} if account else {}
    with log.open("wb") as output:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "provisioner.sandbox.server", str(folder), secrets.token_hex(16)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        )
    try:
        wait_until(lambda: address.exists() or server.poll() is not None, 0.05, _START_SECONDS)
        if not address.exists():
            raise FleetError("The sandbox did not start.", f"Its log is {log}.")
    except BaseException:
        server.kill()
        raise
    return Sandbox(**json.loads(address.read_text()))
