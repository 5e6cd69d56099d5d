"""Reads the settings of a fleet's deployed reconciler."""

from collections.abc import Callable
from typing import Any

from botocore.exceptions import ClientError

from provisioner import names
from provisioner.aws.account import Account
from provisioner.aws.errors import error_code
from provisioner.spec.models import Spec


def function_environment(account: Account, spec: Spec) -> dict[str, str] | None:
    """Its variables, or None if it is not deployed."""
    function = _unless_missing(account.client("lambda").get_function_configuration, spec)
    return dict(function["Environment"]["Variables"]) if function else None


def webhook_url(account: Account, spec: Spec) -> str | None:
    if not spec.ci_block.webhook_secret:
        return None
    found = _unless_missing(account.client("lambda").get_function_url_config, spec)
    return str(found["FunctionUrl"]) if found else None


def _unless_missing(call: Callable[..., Any], spec: Spec) -> Any:
    try:
        return call(FunctionName=names.reconciler(spec))
    except ClientError as error:
        if error_code(error) != "ResourceNotFoundException":
            raise
        return None
