"""What can be wrong between a fleet's pools and its CI system: their labels, their capacity and their timeouts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from provisioner.ci.labels import label_problems
from provisioner.ci.system import CiSystem, ci_system, scaling_tags, spare_tag_room
from provisioner.spec.capacity import DEFAULT_IDLE_TIMEOUT
from provisioner.spec.ci import titles_of
from provisioner.spec.diagnostics import Problem, Severity
from provisioner.spec.load import Loaded
from provisioner.spec.models import Pool, Spec
from provisioner.spec.waivers import WARM_ABOVE_MAX

# They are kept in one tag of the pool's group.
_LABELS_LIMIT = 200


class _Found(NamedTuple):
    rule: str
    path: tuple[str, ...]
    message: str
    hint: str
    fix: dict[str, Any] | None
    severity: Severity = "error"


def ci_problems(loaded: Loaded, spec: Spec) -> Iterator[Problem]:
    ci = ci_system(spec)
    yield from ci.problems(loaded)
    for name, pool in loaded.pools.items():
        node = loaded.pool_nodes[name]
        for rule, path, message, hint, fix, severity in _of_capacity(pool, ci):
            yield Problem(rule, node.locate(path), message, hint, severity, name, fix)
        if not loaded.malformed.get(name, set()) & {"os", "instance"}:
            yield from label_problems(name, pool, node, has_ci=spec.ci is not None)
        if len(" ".join(pool.labels)) > _LABELS_LIMIT:
            message = f"Together the labels pass {_LABELS_LIMIT} characters."
            hint = "Use fewer or shorter ones."
            yield Problem("limit", node.locate(("labels",)), message, hint, pool=name)


def _of_capacity(pool: Pool, ci: CiSystem) -> Iterator[_Found]:
    if pool.warm and pool.spot:
        message = "Auto Scaling keeps no stopped workers in a group that uses spot."
        hint = "Set spot: false, or warm: 0. size.spare keeps running workers ready, on spot too."
        yield _Found("warm-spot", ("warm",), message, hint, {"spot": False})
    spare, most = pool.size.spare, max(size.max for size in pool.sizes)
    if spare > most:
        message, hint = f"spare ({spare}) is above max ({most}).", f"Set max to {spare} or more."
        yield _Found("spare-above-max", ("size", "spare"), message, hint, {"size": {"max": spare}})
    if pool.warm > most:
        message = (
            f"warm ({pool.warm}) is above max ({most}), so more disks are billed than workers can start."
        )
        yield _Found(WARM_ABOVE_MAX, ("warm",), message, f"Set warm: {most}, or raise max.", {"warm": most})
    if pool.max_jobs and not ci.spec.ci_block.reuses_workers:
        why = "Each worker runs one job already" if ci.spec.ci else "The spec has no ci"
        message = f"{why}: max_jobs is for {titles_of(lambda block: block.reuses_workers)}."
        yield _Found("max-jobs", ("max_jobs",), message, "Set max_jobs: null.", {"max_jobs": None})
    yield from _with_a_queue(pool, ci) if ci.spec.ci_block.has_job_queue else _without_a_queue(pool, ci)
    if not ci.spec.ci:
        yield from _without_effect(pool)


def _with_a_queue(pool: Pool, ci: CiSystem) -> Iterator[_Found]:
    room = spare_tag_room(ci.spec, pool) - len(scaling_tags(pool))
    if room < 0:
        message = (
            "size.spare, idle_timeout and job_timeout each take a tag of the pool's group, which may have 50."
        )
        yield _Found("limit", ("tags",), message, f"Remove {-room} of the pool's or the fleet's tags.", None)
    elif room == 0:
        message = (
            "The pool's group has no tag left to say that its image is baked, so such workers register later."
        )
        hint = "Remove one of the pool's or the fleet's tags."
        yield _Found("tags-full", ("tags",), message, hint, None, "warning")


def _without_a_queue(pool: Pool, ci: CiSystem) -> Iterator[_Found]:
    title = ci.spec.ci_block.title
    if pool.prefers_spot:
        why = f"{title} scales only one group for a pool" if ci.spec.ci else "The spec has no ci"
        message = f"{why}, so nothing would fall back to on demand."
        hint = "Write true for spot alone, or a share such as 70%."
        yield _Found("spot-prefer", ("spot",), message, hint, {"spot": True})
    if pool.job_timeout:
        message = "The spec has no ci, so there are no jobs to time."
        hint = "Set job_timeout: null, or add ci."
        if ci.spec.ci:
            message, hint = f"Only {title} knows when a build starts.", ci.job_timeout_hint
        yield _Found("job-timeout", ("job_timeout",), message, hint, {"job_timeout": None})


def _without_effect(pool: Pool) -> Iterator[_Found]:
    if pool.size.spare:
        message, hint = "The spec has no ci, so spare has no effect.", "Use min in its place, or add ci."
        yield _Found("spare-unused", ("size", "spare"), message, hint, {"size": {"spare": None}}, "warning")
    if pool.idle_timeout != DEFAULT_IDLE_TIMEOUT:
        message = "The spec has no ci, so idle_timeout has no effect."
        yield _unused("idle-timeout-unused", "idle_timeout", message)
    if pool.warm and not pool.schedule:
        message = "With no ci and no schedule nothing grows the pool, so its warm workers only wait."
        yield _unused("warm-unused", "warm", message)
    if pool.labels:
        yield _unused("labels-unused", "labels", "The spec has no ci, so labels have no effect.")


def _unused(rule: str, field: str, message: str) -> _Found:
    hint = f"Set {field}: null, or add ci."
    return _Found(rule, (field,), message, hint, {field: None}, "warning")
