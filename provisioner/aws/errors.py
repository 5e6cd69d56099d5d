"""AWS's errors as a sentence and a next step."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions as boto
from botocore.parsers import ResponseParserError

from provisioner.contract.messages import UnreadableMessageError
from provisioner.errors import FleetError

SIGN_IN = "Sign in again (`aws login`, `aws sso login`, or fresh keys), then repeat the command."
WAIT = "Wait a minute, then repeat the command; it carries on where this one stopped."
UPGRADE_PLAN = "aws freetier upgrade-account-plan --region us-east-1 --account-plan-type PAID"
NO_WEBHOOK = "Remove webhook_secret_parameter: jobs are then seen within a minute. Or use another region."

# What Lambda says, as an AccessDeniedException, of a call that the region does not have.
UNKNOWN_OPERATION = "Unable to determine service/operation name"
EXPIRED = ("ExpiredToken", "ExpiredTokenException", "RequestExpired", "TokenRefreshRequired")
INVALID = ("InvalidClientTokenId", "InvalidAccessKeyId", "SignatureDoesNotMatch", "AuthFailure")
DENIED = ("AccessDenied", "AccessDeniedException", "UnauthorizedOperation", "403")
THROTTLED = (
    "Throttling",
    "ThrottlingException",
    "RequestLimitExceeded",
    "SlowDown",
    "TooManyRequestsException",
)


def error_code(error: boto.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def ignoring(*codes: str) -> Iterator[None]:
    """Like `suppress`, for AWS's errors with these codes."""
    try:
        yield
    except boto.ClientError as error:
        if error_code(error) not in codes:
            raise


@contextmanager
def explained() -> Iterator[None]:
    """Turns whatever goes wrong with AWS in its block into a FleetError."""
    try:
        yield
    except (boto.BotoCoreError, boto.ClientError) as error:
        raise explain(error) from error
    except ResponseParserError as error:
        message = "An answer from AWS could not be read; a proxy may have written it."
        raise FleetError(message, "Check the network and AWS_ENDPOINT_URL, then try again.") from error
    except UnreadableMessageError as error:
        raise FleetError(str(error), "Upgrade gpu-fleet.") from error


def explain(error: boto.BotoCoreError | boto.ClientError) -> FleetError:
    if isinstance(error, boto.ClientError):
        return _refusal(error)
    if isinstance(error, boto.NoCredentialsError | boto.PartialCredentialsError):
        return FleetError(
            "No AWS credentials were found.",
            "Set AWS_PROFILE or the AWS_ACCESS_KEY_ID variables, or add --sandbox to try without an account.",
        )
    if isinstance(error, boto.ProfileNotFound):
        return FleetError(f"{error}.", "Check AWS_PROFILE against `aws configure list-profiles`.")
    if isinstance(error, boto.RefreshWithMFAUnsupportedError):
        return FleetError(
            "The session that the MFA code opened has ended.",
            "Repeat the command. The profile's duration_seconds makes sessions longer.",
        )
    if isinstance(
        error, boto.SSOError | boto.LoginError | boto.TokenRetrievalError | boto.CredentialRetrievalError
    ):
        return FleetError(f"The AWS credentials could not be loaded: {error}", SIGN_IN)
    if isinstance(error, boto.ConnectionError | boto.HTTPClientError):
        return FleetError(f"{error}.", "Check the network, the region and AWS_ENDPOINT_URL, then try again.")
    return FleetError(f"The AWS client failed: {error}", "Check your AWS configuration.")


def _refusal(error: boto.ClientError) -> FleetError:
    code, call = error_code(error), error.operation_name
    said = error.response.get("Error", {}).get("Message", code)
    if code in EXPIRED:
        return FleetError("The AWS credentials have expired.", SIGN_IN)
    if code in INVALID:
        return FleetError(
            f"AWS does not accept these credentials: {said}",
            "Check the keys, and that the region is enabled for the account.",
        )
    if "MultiFactorAuthentication failed" in said:
        return FleetError("AWS refused the MFA code.", "Wait for the next code, then repeat the command.")
    if "not eligible for Free Tier" in said:
        return FleetError("The account is on AWS's Free plan, which cannot launch this type.", UPGRADE_PLAN)
    if code in DENIED:
        return FleetError(f"AWS denied {call}: {said}", "Use credentials that are allowed this call.")
    if code in THROTTLED or error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500:
        return FleetError(f"AWS kept answering {call} with {code}.", WAIT)
    return FleetError(f"AWS refused {call} ({code}): {said}", "Fix what it names, then repeat the command.")
