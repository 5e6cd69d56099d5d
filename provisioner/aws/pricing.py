"""Prices of regions other than the shipped one, from the Price List API."""

from collections.abc import Callable, Collection

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws import errors
from provisioner.aws.account import Account
from provisioner.aws.price_list import API_REGION
from provisioner.aws.price_list import from_api as from_api
from provisioner.catalog.regions import is_commercial
from provisioner.cost.prices import SHIPPED_REGION, Prices, shipped


def prices_for(region: str, types: Collection[str]) -> Prices:
    return _regional_prices(lambda: Account(region), region, types)


def account_prices(account: Account, types: Collection[str]) -> Prices:
    """It uses the account's own session, since a second one would ask for a second MFA code."""
    if account.sandbox_url or not types:
        return shipped(account.region)
    return _regional_prices(lambda: account, account.region, types)


def _regional_prices(account: Callable[[], Account], region: str, types: Collection[str]) -> Prices:
    if region == SHIPPED_REGION:
        return shipped(region)
    if not is_commercial(region):
        return shipped(region, "its partition has a price list of its own")
    try:
        return from_api(account().client("pricing", API_REGION), region, types)
    except (BotoCoreError, ClientError) as error:
        return shipped(region, errors.explain(error).message.partition(":")[0].rstrip("."))
