"""The quotas that a fleet can reach. EC2's count vCPUs, and are 0 for GPUs in a new account."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Quota:
    title: str
    code: str
    service: str = "ec2"

    @property
    def key(self) -> dict[str, str]:
        return {"ServiceCode": self.service, "QuotaCode": self.code}

    def page(self, region: str) -> str:
        path = f"servicequotas/home/services/{self.service}/quotas/{self.code}"
        return f"https://{region}.console.aws.amazon.com/{path}"

    def request(self, region: str, vcpus: int) -> str:
        return (
            f"aws service-quotas request-service-quota-increase --region {region} "
            f"--service-code {self.service} --quota-code {self.code} --desired-value {vcpus}"
        )


GP3_STORAGE = Quota("gp3 storage in TiB", "L-7A658B76", "ebs")
GROUPS = Quota("Auto Scaling groups", "L-CDE20ADC", "autoscaling")
LAMBDA_CONCURRENCY = Quota("Lambda's concurrent executions", "L-B99A9384", "lambda")
VPCS = Quota("VPCs", "L-F678F1CE", "vpc")

# The letters that a family's name starts with, the quota's name, and its codes on demand and for spot.
_CLASSES = (
    (("g", "gr", "vt"), "G and VT", "L-DB2E81BA", "L-3819A6DF"),
    (("p",), "P", "L-417A185B", "L-7212CCBC"),
    (("a", "c", "d", "h", "i", "im", "is", "m", "r", "t", "z"), "standard", "L-1216C47A", "L-34B43A08"),
)


def quota_of(instance_type: str, spot: bool) -> Quota | None:
    series = re.split(r"[^a-z]", instance_type)[0]
    for letters, title, on_demand_code, spot_code in _CLASSES:
        if series in letters:
            return Quota(f"{'spot' if spot else 'on-demand'} {title}", spot_code if spot else on_demand_code)
    return None
