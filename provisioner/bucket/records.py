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


@dataclass(frozen=True)
class Stored(Generic[_Record]):
    key: str
    record: _Record | None = None  # None if the object is missing or damaged
    etag: str | None = None
    damage: bytes | None = None  # what a damaged object holds


def read_record(
    clients: FleetClients, key: str, parse: Callable[[dict[str, Any]], _Record], newest: int = FORMAT
) -> Stored[_Record]:
    """Reads a JSON object that can be rebuilt, and tells if it is empty, cut short or of the wrong shape.

    One of a format after `newest` is no damage, and must not be written over: it raises UnreadableMessageError.
    """
    if not (found := read_object(clients, key)):
        return Stored(key)
    data, etag = found["Body"].read(), found["ETag"]
    try:
        of_known_format(fields := json.loads(data), newest)
        return Stored(key, parse(fields), etag)
    except UnreadableMessageError as error:
        raise UnreadableMessageError(f"s3://{clients.bucket}/{key} cannot be read. {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return Stored(key, None, etag, data)


def set_aside(clients: FleetClients, stored: Stored[Any]) -> None:
    """Keeps a copy of the object if it is damaged. The caller then writes over it, or deletes it."""
    if stored.damage is not None:
        copy = keys.DAMAGED + stored.key.removeprefix("reconciler/")
        clients.s3.put_object(Bucket=clients.bucket, Key=copy, Body=stored.damage)
        _log.warning("%s was damaged, and is set aside as %s.", stored.key, copy)
