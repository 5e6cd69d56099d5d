"""The reconciler's released names whose signatures spoke of GitHub, or of reports as plain JSON."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from provisioner.aws.connection import Cloud
from provisioner.aws.control import FleetControl
from provisioner.aws.inventory import Group
from provisioner.aws.reports import read_job
from provisioner.aws.storage import read_tail
from provisioner.ci.github.actions import Settings
from provisioner.ci.github.session import LIMITS, GitHubSession
from provisioner.ci.queue import Demand, Limits
from provisioner.contract import keys
from provisioner.contract.ledger import Ledger
from provisioner.reconciler import model
from provisioner.reconciler.act import Outcome, perform, run_pass
from provisioner.reconciler.observe import read_world, with_demand
from provisioner.reconciler.runners import OVERRUN_SECONDS

SLOT_SECONDS = 0  # an event no longer waits for others
LISTENING_SECONDS = LIMITS.listening_seconds
LIFE_SECONDS = LIMITS.listening_seconds + LIMITS.job_seconds + OVERRUN_SECONDS


@dataclass(frozen=True)
class World(model.World):
    limits: Limits = LIMITS


class Link:
    def __init__(self, cloud: Cloud, ssm: Any, settings: Settings) -> None:
        self._cloud, self._session = cloud, GitHubSession(cloud, ssm, settings)
        self.problems = self._session.problems

    def demand(self, world: model.World) -> Demand | None:
        return with_demand(world, self._session).demand

    def configure(self, action: model.Action, group: Group) -> None:
        perform(action, FleetControl(self._cloud, {action.pool: group}), self._session)

    def deregister(self, action: model.Action) -> None:
        self._session.deregister(action.scope or "", action.subject)

    def save(self) -> None:
        self._session.save()


def reconcile(
    cloud: Cloud, client: Callable[[str], Any], github: Settings | None, *, dry_run: bool = False
) -> Outcome:
    return run_pass(
        cloud, lambda: GitHubSession(cloud, client("ssm"), github) if github else None, dry_run=dry_run
    )


def reported(s3: Any, group: Group, instance: str, name: str) -> dict[str, Any]:
    try:
        report = json.loads(read_tail(s3, group.place(keys.WORKERS, instance, name)) or "{}")
    except (ValueError, RecursionError):
        return {}
    return report if isinstance(report, dict) else {}


def reported_job(s3: Any, group: Group, instance: str) -> tuple[str | None, str | None]:
    job = read_job(s3, group.reports, instance)
    return (job.state, job.error) if job else (None, None)


def observe(cloud: Cloud, groups: Mapping[str, Group], ledger: Ledger, now: float) -> World:
    world = read_world(cloud, groups, ledger, now)
    return World(now, world.pools, world.expiries, ledger, world.alive)
