"""What GitHub adds to `fleet doctor` and to an apply."""

import time
from collections.abc import Iterator

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws import errors
from provisioner.aws.lambda_function import webhook_url
from provisioner.aws.storage import read_secret
from provisioner.ci.github.auth import App
from provisioner.ci.github.doctor.app import app_checks
from provisioner.ci.github.doctor.token import token_checks
from provisioner.ci.github.manifest import is_placeholder
from provisioner.ci.github.settings import Settings
from provisioner.ci.github.system import settings_fields
from provisioner.github_api import GitHubError, Token
from provisioner.ops.ci_operations import CiOperations, untrusted_address
from provisioner.ops.doctor.results import Check
from provisioner.ops.operator import Operator
from provisioner.spec.values import is_local
from provisioner.terraform.plan import Plan


class Operations(CiOperations):
    def login_checks(self, credential: str) -> Iterator[Check]:
        settings = Settings(**settings_fields(self.spec))
        if settings.app_id:
            return app_checks(settings, credential, lambda: webhook_url(self.account, self.spec))
        return token_checks(settings, Token(credential))

    def after_apply(self, plan: Plan, operator: Operator) -> None:
        """Points the App's webhook at the fleet. It only warns, since polling finds the jobs all the same."""
        account, spec = self.account, self.spec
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
