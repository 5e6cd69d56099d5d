"""What every operation on an account starts from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from provisioner.aws.account import Account, connect
from provisioner.aws.errors import explained
from provisioner.errors import FleetError, InterruptError
from provisioner.images.found import Images, find_images
from provisioner.images.store import LockStore
from provisioner.images.web import aws_is_local
from provisioner.ops.operator import Operator
from provisioner.ops.sandbox_seed import stand_in
from provisioner.ops.specs import load_fleet, load_top_level
from provisioner.sandbox import process
from provisioner.spec.models import Spec
from provisioner.toolchain.picks import Fleet, ResolvedPool
from provisioner.workspace import local_folder


@dataclass(frozen=True)
class Session:
    """A spec's file, whether its fleet is in the sandbox or in AWS, and who is asking."""

    file: Path
    sandbox: bool
    operator: Operator
    signed_in: Account | None = None  # an earlier operation's, so that a second MFA code is not asked for

    def fleet(self, *, budget: bool = True, pins: bool = True) -> Fleet:
        return load_fleet(self.file, self.operator, budget=budget, pins=pins)

    def spec(self) -> Spec:
        return load_top_level(self.file, self.operator)

    def start_sandbox(self, spec: Spec) -> str:
        """Starts the folder's sandbox unless it runs, and gives its address."""
        sandbox, is_new = process.ensure(local_folder(self.file, "sandbox"), spec.account)
        if is_new:
            self.operator.note(
                "Started an empty sandbox: an emulated AWS whose instances do not boot until `fleet sandbox boot`. "
                "`fleet sandbox stop` ends it."
            )
        return sandbox.url

    def why_emulated(self, system: str, arch: str | None = None) -> str | None:
        """Why the instances of a pool with that OS and architecture do not boot, or None if they do."""
        return (
            process.why_emulated(local_folder(self.file, "sandbox"), system, arch) if self.sandbox else None
        )

    def boots(self, pool: ResolvedPool) -> bool:
        """Whether a builder of that pool would ever report. Of an emulator that is not ours, nothing is known."""
        return (
            not self.why_emulated(pool.spec.os, pool.toolchain.arch) if self.sandbox else not aws_is_local()
        )

    def images(self, fleet: Fleet, account: Account) -> tuple[Images, list[str]]:
        """The fleet with the images that it has in the account, those that it lacks, and notes on them."""
        return find_images(account, LockStore(self.file, fleet, account).fleet(), self.boots)

    def stand_in(self, fleet: Fleet, account: Account) -> None:
        stand_in(self.file, fleet, account, self.operator)

    @contextmanager
    def account(self, spec: Spec) -> Iterator[Account]:
        """Connects to the spec's account. Within the block, AWS's errors become FleetError."""
        url = self.start_sandbox(spec) if self.sandbox else None
        try:
            with explained():
                account = self.signed_in or connect(spec, url)
                account.sandbox_folder = local_folder(self.file, "sandbox") if url else None
                yield account
        except FleetError as error:
            if (
                url
                and not isinstance(error, InterruptError)
                and not process.find(local_folder(self.file, "sandbox"))
            ):
                message = "The sandbox stopped while the command ran, and its fleet and state went with it."
                raise FleetError(message, "Repeat the command; it starts an empty one.") from error
            raise
