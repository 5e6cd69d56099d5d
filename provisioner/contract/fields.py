"""Reads stored JSON into dataclasses."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_Record = TypeVar("_Record", bound="DataclassInstance")


def from_known_keys(record: type[_Record], stored: Mapping[str, Any]) -> _Record:
    """Leaves out the keys that the record has no field for, which a later release may have written."""
    return record(**{name: stored[name] for name in record.__dataclass_fields__ if name in stored})
