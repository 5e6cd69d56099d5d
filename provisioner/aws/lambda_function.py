"""Reads the settings of a fleet's deployed reconciler."""

from provisioner import names
from provisioner.aws.account import Account
from provisioner.aws.errors import ignoring
from provisioner.spec.models import Spec


def function_environment(account: Account, spec: Spec) -> dict[str, str] | None:
    """Its variables, or None if it is not deployed."""
    with ignoring("ResourceNotFoundException"):
        function = account.client("lambda").get_function_configuration(FunctionName=names.reconciler(spec))
        return dict(function["Environment"]["Variables"])
    return None


def webhook_url(account: Account, spec: Spec) -> str | None:
    if spec.ci_block.webhook_secret:
        with ignoring("ResourceNotFoundException"):
            found = account.client("lambda").get_function_url_config(FunctionName=names.reconciler(spec))
            return str(found["FunctionUrl"])
    return None
