"""Reads the settings of a source file, and keeps track of those that nothing has read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from provisioner.importers.draft import Notes
from provisioner.spec.diagnostics import Position, closest, quote
from provisioner.spec.document import Node
from provisioner.spec.pasted import is_secret_variable

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SHOWN_ITEMS = 8
_SCRIPTS = ("preinstall", "prerun")


class Section:
    """A map of settings. Whatever is not taken from it ends up in the notes, through `report_rest`."""

    def __init__(self, node: Node, notes: Notes, prefix: str = "") -> None:
        self.node = with_lower_case_keys(node)
        self.notes = notes
        self._prefix = prefix
        self._taken: set[str] = set()

    def at(self, key: str) -> Position:
        return self.node.key_positions.get(key, self.node.at)

    def has(self, key: str) -> bool:
        return key in self.node.entries and self.node.entries[key].value is not None

    def take(self, key: str) -> Node | None:
        self._taken.add(key)
        return self.node.entries[key] if self.has(key) else None

    def describe(self, key: str) -> str:
        """The setting, as a note names it."""
        name = self._prefix + shown_key(key)
        value = _shown_value(self.node.entries[key], key) if key in self.node.entries else ""
        return f"{name}: {value}" if value else name

    def lose(self, key: str, why: str) -> None:
        self._taken.add(key)
        self.notes.lost(self.at(key), self.describe(key), why)

    def text(self, key: str) -> str | None:
        node = self.take(key)
        if node and not isinstance(node.value, str):
            self.lose(key, "Write one value, not a list or a map.")
        return (node.value.strip() or None) if node and isinstance(node.value, str) else None

    def texts(self, key: str) -> list[str]:
        """A list of values, or one value without brackets."""
        node = self.take(key)
        if node is None:
            return []
        items = node.value if isinstance(node.value, list) else [node]
        if any(isinstance(item.value, list | dict) for item in items):
            self.lose(key, "Write a list of plain values; only those were read.")
        return [item.value.strip() for item in items if isinstance(item.value, str) and item.value.strip()]

    def integer(self, key: str) -> int | None:
        text = self.text(key)
        if text and (match := re.fullmatch(r"(-?[0-9]{1,9})(\.0*)?", text)):
            return int(match[1])
        if text:
            self.lose(key, "Write a whole number.")
        return None

    def boolean(self, key: str) -> bool | None:
        text = self.text(key)
        if text and boolean(text) is None:
            self.lose(key, "Write true or false.")
        return boolean(text or "")

    def is_off(self, key: str) -> bool:
        """Whether the setting is absent, empty or false."""
        value = self.node.entries[key].value if key in self.node.entries else None
        return not value or (isinstance(value, str) and boolean(value) is False)

    def named(self, key: str) -> Iterator[tuple[str, Position, Node]]:
        """The entries of a map from names to settings."""
        node = self.take(key)
        if node is None:
            return
        if not isinstance(node.value, dict):
            self.lose(key, "Write a map from each name to its settings.")
        Section(node, self.notes, f"{self._prefix}{key}.").report_missing_colons()
        for name, child in node.entries.items():
            yield name, node.key_positions[name], child

    def report_rest(self, reasons: Mapping[str, str]) -> None:
        """`reasons` has the format's features that fleet lacks. One that is turned off is no loss."""
        known = sorted({*self._taken, *reasons})
        for key in self.node.entries:
            if key in self._taken or (key in reasons and self.is_off(key)):
                continue
            if key in reasons:
                self.lose(key, reasons[key])
            else:
                meant = closest(key, known)
                self.lose(key, "The key is unknown." + (f" Did you mean {meant!r}?" if meant else ""))
        self.report_missing_colons()

    def report_missing_colons(self) -> None:
        for entries in self.node.braces:
            for key, _, has_colon in entries:
                if not has_colon:
                    why = "Inside braces, write KEY: VALUE, and put a list in brackets."
                    self.notes.lost(key.at, self._prefix + (_shown_value(key) or "an entry"), why)

    def skip_anchor_holders(self) -> None:
        """Takes each key whose anchors the keys that were read use, since its settings are read there."""
        entries = self.node.entries
        used = {id(each) for key in self._taken & entries.keys() for each in _walk(entries[key])}
        self._taken |= {key for key, node in entries.items() if any(id(each) in used for each in _walk(node))}


def with_lower_case_keys(node: Node) -> Node:
    """A key whose lower-case form is taken stays as it is, and so gets reported as unknown."""
    if not isinstance(node.value, dict):
        return node
    entries: dict[str, Node] = {}
    positions: dict[str, Position] = {}
    for key, child in node.value.items():
        name = key if key.lower() in node.value or key.lower() in entries else key.lower()
        entries[name], positions[name] = child, node.key_positions.get(key, node.at)
    return replace(node, value=entries, key_positions=positions)


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.value if isinstance(node.value, list) else node.entries.values():
        yield from _walk(child)


def boolean(text: str) -> bool | None:
    return _BOOLEANS.get(text.strip().lower())


def shown_key(key: str) -> str:
    return key if re.fullmatch(r"[\w.-]{1,80}", key, re.ASCII) else quote(key)


def _shown_value(node: Node, name: str = "") -> str:
    """Nothing for a secret, or for a script or what reads like a command, which may hold one."""
    if name.lower() in _SCRIPTS:
        return ""
    if isinstance(node.value, str):
        is_command = re.search(r"\n|\s--?[A-Za-z]", node.value)
        return "" if is_command or is_secret_variable(name, node.value) else shown_key(node.value)
    if isinstance(node.value, list):
        items, brackets = [_shown_value(item) or "..." for item in node.value], "[]"
    elif node.value:
        items = [
            f"{shown_key(key)}: {_shown_value(child, key) or '...'}" for key, child in node.entries.items()
        ]
        brackets = "{}"
    else:
        return ""
    more = ["..."] if len(items) > _SHOWN_ITEMS else []
    return brackets[0] + ", ".join(items[:_SHOWN_ITEMS] + more) + brackets[1]


def refusal(field_type: Any, value: object) -> str | None:
    """Why the spec would refuse `value` for a field of this type, with the fix; or None."""
    try:
        _adapter(field_type).validate_python(value)
    except ValidationError as failure:
        error = failure.errors()[0]
        cause = error.get("ctx", {}).get("error")
        return f"{cause} {cause.hint}" if cause and hasattr(cause, "hint") else f"{error['msg']}."
    return None


@cache
def _adapter(field_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(field_type)
