"""A changed pool in few words, for every format."""

from dataclasses import dataclass

from provisioner.render.permissions import PERMISSION_KEYS
from provisioner.render.summary import (
    ALARMS,
    FORKS,
    OTHER_REPOS,
    OUTDATED_IMAGE,
    RENDERED,
    SNAPSHOT,
    WAIVER_PREFIX,
)
from provisioner.review.changes import CAPACITY_KEYS, INVALID, Change, changes_offered_labels, ci_of
from provisioner.review.effects import Cause
from provisioner.review.report import Report, cost_change
from provisioner.spec.alerts import DEFAULT_WAIT
from provisioner.spec.capacity import DEFAULT_IDLE_TIMEOUT
from provisioner.spec.ci import BLOCKS
from provisioner.spec.ci.block import WEBHOOK_SECRET
from provisioner.text import counted
from provisioner.toolchain.picks import LIBRARIES

# What is listed first, and all that describes a pool that is removed.
_HEADLINE = (
    *("os", "instance", "size", "size.spare", "warm", "spot", "reservation"),
    *("cuda", "driver", "gcc", "msvc", *LIBRARIES, "python", "cache"),
)
_TITLES = {
    "cuda": "CUDA",
    "gcc": "GCC",
    "msvc": "MSVC",
    "python": "Python",
    "ami": "image",
    "size.spare": "spare",
    **LIBRARIES,
    "env_values": "env values",
    "conda_environment": "conda environment",
}
# What holds while a key is left out.
_DEFAULTS = {
    "size.spare": "0",
    "warm": "0",
    "spot": "no",
    "bake": "default",
    FORKS: "admitted",
    OTHER_REPOS: "admitted",
    "admit.refs": "all",
    "admit.repos": "all",
    "idle_timeout": DEFAULT_IDLE_TIMEOUT,
    "alerts.topic": "none",
    "alerts.spend": "none",
    "alerts.wait": DEFAULT_WAIT,
}
_LISTS = (
    "conda",
    "packages",
    "env",
    "labels",
    "tags",
    "reservation",
    "subnets",
    "security_groups",
    "allow_from",
    "repos",
    "tools",
    "alerts.email",
    "alerts.mute",
    ALARMS,
    *PERMISSION_KEYS,
)
# Digests, which say only that something differs.
_DIGESTS = {
    "bundle": "env values or the workers' scripts",
    "scripts": "fleet's own worker scripts",
    RENDERED: "what Terraform is given",
}
# A key is left out when one of these, from which it follows, is shown.
_IMPLIED = {
    "driver_version": ("driver",),
    **{f"{name}.version": (name,) for name in LIBRARIES},
    "ami": ("image",),
    OUTDATED_IMAGE: ("image",),
    "tools": ("cache", "os", "arch"),
    "scripts": ("os",),
    "conda_environment": ("conda", "python", "channels"),
    "range": ("size", "size.spare", "schedule"),
    ALARMS: ("alerts.mute",),
    OTHER_REPOS: ("org", "repos"),
    "webhook": tuple(f"{system}.{WEBHOOK_SECRET}" for system in BLOCKS),
}
# What a new pool's row leaves out, beside _DIGESTS and _IMPLIED. `fleet explain` has them.
_DETAILS = ("arch", "cuda_arch", "driver_flavour", "fabric_manager", "public_address", "env_values", SNAPSHOT)
# These never reach the bundle.
_NOT_IN_BUNDLE = (
    "size",
    "schedule",
    "spot",
    "reservation",
    "disk",
    "labels",
    "tags",
    "subnets",
    "image",
    "ami",
    "bake",
    OUTDATED_IMAGE,
    "permissions",
    *CAPACITY_KEYS,
    WAIVER_PREFIX,
)
_OUTCOMES = {
    Cause.LEFT_BEHIND: "stay in the old fleet",
    Cause.REMOVED: "ended",
    Cause.RECREATED: "ended",
    Cause.MOVED: "ended",
    Cause.REPURCHASED: "replaced",
    Cause.FALLBACK_REMOVED: "on demand ended",
    Cause.SCALED_IN: "above max ended",
    Cause.PROTECTED: "left running",
    Cause.STRANDED: "cut off from jobs",
}

# Our words, and a value that may hold users' text.
Phrase = tuple[str, str]


@dataclass(frozen=True)
class Row:
    name: str
    action: str
    phrases: list[Phrase]
    workers: str
    cost: str


def pool_rows(report: Report) -> list[Row]:
    return [
        Row(
            name,
            change.action,
            _phrases(change, report.settings) or [("resources only", "")],
            _workers(report, name),
            cost_change(*report.pool_costs(name)),
        )
        for name, change in report.pools.items()
    ]


def setting_phrases(report: Report) -> list[Phrase]:
    return _changed(report.settings) if report.settings.action == "change" else []


def _phrases(change: Change, fleet: Change) -> list[Phrase]:
    if change.action == "change" and INVALID not in change.before:
        found = _changed(change)
        differences = change.differences.keys() - {"bundle", "range"}
        if "bundle" in change.differences and all(key.startswith(_NOT_IN_BUNDLE) for key in differences):
            by_fleet = fleet.changes("name", "mirror", "ci", "org", "repos", *ci_of(fleet.after).worker_keys)
            found.append(("the fleet's settings" if by_fleet else _DIGESTS["bundle"], ""))
        return found
    values = change.after or change.before
    shown = [
        key for key in _in_order(values) if key in _HEADLINE or (change.after and _describes_new(key, values))
    ]
    was_invalid = [("was invalid:", change.before[INVALID])] if INVALID in change.before else []
    return was_invalid + [(_TITLES.get(key, key), _value(key, values[key])) for key in shown]


def _in_order(keys: dict[str, str] | set[str]) -> list[str]:
    return sorted(keys, key=lambda key: (_HEADLINE.index(key) if key in _HEADLINE else len(_HEADLINE), key))


def _describes_new(key: str, values: dict[str, str]) -> bool:
    is_implied = any(cause in values for cause in _IMPLIED.get(key, ()))
    is_usual = (key, values[key]) == ("cuda_source", "nvidia")
    return not (is_implied or is_usual or key in (*_DIGESTS, *_DETAILS) or key.startswith(WAIVER_PREFIX))


def _value(key: str, text: str) -> str:
    return "" if text == "yes" else f"{text} GB" if key == "disk" else text


def _changed(change: Change) -> list[Phrase]:
    differences = change.differences
    shown = [
        key
        for key in _in_order({*differences} - {"bundle"})
        if not any(cause in differences for cause in _IMPLIED.get(key, ()))
    ]
    found = [(_DIGESTS[key], "") if key in _DIGESTS else _difference(key, change) for key in shown]
    return [phrase for phrase in found if phrase != (_TITLES["env_values"], "")]


def _difference(key: str, change: Change) -> Phrase:
    # A waiver's key holds users' text.
    title, rule = (
        ("allow", f"{key.removeprefix(WAIVER_PREFIX)}: ") if key.startswith(WAIVER_PREFIX) else (key, "")
    )
    title = _TITLES.get(title, title)
    if key == "env_values":
        names = [item.partition("=")[0] for item in change.gains(key)]
        return title, " ".join(name for name in names if name not in change.gains("env"))
    if key in _LISTS:
        lost = change.loses(key)
        return title, " ".join([*(f"+{item}" for item in change.gains(key)), *(f"-{item}" for item in lost)])
    old, new = change.differences[key]
    unset = _DEFAULTS.get(key) or ("no" if "yes" in (old, new) else "default" if "." in key else "none")
    return title, f"{rule}{old or unset} → {new or unset}"


def _workers(report: Report, pool: str) -> str:
    change, live, effects = report.pools[pool], report.workers_in(pool), report.effects.get(pool)
    if live == 0 or (change.action == "add" and not effects):
        return ""

    def who(count: int | None) -> str:
        return "running workers" if count is None else counted(count, "worker")

    if effects:
        return ", ".join(f"{who(count)} {_OUTCOMES[cause]}" for cause, count in effects.items())
    is_stale = change.makes_stale or changes_offered_labels(change, report.settings)
    return f"{who(live)} {'stale' if is_stale else 'kept'}"
