"""Reads stored JSON into dataclasses, and holds each value to its field's type."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from functools import cache, partial
from types import UnionType
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin, get_type_hints

from provisioner.contract.messages import UnreadableMessageError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Record = TypeVar("_Record", bound="DataclassInstance")
_Reader = Callable[[Any], Any]


def of_known_format(stored: Mapping[str, Any], newest: int) -> Mapping[str, Any]:
    """Refuses what a later release has written in a format of its own."""
    if stored.get("format", newest) > newest:
        raise UnreadableMessageError(f"It has format {stored['format']}; this release reads {newest}.")
    return stored


def from_known_keys(record: type[_Record], stored: Mapping[str, Any]) -> _Record:
    """Reads nested records too, and raises TypeError or ValueError for a wrong shape.

    It leaves out the keys that a record has no field for, which a later release may have written.
    """
    _require(dict, stored)
    fields = {}
    for name, plain, read in _fields(record):
        if name in stored:
            value = stored[name]
            fields[name] = value if type(value) in plain else read(value)
    return record(**fields)


@cache
def _fields(record: type) -> list[tuple[str, frozenset[type], _Reader]]:
    return [(name, _plain_types(kind), _reader(kind)) for name, kind in get_type_hints(record).items()]


def _plain_types(kind: Any) -> frozenset[type]:
    """Those of JSON's values that are right as they are. Most are, and a pass reads thousands."""
    kinds = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    # Python's numbers pass for each other, so either may have been stored.
    numbers = {int, float} if int in kinds or float in kinds else set()
    return frozenset(numbers | {each for each in kinds if each in (str, bool, type(None))})


def _reader(kind: Any) -> _Reader:
    if kind is Any:
        return lambda value: value
    plain, others = _plain_types(kind), get_args(kind) if isinstance(kind, UnionType) else (kind,)
    read = next(filter(None, map(_compound_reader, others)), partial(_refuse, kind))
    return lambda value: value if type(value) in plain else read(value)


def _compound_reader(kind: Any) -> _Reader | None:
    if isinstance(kind, type) and is_dataclass(kind):
        return partial(from_known_keys, kind)
    if get_origin(kind) is list:
        item = _reader(get_args(kind)[0])
        return lambda value: [item(each) for each in _require(list, value)]
    if get_origin(kind) is dict:
        # JSON's keys are text, also where they were numbers.
        key, item = get_args(kind)[0], _reader(get_args(kind)[1])
        return lambda value: {key(name): item(each) for name, each in _require(dict, value).items()}
    return None


def _require(kind: type, value: Any) -> Any:
    return value if isinstance(value, kind) else _refuse(kind, value)


def _refuse(kind: Any, value: Any) -> Any:
    raise TypeError(f"A value is of type {type(value).__name__}, and should be {kind}.")
