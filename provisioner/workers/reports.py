"""Reads what machines write about themselves in S3. `reports` is a group's BUCKET/workers/ROLE-ID."""

from typing import TYPE_CHECKING

from provisioner.aws.storage import read_tail
from provisioner.contract import keys
from provisioner.contract.messages import BootStatus, Failure, Health, JobStatus, UnreadableMessageError
from provisioner.workers.inventory import machine_file

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

UNREADABLE_REPORT = BootStatus("failed", error=Failure("report", [f"Its {keys.STATUS} cannot be read."]))
_MAX_LOG_BYTES = 64 * 1024 * 1024


def read_report(s3: "S3Client", reports: str, worker: str) -> BootStatus | None:
    data = read_tail(s3, machine_file(reports, keys.WORKERS, worker, keys.STATUS))
    try:
        return BootStatus.parse(data) if data else None
    except UnreadableMessageError:
        return UNREADABLE_REPORT


def read_job(s3: "S3Client", reports: str, worker: str) -> JobStatus | None:
    return find_job(s3, reports, worker)[1]


def find_job(s3: "S3Client", reports: str, worker: str) -> tuple[bool, JobStatus | None]:
    """Whether the worker has a job report, and the report if it can be read."""
    data = read_tail(s3, machine_file(reports, keys.WORKERS, worker, keys.JOB))
    try:
        return data is not None, JobStatus.parse(data or "")
    except UnreadableMessageError:
        return data is not None, None


def read_health(s3: "S3Client", reports: str, worker: str) -> Health | None:
    data = read_tail(s3, machine_file(reports, keys.WORKERS, worker, keys.HEALTH))
    try:
        return None if data is None else Health.parse(data)
    except UnreadableMessageError:
        return Health()


def read_end_note(s3: "S3Client", bucket: str, worker: str) -> str | None:
    data = read_tail(s3, {"Bucket": bucket, "Key": keys.end_note(worker)})
    return None if data is None else data.decode(errors="replace")


def read_log(s3: "S3Client", reports: str, worker: str) -> str | None:
    data = read_tail(s3, machine_file(reports, keys.WORKERS, worker, keys.LOG), _MAX_LOG_BYTES)
    return None if data is None else data.decode("utf-8-sig", "replace")


def find_reports(s3: "S3Client", bucket: str, worker: str) -> str | None:
    """Finds where a worker reported, even if it and its pool are gone: there is one prefix for each role."""
    pages = s3.get_paginator("list_objects_v2").paginate(
        Bucket=bucket, Prefix=f"{keys.WORKERS}/", Delimiter=keys.USER_ID_SEPARATOR
    )
    try:
        roles = [entry["Prefix"] for page in pages for entry in page.get("CommonPrefixes", [])]
    except s3.exceptions.NoSuchBucket:
        return None
    for role in roles:
        if s3.list_objects_v2(Bucket=bucket, Prefix=f"{role}{worker}/", MaxKeys=1)["KeyCount"]:
            return f"{bucket}/{role.removesuffix(keys.USER_ID_SEPARATOR)}"
    return None
