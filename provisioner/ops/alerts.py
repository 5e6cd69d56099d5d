"""What an apply does for the fleet's alarms beside Terraform."""

from botocore.exceptions import BotoCoreError, ClientError

from provisioner import names
from provisioner.aws import errors
from provisioner.aws.account import Account
from provisioner.ops.operator import Operator
from provisioner.spec.models import Spec
from provisioner.terraform.plan import Plan


def start_silence_clock(account: Account, spec: Spec, plan: Plan, operator: Operator) -> None:
    """Gives `reconciler-silent` one value before `plan` creates it, so that its ten minutes count from now.

    CloudWatch judges a new alarm at once, and takes the time before the fleet existed for silence. Its own
    warm-up period is beyond the oldest provider that the modules allow.
    """
    if not any(
        change.address.endswith('["reconciler-silent"]') and change.action == "create"
        for change in plan.changes
    ):
        return
    try:
        account.client("cloudwatch").put_metric_data(
            Namespace=f"Fleet/{names.fleet_resource(spec)}",
            MetricData=[{"MetricName": "FailedPass", "Value": 0, "Unit": "Count"}],
        )
    except (BotoCoreError, ClientError) as error:
        operator.warn(f"reconciler-silent may be raised once, for nothing. {errors.explain(error).message}")
