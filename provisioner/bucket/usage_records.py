"""Reads and writes the usage records in a fleet's bucket."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from provisioner.aws.connection import FleetClients, in_parallel
from provisioner.aws.storage import put_unless_changed, write_text
from provisioner.bucket.records import read_record, remember
from provisioner.contract import keys
from provisioner.contract.messages import UnreadableMessageError
from provisioner.contract.usage import Day, Meter, as_json

_Record = TypeVar("_Record")


def read_meter(clients: FleetClients) -> Meter | None:
    """The meter, unless no pass has written one."""
    return _read(clients, keys.METER, Meter.from_json)


def read_days(clients: FleetClients, dates: Iterable[str]) -> list[Day]:
    """Those of these days that are closed and have a record."""
    found = in_parallel(lambda date: _read(clients, keys.usage_day(date), Day.from_json), [*dates])
    return [day for day in found if day]


def read_all_days(clients: FleetClients, warn: Callable[[str], None]) -> list[Day]:
    """Every day that can be read, and the open one last."""

    def read(key: str) -> Day | None:
        try:
            return _read(clients, key, _day_in_meter if key == keys.METER else Day.from_json)
        except UnreadableMessageError as error:
            warn(str(error))
            return None

    pages = clients.s3.get_paginator("list_objects_v2").paginate(Bucket=clients.bucket, Prefix=keys.USAGE)
    try:
        listed = [each["Key"] for page in pages for each in page.get("Contents", [])]
    except clients.s3.exceptions.NoSuchBucket:
        return []
    return [day for day in in_parallel(read, [key for key in listed if key.endswith(".json")]) if day]


def _day_in_meter(stored: Mapping[str, Any]) -> Day:
    return Meter.from_json(stored).day


def write_meter(clients: FleetClients, meter: Meter, closed: Iterable[Day], etag: str | None) -> bool:
    """False if another pass has written the meter since it was read.

    The closed days go first. If the pass is killed in between, the next one closes them again from the old meter.
    """
    for day in closed:
        write_text(clients, keys.usage_day(day.date), as_json(day))
    remember(Meter.from_json, text := as_json(meter), meter)
    return put_unless_changed(clients, keys.METER, text, etag)


def _read(clients: FleetClients, key: str, parse: Callable[[Mapping[str, Any]], _Record]) -> _Record | None:
    stored = read_record(clients, key, parse)
    if stored.is_damaged:
        raise UnreadableMessageError(
            f"s3://{clients.bucket}/{key} cannot be read. If it was changed by hand, delete it."
        )
    return stored.record
