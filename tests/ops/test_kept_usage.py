"""Usage records through the lives of a fleet."""

import time

import pytest

from provisioner.bucket.usage_records import write_meter
from provisioner.contract import keys
from provisioner.contract.usage import DAY_SECONDS, Capacity, Day, Meter, Totals, date_of
from provisioner.ops.kept_usage import keep_usage
from provisioner.ops.operator import Operator
from provisioner.ops.session import Session
from provisioner.ops.usage import fleet_usage, last_days, today
from provisioner.terraform.state import StateStore
from tests.reconciler.bare import BareFleet
from tests.support import spec_of


@pytest.mark.slow
def test_each_job_counts_once_however_often_a_destroy_is_cut_short_or_the_fleet_applied(project):
    project.write(spec_of({"gpu": {"os": "debian-12", "instance": "c5.large"}}))
    bare, now, warnings = BareFleet(project), time.time(), []
    clients, store = bare.clients, StateStore(bare.spec, bare.account)
    store.create()

    def record(*jobs):
        dates, capacity = (
            (date_of(now - n * DAY_SECONDS) for n in range(2)),
            {"gpu": Capacity(has_job_queue=True)},
        )
        days = (Day(next(dates), totals={"gpu": Totals(jobs=each)}, capacity=capacity) for each in jobs)
        delete(keys.METER)
        assert write_meter(clients, Meter(next(days), now), days, None)

    def delete(*names):
        for name in names:
            clients.s3.delete_object(Bucket=clients.bucket, Key=name)

    def jobs():
        found = fleet_usage(Session(project.file, True, Operator()), last_days(5, today()))
        return [day.jobs for day in found.total.days]

    def destroy():
        keep_usage(clients, store, warnings.append)
        delete(*project.objects(clients.bucket))
        clients.s3.delete_bucket(Bucket=clients.bucket)

    record(1, 10)
    keep_usage(clients, store, warnings.append)
    record(2)
    assert jobs() == [10, 2]
    delete(keys.usage_day(date_of(now - DAY_SECONDS)))
    destroy()
    assert jobs() == [10, 2]
    assert not keep_usage(clients, store, warnings.append)

    clients.s3.create_bucket(Bucket=clients.bucket)
    record(100)
    assert jobs() == [10, 102]
    clients.s3.put_object(Bucket=clients.bucket, Key=keys.usage_day("2020-01-01"), Body="{")
    destroy()
    assert jobs() == [10, 102]
    assert ["2020-01-01.json cannot be read" in each for each in warnings] == [True]
