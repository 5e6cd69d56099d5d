"""What a Jenkins controller needs to use a fleet."""

from typing import Any

from provisioner import names
from provisioner.ci.jenkins import config
from provisioner.errors import FleetError
from provisioner.ops.session import Session
from provisioner.render.variables import baked_pools
from provisioner.spec.ci import Jenkins
from provisioner.toolchain.picks import Fleet
from provisioner.workers.inventory import groups


def controller_policy(session: Session) -> dict[str, Any]:
    fleet, _ = _jenkins_fleet(session)
    return config.policy(fleet.spec)


def controller_configuration(session: Session) -> str:
    """Configuration-as-Code with a cloud for each pool. It warns of pools that are not applied yet."""
    fleet, jenkins = _jenkins_fleet(session)
    with session.account(fleet.spec) as account:
        live = {group.name for group in groups(account.autoscaling, fleet.spec.name).values()}
    if missing := [pool for pool in fleet.pools if names.pool_resource(fleet.spec, pool) not in live]:
        session.operator.warn(
            f"Not applied yet: {', '.join(missing)}. Run `fleet apply` first:"
            " Jenkins does not start with a cloud whose group is missing."
        )
    return config.as_yaml({"jenkins": {"clouds": config.clouds(fleet, jenkins, baked_pools(fleet))}})


def _jenkins_fleet(session: Session) -> tuple[Fleet, Jenkins]:
    fleet = session.fleet(budget=False)
    if not fleet.spec.jenkins:
        hint = "Add ci: {jenkins: {ssh_public_key: ...}}, and apply."
        raise FleetError(f"{session.file} does not use Jenkins.", hint)
    return fleet, fleet.spec.jenkins
