"""The ARNs of the topics that a fleet's alarms go to."""

from provisioner import names
from provisioner.aws.account import Account
from provisioner.spec.models import Spec


def topic_arn(account: Account, topic: str) -> str:
    """`topic` is an ARN already, or a name in the account."""
    partition = account.botocore.get_partition_for_region(account.region)
    return topic if topic.startswith("arn:") else f"arn:{partition}:sns:{account.region}:{account.id}:{topic}"


def email_topic(account: Account, spec: Spec) -> str:
    """The fleet's own topic, as infra/modules/alerts names it."""
    return topic_arn(account, f"{names.fleet_resource(spec)}-alerts")
