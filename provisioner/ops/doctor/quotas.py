"""Holds the account's quotas against what the fleet needs at its maximum."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from provisioner.aws.account import Account, paged
from provisioner.aws.ec2 import filters
from provisioner.aws.quotas import GP3_STORAGE, GROUPS, LAMBDA_CONCURRENCY, VPCS, Quota, quota_of
from provisioner.contract import tags
from provisioner.cost.estimate import usages
from provisioner.ops.doctor.results import Check, Increase
from provisioner.spec.models import Spec
from provisioner.toolchain.picks import Fleet
from provisioner.toolchain.target import machine
from provisioner.workers.inventory import tags_of

_GB_IN_TIB = 1024
# A workflow's jobs are queued together, and each event is an invocation. A new account may run 10 at once.
_ENOUGH_CONCURRENCY = 100
# Service Quotas takes only a request for more than the usual 1,000.
_ASKED_CONCURRENCY = 1001


def quota_checks(client: Any, fleet: Fleet) -> Iterator[Check]:
    """The vCPUs of the workers and the controller."""
    for name in dict.fromkeys(name for pool in fleet.pools.values() for name in pool.spec.instance):
        if not quota_of(name, spot=False):
            yield Check("quota", "skipped", f"the quota of {name} is not known")
    wanted = _vcpus_needed(fleet, with_replaced=True)
    for quota, vcpus in _vcpus_needed(fleet).items():
        allowed, more = _allowed(client, quota), Increase(quota, wanted[quota])
        message = f"{quota.title}: {allowed:.0f} vCPUs allowed, {vcpus} needed at the pools' maximum"
        if wanted[quota] > vcpus:
            message += f", and {wanted[quota]} while replaced GPU workers shut down"
        if vcpus <= allowed < wanted[quota]:
            yield _too_low("warning", message, more, fleet.spec.region)
        else:
            yield _verdict(allowed >= vcpus, message, more, fleet.spec.region)


def concurrency_checks(account: Account, spec: Spec) -> Iterator[Check]:
    """A CI system may not send an event again that Lambda has refused."""
    if not spec.ci_block.webhook_secret:
        return
    free = account.client("lambda").get_account_settings()["AccountLimit"]["UnreservedConcurrentExecutions"]
    message = f"{LAMBDA_CONCURRENCY.title}: {free:,} allowed"
    if free >= _ENOUGH_CONCURRENCY:
        yield Check("quota", "ok", message)
    else:
        more = Increase(LAMBDA_CONCURRENCY, _ASKED_CONCURRENCY)
        yield _too_low("warning", f"{message}, so the webhook loses events in a burst", more, account.region)


def host_quota_checks(client: Any, fleet: Fleet) -> Iterator[Check]:
    """Without --spot, hosts and builders run on demand, also in a spot pool. Any of the pool's types will do."""
    pools_by_choices: dict[tuple[tuple[Quota, int], ...], list[str]] = {}
    for name, pool in fleet.pools.items():
        if pool.spec.spot is True:
            choices = tuple(
                (quota, machine(each).instance.vcpus)
                for each in pool.spec.instance
                if (quota := quota_of(each, spot=False))
            )
            pools_by_choices.setdefault(choices, []).append(name)
    pools_by_choices.pop((), None)
    allowed = {quota: _allowed(client, quota) for quota in {q for each in pools_by_choices for q, _ in each}}
    for choices, pools in pools_by_choices.items():
        fitting = [(quota, vcpus) for quota, vcpus in choices if vcpus <= allowed[quota]]
        quota, vcpus = (fitting or choices)[0]
        message = (
            f"{quota.title}: {allowed[quota]:.0f} vCPUs allowed, {vcpus} needed "
            f"for `fleet bake`, `up` or `run` in {', '.join(pools)}"
        )
        more = Increase(quota, vcpus + _vcpus_needed(fleet, with_replaced=True)[quota])
        if fitting:
            yield Check("quota", "ok", message)
        else:
            low = _too_low("warning", message, more, fleet.spec.region)
            yield replace(low, hint=f"Give those commands --spot, or ask for more: {low.hint}")


def resource_quota_checks(client: Any, account: Account, fleet: Fleet) -> Iterator[Check]:
    """Disks, groups and the VPC, with what the rest of the account already uses of each."""

    def others(service: Any, operation: str, key: str, **request: Any) -> list[dict[str, Any]]:
        found = paged(service, operation, f"{key}[]", **request)
        return [each for each in found if tags_of(each).get(tags.NAME) != fleet.spec.name]

    def check(quota: Quota, ours: float, theirs: float) -> Check:
        allowed = _allowed(client, quota)
        message = f"{quota.title}: {allowed:g} allowed, {ours:.4g} needed, {theirs:.4g} used by others"
        more = Increase(quota, math.ceil(ours + theirs))
        return _verdict(allowed >= ours + theirs, message, more, account.region)

    gp3 = filters({"volume-type": "gp3"})
    their_gb = sum(each["Size"] for each in others(account.ec2, "describe_volumes", "Volumes", Filters=gp3))
    our_gb = sum(usage.disk * (usage.most + usage.warm) for usage in usages(fleet).values())
    yield check(GP3_STORAGE, our_gb / _GB_IN_TIB, their_gb / _GB_IN_TIB)
    groups = others(account.autoscaling, "describe_auto_scaling_groups", "AutoScalingGroups")
    yield check(GROUPS, sum(1 + pool.spec.prefers_spot for pool in fleet.pools.values()), len(groups))
    if not fleet.spec.network:
        # One that another account shares with this one counts against its owner.
        owned = filters({"owner-id": account.id})
        yield check(VPCS, 1, len(others(account.ec2, "describe_vpcs", "Vpcs", Filters=owned)))


def _vcpus_needed(fleet: Fleet, *, with_replaced: bool = False) -> Counter[Quota]:
    """A machine with a GPU takes minutes to shut down, and counts meanwhile. A pool's can all end together."""
    needed: Counter[Quota] = Counter()
    for name, usage in usages(fleet).items():
        pool = fleet.pools[name].spec if name in fleet.pools else None
        # A share is rounded in favour of on demand. A warm worker runs, and so counts, while it boots.
        on_spot = usage.most * pool.spot_percent // 100 if pool else 0
        on_demand = usage.most - (0 if pool and pool.prefers_spot else on_spot)
        largest: Counter[Quota] = Counter()
        for each in usage.types:
            instance = machine(each).instance
            copies = 2 if with_replaced and instance.gpu else 1
            for spot, workers in ((True, on_spot * copies), (False, on_demand * copies + usage.warm)):
                if quota := quota_of(each, spot):
                    largest[quota] = max(largest[quota], instance.vcpus * workers)
        needed += largest
    return needed


def _allowed(client: Any, quota: Quota) -> float:
    try:
        return float(client.get_service_quota(**quota.key)["Quota"]["Value"])
    except client.exceptions.NoSuchResourceException:
        return float(client.get_aws_default_service_quota(**quota.key)["Quota"]["Value"])


def _verdict(fits: bool, message: str, more: Increase, region: str) -> Check:
    return Check("quota", "ok", message) if fits else _too_low("error", message, more, region)


def _too_low(status: Literal["warning", "error"], message: str, more: Increase, region: str) -> Check:
    return Check("quota", status, message, more.quota.request(region, more.value), more)
