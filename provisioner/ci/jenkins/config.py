"""Configuration-as-Code for Jenkins's EC2 Fleet plugin, and the IAM policy that its calls need.

Jenkins expands ${...} in every value. The spec's names and labels cannot hold a dollar sign, so none is escaped.
"""

import math
import re
from collections.abc import Collection
from ipaddress import IPv4Network
from typing import Any

import yaml

from provisioner import names
from provisioner.ci.timeouts import baked_boot_minutes, boot_minutes
from provisioner.contract import tags
from provisioner.spec.capacity import seconds
from provisioner.spec.ci.jenkins import PRIVATE_NETWORKS, Jenkins
from provisioner.spec.models import Pool, Spec
from provisioner.toolchain.picks import Fleet, ResolvedPool

# By whether it is Windows.
_JAVA = {False: "/opt/fleet/java/bin/java", True: r"C:\fleet\java\Library\bin\java.exe"}
_AGENT_ROOT = {False: "/home/fleet/jenkins", True: r"C:\w"}
# Each attempt to connect restarts a node's idle time. Jenkins tries a lost node every 12 minutes,
# so with a longer idle time than this such a node is never ended.
LONGEST_SAFE_IDLE_MINUTES = 11
# A booting worker counts as idle from the start of an attempt, so the idle time must outlast one with its retries.
# By the shortest idle time that each fits in.
_ATTEMPTS = {
    7: {"launchTimeoutSeconds": 120, "maxNumRetries": 2},
    3: {"launchTimeoutSeconds": 60, "maxNumRetries": 1},
}
SHORTEST_IDLE_MINUTES = min(_ATTEMPTS)


def block_of(spec: Spec) -> Jenkins:
    assert isinstance(spec.ci_block, Jenkins)
    return spec.ci_block


def uses_private_addresses(jenkins: Jenkins) -> bool:
    """A controller that is known only by public addresses is outside the VPC."""
    inside = (
        source.startswith("sg-") or any(IPv4Network(source).subnet_of(each) for each in PRIVATE_NETWORKS)
        for source in jenkins.allow_from
    )
    return jenkins.controller or not jenkins.allow_from or any(inside)


def idle_minutes(pool: Pool) -> int:
    return math.ceil(seconds(pool.idle_timeout) / 60)


def clouds(fleet: Fleet, baked: Collection[str] = ()) -> list[dict[str, Any]]:
    """`baked` names the pools that launch a baked image."""
    return [{"eC2Fleet": _cloud(fleet, pool, name in baked)} for name, pool in fleet.pools.items()]


def _cloud(fleet: Fleet, pool: ResolvedPool, is_baked: bool) -> dict[str, Any]:
    jenkins, windows, idle = block_of(fleet.spec), pool.spec.is_windows, idle_minutes(pool.spec)
    limits = {"minSpareSize": pool.spec.size.spare, "maxTotalUses": str(pool.spec.max_jobs or "")}
    return {
        "name": f"{fleet.spec.name}-{pool.name}",
        "region": fleet.spec.region,
        "fleet": names.pool_resource(fleet.spec, pool.name),
        "labelString": " ".join(dict.fromkeys([pool.name, *sorted(pool.spec.labels)])),
        "restrictUsage": True,
        "minSize": pool.spec.size.min,
        "maxSize": pool.spec.size.max,
        **{key: value for key, value in limits.items() if value},
        "numExecutors": 1,
        "noDelayProvision": True,
        "idleMinutes": idle,
        # For this long the plugin keeps connecting, which also keeps a booting worker from counting as idle.
        # It counts the launch as capacity for as long, even if the worker is gone.
        "initOnlineTimeoutSec": (baked_boot_minutes(pool) if is_baked else boot_minutes(pool)) * 60,
        "initOnlineCheckIntervalSec": 15,
        # Each cloud polls by itself, and AWS throttles the account as a whole.
        "cloudStatusIntervalSec": max(10, len(fleet.pools) // 2),
        "addNodeOnlyIfRunning": True,
        "alwaysReconnect": True,
        # Resubmitting starts by aborting the build, even on a break that a pipeline would have outlived.
        "disableTaskResubmit": True,
        "privateIpUsed": uses_private_addresses(jenkins),
        "fsRoot": _AGENT_ROOT[windows],
        "computerConnector": {
            "sshConnector": {
                "port": 22,
                "credentialsId": jenkins.credentials_id,
                "javaPath": _JAVA[windows],
                **next(attempt for minutes, attempt in _ATTEMPTS.items() if minutes <= idle),
                "retryWaitTime": 15,
                # Each worker makes its own host key, so it is trusted when first seen.
                "sshHostKeyVerificationStrategy": {
                    "manuallyTrustedKeyVerificationStrategy": {"requireInitialManualTrust": False}
                },
            }
        },
    }


class _JenkinsDumper(yaml.SafeDumper):
    """Also quotes the text that SnakeYAML, which Jenkins reads with, takes for a number and PyYAML does not."""


# SnakeYAML needs no decimal point before an exponent, and no sign in it: 1e3, 1.5e3. Older releases take 08 too.
_JenkinsDumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\.[0-9_]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?$"),
    list("-+.0123456789"),
)


def as_yaml(configuration: dict[str, Any]) -> str:
    return yaml.dump(configuration, Dumper=_JenkinsDumper, sort_keys=False, width=1000)


def policy(spec: Spec) -> dict[str, Any]:
    in_region = {"aws:RequestedRegion": spec.region}
    of_fleet = {**in_region, f"aws:ResourceTag/{tags.NAME}": spec.name}
    statements = [
        {
            "Sid": "Watch",
            "Action": ["autoscaling:DescribeAutoScalingGroups", "ec2:DescribeInstances"],
            "Condition": {"StringEquals": in_region},
        },
        {
            "Sid": "Scale",
            "Action": [
                "autoscaling:TerminateInstanceInAutoScalingGroup",
                "autoscaling:UpdateAutoScalingGroup",
            ],
            "Condition": {"StringEquals": of_fleet},
        },
        {
            "Sid": "NameTheCloud",
            "Action": ["ec2:CreateTags"],
            "Condition": {
                "StringEquals": of_fleet,
                "ForAllValues:StringEquals": {"aws:TagKeys": ["ec2-fleet-plugin:cloud-name"]},
            },
        },
    ]
    return {
        "Version": "2012-10-17",
        "Statement": [{**each, "Effect": "Allow", "Resource": "*"} for each in statements],
    }
