"""Checks the CI system's secrets, and that the reconciler will be able to sign in and to get its events."""

from collections.abc import Iterator

from botocore.exceptions import ClientError

from provisioner.aws import errors
from provisioner.aws.account import Account
from provisioner.aws.lambda_function import webhook_url
from provisioner.aws.ssm import describe_parameter
from provisioner.aws.storage import read_secret
from provisioner.ops.ci_operations import ci_operations, untrusted_address
from provisioner.ops.doctor.results import Check, if_allowed
from provisioner.spec.ci.block import Secret
from provisioner.spec.models import Spec

_DEFAULT_KEY = "alias/aws/ssm"


def ci_checks(account: Account, spec: Spec, trusted_api_url: str | None) -> Iterator[Check]:
    if credential := spec.ci_block.credential(spec.name):
        yield from if_allowed(credential.check, lambda: _login(account, spec, credential, trusted_api_url))
    if secret := spec.ci_block.webhook_secret:
        yield from if_allowed(secret.check, lambda: _webhook(account, spec, secret))


def _login(account: Account, spec: Spec, secret: Secret, trusted_api_url: str | None) -> Iterator[Check]:
    stored = _stored(account, secret)
    yield stored
    # Without a job queue it is the system that signs in, and the secret is not read.
    if stored.status == "error" or not spec.ci_block.has_job_queue:
        return
    if url := untrusted_address(account, spec, trusted_api_url):
        message = f"not tried, since it would be sent to {url}, which has not been applied"
        yield Check(secret.check, "warning", message, f"If that is your server, add --trust-api-url {url}")
    else:
        yield from ci_operations(account, spec).login_checks(
            read_secret(account.client("ssm"), secret.parameter)
        )


def _webhook(account: Account, spec: Spec, secret: Secret) -> Iterator[Check]:
    yield _stored(account, secret)
    # The region is asked, since AWS's list of those without function URLs keeps changing.
    try:
        webhook_url(account, spec)
    except ClientError as error:
        if errors.UNKNOWN_OPERATION not in str(error):
            raise
        message = f"Lambda has no function URLs in {account.region}, so the apply would fail"
        yield Check(secret.check, "error", message, errors.NO_WEBHOOK)


def _stored(account: Account, secret: Secret) -> Check:
    check, name = secret.check, secret.parameter
    found = describe_parameter(account.client("ssm"), name)
    store = (
        f"aws ssm put-parameter --region {account.region} --name {name} "
        f"--type SecureString --overwrite --value file://{secret.file}"
    )
    if found is None:
        return Check(
            check, "error", f"{name} does not exist in {account.region}, so {secret.if_missing}", store
        )
    if found["Type"] != "SecureString":
        return Check(check, "warning", f"{name} is not encrypted", store)
    if found.get("KeyId", _DEFAULT_KEY) != _DEFAULT_KEY:
        message = f"{name} is under a key of your own, which the fleet's roles have no right to"
        return Check(check, "warning", message, "See that the key's policy grants them kms:Decrypt.")
    return Check(check, "ok", f"{name} exists")
