"""What in a change meets each `When` of a declaration: `when_gained` for `When.GAINED`, and so on."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from provisioner.render.permissions import PREFIX
from provisioner.render.summary import FORKS, OUTDATED_IMAGE, RENDERED, WAIVER_PREFIX, Summary
from provisioner.review.changes import Change, ci_of, is_covered, items_of
from provisioner.spec.schedule import closed_minutes
from provisioner.spec.values import is_local

# The item of a field that has no value worth showing, such as a flag.
BARE = ""
_STATEMENTS = f"{PREFIX}statements"
_INCLUDED_IN = {f"{PREFIX}ecr.pull": f"{PREFIX}ecr.push", f"{PREFIX}s3.read": f"{PREFIX}s3.write"}
# Labels that say nothing of what a pool is for.
_COMMON_LABELS = {"self-hosted", "linux", "windows", "x64", "arm64"}
# What changes with a release of fleet, with the lock file or with demand.
_UNDER_NO_WAIVER = {
    *(RENDERED, "bundle", "scripts", "tools", "cache", "container_toolkit", "driver_version", "disk"),
    *("image", "ami", "baked", OUTDATED_IMAGE),
    *("size", "size.spare", "range", "schedule", "spot", "job_timeout", "idle_timeout", "max_jobs"),
    *("reservation", FORKS, "admit.refs", "admit.repos"),
}


@dataclass(frozen=True)
class Seen:
    """One field, of a pool or of the fleet, in a change."""

    key: str
    default: object
    pool: str | None
    change: Change
    fleet: Change
    granted: Mapping[str, Summary]  # every pool that will have grants, changed or not

    @property
    def before(self) -> str | None:
        return self.change.before.get(self.key)

    @property
    def after(self) -> str | None:
        return self.change.after.get(self.key)


def has_grants(summary: Summary) -> bool:
    return any(
        key != _STATEMENTS or not all(map(_denies, items_of(summary, key)))
        for key in summary
        if key.startswith(PREFIX)
    )


def when_gained(seen: Seen) -> list[str]:
    return [BARE if item == "yes" else item for item in seen.change.gains(seen.key)]


def _lost(seen: Seen) -> list[str]:
    return seen.change.loses(seen.key)


def when_changed(seen: Seen) -> list[str]:
    if seen.before == seen.after:
        return []
    return when_gained(seen) or [f"without {item}" for item in _lost(seen)] or ["in another order"]


def when_unset(seen: Seen) -> list[str]:
    return [BARE] if seen.before and not seen.after else []


def when_replaced(seen: Seen) -> list[str]:
    return when_gained(seen) if seen.before else []


def when_remote(seen: Seen) -> list[str]:
    if seen.before:
        return when_gained(seen)
    is_new = seen.change.action == "add"
    return [each for each in when_gained(seen) if each != seen.default and not (is_new and is_local(each))]


def when_source_gained(seen: Seen) -> list[str]:
    return [
        each for each in when_gained(seen) if not is_covered(each, items_of(seen.change.before, seen.key))
    ]


def when_source_lost(seen: Seen) -> list[str]:
    return [each for each in _lost(seen) if not is_covered(each, items_of(seen.change.after, seen.key))]


def when_way_in_lost(seen: Seen) -> list[str]:
    ways_in = ci_of(seen.fleet.after).ways_in
    depends_on_it = ways_in and not seen.fleet.after.keys() & ways_in
    return _lost(seen) if depends_on_it and _keeps_its_ci(seen) else []


def when_reused(seen: Seen) -> list[str]:
    is_reused = seen.before == "1" != seen.after and ci_of(seen.fleet.after).reuses_workers
    return [seen.after or "without a limit"] if is_reused else []


def when_variable_changed(seen: Seen) -> list[str]:
    """The names that differ in a list of NAME=VALUE."""
    return sorted({item.partition("=")[0] for item in (*when_gained(seen), *_lost(seen))})


def when_image_moved(seen: Seen) -> list[str]:
    before, after = seen.change.before, seen.change.after
    if source := seen.change.gains("image_source"):
        return source
    if "image" in after:
        # `ami` is what a plan finds booted. A release that outdates a baked image goes back to that one's base.
        is_known = after["image"] in (before.get("image"), before.get("ami"))
        is_its_base = "image" in before and before["image"] == after.get(OUTDATED_IMAGE)
        return [] if is_known or is_its_base else [after["image"]]
    if "image_source" not in after:
        was_chosen = "image_source" in before or ("image" in before and "baked" not in before)
        return ["the OS's latest"] if was_chosen else []
    is_unpinned = "image" in before and "ami" not in after
    return [f"the latest of {after['image_source']}"] if is_unpinned else seen.change.gains("ami")


def when_tag_tested(seen: Seen) -> list[str]:
    pools = [seen.change.after] if seen.pool else seen.granted.values()
    statements = "".join(pool.get(_STATEMENTS, "") for pool in pools).lower()
    return [key for key in when_variable_changed(seen) if f"tag/{key.lower()}" in statements]


def when_granted(seen: Seen) -> list[str]:
    gained = seen.change.gains(seen.key)
    if seen.key == _STATEMENTS:
        return [each for each in gained if not _denies(each)]
    had = [
        old
        for key in {seen.key, _INCLUDED_IN.get(seen.key, seen.key)}
        for old in items_of(seen.change.before, key)
    ]
    # In S3, a bucket or a prefix has all that is below it.
    had += [f"{old}/*" for old in had if seen.key.startswith(f"{PREFIX}s3.")]
    return [each for each in gained if not any(_includes(old, each) for old in had)]


def _includes(old: str, new: str) -> bool:
    """A name is of the fleet's account, so no wildcard in it stands for an ARN."""
    return old.startswith("arn:") == new.startswith("arn:") and fnmatchcase(new, old)


def when_denial_lifted(seen: Seen) -> list[str]:
    return [each for each in _lost(seen) if _denies(each)]


def _denies(statement: str) -> bool:
    return bool(json.loads(statement)["Effect"] == "Deny")


def when_waived(seen: Seen) -> list[str]:
    """A pool's waivers are named again when it asks for something else, since they may then hide more."""
    is_reopened = seen.pool and seen.change.differences.keys() - _UNDER_NO_WAIVER
    return [
        f"{key.removeprefix(WAIVER_PREFIX)}: {reason}"
        for key, reason in seen.change.after.items()
        if key.startswith(WAIVER_PREFIX) and (is_reopened or reason != seen.change.before.get(key))
    ]


def _labels(seen: Seen, side: Summary) -> set[str]:
    """What jobs can ask a pool for. The labels of its platform count only where it stays, and so may swap them."""
    if not side:
        return set()
    found = {seen.pool or "", *items_of(side, "labels")}
    if seen.change.action == "change" and (ci := ci_of(seen.fleet.after)).has_job_queue and "os" in side:
        found.update(ci.platform_labels(is_windows=side["os"].startswith("windows"), arch=side["arch"]))
    return {label.lower() for label in found}


def when_label_offered(seen: Seen) -> list[str]:
    # A new pool is named with its grants.
    had = {(seen.pool or "").lower(), *_labels(seen, seen.change.before)}
    return sorted(_labels(seen, seen.change.after) - had)


def when_label_withdrawn(seen: Seen) -> list[str]:
    lost = _labels(seen, seen.change.before) - _labels(seen, seen.change.after)
    return sorted(lost) if _keeps_its_ci(seen) else []


def when_name_borrowed(seen: Seen) -> list[str]:
    offered = _labels(seen, seen.change.after) - _labels(seen, seen.change.before)
    others = {name: pool for name, pool in seen.granted.items() if name != seen.pool} if offered else {}
    found = [name for name in others if name.lower() in offered]
    # A pool with grants of its own is named for its labels anyway, and a new fleet takes no job from anyone.
    if seen.pool not in seen.granted and seen.fleet.before:
        found += (
            f"{label} of {name}"
            for name, pool in others.items()
            for label in items_of(pool, "labels")
            if label.lower() in offered - _COMMON_LABELS - {name.lower()}
        )
    return found


def _keeps_its_ci(seen: Seen) -> bool:
    return "ci" in seen.fleet.before and not seen.fleet.changes("ci")


def _maxima(summary: Summary) -> dict[str, int]:
    """A pool's max from each time of its schedule on, and under BARE until the first of those."""
    entries = [
        entry.partition(" at ") for entry in (*items_of(summary, "size"), *items_of(summary, "schedule"))
    ]
    return {time and f"at {time}": int(limits.partition("-")[2]) for limits, _, time in entries}


def when_closed(seen: Seen) -> list[str]:
    before, after = _maxima(seen.change.before), _maxima(seen.change.after)
    if not _keeps_its_ci(seen) or all(after.values()):
        return []
    closing = [time for time, most in after.items() if most == 0 and before.get(time) != 0]
    if before == after or not (BARE in closing or _closed_time(after) & ~_closed_time(before)):
        return []
    return closing or [f"not raised {time}" for time, most in before.items() if most and time not in after]


def _closed_time(maxima: Mapping[str, int]) -> int:
    entries = [(time.removeprefix("at ").rpartition(" "), most) for time, most in maxima.items() if time]
    closes = {(cron, zone): most == 0 for (cron, _, zone), most in entries}
    return closed_minutes(closes, starts_closed=maxima.get(BARE) == 0)


def when_cut_by_schedule(seen: Seen) -> list[str]:
    def cuts(summary: Summary) -> dict[str, int]:
        maxima = _maxima(summary)
        return {time: most for time, most in maxima.items() if time and most < max(maxima.values())}

    if "ci" in seen.fleet.after:
        return []
    before = {} if "ci" in seen.fleet.before else cuts(seen.change.before)
    after = cuts(seen.change.after)
    return [f"max {most} {time}" for time, most in after.items() if most < before.get(time, most + 1)]


def _served(summary: Summary) -> list[str]:
    # Earlier releases kept the .git of a clone's address.
    repositories = [name.removesuffix(".git") for name in items_of(summary, "repos")]
    return repositories or [f"{org}/*" for org in items_of(summary, "org")]


def _beyond(one: Summary, other: Summary) -> list[str]:
    """The repositories that `one` serves, and `other` does not."""
    theirs = set(_served(other))
    return [name for name in _served(one) if not {name, f"{name.partition('/')[0]}/*"} & theirs]


def _reached_beyond(one: Summary, other: Summary) -> list[str]:
    """Also an organization, since all of its repositories see the runners that are registered with it."""
    org = [f"{name}/*" for name in Change(other, one).gains("org")]
    return list(dict.fromkeys([*_beyond(one, other), *org]))


def when_more_served(seen: Seen) -> list[str]:
    return _reached_beyond(seen.fleet.after, seen.fleet.before)


def when_fewer_served(seen: Seen) -> list[str]:
    return _reached_beyond(seen.fleet.before, seen.fleet.after) or seen.fleet.loses("ci")


def when_others_served(seen: Seen) -> list[str]:
    before, after = seen.fleet.before, seen.fleet.after
    old, new = _served(before), _served(after)
    are_apart = old and new and (_beyond(before, after), _beyond(after, before)) == (old, new)
    return old if are_apart else []


def when_others_refused(seen: Seen) -> list[str]:
    """Where the spec is the cause, its own change is named."""
    return (
        items_of(seen.fleet.after, "org")
        if when_gained(seen) and not seen.fleet.changes("org", "repos")
        else []
    )


def when_forks_admitted(seen: Seen) -> list[str]:
    before, after = seen.change.before, seen.change.after
    if seen.after or not ci_of(seen.fleet.after).tells_origins:
        return []
    if seen.pool in seen.granted:
        is_more = seen.before or any(key.startswith(PREFIX) and seen.change.gains(key) for key in after)
        return ["with its grants"] if is_more else []
    # By default they are let in when the permissions go.
    return [BARE] if seen.before and not any(key.startswith(PREFIX) for key in before) else []


def when_forks_refused(seen: Seen) -> list[str]:
    return [BARE] if when_gained(seen) and _keeps_its_ci(seen) else []


def _outside(patterns: list[str], limit: list[str]) -> list[str]:
    """A short name stands for the branch and the tag."""
    wide = [each for old in limit for each in (old, f"refs/heads/{old}", f"refs/tags/{old}")]
    return [each for each in patterns if not any(fnmatchcase(each, old) for old in wide)]


def when_limit_loosened(seen: Seen) -> list[str]:
    before, after = (items_of(side, seen.key) for side in (seen.change.before, seen.change.after))
    return before and (_outside(after, before) if after else ["all"])


def when_limit_tightened(seen: Seen) -> list[str]:
    before, after = (items_of(side, seen.key) for side in (seen.change.before, seen.change.after))
    return [" ".join(after)] if after and (not before or _outside(before, after)) else []
