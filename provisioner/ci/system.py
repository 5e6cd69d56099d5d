"""What a CI system adds to the checking and rendering of a fleet."""

from collections.abc import Collection, Iterable
from typing import Any

from provisioner.ci.scheduler import Scheduler
from provisioner.contract import tags
from provisioner.contract.settings import CiSettings
from provisioner.cost.estimate import Usage, pool_cost
from provisioner.cost.prices import shipped
from provisioner.spec.capacity import DEFAULT_IDLE_TIMEOUT, seconds
from provisioner.spec.diagnostics import Problem
from provisioner.spec.load import Loaded
from provisioner.spec.models import Pool, Spec
from provisioner.spec.tags import AWS_MAX_TAGS
from provisioner.toolchain.picks import Fleet, ResolvedPool

# What the group of every pool that the reconciler scales has.
_GROUP_TAGS = {
    "Name", tags.NAME, tags.POOL, tags.BUNDLE, tags.OS, tags.REPORTS, tags.BOOT_MINUTES, tags.SIZE,
    tags.LABELS, tags.HOURLY,
}  # fmt: skip


class CiSystem:
    """A system overrides what it needs. As it stands, this describes a fleet without `ci`."""

    # Whether the reconciler scales the pools, from the system's JobQueue.
    has_job_queue = False
    # Whether a worker takes one job after another.
    reuses_workers = False
    # The fields of its block in the spec that `summary` words. Reviews show the others under their own names.
    summarized_fields: tuple[str, ...] = ()

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def problems(self, loaded: Loaded) -> Iterable[Problem]:
        """What is wrong between this system and the rest of the spec."""
        return ()

    def variables(self, fleet: Fleet) -> dict[str, Any]:
        """Variables of the Terraform root. For a system with a job queue, that is `queue`."""
        return {}

    def controller(self, fleet: Fleet, baked: Collection[str]) -> dict[str, Any] | None:
        """The variable for its server, if the fleet runs that. `baked` names the pools that launch a baked image."""
        return None

    def files(self) -> dict[str, bytes]:
        """Files that its Terraform resources read."""
        return {}

    def lambda_requirements(self) -> bytes:
        """A requirements file, with hashes, of what its queue imports beside boto3."""
        return b""

    def worker_settings(self) -> CiSettings | None:
        """`ci` in the workers' settings. Its `system` chooses the agent."""
        return {"system": self.spec.ci.system} if self.spec.ci else None

    def summary(self) -> dict[str, object]:
        """Its settings as reviews show them."""
        return {}

    def scheduler(self) -> Scheduler | None:
        """The system itself, if it scales the pools and the spec says where to ask it."""
        return None

    def labels(self, pool: ResolvedPool) -> list[str]:
        """What a pool offers to queued jobs, beside its own name."""
        return ["windows" if pool.spec.is_windows else "linux", *sorted(pool.spec.labels)]

    def group_tags(self, fleet: Fleet, pool: ResolvedPool) -> dict[str, str]:
        """The tags from which the reconciler tells which jobs a pool can take, and the cheapest pool for one."""
        if not self.has_job_queue:
            return {}
        hourly = pool_cost(Usage.of(fleet, pool), shipped(self.spec.region)).hourly
        matching = {tags.LABELS: " ".join(self.labels(pool)), tags.HOURLY: str(hourly or "inf")}
        return matching | scaling_tags(pool.spec)


def scaling_tags(pool: Pool) -> dict[str, str]:
    """The group's tags for the fields that the reconciler acts on. A default has none."""
    idle = pool.idle_timeout != DEFAULT_IDLE_TIMEOUT and seconds(pool.idle_timeout)
    job = pool.job_timeout and seconds(pool.job_timeout)
    values = {tags.SPARE: pool.size.spare, tags.IDLE_SECONDS: idle, tags.JOB_SECONDS: job}
    return {key: str(value) for key, value in values.items() if value}


def spare_tag_room(spec: Spec, pool: Pool) -> int:
    """How many more tags a pool's group can take, beside users' and those that it always has."""
    return AWS_MAX_TAGS - len({*_GROUP_TAGS, *spec.tags, *pool.tags})
