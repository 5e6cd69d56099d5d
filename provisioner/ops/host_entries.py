"""Keeps a fleet's hosts in the user's file of SSH entries, and asks before ~/.ssh/config includes that."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from provisioner.aws.account import Account
from provisioner.errors import FleetError
from provisioner.hosts import ssh_entries
from provisioner.hosts.connection import Connection
from provisioner.ops.operator import Operator
from provisioner.spec.models import Spec
from provisioner.workspace import local_folder


@dataclass(frozen=True)
class HostEntries:
    """A home folder that cannot be written stops no command."""

    file: Path
    spec: Spec
    account: Account

    @property
    def _place(self) -> str:
        return f"{self.account.sandbox_folder or self.account.id} {self.spec.region} {self.spec.name}"

    def _add(self, connection: Connection) -> str:
        return ssh_entries.add(self._place, self.spec.name, connection, local_folder(self.file, "ssh"))

    def add_if_possible(self, connection: Connection) -> None:
        with suppress(OSError, FleetError):
            self._add(connection)

    def keep_only(self, ids: Collection[str]) -> None:
        with suppress(OSError, FleetError):
            ssh_entries.keep_only(self._place, ids)

    def offer(self, connection: Connection, operator: Operator) -> None:
        """Asks once in all, and only a person: --yes is no consent to an edit of ~/.ssh/config."""
        line = ssh_entries.include_line()
        try:
            alias = self._add(connection)
            if not (ssh_entries.is_included() or ssh_entries.was_asked()):
                answer = operator.ask(f"For ssh, rsync and editors, add `{line}` to ~/.ssh/config?")
                if answer is not None:
                    ssh_entries.note_asked()
                if answer:
                    ssh_entries.include()
        except (OSError, FleetError) as error:
            why = error.strerror if isinstance(error, OSError) else error.message
            operator.warn(f"~/.ssh/config is as it was, without `{line}`: {why}")
            return
        first = "" if ssh_entries.is_included() else f" For that, start ~/.ssh/config with `{line}`."
        operator.note(f"Its name for ssh, rsync and editors is {alias}.{first}")
