"""Reads and writes the reconciler's ledger."""

import logging
import time
from dataclasses import replace
from typing import Any

from botocore.exceptions import ClientError

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import put_unless_changed
from provisioner.bucket.records import read_record, set_aside
from provisioner.contract import keys
from provisioner.contract.fields import from_known_keys
from provisioner.contract.ledger import FORMAT, Ledger, damage_notice
from provisioner.migrations import ledger_v1

_log = logging.getLogger(__name__)


def read_ledger(clients: FleetClients, *, repair: bool = False) -> tuple[Ledger, str | None]:
    """The ledger, and the ETag with which to write it back. Format 1 is upgraded, and what is damaged starts anew.

    With `repair` either is stored at once. Only the lease's holder may ask for that.
    """
    own = read_record(clients, keys.LEDGER, lambda fields: (fields, _parse(fields, {})), FORMAT)
    fields, ledger = own.record or ({}, Ledger())
    if fields.get("format") == FORMAT:
        return ledger, own.etag
    supplement = read_record(clients, ledger_v1.SUPPLEMENT, lambda more: _parse(fields, more))
    ledger = supplement.record or ledger
    damaged = {each.key: time.time() for each in (own, supplement) if each.damage is not None}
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
    return put_unless_changed(clients, keys.LEDGER, ledger.as_json(), etag)


def _parse(fields: dict[str, Any], supplement: dict[str, Any]) -> Ledger:
    is_current = fields.get("format") == FORMAT
    return from_known_keys(Ledger, fields if is_current else ledger_v1.upgrade(fields, supplement))
