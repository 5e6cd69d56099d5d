"""Keeps a fleet's usage records beside its state, where they outlive the fleet's own bucket.

The records of one life of a fleet, from an apply to a destroy, are a series. The bucket is given the id of its series
when they are first kept, so that nothing counts twice after a destroy that was cut short.
"""

import json
import secrets
from collections.abc import Callable

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import read_tail, write_text
from provisioner.bucket.usage_records import read_all_days
from provisioner.contract import keys
from provisioner.contract.usage import Day, as_json
from provisioner.errors import FleetError
from provisioner.terraform.state import StateStore


def keep_usage(clients: FleetClients, store: StateStore, warn: Callable[[str], None]) -> bool:
    """Says whether there were any records."""
    if not (days := read_all_days(clients, warn)):
        return False
    if not (series := _series_of(clients)):
        write_text(clients, keys.USAGE_SERIES, series := secrets.token_hex(8))
    kept = store.kept_usage()
    kept.setdefault(series, {}).update({day.date: json.loads(as_json(day)) for day in days})
    store.set_kept_usage(kept)
    return True


def with_kept_days(clients: FleetClients, store: StateStore, live: list[Day], dates: list[str]) -> list[Day]:
    """One record for each of these dates that has any, oldest first."""
    if not (kept := store.kept_usage()):
        return live
    try:
        parts = {
            (series, date): Day.from_json(days[date])
            for series, days in kept.items()
            for date in dates
            if date in days
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        raise FleetError(
            f"The usage records in {store.usage_address} cannot be read.",
            "Upgrade gpu-fleet or, if the object was changed by hand, restore its earlier version.",
        ) from None
    present = _series_of(clients)
    merged: dict[str, Day] = {}
    for day in (parts | {(present, day.date): day for day in live}).values():
        merged.setdefault(day.date, Day(day.date)).add(day)
    return [merged[date] for date in sorted(merged)]


def _series_of(clients: FleetClients) -> str:
    return (read_tail(clients.s3, {"Bucket": clients.bucket, "Key": keys.USAGE_SERIES}) or b"").decode()
