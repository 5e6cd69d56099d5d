"""How `fleet` and the reconciler connect to AWS."""

from dataclasses import dataclass
from typing import Any

from botocore.config import Config

PARALLEL_REQUESTS = 16
# EC2 takes 200 filter values in one request.
IDS_A_REQUEST = 150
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
