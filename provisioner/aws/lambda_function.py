"""Reads the settings of a fleet's deployed reconciler."""

from collections.abc import Callable
from typing import Any

from provisioner import names
from provisioner.aws.account import Account
from provisioner.aws.errors import ignoring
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
    with ignoring("ResourceNotFoundException"):
        return call(FunctionName=names.reconciler(spec))
    return None
