"""Follows one worker's log."""

from collections.abc import Iterator

from provisioner import names
from provisioner.aws.account import Account
from provisioner.contract.messages import BootStatus
from provisioner.errors import FleetError
from provisioner.spec.models import Spec
from provisioner.workers.inventory import instances
from provisioner.workers.reports import find_reports, read_end_note, read_log, read_report


def watch(account: Account, spec: Spec, worker: str) -> Iterator[tuple[str, BootStatus | None]]:
    """The log's new text and the latest report, each time it is asked, until the boot or the worker ends."""
    bucket = names.fleet_bucket(spec, account.id)
    reports, seen = None, ""
    while True:
        alive = worker in instances(account.ec2, spec.name, worker)
        reports = reports or find_reports(account.s3, bucket, worker)
        note = None if alive else read_end_note(account.s3, bucket, worker)
        if not (alive or reports or note):
            raise FleetError(
                f"{spec.name} has no worker {worker}, and no log of one.",
                "`fleet status` lists the workers. Logs are kept for 30 days.",
            )
        # The report first, so that a log is never older than the report that ends the watch.
        report = read_report(account.s3, reports, worker) if reports else None
        log = (read_log(account.s3, reports, worker) if reports else None) or ""
        yield log.removeprefix(seen) + (note or ""), report
        seen = log
        if not alive or (report and report.state != "booting"):
            return
