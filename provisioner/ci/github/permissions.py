"""What a GitHub App needs in order to serve a fleet."""

from collections.abc import Mapping
from dataclasses import dataclass

EVENT = "workflow_job"
_LEVELS = (None, "read", "write", "admin")


@dataclass(frozen=True)
class Permission:
    key: str  # in the API
    title: str  # in GitHub's settings
    level: str
    purpose: str

    def is_in(self, granted: Mapping[str, str]) -> bool:
        return granted.get(self.key) in _LEVELS[_LEVELS.index(self.level) :]


READ_JOBS = Permission("actions", "Actions", "read", "see queued jobs")
RERUN_JOBS = Permission(
    "actions", "Actions", "write", "see queued jobs, and rerun those lost with a spot machine"
)
METADATA = Permission("metadata", "Metadata", "read", "list repositories")


def registering(org: str | None) -> Permission:
    if org:
        return Permission(
            "organization_self_hosted_runners", "Self-hosted runners", "write", "register runners"
        )
    return Permission("administration", "Administration", "write", "register runners")


def needed(org: str | None) -> list[Permission]:
    return [registering(org), RERUN_JOBS, METADATA]
