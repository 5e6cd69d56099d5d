"""Ledgers of format 1 are upgraded whole, and once."""

import json

import pytest

from provisioner.aws.connection import FleetClients
from provisioner.bucket.ledger import read_ledger
from provisioner.contract import keys
from provisioner.contract.messages import UnreadableMessageError
from provisioner.migrations.ledger_v1 import SUPPLEMENT
from tests.compat.release import LATEST, RELEASES
from tests.compat.surface import lost
from tests.reconciler.clock import Clock, Killed
from tests.reconciler.simulated_aws import S3, refusal

TIMERS = ("ordered", "drained", "job_limits", "idle_since", "busy_since", "due_since")
RUNNER = {"state": "busy", "since": 1, "wanted": True, "scope": "orgs/acme", "configured": 2, "leaving": True}
# With the fields that the recordings predate.
FULL = {
    keys.LEDGER: {"ready": ["i-1", "i-4"], "runners": {"i-1": RUNNER}, "short_since": {"cpu": 3}},
    SUPPLEMENT: {
        "format": 1,
        "booting_runners": {"i-2": RUNNER | {"state": "waiting"}},
        "silent_since": {"i-2": 4, "i-3": 5},
        **{name: {"i-1": 10 + number, "i-2": 20 + number} for number, name in enumerate(TIMERS)},
        "pools": {"cpu": {"timed": "b baked", "droughts": 2, "pauses_spot": True, "stale": ["i-1"]}},
        "parallelism": {"7 cpu": {"most": 3, "held_before": 6}},
        "damaged": {f"{SUPPLEMENT} was damaged.": 7},
    },
}


def holding(objects):
    s3 = S3(Clock(0))
    for key, fields in objects.items():
        s3.write(key, fields if isinstance(fields, str) else json.dumps(fields))
    return FleetClients("released", "bucket", None, None, s3)


def in_the_old_terms(new):
    """Where format 1 kept what this ledger of format 2 holds."""
    workers = new["workers"]
    runners = {id: each["runner"] for id, each in workers.items() if each["runner"]}
    runners = {id: each | {"configured": each["registered_at"]} for id, each in runners.items()}
    fields = ("ordered_at", "drained_at", "job_limit", "idle_since", "busy_since", "due_since")
    return new | {
        "format": 1,
        "ready": [id for id, each in workers.items() if each["is_ready"]],
        "silent_since": {id: each["silent_since"] for id, each in workers.items()},
        "runners": {id: each for id, each in runners.items() if each["has_reported"]},
        "booting_runners": {id: each for id, each in runners.items() if not each["has_reported"]},
        **{
            name: {id: each[field] for id, each in runners.items()}
            for name, field in zip(TIMERS, fields, strict=True)
        },
        "pools": {name: each | {"timed": each["longest_boot_key"]} for name, each in new["pools"].items()},
        "refusals": new["backoffs"],
        "damaged": {f"{key} was damaged.": at for key, at in new["damaged"].items()},
    }


def recorded():
    for release in RELEASES:
        stored = release.recorded("reconciler.json")
        assert all(stored[keys.LEDGER][field] for field in ("ready", "streaks", "runners", "queued"))
        yield {key: stored[key] for key in (keys.LEDGER, SUPPLEMENT) if key in stored}
    for key, fields in LATEST.recorded("stored-objects.json"):
        if key == keys.LEDGER:
            yield {key: fields}
        elif key == SUPPLEMENT:
            # Its own ledger was not recorded with it.
            timed = {id for name in TIMERS for id in fields.get(name, ())} - {*fields["booting_runners"]}
            yield {keys.LEDGER: {"runners": dict.fromkeys(timed, RUNNER)}, key: fields}


@pytest.mark.parametrize("objects", [FULL, *recorded()])
def test_both_objects_become_one_that_holds_all_of_them(objects):
    clients = holding(objects)
    seen, _ = read_ledger(clients)
    assert (clients.s3.calls["put"], clients.s3.calls["delete"]) == (0, 0)

    assert read_ledger(clients, repair=True)[0] == seen
    assert list(clients.s3.folders["reconciler"]) == [keys.LEDGER]
    new = json.loads(clients.s3.read(keys.LEDGER))
    assert new["format"] == 2
    for old in objects.values():
        # `writes` holds the same, for each pass.
        assert lost(old, in_the_old_terms(new)) == ["/writes_until is gone"] * ("writes_until" in old)


@pytest.mark.parametrize("calls", range(5))
def test_an_upgrade_that_is_cut_short_loses_nothing(calls):
    clients, (whole, _) = holding(FULL), read_ledger(holding(FULL))
    clients.s3.clock.calls_to_live = calls
    with pytest.raises(Killed):
        read_ledger(clients, repair=True)
    clients.s3.clock.calls_to_live = None
    assert read_ledger(clients, repair=True)[0] == whole


def test_what_an_old_pass_writes_during_the_upgrade_is_taken_in():
    clients = holding(FULL)
    later = json.dumps(FULL[keys.LEDGER] | {"queued": {"cpu": 9}})
    # After both have been read, and before the write.
    clients.s3.clock.after(0.007, 0.007, clients.s3.write, keys.LEDGER, later)
    ledger, _ = read_ledger(clients, repair=True)
    assert (ledger.queued, ledger.runner("i-1").busy_since) == ({"cpu": 9}, 14)
    assert (clients.s3.calls["put"], clients.s3.read(SUPPLEMENT)) == (2, None)


def test_a_supplement_that_cannot_be_deleted_stops_nothing_and_is_not_read_again(caplog):
    def deny(**_):
        raise refusal("AccessDenied")

    clients = holding(FULL)
    clients.s3.delete_object = deny
    ledger, _ = read_ledger(clients, repair=True)
    assert "could not be deleted" in caplog.text
    clients.s3.write(SUPPLEMENT, json.dumps({"polled": 99}))
    assert read_ledger(clients, repair=True)[0] == ledger


@pytest.mark.parametrize("text", ["", "[1]", '{"runners": {"i-1": 1}, "busy_since": {"i-1": "x"}}'])
@pytest.mark.parametrize("key", FULL)
def test_a_damaged_object_is_set_aside_and_the_other_is_kept(key, text):
    clients = holding(FULL | {key: text})
    ledger, _ = read_ledger(clients, repair=True)
    assert clients.s3.read(key.replace("reconciler/", keys.DAMAGED)) == text.encode()
    assert [notice.split()[0] for notice in ledger.notices] == [key]
    assert (bool(ledger.short_since), bool(ledger.parallelism)) == (key == SUPPLEMENT, key == keys.LEDGER)


def test_a_supplement_of_a_later_format_is_left_as_it_is():
    clients = holding(FULL | {SUPPLEMENT: {"format": 2}})
    with pytest.raises(UnreadableMessageError, match="format 2"):
        read_ledger(clients, repair=True)
    assert (clients.s3.calls["put"], clients.s3.calls["delete"]) == (0, 0)
