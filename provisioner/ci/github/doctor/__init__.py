"""Checks that the reconciler will be able to see GitHub's jobs, and to register runners for them."""

from collections.abc import Iterator

from botocore.exceptions import ClientError

from provisioner.aws import errors
from provisioner.aws.account import Account
from provisioner.aws.lambda_function import webhook_url
from provisioner.aws.storage import read_secret
from provisioner.ci.github.doctor.app import app_checks
from provisioner.ci.github.doctor.token import token_checks
from provisioner.ci.github.settings import Settings
from provisioner.ci.github.system import settings_fields
from provisioner.ci.github.trust import is_trusted
from provisioner.github_api import Token
from provisioner.ops.doctor.parameters import parameter_check
from provisioner.ops.doctor.results import Check, if_allowed
from provisioner.spec.models import Spec


def github_checks(account: Account, spec: Spec, trusted_api_url: str | None) -> Iterator[Check]:
    if github := spec.github:
        settings = Settings(**settings_fields(github))
        check = "github app" if github.app else "github token"
        yield from if_allowed(check, lambda: _login(check, account, spec, settings, trusted_api_url))
        if secret := github.webhook_secret_parameter:
            yield from if_allowed("webhook", lambda: _webhook(account, spec, secret))


def _login(
    check: str, account: Account, spec: Spec, settings: Settings, trusted_api_url: str | None
) -> Iterator[Check]:
    name, url = settings.app_key_parameter or settings.token_parameter or "", settings.api_url
    file = "KEY.pem" if settings.app_id else "TOKEN"
    stored = parameter_check(account, check, name, file=file, otherwise="no job gets a worker")
    yield stored
    if stored.status == "error":
        return
    if not is_trusted(url, account, spec, trusted_api_url):
        message = f"not tried, since it would be sent to {url}, which has not been applied"
        yield Check(check, "warning", message, f"If that is your server, add --trust-api-url {url}")
        return
    secret = read_secret(account.client("ssm"), name)
    if settings.app_id:
        yield from app_checks(settings, secret, lambda: webhook_url(account, spec))
    else:
        yield from token_checks(settings, Token(secret))


def _webhook(account: Account, spec: Spec, secret: str) -> Iterator[Check]:
    yield parameter_check(account, "webhook", secret, file="SECRET", otherwise="every delivery fails")
    # The region is asked, since AWS's list of those without function URLs keeps changing.
    try:
        webhook_url(account, spec)
    except ClientError as error:
        if errors.UNKNOWN_OPERATION in str(error):
            message = f"Lambda has no function URLs in {account.region}, so the apply would fail"
            yield Check("webhook", "error", message, errors.NO_WEBHOOK)
        else:
            raise
