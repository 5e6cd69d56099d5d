"""The App's webhook, which is made before the fleet has an address and gets that from the apply."""

import time

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws import errors
from provisioner.aws.account import Account
from provisioner.aws.lambda_function import webhook_url
from provisioner.aws.storage import read_secret
from provisioner.ci.github.auth import App
from provisioner.ci.github.settings import Settings
from provisioner.ci.github.system import settings_fields
from provisioner.github_api import GitHubError
from provisioner.ops.ci_operations import untrusted_address
from provisioner.ops.operator import Operator
from provisioner.spec.models import Spec
from provisioner.spec.values import is_local
from provisioner.terraform.plan import Plan

_NOT_APPLIED = "/fleet-is-not-applied-yet"


def placeholder(region: str) -> str:
    """No API makes a webhook active later, so it starts active, with this address.

    It is that of Lambda's own API, which refuses the events. No stranger can own that name.
    """
    return f"https://lambda.{region}.amazonaws.com{'.cn' * region.startswith('cn-')}{_NOT_APPLIED}"


def is_placeholder(url: str) -> bool:
    return url.endswith(_NOT_APPLIED)


def point_at_fleet(account: Account, spec: Spec, plan: Plan, operator: Operator) -> None:
    """Replaces the placeholder once `plan` is applied. It only warns, since polling finds the jobs all the same."""
    settings = Settings(**settings_fields(spec))
    if not (settings.app_id and settings.webhook_secret_parameter):
        return
    if account.sandbox_url and not is_local(settings.api_url):
        return
    is_new = any(
        change.type == "aws_lambda_function_url" and change.action in ("create", "replace")
        for change in plan.changes
    )
    try:
        address = webhook_url(account, spec)
        # With a saved plan, the spec may not be what was applied.
        if not address or untrusted_address(account, spec):
            return
        app = App.from_parameter(account.client("ssm"), settings, time.time(), patience=5)
        old = (app.webhook() or {}).get("url", "")
        if is_placeholder(old):
            secret = read_secret(account.client("ssm"), settings.webhook_secret_parameter)
            app.set_webhook(address, secret)
            operator.note(f"The App's events go to {address}")
            return
        why = None if old.rstrip("/") == address.rstrip("/") else "It has another address."
    except GitHubError as error:
        why = str(error)
    except (BotoCoreError, ClientError) as error:
        why = errors.explain(error).message
    # Not at every apply: the workflows' role may read no secret.
    if why and is_new:
        operator.warn(f"The App's webhook does not go to the fleet. {why} Run `fleet github setup`.")
