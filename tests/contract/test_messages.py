import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner.ci.github.reader import Page, ResponseCache
from provisioner.ci.github.settings import Settings
from provisioner.contract.fields import from_known_keys
from provisioner.contract.ledger import FailureStreak, Ledger, Runner, WorkerRecord
from provisioner.contract.messages import (
    BootStatus,
    Health,
    JobStatus,
    RunnerOrder,
    Step,
    UnreadableMessageError,
)

LATER = {"brought_by_a_later_release": [1]}
KEYS = st.sampled_from(["state", "step", "steps", "error", "lines", "seconds", "since"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["ready", "done", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


def test_unknown_keys_are_ignored():
    status = {"state": "ready", "steps": [{"name": "git", "state": "done", "seconds": 2, **LATER}], **LATER}
    assert BootStatus.parse(json.dumps(status)) == BootStatus("ready", steps=[Step("git", "done", 2)])
    assert JobStatus.parse(json.dumps({"state": "busy", "since": 5, **LATER})) == JobStatus("busy", 5)
    order = RunnerOrder("url", "sha256", {"jitconfig": "secret"})
    assert RunnerOrder.parse(json.dumps(json.loads(order.as_json()) | LATER)) == order
    assert "secret" not in repr(order)


def test_unknown_keys_are_ignored_in_what_the_reconciler_stores():
    ledger = Ledger(
        {"i-2": WorkerRecord(runner=Runner("idle", 1))}, streaks={"a": FailureStreak("b", ["i-1"], "failed")}
    )
    stored = json.loads(ledger.as_json())
    for record in (
        stored,
        stored["streaks"]["a"],
        stored["workers"]["i-2"],
        stored["workers"]["i-2"]["runner"],
    ):
        record.update(LATER)
    assert from_known_keys(Ledger, stored) == ledger

    page = {"items": [], "etag": None, "next_query": None, "read": 1}
    assert from_known_keys(ResponseCache, {"pages": {"/a": page | LATER}, **LATER}) == ResponseCache(
        {"/a": Page(**page)}
    )
    settings = Settings([], "acme", "url", "/token", None)
    assert from_known_keys(Settings, vars(settings) | LATER) == settings


def test_a_fault_is_one_short_line_and_no_worker_leaves_without_one():
    assert Health.parse(json.dumps({"fault": "a\nb" + "c" * 999, **LATER})) == Health("a b" + "c" * 197)
    assert Health.parse(json.dumps({"fault": ["a"], "has_left": True})) == Health()


@given(st.dictionaries(KEYS, JSON))
def test_a_report_with_a_known_state_is_read_whatever_else_a_job_has_put_in_it(fields):
    status = BootStatus.parse(json.dumps(fields | {"state": "failed"}))
    assert status.state == "failed"
    assert all(isinstance(line, str) for line in (status.error.lines if status.error else ()))
    assert JobStatus.parse(json.dumps(fields | {"state": "done"})).state == "done"


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"state": []}', '{"state": "asleep"}', "[" * 100_000, b"\xff"], ids=len
)
@pytest.mark.parametrize("message", [BootStatus, JobStatus, RunnerOrder])
def test_anything_else_is_unreadable(message, text):
    with pytest.raises(UnreadableMessageError):
        message.parse(text)
