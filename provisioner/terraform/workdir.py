"""A folder in which the engine plans and applies one fleet."""

import hashlib
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from provisioner.errors import FleetError
from provisioner.render.folder import write_folder
from provisioner.render.root import BACKEND_FILE, Files
from provisioner.terraform.engine import FLAG, Engine, Event, Listener
from provisioner.terraform.plan import Plan, read_plan

PLAN_FILE = "fleet.tfplan"


class Workdir:
    def __init__(self, engine: Engine, folder: Path, listen: Listener) -> None:
        self.engine = engine
        self.folder = folder
        self._listen = listen
        self._init_fingerprint_file = folder / ".terraform" / "fleet-init"

    def held(self) -> AbstractContextManager[object]:
        """Locks the folder, so that another command cannot swap the plan between review and apply."""
        try:
            return FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            message = "Another fleet command is planning or applying this fleet from this folder."
            raise FleetError(message, "Wait for it to end, then repeat this one.") from None

    def prepare(self, files: Files) -> None:
        """Write the configuration, and run `init` unless nothing that it reads has changed."""
        write_folder(files, self.folder)
        inputs = [files[name] for name in sorted(files) if name.endswith((".tf", BACKEND_FILE))]
        engine = f"{self.engine.program} {self.engine.version}".encode()
        fingerprint = hashlib.sha256(b"\0".join([engine, *inputs])).hexdigest()
        if self._init_fingerprint_file.exists() and self._init_fingerprint_file.read_text() == fingerprint:
            return
        # Forget the last backend: there is never a state here to move.
        for stale in (self._init_fingerprint_file, self.folder / ".terraform" / "terraform.tfstate"):
            stale.unlink(missing_ok=True)
        self._run("init", json=FLAG, upgrade=FLAG)
        self._init_fingerprint_file.write_text(fingerprint)

    def plan(self, *, destroy: bool = False) -> Plan:
        """Makes and saves a plan.

        It takes no state lock, so read-only credentials are enough. Terraform refuses to apply a stale plan.
        """
        changed = []

        def watch(event: Event) -> None:
            if event.get("type") == "planned_change":
                changed.append(event)
            self._listen(event)

        self._run(
            "plan", listen=watch, json=FLAG, lock=False, out=PLAN_FILE, destroy=FLAG if destroy else None
        )
        # Skip `show` for an empty plan: it loads the provider again, which is slow.
        if not changed:
            return Plan()
        shown: list[Event] = []
        self._run("show", PLAN_FILE, listen=shown.append, json=FLAG)
        return read_plan(shown[0])

    def apply(self) -> None:
        self._run("apply", PLAN_FILE, json=FLAG)

    def untaint(self, address: str) -> None:
        self._run("untaint", address)

    def forget(self, addresses: list[str]) -> None:
        self._run("state rm", *addresses)

    def unlock(self, lock_id: str) -> None:
        self._run("force-unlock", lock_id, force=FLAG)

    def _run(self, command: str, *arguments: str, listen: Listener | None = None, **options: object) -> None:
        self._listen({"type": "command", "command": command})
        try:
            self.engine.run(self.folder, command, *arguments, listen=listen or self._listen, **options)
        except FleetError:
            # The provider may have gone from its cache, so the next command starts from `init`.
            self._init_fingerprint_file.unlink(missing_ok=True)
            raise
        finally:
            self._listen({"type": "command_end"})
