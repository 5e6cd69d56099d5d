"""The other fleets in an account, of which a new one may be the renamed or moved copy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from botocore.exceptions import BotoCoreError, ClientError

from provisioner import names
from provisioner.aws.account import Account, paged
from provisioner.contract import tags
from provisioner.spec.models import Spec
from provisioner.workers.inventory import groups, tags_of


@dataclass(frozen=True)
class OtherFleet:
    name: str
    region: str
    workers: dict[str, int] | None  # by pool; None if its region could not be asked


def other_fleets(account: Account, spec: Spec) -> Iterator[OtherFleet]:
    """IAM is global, so the reconcilers' roles tell of the fleets in every region."""
    iam = account.client("iam")
    regions = {spec.region, *account.botocore.get_available_regions("ec2", account.ec2.meta.partition)}
    for role in paged(iam, "list_roles", "Roles[].RoleName"):
        if not re.fullmatch(r"fleet-.+-[0-9a-f]{8}-reconciler", role):
            continue
        name = tags_of(iam.get_role(RoleName=role)["Role"]).get(tags.NAME, "")
        for region in regions:
            other = spec.model_copy(update={"name": name, "region": region})
            if other != spec and role == names.reconciler(other):
                yield OtherFleet(name, region, _workers(account, name, region))


def _workers(account: Account, fleet: str, region: str) -> dict[str, int] | None:
    try:
        found = groups(account.client("autoscaling", region), fleet)
    except (BotoCoreError, ClientError):
        return None
    return {pool: len(group.instances) for pool, group in found.items()}
