"""The lease that lets one process at a time make the reconciler's passes."""

import json
import secrets
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import put_unless_changed, read_object, write_text
from provisioner.bucket.records import Stored, read_record, set_aside
from provisioner.contract import keys
from provisioner.contract.fields import from_known_keys
from provisioner.waiting import polls

_POLL_SECONDS = 0.5
_LONGEST_SECONDS = 3600


@dataclass(frozen=True)
class _Claim:
    holder: str = ""
    until: float = 0


def _read_claim(clients: FleetClients, now: float) -> tuple[_Claim, Stored[_Claim]]:
    """A damaged lease is nobody's. Should a pass still be under way, the ledger's conditional write stops one."""

    def parse(fields: dict[str, Any]) -> _Claim:
        claim = from_known_keys(_Claim, fields)
        if not claim.until < now + _LONGEST_SECONDS:
            raise ValueError("No process holds a lease that long.")
        return claim

    stored = read_record(clients, keys.LEASE, parse)
    return stored.record or _Claim(), stored


def is_leased(clients: FleetClients, now: float) -> bool:
    return _read_claim(clients, now)[0].until > now


def last_leased(clients: FleetClients) -> datetime | None:
    found = read_object(clients, keys.LEASE)
    return found["LastModified"] if found else None


@dataclass
class Lease:
    clients: FleetClients
    until: float  # by when its holder is sure to have stopped, so that a killed one blocks nobody for long
    _holder: str = field(default_factory=lambda: secrets.token_hex(8))

    def acquire(self) -> bool:
        claim, stored = _read_claim(self.clients, time.time())
        if claim.until > time.time():
            return claim.holder == self._holder
        set_aside(self.clients, stored)
        # A write that is refused can be boto3's repeat of one that went through.
        return self._write(self.until, stored.etag) or self._etag_if_ours() is not None

    def wait_for_turn(self, seconds: float) -> bool:
        """Acquires the lease, and asks a holder to give it up after its present pass."""
        has_asked = False
        for _ in polls(_POLL_SECONDS, seconds):
            if is_ours := self.acquire():
                break
            write_text(self.clients, keys.TURN, "")
            has_asked = True
        if has_asked:
            self.forget_turn()
        return is_ours

    def forget_turn(self) -> None:
        self.clients.s3.delete_object(Bucket=self.clients.bucket, Key=keys.TURN)

    def release(self) -> None:
        if etag := self._etag_if_ours():
            self._write(0, etag)

    def _etag_if_ours(self) -> str | None:
        claim, stored = _read_claim(self.clients, time.time())
        return stored.etag if claim.holder == self._holder and claim.until else None

    def _write(self, until: float, etag: str | None) -> bool:
        body = json.dumps({"holder": self._holder, "until": until})
        return put_unless_changed(self.clients, keys.LEASE, body, etag)
