"""A fleet in its own terms. These values are kept in the state, compared in reviews and shown in comments.

Nothing can be forgotten here. A field of the spec that has no wording of its own appears under its path, and
RENDERED is a digest of all that Terraform and the workers are given.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from posixpath import basename
from typing import Any

from pydantic import BaseModel

from provisioner import catalog, names
from provisioner.catalog.conda_base import conda_base
from provisioner.ci.system import ci_system
from provisioner.cost.estimate import Usage
from provisioner.render.bundle import Bundle, own_scripts
from provisioner.render.images import billed_image, changes_since_bake, image_id, usable_baked
from provisioner.render.permissions import permissions_summary
from provisioner.render.variables import alarm_names, fleet_variables, pool_variables
from provisioner.spec.models import Spec
from provisioner.spec.pasted import is_secret_variable, masked, starred
from provisioner.toolchain.picks import Fleet, ResolvedPool, as_text, shown_picks
from provisioner.toolchain.target import conda_platform

Summary = dict[str, str]

WAIVER_PREFIX = "allow "
RENDERED = "rendered"
ALARMS = "alarms"  # only with `alerts`
OUTDATED_IMAGE = "outdated_image"
SNAPSHOT = "snapshot"  # a cost.images.Image. It follows from other keys, so it is never shown.
# Each is REFUSED or left out: a stranger's code, and the jobs of repositories that reach workers and are not served.
FORKS, OTHER_REPOS, REFUSED = "admit.forks", "other_repos", "refused"
_SHOWN_DIGEST = 12

# Fields whose values appear under another key than their path, or have summaries of their own.
_WORDED_FLEET_FIELDS = (
    *("version", "allow", "defaults", "pools", "state.bucket", "state.key"),
    *(f"network.{name}" for name in ("vpc", "subnets", "security_groups")),
)
_WORDED_POOL_FIELDS = (
    "size.min",
    "size.max",
    "conda.python",
    "conda.packages",
    "conda.channels",
    "allow",
    "disk.size",
    "image.owner",
    "image.name",
)


def fleet_summary(spec: Spec) -> Summary:
    network, ci = spec.network, ci_system(spec)
    worded = {
        "name": spec.name,
        "region": spec.region,
        "account": spec.account,
        "state": spec.state and f"{spec.state.bucket}/{names.state_key(spec)}",
        "tags": _tags(spec.tags),
        "vpc": network.vpc if network else "own",
        "subnets": network and sorted(network.subnets),
        "security_groups": network and sorted(network.security_groups),
        "mirror": spec.mirror and masked(spec.mirror),
        "ci": spec.ci and spec.ci.system,
        **ci.summary(),
        OTHER_REPOS: spec.ci_block.is_reached_by_others and REFUSED,
        "budget": None if spec.budget is None else f"${spec.budget:,.2f}",
        **_alerts(spec),
        **_waivers(spec.allow),
        RENDERED: _digest(fleet_variables(Fleet(spec, {}, {}))),
    }
    of_ci = [f"ci.{spec.ci.system}.{name}" for name in ci.summarized_fields] if spec.ci else []
    return _texts(worded) | dict(_other_fields(spec, {*worded, *_WORDED_FLEET_FIELDS, *of_ci}))


def _alerts(spec: Spec) -> dict[str, object]:
    if not (alerts := spec.alerts):
        return {}
    return {
        "alerts.email": sorted(alerts.email),
        "alerts.spend": alerts.spend and f"${alerts.spend:,.2f}",
        "alerts.mute": sorted(alerts.mute),
        ALARMS: alarm_names(spec) or "none",
    }


def pool_summary(fleet: Fleet, pool: ResolvedPool, bundle: Bundle) -> Summary:
    spec, usage = pool.spec, Usage.of(fleet, pool)
    admission = spec.admission(fleet.spec.ci_block)
    schedule = [(entry, entry.limits(spec.size)) for entry in spec.schedule]
    worded = {
        **shown_picks(pool),
        "size": f"{spec.size.min}-{spec.size.max}",
        "schedule": sorted(f"{size.min}-{size.max} at {at.cron} {at.timezone}" for at, size in schedule),
        "range": f"{usage.fewest}-{usage.most}",
        "public_address": usage.public_address,
        "labels": sorted(spec.labels),
        "spot": spec.spot,
        "reservation": sorted(spec.reservation),
        "image": image_id(fleet, pool),
        "image_source": spec.image_source,
        "subnets": sorted(spec.subnets),
        "tags": _tags(spec.tags),
        "baked": usable_baked(fleet, pool) is not None,
        OUTDATED_IMAGE: _outdated_image(fleet, pool),
        SNAPSHOT: str(billed_image(fleet, pool) or ""),
        "conda_environment": spec.conda is not None,
        "conda": sorted(spec.conda.packages if spec.conda else ()),
        "channels": spec.conda and [masked(channel) for channel in spec.conda.channels],
        "packages": sorted(spec.packages),
        "docker": bool(spec.docker),
        "env": sorted(spec.env),
        "env_values": [
            f"{name}={names.digest(pool.name, name, spec.env[name])}" for name in sorted(spec.env)
        ],
        "setup": [_script(fleet, path) for path in spec.setup],
        **{f"hooks.{name}": _script(fleet, path) for name, path in spec.hooks.scripts.items()},
        "path": spec.path,
        **_waivers(spec.allow),
        **permissions_summary(spec.permissions),
        FORKS: not admission.forks and REFUSED,
        "admit.refs": admission.refs,
        "admit.repos": admission.repos,
        "tools": _tools(pool),
        "scripts": _scripts_digest(spec.is_windows),
        "bundle": bundle.sha256[:_SHOWN_DIGEST],
        RENDERED: _digest([pool_variables(fleet, pool, bundle), spec.terraform_options()]),
    }
    return _texts(worded) | dict(_other_fields(spec, {*worded, *_WORDED_POOL_FIELDS}))


def _script(fleet: Fleet, path: str) -> str:
    return f"{path} ({names.digest(fleet.scripts[path])})"


def _tags(tags: Mapping[str, str]) -> list[str]:
    """A diff also reads a base that is refused for a secret in a tag."""
    return [
        f"{key}={starred(value) if is_secret_variable(key, value) else value}"
        for key, value in sorted(tags.items())
    ]


def _waivers(allow: Mapping[str, str]) -> dict[str, str]:
    return {WAIVER_PREFIX + rule: reason for rule, reason in allow.items()}


def _outdated_image(fleet: Fleet, pool: ResolvedPool) -> str | None:
    """The baked image that the pool would boot, were it not for what this release installs."""
    baked = fleet.lock.of(pool.name).baked if fleet.lock else None
    return baked.id if baked and changes_since_bake(fleet, pool) else None


def _other_fields(model: BaseModel, worded: Collection[str], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each field that is not at its default, so that a field which a later release brings is no change."""
    for name, field in type(model).model_fields.items():
        path, value = prefix + name, getattr(model, name)
        if isinstance(value, BaseModel):
            yield from _other_fields(value, worded, f"{path}.")
        elif path not in worded and value != field.get_default(call_default_factory=True):
            yield path.removeprefix("ci."), _field_text(model.model_dump(mode="json", include={name})[name])


def _field_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return masked(value) if value and isinstance(value, str) else json.dumps(value, sort_keys=True)


def _tools(pool: ResolvedPool) -> list[str]:
    """What the catalog pins beside the picks."""
    facts, cache = catalog.load(), pool.toolchain.cache
    platform = conda_platform(pool.spec.os, pool.toolchain.arch)
    return [
        f"conda-{conda_base(platform).version}",
        *(basename(each.url) for each in facts.tools.get(platform, {}).values()),
        *([f"{cache}-{facts.caches[cache]}"] if cache else []),
    ]


@cache
def _scripts_digest(windows: bool) -> str:
    return _digest({name: data.hex() for name, data in own_scripts(windows).items()})


def _digest(value: object) -> str:
    return names.digest(json.dumps(value, sort_keys=True))


def _texts(values: Mapping[str, object]) -> Summary:
    return {key: text for key, value in values.items() if (text := as_text(value))}
