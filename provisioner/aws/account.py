"""A connection to an AWS account, real or emulated."""

import getpass
import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, CredentialRetrievalError

from provisioner import names
from provisioner.aws.connection import CLIENT_CONFIG, FleetClients
from provisioner.aws.ec2 import with_brief_instances
from provisioner.aws.errors import explain, explained
from provisioner.aws.prices import API_REGION, from_api
from provisioner.catalog.regions import is_commercial
from provisioner.contract import tags
from provisioner.cost.prices import SHIPPED_REGION, Prices, shipped
from provisioner.errors import FleetError
from provisioner.spec.models import Spec

if TYPE_CHECKING:
    from mypy_boto3_autoscaling import AutoScalingClient
    from mypy_boto3_ec2 import EC2Client
    from mypy_boto3_s3 import S3Client

SANDBOX_KEY = "sandbox"

_SANDBOX_CONFIG = Config(proxies={}, use_fips_endpoint=False, use_dualstack_endpoint=False)
# Each is (key in the configuration file, environment variable, default, conversion).
_NO_USER_SETTINGS = {
    "profile": (None, None, None, None),
    "defaults_mode": (None, None, "legacy", None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
}


def _ask_for_code(prompt: str) -> str:
    try:
        return getpass.getpass(prompt).strip()
    except EOFError:
        raise CredentialRetrievalError(
            provider="the profile", error_msg="it needs an MFA code, and there is no terminal to ask on."
        ) from None


class Account:
    def __init__(self, region: str, sandbox_url: str | None = None) -> None:
        self.region = region
        self.sandbox_url = sandbox_url
        self.sandbox_folder: Path | None = None  # through which its own process is found
        if sandbox_url:
            self.botocore = botocore.session.Session(_NO_USER_SETTINGS)
            self._session = boto3.Session(SANDBOX_KEY, SANDBOX_KEY, botocore_session=self.botocore)
        else:
            self.botocore = botocore.session.Session()
            self._session = boto3.Session(botocore_session=self.botocore)
            # Renewing a sign-in takes a region, which a profile need not have.
            if not self._session.region_name:
                self.botocore.set_config_variable("region", region)
            roles = self.botocore.get_component("credential_provider").get_provider("assume-role")
            # botocore has no public way to set it.
            roles._prompter = _ask_for_code

    def client(self, service: str, region: str | None = None) -> Any:
        config = CLIENT_CONFIG.merge(_SANDBOX_CONFIG) if self.sandbox_url else CLIENT_CONFIG
        make: Any = self._session.client
        return make(service, region_name=region or self.region, endpoint_url=self.sandbox_url, config=config)

    @cached_property
    def _identity(self) -> dict[str, str]:
        return dict(self.client("sts").get_caller_identity())

    @property
    def id(self) -> str:
        return self._identity["Account"]

    @property
    def user(self) -> str:
        """The IAM user's name or the role's session name, which single sign-on sets to the person."""
        return getpass.getuser() if self.sandbox_url else re.split("[:/]", self._identity["Arn"])[-1]

    @cached_property
    def s3(self) -> "S3Client":
        client: S3Client = self.client("s3")
        return client

    @cached_property
    def ec2(self) -> "EC2Client":
        client: EC2Client = with_brief_instances(self.client("ec2"))
        return client

    @cached_property
    def autoscaling(self) -> "AutoScalingClient":
        client: AutoScalingClient = self.client("autoscaling")
        return client

    def boots(self, instance_tags: Mapping[str, str]) -> bool:
        """Whether an instance runs its user data. In the sandbox, only one that is a container does."""
        return not self.sandbox_url or tags.CONTAINER in instance_tags

    def prices(self, types: Collection[str]) -> Prices:
        """Of its region. It uses this session, since a second one would ask for a second MFA code."""
        if self.sandbox_url or not types:
            return shipped(self.region)
        return regional_prices(lambda: self, self.region, types)

    def __str__(self) -> str:
        return f"{'the sandbox' if self.sandbox_url else f'account {self.id}'}, {self.region}"


def regional_prices(account: Callable[[], Account], region: str, types: Collection[str]) -> Prices:
    """The region's own prices, or else the shipped ones, with the reason."""
    if region == SHIPPED_REGION:
        return shipped(region)
    if not is_commercial(region):
        return shipped(region, "its partition has a price list of its own")
    try:
        return from_api(account().client("pricing", API_REGION), region, types)
    except (BotoCoreError, ClientError) as error:
        return shipped(region, explain(error).message.partition(":")[0].rstrip("."))


def usual_region(*, sandbox: bool) -> str:
    """The one that the AWS CLI would use, or else that of the shipped prices. The sandbox reads no profile."""
    if sandbox:
        return SHIPPED_REGION
    with explained():
        # botocore itself reads only AWS_DEFAULT_REGION.
        return os.environ.get("AWS_REGION") or boto3.Session().region_name or SHIPPED_REGION


def connect(spec: Spec, sandbox_url: str | None) -> Account:
    account = Account(spec.region, sandbox_url)
    if spec.account not in (None, account.id):
        if sandbox_url:
            raise FleetError(
                f"The spec is for account {spec.account}, but the running sandbox emulates account {account.id}.",
                "Run `fleet sandbox stop`; the next sandbox takes the spec's account.",
            )
        raise FleetError(
            f"The spec is for account {spec.account}, but these credentials belong to account {account.id}.",
            "Choose other credentials, with AWS_PROFILE for example, or correct `account` in the spec.",
        )
    return account


def paged(client: Any, operation: str, path: str, **request: Any) -> list[Any]:
    """What the JMESPath `path` finds in all pages of an answer."""
    return list(client.get_paginator(operation).paginate(**request).search(path))


def fleet_clients(account: Account, spec: Spec) -> FleetClients:
    return FleetClients(
        spec.name, names.fleet_bucket(spec, account.id), account.autoscaling, account.ec2, account.s3
    )
