"""Reads and writes what a fleet keeps in S3 and Parameter Store."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from provisioner.aws.connection import Cloud
from provisioner.contract import keys
from provisioner.contract.ledger import Ledger, Supplement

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


def read_json(cloud: Cloud, key: str) -> tuple[dict[str, Any], str | None]:
    """An object's fields and its ETag."""
    try:
        stored = cloud.s3.get_object(Bucket=cloud.bucket, Key=key)
    except (cloud.s3.exceptions.NoSuchKey, cloud.s3.exceptions.NoSuchBucket):
        return {}, None
    return json.load(stored["Body"]), stored["ETag"]


def put_unless_changed(s3: Any, place: dict[str, Any], body: str, etag: str | None = None) -> bool:
    """Writes an object if its ETag is still this one or, with none, if it does not exist. Says whether it did."""
    try:
        s3.put_object(**place, Body=body, **({"IfMatch": etag} if etag else {"IfNoneMatch": "*"}))
    except s3.exceptions.ClientError as error:
        if error.response["Error"]["Code"] not in _CHANGED:
            raise
        return False
    return True


def read_ledger(cloud: Cloud) -> tuple[Ledger, str | None]:
    """The ledger, and the ETag with which to write it back."""
    fields, etag = read_json(cloud, keys.LEDGER)
    supplement = Supplement.from_json(read_json(cloud, keys.SUPPLEMENT)[0])
    return replace(Ledger.from_json(fields), supplement=supplement), etag


def write_ledger(cloud: Cloud, ledger: Ledger, etag: str | None) -> bool:
    """Writes the ledger unless another pass has done so since it was read. Says whether it did."""
    place = {"Bucket": cloud.bucket, "Key": keys.LEDGER}
    if not put_unless_changed(cloud.s3, place, ledger.as_json(), etag):
        return False
    write_text(cloud, keys.SUPPLEMENT, ledger.supplement.as_json())
    return True


def write_text(cloud: Cloud, key: str, text: str) -> None:
    cloud.s3.put_object(Bucket=cloud.bucket, Key=key, Body=text)


def list_keys(cloud: Cloud, prefix: str) -> list[str]:
    """The first 1,000."""
    listed = cloud.s3.list_objects_v2(Bucket=cloud.bucket, Prefix=prefix)
    return [each["Key"] for each in listed.get("Contents", [])]


def read_secret(ssm: Any, name: str) -> str:
    value: str = ssm.get_parameter(Name=name, WithDecryption=True)["Parameter"]["Value"]
    return value.strip()
