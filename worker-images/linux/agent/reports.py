"""Sends the bootstrap's last status until it has arrived, and again so that an emptied bucket heals."""

from pathlib import Path

from machine import LOG_UNSENT, RESEND_SECONDS, Timer, read_log, upload

STATUS = Path("/var/lib/fleet/status.json")
# lib/report.sh makes these. Until the first is there, the status is the bootstrap's to send, or an earlier boot's.
BOOTSTRAP_ENDED = Path("/run/fleet/steps/.ended")
STATUS_UNSENT = Path("/run/fleet/status.unsent")

_resend = Timer(RESEND_SECONDS, is_due=False)


def send_unsent(resend: bool = False) -> None:
    if not BOOTSTRAP_ENDED.exists():
        return
    send_status = resend or STATUS_UNSENT.exists()
    # The log goes first, so that whoever sees the last status finds the whole log.
    if send_status or LOG_UNSENT.exists():
        upload("log.txt", read_log())
        LOG_UNSENT.unlink(missing_ok=True)
    if send_status:
        upload("status.json", STATUS.read_text())
        STATUS_UNSENT.unlink(missing_ok=True)


def publish_status() -> None:
    resend = _resend.is_due()
    send_unsent(resend)
    if resend:
        _resend.restart()
