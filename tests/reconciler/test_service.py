"""The lease and the events, between real threads. S3 is in memory, and a pass only takes the events in."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from provisioner.aws.connection import FleetClients
from provisioner.bucket import lease
from provisioner.bucket.events import delete_events, post_event, read_events
from provisioner.bucket.lease import Lease, is_leased
from provisioner.reconciler import service
from provisioner.reconciler.run_pass import PassResult
from provisioner.waiting import wait_until
from tests.reconciler.clock import Clock
from tests.reconciler.simulated_aws import S3


class SharedS3:
    """Each call is atomic, and takes a moment in which other threads go on."""

    exceptions = S3.exceptions

    def __init__(self):
        self._s3, self._lock, self._random = S3(Clock(0)), threading.Lock(), random.Random(0)

    def __getattr__(self, name):
        def call(**request):
            time.sleep(self._random.random() / 1000)
            with self._lock:
                return getattr(self._s3, name)(**request)

        return call


@pytest.fixture
def function(monkeypatch):
    clients, in_pass = FleetClients("test", "bucket", None, None, SharedS3()), threading.Lock()
    made = SimpleNamespace(clients=clients, taken=[], passes=[], next_pass_in=None, takes_events=True)

    def run_pass(clients, open_queue, quick, **_):
        assert in_pass.acquire(blocking=False), "Two passes overlap."
        events = read_events(clients) if made.takes_events else {}
        made.taken += [event["id"] for event in events.values()]
        made.passes.append(quick)
        delete_events(clients, list(events))
        in_pass.release()
        return PassResult([], [], made.next_pass_in)

    def invoke(for_events=True, seconds=600):
        return list(
            service.serve(
                clients, None, deadline=time.time() + seconds, for_events=for_events, may_linger=True
            )
        )

    monkeypatch.setattr(service, "run_pass", run_pass)
    monkeypatch.setattr(service, "_LOOK_SECONDS", 0.002)
    monkeypatch.setattr(lease, "_POLL_SECONDS", 0.002)
    made.invoke = invoke
    return made


def test_bursts_of_events_are_each_taken_in_once_by_one_pass_at_a_time(function):
    def deliver(id):
        time.sleep(id % 7 / 1000)
        post_event(function.clients, {"id": id}, time.time())
        if not is_leased(function.clients, time.time()):
            function.invoke()

    # Only the last event of a burst can be left behind, so there are many bursts.
    for first in range(0, 500, 10):
        with ThreadPoolExecutor(10) as threads:
            list(threads.map(deliver, range(first, first + 10)))
        assert sorted(function.taken) == list(range(first + 10))
    assert not is_leased(function.clients, time.time())


def test_an_event_that_comes_just_before_the_lease_is_given_up_is_taken_in(function, monkeypatch):
    release = Lease.release

    def release_after_an_event(self):
        if not function.taken:
            post_event(function.clients, {"id": 1}, time.time())
        release(self)

    monkeypatch.setattr(Lease, "release", release_after_an_event)
    function.invoke()
    assert function.taken == [1]


def test_the_schedules_pass_relieves_a_holder_that_lingers(function):
    function.next_pass_in = 0.002
    with ThreadPoolExecutor(1) as threads:
        lingering = threads.submit(function.invoke)
        while len(function.passes) < 3:
            time.sleep(0.002)
        function.invoke(for_events=False, seconds=service.PASS_SECONDS)
        assert len(lingering.result()) >= 3
    assert function.passes == [True] * (len(function.passes) - 1) + [False]


def test_a_killed_holder_blocks_others_only_until_its_deadline(function):
    assert Lease(function.clients, time.time() + 600).acquire()
    assert function.invoke() == []
    function.clients.s3.delete_object(Key="reconciler/lease.json")
    assert Lease(function.clients, time.time() - 1).acquire()
    assert len(function.invoke()) == 1


def test_a_pass_that_fails_gives_the_lease_up(function, monkeypatch):
    monkeypatch.setattr(service, "run_pass", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        function.invoke()
    assert not is_leased(function.clients, time.time())


def test_events_that_no_pass_takes_start_no_endless_passes(function):
    function.takes_events = False
    post_event(function.clients, {"id": 1}, time.time())
    assert len(function.invoke()) == 2


def test_a_polled_queue_keeps_a_holder_making_passes_until_the_next_minutes_run_relieves_it(
    function, monkeypatch
):
    passes = []

    def run_pass(clients, open_queue, quick, **_):
        passes.append(quick)
        return PassResult([], ["an outage"], poll_seconds=0.01)

    def first_two():
        turn = service.serve(
            function.clients, None, deadline=time.time() + 600, for_events=False, may_linger=True
        )
        with closing(turn):
            return next(turn), next(turn)

    monkeypatch.setattr(service, "run_pass", run_pass)
    with ThreadPoolExecutor(1) as threads:
        holder = threads.submit(function.invoke, for_events=False)
        assert wait_until(lambda: len(passes) > 3, 0.01, 60)
        first_two()
        assert len(holder.result(60)) == len(passes) - 2
    assert passes.count(False) == 2
