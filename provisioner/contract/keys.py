"""Where things are in a fleet's bucket."""

from typing import Literal

# A machine writes only under workers/ and reads only under inbox/, each below its own IAM user id.
Folder = Literal["workers", "inbox"]
WORKERS: Folder = "workers"
INBOX: Folder = "inbox"

# In workers/.
STATUS = "status.json"  # messages.BootStatus
JOB = "job.json"  # messages.JobStatus
HEALTH = "health.json"  # messages.Health
LOG = "log.txt"
SEALED = "sealed"  # empty: a builder's disk is ready to become an image
HOST_KEY = "host_key.pub"

# In inbox/.
ORDER = "runner.json"  # messages.RunnerOrder
FACTS = "facts.json"  # job_report.JobFacts
DRAIN = "drain"  # any content: take no job, and report done
EXPIRES = "expires"  # a host's deadline, in Unix seconds. A worker that is sent one is held.
STOP = "stop.json"  # messages.StopOrder

# In both: a host is given public keys, and writes back those that it has installed.
AUTHORIZED_KEYS = "authorized_keys"

LEDGER = "reconciler/ledger.json"  # ledger.Ledger
DAMAGED = "reconciler/damaged/"  # a copy of each object that had to be rebuilt
LEASE = "reconciler/lease.json"
EVENTS = "reconciler/events/"  # what webhooks have delivered, until a pass has taken it in
TURN = f"{EVENTS}!turn"  # empty: someone waits for the lease. It is listed before any event.
REPOSITORIES = "reconciler/repositories.json"  # a list that is too long for the function's variables
# offers.Offer of each pool. Like the bundles it is an apply's to write, and the workflows' roles reach it there.
OFFERS = "bundles/offers.json"
# No rule of the bucket expires these, and no machine may read or write them.
USAGE = "reconciler/usage/"
METER = f"{USAGE}meter.json"  # usage.Meter
USAGE_SERIES = (
    f"{USAGE}series"  # the id under which a destroy has kept them. It is listed, and deleted, last.
)

RUNNER = "runner/"
# Rewritten every few minutes while passes work. A worker with no job leaves when it has long stayed the same.
HEARTBEAT = f"{RUNNER}heartbeat"

# What comes between a role's id and an instance's id in ${aws:userid}.
USER_ID_SEPARATOR = ":"


def machine_file(folder: Folder, role_id: str, instance: str, name: str) -> str:
    return f"{folder}/{role_id}{USER_ID_SEPARATOR}{instance}/{name}"


def bundle(group: str, name: str) -> str:
    return f"bundles/{group}/{name}"


def response_cache(ci_system: str) -> str:
    return f"reconciler/{ci_system}.json"


def usage_day(date: str) -> str:
    """A usage.Day that is over."""
    return f"{USAGE}{date}.json"


def runner_release(system: Literal["linux", "windows"], arch: str) -> str:
    """JSON with the `url` and `sha256` of the CI system's current runner. Every machine may read runner/."""
    return f"{RUNNER}{system}-{arch}.json"


def runner_archive(sha256: str) -> str:
    """The reconciler's copy of that download, if it has made one."""
    return f"{RUNNER}{sha256}"


def end_note(instance: str) -> str:
    """Why a worker ended before its time, with its console output."""
    return f"ended/{instance}.txt"
