"""How `fleet` and the reconciler connect to AWS."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from botocore.config import Config

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

PARALLEL_REQUESTS = 16
CLIENT_CONFIG = Config(
    retries={"mode": "standard"}, connect_timeout=10, max_pool_connections=PARALLEL_REQUESTS
)


@dataclass(frozen=True)
class FleetClients:
    """One fleet in AWS: its name, its bucket, and the clients that reach its workers."""

    fleet: str
    bucket: str
    autoscaling: Any
    ec2: Any
    s3: Any


def in_parallel(
    request: Callable[[_Item], _Result], items: Sequence[_Item], at_once: int = PARALLEL_REQUESTS
) -> list[_Result]:
    """Makes a request for each item, and gives the results in their order."""
    if len(items) < 2:
        return [request(item) for item in items]
    with ThreadPoolExecutor(at_once) as threads:
        return list(threads.map(request, items))
