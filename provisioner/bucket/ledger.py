"""Reads and writes the reconciler's ledger."""

import logging
import time
from dataclasses import replace
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import put_unless_changed, write_text
from provisioner.bucket.records import read_record, remember, set_aside
from provisioner.contract import keys
from provisioner.contract.fields import from_known_keys
from provisioner.contract.ledger import FORMAT, Ledger, damage_notice
from provisioner.migrations import ledger_v1

_log = logging.getLogger(__name__)
# A ledger of only the pools whose launches the reconciler has stopped.
_SUSPENDED = "reconciler/suspended.json"


def read_ledger(clients: FleetClients, *, repair: bool = False) -> tuple[Ledger, str | None]:
    """The ledger, and the ETag with which to write it back. Format 1 is upgraded, and what is damaged starts anew.

    With `repair` either is stored at once. Only the lease's holder may ask for that.
    """
    own = read_record(clients, keys.LEDGER, _parse, FORMAT)
    if isinstance(own.record, Ledger):
        return own.record, own.etag
    old = own.record or {}
    supplement = read_record(clients, ledger_v1.SUPPLEMENT, partial(ledger_v1.upgrade, old))
    ledger = supplement.record or (ledger_v1.upgrade(old, {}) if old else _suspensions(clients))
    damaged = {each.key: time.time() for each in (own, supplement) if each.is_damaged}
    notices = [*ledger.notices, *map(damage_notice, damaged)]
    ledger = replace(ledger, damaged=ledger.damaged | damaged, notices=notices)
    if not (repair and (own.etag or supplement.etag)):
        return ledger, own.etag
    set_aside(clients, own)
    set_aside(clients, supplement)
    if (is_written := write_ledger(clients, ledger, own.etag)) and supplement.etag:
        try:
            clients.s3.delete_object(Bucket=clients.bucket, Key=supplement.key)
        except ClientError as error:
            # The role gets this right in the same apply as the function its code, and IAM can lag.
            _log.warning("%s is not read any more, and could not be deleted: %s", supplement.key, error)
    return read_ledger(clients, repair=not is_written)


def write_ledger(clients: FleetClients, ledger: Ledger, etag: str | None) -> bool:
    """Writes the ledger unless another pass has done so since it was read. Says whether it did."""
    remember(_parse, text := ledger.as_json(), ledger)
    return put_unless_changed(clients, keys.LEDGER, text, etag)


def keep_suspensions(clients: FleetClients, before: Ledger, after: Ledger) -> None:
    """Stores apart which pools wait for a retry. AWS cannot tell the reconciler's suspension from a person's."""
    old, new = ({k: v for k, v in each.pools.items() if v.retry_at is not None} for each in (before, after))
    if old.keys() != new.keys():
        write_text(clients, _SUSPENDED, Ledger(pools=new).as_json())


def _suspensions(clients: FleetClients) -> Ledger:
    return read_record(clients, _SUSPENDED, partial(from_known_keys, Ledger), FORMAT).record or Ledger()


def _parse(fields: dict[str, Any]) -> Ledger | dict[str, Any]:
    """A ledger of format 1 is only checked, and stays as it is until its supplement has been read."""
    if fields.get("format") == FORMAT:
        return from_known_keys(Ledger, fields)
    ledger_v1.upgrade(fields, {})
    return fields
