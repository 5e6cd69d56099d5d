"""From a spec file to a resolved fleet, or to all that stands in its way."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from provisioner.catalog.regions import nearest_region, partitions
from provisioner.ci.checks import ci_problems
from provisioner.cost.estimate import over_budget
from provisioner.cost.prices import shipped
from provisioner.permissions.checks import permission_problems
from provisioner.permissions.images import image_problems
from provisioner.spec.diagnostics import Diagnostic, Problem
from provisioner.spec.futile import futile_problems, placement_problems
from provisioner.spec.leaks import pool_leaks
from provisioner.spec.load import Loaded, Reader, load, load_lock
from provisioner.spec.models import Spec
from provisioner.spec.waivers import unwaived, used_by
from provisioner.toolchain.judge import Verdict, judge
from provisioner.toolchain.picks import Fleet, ResolvedPool, Toolchain
from provisioner.toolchain.pinned import is_outdated

# No rule reads these, so pools that differ only in them are judged once, and a mistake in one hides nothing.
_UNJUDGED = {
    *("size", "schedule", "spot", "warm", "job_timeout", "idle_timeout", "max_jobs"),
    *("labels", "tags", "subnets", "permissions", "reservation"),
}


@dataclass(frozen=True)
class Checked:
    loaded: Loaded
    diagnostics: list[Diagnostic]
    fleet: Fleet | None  # None if there is any error
    valid_part: Fleet | None  # the pools that have no error, if the top level can be read


def check(path: Path, read: Reader | None = None, *, budget: bool = True, pins: bool = True) -> Checked:
    """`pins` holds pools to the picks in the lock file."""
    loaded, beside = load(path, read), load_lock(path, read)
    locked = beside.lock.pools if beside.lock and pins else {}
    judged: dict[tuple[object, ...], tuple[Toolchain, list[Verdict]]] = {}
    problems: list[Problem] = []
    pools: dict[str, ResolvedPool] = {}
    for name, pool in loaded.pools.items():
        types_only = bool(loaded.malformed.get(name, set()) - _UNJUDGED)
        pinned = locked[name].picks if name in locked else None
        key = (pool.model_dump_json(exclude=_UNJUDGED, exclude_unset=True), pinned, types_only)
        if key not in judged:
            judged[key] = judge(pool, pinned, types_only=types_only)
        toolchain, verdicts = judged[key]
        node = loaded.pool_nodes[name]
        problems += (
            Problem(v.rule, node.locate((v.field,)), v.message, v.hint, v.severity, name, v.fix)
            for v in verdicts
        )
        if (
            name not in loaded.malformed
            and loaded.scripts.keys() >= set(pool.scripts.values())
            and not _has_error(verdicts)
        ):
            pools[name] = ResolvedPool(name, pool, toolchain, pinned=pinned is not None)
            if pinned and is_outdated(pinned, pool, toolchain):
                message = "The lock file's picks no longer suit the pool, so some were made anew."
                problems.append(
                    Problem("lock-outdated", node.at, message, "Run `fleet lock`.", "warning", name)
                )
    valid_part = None
    if spec := loaded.spec:
        problems += placement_problems(loaded, spec)
        problems += futile_problems(loaded, spec)
        problems += image_problems(loaded, spec)
        problems += _after_waivers(loaded, spec, pools)
        valid_part = Fleet(spec, dict(sorted(pools.items())), loaded.scripts, beside.lock)
        if spec.region not in partitions():
            problems.append(_unknown_region(loaded, spec.region))
        if budget and spec.budget is not None and (refusal := over_budget(valid_part, shipped(spec.region))):
            problems.append(Problem("budget", loaded.root.locate(("budget",)), refusal.message, refusal.hint))
    diagnostics = loaded.diagnostics(problems) + beside.diagnostics()
    return Checked(loaded, diagnostics, None if _has_error(diagnostics) else valid_part, valid_part)


def _after_waivers(loaded: Loaded, spec: Spec, pools: dict[str, ResolvedPool]) -> list[Problem]:
    """The problems that no `allow` lifts.

    Each of `pools` takes on the top level's waivers that it needs, so that reviews name them with it.
    """
    found: dict[str | None, list[Problem]] = defaultdict(list)
    for name, pool in loaded.pools.items():
        found[name] += (replace(each, pool=name) for each in pool_leaks(pool, loaded.pool_nodes[name]))
    for problem in (*ci_problems(loaded, spec), *permission_problems(loaded, spec)):
        found[problem.pool].append(problem)
    standing = list(unwaived(found.pop(None, ()), spec.allow))
    for name, pool in loaded.pools.items():
        allow = used_by(found[name], spec.allow) | pool.allow
        standing += unwaived(found[name], allow)
        if name in pools and allow != pool.allow:
            pools[name] = replace(pools[name], spec=pool.model_copy(update={"allow": allow}))
    return standing


def _unknown_region(loaded: Loaded, region: str) -> Problem:
    """Only a warning, since AWS opens regions between releases."""
    message = f"{region} is not a region that this release of fleet knows."
    hint = f"Did you mean {nearest_region(region)!r}? If the region is new, carry on."
    return Problem("unknown-region", loaded.root.locate(("region",)), message, hint, "warning")


def _has_error(found: Iterable[Diagnostic | Verdict]) -> bool:
    return any(each.severity == "error" for each in found)
