"""Keeps a throwaway host's deadline and its owner's SSH keys up to date, and turns a held worker into one."""

from __future__ import annotations

import re
from collections.abc import Callable
from concurrent.futures import Future

from agent.clock import Timer
from agent.context import Context
from agent.instance_store import InstanceStore
from provisioner.contract import keys

POLL_SECONDS = 30
HELD_POLL_SECONDS = 3
INSTALL_RETRY_SECONDS = 60
# As in the user data's timer: after a start, the deadline on the disk is an old one until the inbox is read.
GRACE_SECONDS = 600
# Set aside on the root volume, so that sshd can be configured after a job has filled it.
RESERVE_BYTES = 64 * 2**20


class Host:
    def __init__(self, context: Context) -> None:
        self._context, self._machine, self._mailbox = context, context.machine, context.mailbox

    def read_deadline(self) -> int | None:
        if (text := self._mailbox.read_inbox(keys.EXPIRES)) is None:
            return None
        if not re.fullmatch("[0-9]{1,12}", text.strip()):
            raise ValueError(f"inbox/{keys.EXPIRES} is not a time in Unix seconds.")
        return int(text)

    def deadline(self) -> int | None:
        file = self._machine.paths.deadline
        return int(file.read_text()) if file.exists() else None

    def update_deadline(self) -> None:
        deadline = self.read_deadline()
        if deadline is not None and self._machine.update(self._machine.paths.deadline, f"{deadline}\n"):
            self._context.log.write(f"The deadline is now {deadline}.")

    def update_access(self) -> None:
        self._machine.start_ssh_server()
        self._mailbox.publish_change(keys.HOST_KEY, self._machine.paths.host_key.read_bytes().decode())
        if (authorized := self._mailbox.read_inbox(keys.AUTHORIZED_KEYS)) is not None:
            self._machine.authorize(authorized)
            self._mailbox.publish_change(keys.AUTHORIZED_KEYS, authorized)


class Hold:
    """`fleet hold` sends a worker a deadline. A job cannot write the inbox, so it cannot hold its own worker."""

    def __init__(self, context: Context, store: InstanceStore) -> None:
        self._context, self._machine, self._host = context, context.machine, Host(context)
        self._store = store
        self._poll = Timer(context.clock, POLL_SECONDS)
        self._held_poll = Timer(context.clock, HELD_POLL_SECONDS)
        self._access_poll = Timer(context.clock, HELD_POLL_SECONDS)
        self._install_retry = Timer(context.clock, INSTALL_RETRY_SECONDS)
        self._install: Future[None] | None = None
        self._has_shut_ci_out = False
        self._old_deadline = self.deadline()
        self._grace = Timer(context.clock, GRACE_SECONDS, is_due=False)

    def deadline(self) -> int | None:
        text = self._context.state.read("held")
        return int(text) if text else None

    def is_held(self) -> bool:
        return self._context.state.has("held")

    def read_order(self) -> None:
        deadline = self._host.read_deadline()
        if deadline is None or str(deadline) == self._context.state.read("held"):
            return
        if not self.is_held():
            self._machine.paths.reserve.unlink(missing_ok=True)
            self._context.log.to_bucket("`fleet hold` keeps this worker as a host. It takes no further job.")
        self._context.state.save("held", str(deadline))
        self._context.log.write(f"The deadline is now {deadline}.")

    def update_deadline(self) -> None:
        """A worker's user data sets no timer, so the agent powers a held one off."""
        try:
            if (self._held_poll if self.is_held() else self._poll).take():
                self.read_order()
        finally:
            deadline = self.deadline()
            is_trusted = deadline != self._old_deadline or self._grace.is_due()
            if deadline and is_trusted and self._context.clock.now() >= deadline and not self._store.save():
                self._machine.power_off()

    def keep_reserve(self) -> None:
        if self._context.is_ready() and not self.is_held() and not self._machine.paths.reserve.exists():
            self._machine.allocate(self._machine.paths.reserve, RESERVE_BYTES)

    def update_access(self, has_job: Callable[[], bool]) -> None:
        """The owner logs in as the job's user, who therefore gets sudo only when the job has ended."""
        if not self.is_held() or not self._access_poll.take():
            return
        if not self._has_shut_ci_out:
            self._machine.authorize("")
            self._has_shut_ci_out = True
        if self._has_ssh_server():
            try:
                if not has_job():
                    self._machine.grant_sudo()
            finally:
                self._host.update_access()

    def _has_ssh_server(self) -> bool:
        """Installs one beside the agent if the image has none, since most workers skip the step `ssh`."""
        if self._install and not self._install.done():
            return False
        if self._install and (error := self._install.exception()):
            self._context.log.to_bucket(f"The SSH server could not be installed: {error}")
        self._install = None
        if self._machine.has_ssh_server():
            return True
        if self._machine.paths.boot_ended.exists() and self._install_retry.take():
            self._context.log.to_bucket("Installing the SSH server.")
            self._install = self._context.clock.in_background(self._machine.install_ssh_server)
        return False
