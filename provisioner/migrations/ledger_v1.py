"""Format 1 of the ledger: ledger.json without a `format` key, and perhaps a supplement beside it."""

from collections.abc import Mapping
from typing import Any

from provisioner.contract.fields import from_known_keys
from provisioner.contract.ledger import Ledger

SUPPLEMENT = "reconciler/supplement.json"

# The supplement's maps by instance, each with the field of a runner that takes its place.
_RUNNER_FIELDS = {
    "ordered": "ordered_at",
    "drained": "drained_at",
    "job_limits": "job_limit",
    "idle_since": "idle_since",
    "busy_since": "busy_since",
    "due_since": "due_since",
}


def upgrade(ledger: Mapping[str, Any], supplement: Mapping[str, Any]) -> Ledger:
    """Joins the two objects. A wrong shape raises TypeError, ValueError, LookupError or AttributeError."""
    old, reported = {**supplement, **ledger}, ledger.get("runners", {})
    workers: dict[str, dict[str, Any]] = {id: {"is_ready": True} for id in old.get("ready", [])}
    for id, since in old.get("silent_since", {}).items():
        workers.setdefault(id, {})["silent_since"] = since
    for id, runner in (old.get("booting_runners", {}) | reported).items():
        added = {new: old[name][id] for name, new in _RUNNER_FIELDS.items() if id in old.get(name, {})}
        added |= {"has_reported": id in reported, "registered_at": runner.get("configured")}
        workers.setdefault(id, {})["runner"] = runner | added
    pools = old.get("pools", {})
    changed = {
        "workers": workers,
        "pools": {name: each | {"longest_boot_key": each.get("timed", "")} for name, each in pools.items()},
        "backoffs": old.get("refusals", {}),
        # By their notices, which begin with the key.
        "damaged": {notice.split()[0]: at for notice, at in old.get("damaged", {}).items()},
    }
    return from_known_keys(Ledger, old | changed)
