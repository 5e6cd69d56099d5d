"""Keeps what a CI system's webhook delivers, one object each, until a pass has taken it in."""

import json
import secrets
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from provisioner.aws.connection import PARALLEL_REQUESTS, Cloud
from provisioner.aws.storage import list_keys, read_json, write_text
from provisioner.contract import keys


def post_event(cloud: Cloud, event: dict[str, Any], now: float) -> None:
    write_text(cloud, f"{keys.EVENTS}{now:017.6f}-{secrets.token_hex(4)}", json.dumps(event))


def read_events(cloud: Cloud) -> dict[str, dict[str, Any]]:
    """The oldest 1,000, in the order of their arrival, by their keys."""
    waiting = [key for key in list_keys(cloud, keys.EVENTS) if key != keys.TURN]
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
        events = threads.map(lambda key: read_json(cloud, key)[0], waiting)
        return {key: event for key, event in zip(waiting, events, strict=True) if event}


def delete_events(cloud: Cloud, taken: Sequence[str]) -> None:
    if taken:
        objects = [{"Key": key} for key in taken]
        cloud.s3.delete_objects(Bucket=cloud.bucket, Delete={"Objects": objects, "Quiet": True})
