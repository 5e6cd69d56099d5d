"""On-demand prices from the Price List API. It runs in the Lambda too."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from provisioner.aws.ec2 import batches, filters
from provisioner.cost.prices import HOURS_A_MONTH, Prices, shipped

# The API lives in a few regions, and answers there for all.
API_REGION = "us-east-1"
# A filter's value holds 1,024 characters.
_TYPES_A_REQUEST = 40
_IS_WINDOWS = {"RunInstances": False, "RunInstances:0002": True}


def from_api(client: Any, region: str, types: Collection[str]) -> Prices:
    hourly = {
        (attributes["instanceType"], _IS_WINDOWS[attributes["operation"]]): price
        for some in batches(sorted(types), _TYPES_A_REQUEST)
        for attributes, price in _products(
            client,
            regionCode=region,
            instanceType=",".join(some),
            operation=",".join(_IS_WINDOWS),
            tenancy="Shared",
            capacitystatus="Used",
            marketoption="OnDemand",
        )
    }
    disks = [
        price
        for _, price in _products(client, regionCode=region, productFamily="Storage", volumeApiName="gp3")
    ]
    if not disks:
        return shipped(region, "the Price List API does not list it")
    return Prices(f"{region} prices from the Price List API", hourly, max(disks))


def _products(pricing: Any, **wanted: str) -> Iterator[tuple[dict[str, str], float]]:
    filters = [{"Type": "ANY_OF", "Field": field, "Value": value} for field, value in wanted.items()]
    for page in pricing.get_paginator("get_products").paginate(ServiceCode="AmazonEC2", Filters=filters):
        for product in map(json.loads, page["PriceList"]):
            for term in product["terms"].get("OnDemand", {}).values():
                for dimension in term["priceDimensions"].values():
                    # A price of 0 stands for a product that is not sold this way.
                    if price := float(dimension["pricePerUnit"].get("USD", 0)):
                        yield product["product"]["attributes"], price


def disk_prices(ec2: Any, ids: list[str], prices: Prices) -> dict[str, float]:
    """What each instance's volumes cost an hour."""
    hourly: dict[str, float] = defaultdict(float)
    for some in batches(ids):
        attached = filters({"attachment.instance-id": some})
        for volume in ec2.get_paginator("describe_volumes").paginate(Filters=attached).search("Volumes[]"):
            monthly = prices.disk_monthly(volume["Size"], volume.get("Iops", 0), volume.get("Throughput", 0))
            for attachment in volume["Attachments"]:
                hourly[attachment["InstanceId"]] += monthly / HOURS_A_MONTH
    return hourly
