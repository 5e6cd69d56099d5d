"""Values that are well formed, and could never do what they say.

They are found after loading, and not by the models, so that a fleet that has one can still be seen and destroyed.
"""

import re
from collections.abc import Iterable, Iterator

from provisioner.spec.alerts import DEFAULT_WAIT, SPEND_ALARM, Alerts
from provisioner.spec.ci import titles_of
from provisioner.spec.ci.block import CiBlock
from provisioner.spec.diagnostics import Problem, quote
from provisioner.spec.load import Loaded
from provisioner.spec.models import Pool, Spec
from provisioner.spec.reservation import region_of
from provisioner.spec.tags import MAX_TAGS, is_portable

# The field's path, the message and the hint.
_Found = tuple[str, str, str]
_HIGHEST_PORT = 65_535


def placement_problems(loaded: Loaded, spec: Spec) -> Iterator[Problem]:
    """What is wrong between a pool's own tags, subnets and reservations and the rest of the spec."""
    fleet_keys = {key.lower(): key for key in spec.tags}
    for name, pool in loaded.pools.items():
        locate = loaded.pool_nodes[name].locate
        if pool.subnets and not spec.network:
            message = "The spec has no network, so these subnets are in no VPC of the fleet's."
            at = locate(("subnets",))
            yield Problem(
                "subnets-need-network", at, message, "Add network.", pool=name, fix={"subnets": None}
            )
        if pool.reservation and pool.spot:
            message = "A spot instance cannot use a reservation, which would be billed and stay empty."
            hint = "Remove spot, or give the reservation a pool of its own with the same labels."
            at = locate(("reservation",))
            yield Problem("reservation-spot", at, message, hint, pool=name, fix={"spot": False})
        for region in {region_of(each) for each in pool.reservation} - {None, spec.region}:
            message = f"The group of reservations is in {region}, and the fleet is in {spec.region}."
            hint = "Name a group of the fleet's region."
            yield Problem("reservation-region", locate(("reservation",)), message, hint, pool=name)
        if len(spec.tags | pool.tags) > MAX_TAGS:
            message = f"With the fleet's, the pool has {len(spec.tags | pool.tags)} tags."
            yield Problem("limit", locate(("tags",)), message, f"Keep at most {MAX_TAGS}.", pool=name)
        for key, value in pool.tags.items():
            at = locate(("tags", key))
            if (other := fleet_keys.get(key.lower(), key)) != key:
                message = f"{quote(key)} and the fleet's {quote(other)} differ only in letter case, which IAM refuses."
                yield Problem("invalid-value", at, message, "Spell them alike.", pool=name)
            elif not is_portable(key, value):
                message = (
                    f"IAM refuses the characters in the tag {quote(key)}, so the pool's role goes without it."
                )
                hint = "To tag that too, use only letters, digits, spaces and _ . : / = + - @."
                yield Problem("tag-characters", at, message, hint, "warning", name)


def futile_problems(loaded: Loaded, spec: Spec) -> Iterator[Problem]:
    of_fleet = (
        *_ports({"mirror": spec.mirror}),
        *(_of_ci(f"ci.{spec.ci.system}", spec.ci_block, spec.name) if spec.ci else ()),
        *(_of_alerts(spec.alerts, has_queue=spec.ci_block.has_job_queue) if spec.alerts else ()),
    )
    for path, message, hint in of_fleet:
        yield Problem("invalid-value", loaded.root.locate(tuple(path.split("."))), message, hint)
    for name, pool in loaded.pools.items():
        for path, message, hint in _of_pool(pool):
            at = loaded.pool_nodes[name].locate(tuple(path.split(".")))
            yield Problem("invalid-value", at, message, hint, pool=name)


def _of_ci(path: str, block: CiBlock, fleet: str) -> Iterator[_Found]:
    yield from _ports({f"{path}.{each.field}": each.url for each in block.endpoints()})
    for secret in block.secrets(fleet):
        if secret.parameter.lower().lstrip("/").startswith(("aws", "ssm")):
            message = "Parameter Store keeps the names that start with aws or ssm for itself."
            yield f"{path}.{secret.field}", message, "Store the secret under another, such as /ci/token."


def _of_alerts(alerts: Alerts, *, has_queue: bool) -> Iterator[_Found]:
    if alerts.spend and SPEND_ALARM in alerts.mute:
        yield (
            "alerts.spend",
            "The spend alarm is muted, so nobody would be told.",
            "Remove spend here or from mute.",
        )
    if alerts.wait != DEFAULT_WAIT and not has_queue:
        watched = titles_of(lambda block: block.has_job_queue)
        yield (
            "alerts.wait",
            f"Only {watched}'s queue is watched, so no alarm would be raised.",
            "Remove wait.",
        )


def _of_pool(pool: Pool) -> Iterator[_Found]:
    yield from _ports({"docker.registry_mirror": pool.registry_mirror})
    yield from _pinned_twice("packages", pool.packages)
    if conda := pool.conda:
        python = [f"python={conda.python}"] if conda.python else []
        yield from _pinned_twice("conda.packages", (*python, *conda.packages))


def _ports(addresses: dict[str, str | None]) -> Iterator[_Found]:
    for path, address in addresses.items():
        port = re.match(r"https?://[^/:]+:(\d+)", address or "")
        if port and not 0 < int(port[1]) <= _HIGHEST_PORT:
            yield path, f"There is no port {port[1]}.", f"Write one from 1 to {_HIGHEST_PORT}."


def _pinned_twice(path: str, packages: Iterable[str]) -> Iterator[_Found]:
    """3.12 and 3.12.4 agree. Ranges and wildcards are left to the package manager."""
    first: dict[str, str] = {}
    for package in packages:
        if pin := re.fullmatch(r"(?:.*::)?([\w.+-]+)(?: ?==? ?| )(\d[\w.+:~-]*)", package):
            name, version = pin.groups()
            other = first.setdefault(name, version)
            if any(one != two for one, two in zip(other.split("."), version.split("."), strict=False)):
                yield path, f"{name} cannot be both {other} and {version}.", "Keep one of them."
