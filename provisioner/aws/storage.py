"""Reads and writes what a fleet keeps in S3 and Parameter Store."""

import json
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from provisioner.aws.connection import FleetClients
from provisioner.contract import keys
from provisioner.contract.fields import from_known_keys, of_known_format
from provisioner.contract.ledger import Ledger, Supplement
from provisioner.contract.messages import UnreadableMessageError

_log = logging.getLogger(__name__)
_Record = TypeVar("_Record")
_DAMAGED = "reconciler/damaged/"
_DAMAGE_NOTICE = "{} was damaged. The reconciler rebuilds it, and keeps what it held under {}."

# S3's answers to a conditional write that comes second, or after a deletion.
_CHANGED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


def read_tail(s3: Any, place: Mapping[str, Any], limit: int = 256 * 1024) -> bytes | None:
    """The last `limit` bytes of an object, or None if there is none. Jobs can write these, at any size."""
    try:
        data: bytes = s3.get_object(**place, Range=f"bytes=-{limit}")["Body"].read()
    except s3.exceptions.ClientError as error:
        code = error.response["Error"]["Code"]
        if code not in ("NoSuchKey", "NoSuchBucket", "InvalidRange"):
            raise
        return b"" if code == "InvalidRange" else None
    return data


def read_json(clients: FleetClients, key: str) -> tuple[dict[str, Any], str | None]:
    """An object's fields and its ETag."""
    try:
        stored = clients.s3.get_object(Bucket=clients.bucket, Key=key)
    except (clients.s3.exceptions.NoSuchKey, clients.s3.exceptions.NoSuchBucket):
        return {}, None
    return json.load(stored["Body"]), stored["ETag"]


@dataclass(frozen=True)
class Stored(Generic[_Record]):
    key: str
    record: _Record | None = None  # None if the object is missing or damaged
    etag: str | None = None
    damage: bytes | None = None  # what a damaged object holds


def read_record(
    clients: FleetClients, key: str, parse: Callable[[dict[str, Any]], _Record]
) -> Stored[_Record]:
    """Reads a JSON object that can be rebuilt, and tells if it is empty, cut short or of the wrong shape.

    One of a newer format is no damage, and must not be written over: it raises UnreadableMessageError.
    """
    try:
        stored = clients.s3.get_object(Bucket=clients.bucket, Key=key)
    except (clients.s3.exceptions.NoSuchKey, clients.s3.exceptions.NoSuchBucket):
        return Stored(key)
    data, etag = stored["Body"].read(), stored["ETag"]
    try:
        of_known_format(fields := json.loads(data))
        return Stored(key, parse(fields), etag)
    except UnreadableMessageError as error:
        raise UnreadableMessageError(f"s3://{clients.bucket}/{key} cannot be read. {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return Stored(key, None, etag, data)


def set_aside(clients: FleetClients, stored: Stored[Any]) -> None:
    """Keeps a copy of the object if it is damaged. The caller then writes over it, or deletes it."""
    if stored.damage is not None:
        copy = _DAMAGED + stored.key.removeprefix("reconciler/")
        clients.s3.put_object(Bucket=clients.bucket, Key=copy, Body=stored.damage)
        _log.warning("%s was damaged, and is set aside as %s.", stored.key, copy)


def put_unless_changed(s3: Any, place: dict[str, Any], body: str, etag: str | None = None) -> bool:
    """Writes an object if its ETag is still this one or, with none, if it does not exist. Says whether it did."""
    try:
        s3.put_object(**place, Body=body, **({"IfMatch": etag} if etag else {"IfNoneMatch": "*"}))
    except s3.exceptions.ClientError as error:
        if error.response["Error"]["Code"] not in _CHANGED:
            raise
        return False
    return True


def read_ledger(clients: FleetClients, *, repair: bool = False) -> tuple[Ledger, str | None]:
    """The ledger, and the ETag with which to write it back. A part that is damaged starts anew.

    With `repair` that part is set aside and emptied. Only the lease's holder may ask for it.
    """
    own = read_record(clients, keys.LEDGER, Ledger.from_json)
    more = read_record(clients, keys.SUPPLEMENT, partial(from_known_keys, Supplement))
    ledger = replace(own.record or Ledger(), supplement=more.record or Supplement())
    if damaged := [each for each in (own, more) if each.damage is not None]:
        found = {_DAMAGE_NOTICE.format(each.key, _DAMAGED): time.time() for each in damaged}
        before = ledger.supplement
        ledger = ledger.supplemented(damaged=before.damaged | found, notices=[*before.notices, *found])
        if repair:
            for each in damaged:
                set_aside(clients, each)
            write_ledger(clients, ledger, own.etag)
            return read_ledger(clients)
    return ledger, own.etag


def write_ledger(clients: FleetClients, ledger: Ledger, etag: str | None) -> bool:
    """Writes the ledger unless another pass has done so since it was read. Says whether it did."""
    place = {"Bucket": clients.bucket, "Key": keys.LEDGER}
    if not put_unless_changed(clients.s3, place, ledger.as_json(), etag):
        return False
    write_text(clients, keys.SUPPLEMENT, ledger.supplement.as_json())
    return True


def write_text(clients: FleetClients, key: str, text: str) -> None:
    clients.s3.put_object(Bucket=clients.bucket, Key=key, Body=text)


def list_keys(clients: FleetClients, prefix: str) -> list[str]:
    """The first 1,000."""
    listed = clients.s3.list_objects_v2(Bucket=clients.bucket, Prefix=prefix)
    return [each["Key"] for each in listed.get("Contents", [])]


def read_secret(ssm: Any, name: str) -> str:
    value: str = ssm.get_parameter(Name=name, WithDecryption=True)["Parameter"]["Value"]
    return value.strip()
