"""Reads and writes what a fleet keeps in S3 and Parameter Store."""

from collections.abc import Mapping
from typing import Any

from provisioner.aws.connection import FleetClients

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


def read_object(clients: FleetClients, key: str) -> Any:
    """S3's answer for an object in the fleet's bucket, or None if there is none."""
    try:
        return clients.s3.get_object(Bucket=clients.bucket, Key=key)
    except (clients.s3.exceptions.NoSuchKey, clients.s3.exceptions.NoSuchBucket):
        return None


def put_unless_changed(clients: FleetClients, key: str, body: str, etag: str | None) -> bool:
    """Writes an object if its ETag is still this one or, with none, if it does not exist. Says whether it did."""
    condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
    try:
        clients.s3.put_object(Bucket=clients.bucket, Key=key, Body=body, **condition)
    except clients.s3.exceptions.ClientError as error:
        if error.response["Error"]["Code"] not in _CHANGED:
            raise
        return False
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
