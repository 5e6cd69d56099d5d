"""Reads the reconciler's JSON objects, and sets damaged ones aside."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import read_object
from provisioner.contract import keys
from provisioner.contract.fields import of_known_format
from provisioner.contract.messages import FORMAT, UnreadableMessageError

_log = logging.getLogger(__name__)
_Record = TypeVar("_Record")
# By parser: the text that this process last stored, and the record that it was made from.
_written: dict[object, tuple[bytes, Any]] = {}


@dataclass(frozen=True)
class Stored(Generic[_Record]):
    key: str
    record: _Record | None = None  # None if the object is missing or damaged
    etag: str | None = None
    data: bytes = b""

    @property
    def is_damaged(self) -> bool:
        return self.record is None and self.etag is not None


def read_record(
    clients: FleetClients, key: str, parse: Callable[[dict[str, Any]], _Record], newest: int = FORMAT
) -> Stored[_Record]:
    """Reads a JSON object that can be rebuilt, and tells if it is empty, cut short or of the wrong shape.

    One of a format after `newest` is no damage, and must not be written over: it raises UnreadableMessageError.
    """
    if not (found := read_object(clients, key)):
        return Stored(key)
    data, etag = found["Body"].read(), found["ETag"]
    # Taken out, since its reader may change it.
    text, record = _written.pop(parse, (None, None))
    if data == text:
        return Stored(key, record, etag, data)
    try:
        of_known_format(fields := json.loads(data), newest)
        return Stored(key, parse(fields), etag, data)
    except UnreadableMessageError as error:
        raise UnreadableMessageError(f"s3://{clients.bucket}/{key} cannot be read. {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return Stored(key, None, etag, data)


def remember(parse: Callable[[dict[str, Any]], object], text: str, record: object) -> None:
    """Spares the next pass parsing `text`, should it find just that. The caller must not change `record` after this."""
    _written[parse] = text.encode(), record


def set_aside(clients: FleetClients, stored: Stored[Any]) -> None:
    """Keeps a copy of the object if it is damaged. The caller then writes over it, or deletes it."""
    if stored.is_damaged:
        copy = keys.DAMAGED + stored.key.removeprefix("reconciler/")
        clients.s3.put_object(Bucket=clients.bucket, Key=copy, Body=stored.data)
        _log.warning("%s was damaged, and is set aside as %s.", stored.key, copy)
