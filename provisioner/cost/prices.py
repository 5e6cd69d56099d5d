"""A price list, and the one that ships with the package. It runs in the Lambda too."""

import csv
import pkgutil
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

# The Lambda's package has these two files of the catalog, and none of its code.
_PRICES, _INSTANCES = DATA_FILES = "catalog/data/prices.csv", "catalog/data/instances.csv"

HOURS_A_MONTH = 730
SHIPPED_REGION = "us-east-1"
SHIPPED_DATE = "2026-07-20"
# USD. Burstable types pay less for Windows, so for them this is a ceiling.
WINDOWS_PER_VCPU_HOUR = 0.046
GP3_PER_GB_MONTH = 0.08
GP3_BASE_IOPS, GP3_BASE_MIBPS = 3000, 125
# Above the baseline. In other regions they are taken to differ as the price of a GB does.
GP3_PER_IOPS_MONTH = 0.005
GP3_PER_MIBPS_MONTH = 0.04
PUBLIC_ADDRESS_PER_HOUR = 0.005
# By whether it runs Windows. t4g pays less, so for it this is a ceiling.
SURPLUS_CREDITS_PER_VCPU_HOUR = {False: 0.05, True: 0.096}


@dataclass(frozen=True)
class Prices:
    source: str
    hourly: Mapping[tuple[str, bool], float]  # by instance type, and whether it runs Windows
    disk_per_gb_month: float
    # By a reservation's id or a group's ARN, the type of each place that is billed. Only AWS can tell.
    reserved: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def disk_monthly(self, size: int, iops: int, throughput: int) -> float:
        """What a gp3 volume costs."""
        speed = max(0, iops - GP3_BASE_IOPS) * GP3_PER_IOPS_MONTH
        speed += max(0, throughput - GP3_BASE_MIBPS) * GP3_PER_MIBPS_MONTH
        return (size + speed / GP3_PER_GB_MONTH) * self.disk_per_gb_month


def _column(file: str, name: str) -> dict[str, str]:
    """One column of a data file, by instance type."""
    lines = (pkgutil.get_data("provisioner", file) or b"").decode().splitlines()
    header, *rows = csv.reader(line for line in lines if not line.startswith("#"))
    index = header.index(name)
    return {row[0]: row[index] for row in rows}


@cache
def _vcpus() -> dict[str, int]:
    return {name: int(count) for name, count in _column(_INSTANCES, "vcpus").items()}


@cache
def _shipped_hourly() -> dict[tuple[str, bool], float]:
    linux, vcpus = {name: float(price) for name, price in _column(_PRICES, "usd_per_hour").items()}, _vcpus()
    return {(name, False): price for name, price in linux.items()} | {
        (name, True): price + WINDOWS_PER_VCPU_HOUR * vcpus[name]
        for name, price in linux.items()
        if name in vcpus
    }


def surplus_credits_per_hour(instance_type: str, windows: bool) -> float:
    """The most that a burstable type adds to its price, with every vCPU busy and no baseline taken off.

    In unlimited mode, which is the default from t3 on and can be an account's default for t2, EC2 bills
    for CPU time above the baseline. Standard mode would slow a new worker to that baseline instead.
    """
    is_burstable = re.match(r"t[2-9]", instance_type)
    return _vcpus().get(instance_type, 0) * SURPLUS_CREDITS_PER_VCPU_HOUR[windows] if is_burstable else 0


def shipped(region: str, why: str = "") -> Prices:
    """The price list that ships with the package. `why` says why the region's own prices are not used."""
    source = f"{SHIPPED_REGION} list prices of {SHIPPED_DATE}"
    if region != SHIPPED_REGION:
        source += f", standing in for those of {region}{f' ({why})' if why else ''}"
    return Prices(source, _shipped_hourly(), GP3_PER_GB_MONTH)
