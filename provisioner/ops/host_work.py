"""What is done on a host once there is a connection: run, follow and copy. It loads nothing of AWS's or the spec's."""

import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from provisioner.contract.messages import WARNING_SECONDS
from provisioner.errors import FleetError
from provisioner.hosts import remote
from provisioner.hosts.connection import Connection
from provisioner.hosts.mirror.program import SSH_FAILED, ConnectionLostError
from provisioner.hosts.mirror.send import mirror
from provisioner.hosts.mirror.tree import CopyOptions, Tree
from provisioner.ops.operator import Operator
from provisioner.spec.find import repository_root
from provisioner.text import counted
from provisioner.workspace import local_folder


@dataclass(frozen=True)
class Run:
    """A command to run in a copy of the working tree that holds the current folder."""

    command: list[str]
    copy: CopyOptions
    pull: Sequence[str] = ()
    detach: bool = False

    @cached_property
    def root(self) -> Path:
        if not (root := repository_root(here := Path.cwd().resolve())):
            raise FleetError(
                f"{here} is not in a git repository.", "`fleet run` copies what git does not ignore."
            )
        return root

    def line(self, windows: bool, real: str = "") -> str:
        return remote.command_line(self.command, Path.cwd().resolve().relative_to(self.root), windows, real)

    def patterns(self) -> list[str]:
        if not self.pull:
            return []
        from provisioner.hosts.mirror.results import pull_patterns

        return pull_patterns(self.root, self.pull)

    def tree(self, operator: Operator) -> Tree:
        tree = Tree.around(Path.cwd().resolve(), self.copy)
        if warning := tree.warning():
            operator.warn(warning)
        return tree


@dataclass(frozen=True)
class Work:
    connection: Connection
    file: Path
    operator: Operator

    @property
    def _cache(self) -> Path:
        return local_folder(self.file, "mirror")

    def run(self, run: Run) -> int:
        """Gives the command's exit code."""
        code = self.execute(run)
        self.pull(run, code)
        return code

    def execute(self, run: Run, tree: Tree | None = None) -> int:
        connection, operator = self.connection, self.operator
        run.line(connection.is_windows)
        run.patterns()
        to = remote.work_folder(connection, run.root)
        copied = mirror(tree or (lambda: run.tree(operator)), to, self._cache, operator.warn)
        operator.note(
            f"Sent {counted(copied.sent, 'file')}, and removed {copied.removed:,}. {connection.fate()}"
        )
        line = run.line(connection.is_windows, copied.real_folder)
        if not run.detach:
            return self._in_foreground(line)
        from provisioner.hosts.following import detach

        number = detach(to, line)
        operator.note(
            f"Started command {number}. `fleet follow {connection.alias} {number}` shows its output."
        )
        return 0

    def _in_foreground(self, line: str) -> int:
        connection = self.connection
        has_terminal = bool(sys.stdin) and sys.stdin.isatty() and sys.stdout.isatty()
        flags = ("-t", "-oLogLevel=ERROR") if has_terminal else ()
        with subprocess.Popen(connection.command(line, flags=flags)) as ssh:
            try:
                # The host warns each terminal itself.
                for seconds in () if has_terminal else WARNING_SECONDS:
                    self._warn_unless_over(ssh, connection.deadline - seconds)
                code = ssh.wait()
            except KeyboardInterrupt:
                ssh.kill()
                raise
        if code == SSH_FAILED and not connection.is_open():
            raise ConnectionLostError(
                connection.alias,
                "The command may have been cut off, and its files are still there. One with --detach goes on.",
            )
        return code

    def _warn_unless_over(self, ssh: "subprocess.Popen[bytes]", at: float) -> None:
        try:
            if at > time.time():
                ssh.wait(at - time.time())
        except subprocess.TimeoutExpired:
            self.operator.warn(f"Unless `fleet extend` has given it more time, {self.connection.fate()}")

    def pull(self, run: Run, code: int) -> None:
        """Also after a command that failed, whose logs are then wanted most."""
        if not run.pull:
            return
        from provisioner.hosts.mirror import results

        source = remote.work_folder(self.connection)
        try:
            results.pull(source, run.root, run.patterns(), self._cache, self.operator, has_failed=bool(code))
        except results.EditsKeptError as error:
            error.hint = f"To replace them: `fleet cp --overwrite {source.name}:PATH FOLDER`."
            raise

    def follow(self, number: int | None, *, kill: bool) -> int:
        from provisioner.hosts.following import follow

        self.operator.note(self.connection.fate())
        return follow(remote.work_folder(self.connection), number, sys.stdout.buffer, kill=kill)

    def fetch(self, path: str, to: str, *, overwrite: bool) -> None:
        from provisioner.hosts.mirror import results

        source = remote.work_folder(self.connection)
        results.fetch(source, path, to, self._cache, self.operator, overwrite=overwrite)

    def send(self, source: Path, path: str, *, overwrite: bool) -> None:
        from provisioner.hosts.mirror import results

        results.send(remote.work_folder(self.connection), source, path, self.operator, overwrite=overwrite)
