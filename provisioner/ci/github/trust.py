"""A spec that no one has reviewed must not be able to send GitHub's secrets to an address of its choice."""

from botocore.exceptions import ClientError

from provisioner.aws import errors
from provisioner.aws.account import Account
from provisioner.aws.lambda_function import function_environment
from provisioner.ci.github.settings import Settings
from provisioner.github_api import API_URL
from provisioner.spec.models import Spec


def is_trusted(url: str, account: Account, spec: Spec, named: str | None) -> bool:
    """Whether the address is github.com's, the one that the operator has `named`, or the one that is applied."""
    if url in (API_URL, (named or "").rstrip("/")):
        return True
    applied = applied_settings(account, spec)
    return applied is not None and applied.api_url == url


def applied_settings(account: Account, spec: Spec) -> Settings | None:
    """None also if these credentials may not read them."""
    try:
        return Settings.from_environment(function_environment(account, spec) or {})
    except ClientError as error:
        if errors.error_code(error) not in errors.DENIED:
            raise
        return None
