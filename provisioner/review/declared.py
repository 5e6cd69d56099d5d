"""The risks that the spec's fields declare. No field is named here."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from provisioner.review import triggers
from provisioner.review.changes import Change, some_of
from provisioner.review.effects import Situation
from provisioner.review.triggers import BARE, Seen, has_grants
from provisioner.spec.bearing import Bearing, RiskKind
from provisioner.spec.messages import models_in
from provisioner.spec.models import Pool, Spec
from provisioner.text import counted

# What was found, and the pools that it is true of. What is true of the fleet has none.
_Found = dict[str, list[str]]


class _Declared(NamedTuple):
    path: str
    default: object
    bearing: Bearing


def fields_of(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every field with its path, nested ones too."""
    for name, field in model.model_fields.items():
        yield prefix + name, field
        for inner in models_in(field.annotation):
            yield from fields_of(inner, f"{prefix}{name}.")


@cache
def _declarations(model: type[BaseModel]) -> list[_Declared]:
    return [
        _Declared(path, field.default, each)
        for path, field in fields_of(model)
        for each in field.metadata
        if isinstance(each, Bearing)
    ]


def declared_risks(situation: Situation) -> list[tuple[RiskKind, str, list[str]]]:
    """The kind, the sentence and the subjects of each."""
    by_hand = {each.owner for each in situation.live.hand_policies if each.is_kept} if situation.live else ()
    granted = {name: pool for name, pool in situation.after.items() if name in by_hand or has_grants(pool)}
    places: list[tuple[type[BaseModel], dict[str | None, Change]]] = [
        (Pool, dict(situation.pools.items())),
        (Spec, {None: situation.fleet}),
    ]
    found: dict[tuple[RiskKind, str], _Found] = {}
    for model, changes in places:
        for path, default, bearing in _declarations(model):
            if not _is_in_force(path, bearing, situation):
                continue
            key = bearing.key or path.removeprefix("ci.")
            items = found.setdefault((bearing.kind, bearing.sentence), {})
            for pool, change in changes.items():
                for item in _items(path, bearing, Seen(key, default, pool, change, situation.fleet, granted)):
                    items.setdefault(item, []).extend([pool] if pool else [])
    return [_worded(*risk, items) for risk, items in found.items() if items]


def _is_in_force(path: str, bearing: Bearing, situation: Situation) -> bool:
    """A second fleet takes nothing from the first. Nor does a CI system's field say anything without that system."""
    fleet, may_take = situation.fleet, bearing.kind not in ("access", "waiver")
    if not fleet.after or (may_take and situation.new_identity):
        return False
    if path.startswith("ci."):
        sides = (fleet.before, fleet.after) if may_take else (fleet.after,)
        return all(side.get("ci") == path.split(".")[1] for side in sides)
    return True


def _items(path: str, bearing: Bearing, seen: Seen) -> list[str]:
    counts = {"change": True, "add": bearing.if_new, "remove": bearing.if_gone}[seen.change.action]
    has_any = seen.pool in seen.granted if seen.pool else bool(seen.granted)
    if not counts or (bearing.needs_grants and not has_any) or seen.key in seen.change.unrecorded:
        return []
    items: list[str] = getattr(triggers, f"when_{bearing.when.name.lower()}")(seen)
    if bearing.names_field:
        return [f"{path} {item}".strip() for item in items]
    return items if seen.pool else [item or path for item in items]


def _worded(kind: RiskKind, sentence: str, found: _Found) -> tuple[RiskKind, str, list[str]]:
    holders = {item: list(dict.fromkeys(pools)) for item, pools in found.items()}
    if kind == "waiver":
        waivers = [(*item.partition(": ")[::2], pools) for item, pools in holders.items()]
        subjects = [f"{rule} in {some_of(pools, 1) or 'the fleet'}: {why}" for rule, why, pools in waivers]
        count = counted(len({rule for rule, _, _ in waivers}), "rule")
        return kind, f"{sentence} {count}", subjects
    subjects = holders.pop(BARE, [])
    subjects += (f"{some_of(pools)}: {item}" if pools else item for item, pools in holders.items())
    return kind, sentence, subjects
