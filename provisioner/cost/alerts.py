"""What a fleet's metrics, alarms and dashboard cost. CloudWatch's free tier is the account's, and is left out."""

from collections.abc import Collection

from provisioner.cost.estimate import Monthly, Usage
from provisioner.cost.prices import HOURS_A_MONTH
from provisioner.spec.alerts import POOL_ALARM
from provisioner.toolchain.picks import Fleet

# USD a month, in us-east-1. A metric is billed for the hours in which it gets a value.
METRIC, ALARM, DASHBOARD = 0.30, 0.10, 3.00
_REQUEST = 0.01 / 1000
# How many metrics reconciler/metrics.py can send, by whether the reconciler reads a job queue.
FLEET_METRICS = {False: 2, True: 5}
POOL_METRICS = {False: 3, True: 5}


def alerts_cost(fleet: Fleet) -> Monthly | None:
    """None for a fleet without `alerts`."""
    if not (alerts := fleet.spec.alerts):
        return None
    has_job_queue = fleet.spec.ci_block.has_job_queue
    pools = [Usage.of(fleet, pool) for pool in fleet.pools.values()]
    return cost_of_alarms(alerts.alarms(has_job_queue=has_job_queue), pools, has_job_queue=has_job_queue)


def cost_of_alarms(alarms: Collection[str], pools: Collection[Usage], *, has_job_queue: bool) -> Monthly:
    """At rest, only a pool that keeps workers sends a metric. At most, every pool sends all of them all month."""
    count = sum(len(pools) if name == POOL_ALARM else 1 for name in alarms)
    fixed = DASHBOARD + count * ALARM + FLEET_METRICS[has_job_queue] * METRIC + HOURS_A_MONTH * 60 * _REQUEST
    fewest, most = sum(pool.fewest > 0 for pool in pools), len(pools) * POOL_METRICS[has_job_queue]
    return Monthly(round(fixed + fewest * METRIC, 2), round(fixed + most * METRIC, 2))
