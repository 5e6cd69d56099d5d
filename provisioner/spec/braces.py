"""Works out what was meant by a `{...}` map that holds an entry with no colon.

YAML ends an unquoted value at each comma, and needs a space after a key's colon. It takes whatever
is left over, such as the `2` of `{a: 1,2}` or the whole of `{a:1}`, for a key that is set to null.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from provisioner.spec.diagnostics import Position, Severity, quote
from provisioner.spec.document import Entry, Node
from provisioner.spec.shapes import Shape
from provisioner.spec.syntax import in_braces

_KEY_AND_VALUE = r"(?s)([\w.][\w./-]*?)(\s*:|\s*=\s*|\s+)(.+)"
# A condition key of IAM's has a colon of its own.
_CONDITION_KEY_AND_VALUE = r"(?s)(?!arn:)([\w.-]+:[\w./-]+?)(\s*:|\s*=\s*|\s+)(.+)"
_URL_OR_DRIVE = r"[a-z][a-z0-9+.-]*://|[A-Za-z]:\\"
# A comma inside a conda package joins two bounds of its version.
_BETWEEN_ITEMS = r"\s*,\s*(?![\s<>=!~])"


@dataclass(frozen=True)
class Typo:
    """A typo and its fix: the text from `start` to `end` should be `replacement`, which sets `key` to `value`."""

    at: Position
    message: str
    start: int
    end: int
    replacement: str
    key: str
    value: Node
    # What YAML read for the key, if anything.
    misread: Node | None = None
    severity: Severity = "error"


@dataclass
class _EntryGroup:
    """One entry as the user meant it: `head`, and the entries that YAML split off its value at commas."""

    head: Entry
    key: str
    fault: Literal["space", "colon", "value"] | None
    value_start: int
    rest: list[Entry] = field(default_factory=list)


def find_typos(entries: Sequence[Entry], shape: Shape, text: str) -> Iterator[Typo]:
    """The typos among the entries of one `{...}` map."""
    groups: list[_EntryGroup] = []
    for entry in entries:
        group = _start_group(entry, shape, text)
        if groups and group.fault and _continues(groups[-1], group, shape, text):
            groups[-1].rest.append(entry)
        else:
            groups.append(group)
    for group in groups:
        if group.fault == "value":
            yield _missing_value_typo(group, shape, text)
        elif group.fault or group.rest:
            yield _misread_value_typo(group, shape, text)


def _start_group(entry: Entry, shape: Shape, text: str) -> _EntryGroup:
    key = entry.key
    name = key.value if isinstance(key.value, str) else text[key.start : key.end]
    if entry.has_colon:
        return _EntryGroup(entry, name, None, entry.value.start)
    pattern = _CONDITION_KEY_AND_VALUE if _is_condition(shape) else _KEY_AND_VALUE
    if match := re.compile(pattern).fullmatch(text, key.start, key.end):
        if ":" in match[2]:
            return _EntryGroup(entry, match[1], "space", match.start(3))
        if shape.kind != "record" or match[1] in shape.fields:
            return _EntryGroup(entry, match[1], "colon", match.start(3))
    return _EntryGroup(entry, name, "value", key.end)


def _is_condition(shape: Shape) -> bool:
    """Whether this is a statement's map of condition keys, the only map whose values are lists."""
    return shape.kind == "map" and shape.item is not None and shape.item.kind == "list"


def _continues(group: _EntryGroup, leftover: _EntryGroup, shape: Shape, text: str) -> bool:
    """Whether `leftover` is part of `group`'s value, and not an entry of its own."""
    expected, value = shape.child(group.key), group.head.value
    is_alias = value.start < group.head.key.end
    if group.fault == "value" or expected is None or is_alias or isinstance(value.value, dict | list):
        return False
    if shape.kind == "record":
        is_word_of_list = leftover.fault == "value" and group.key in ("labels", "packages")
        if leftover.key in shape.fields and not is_word_of_list:
            return False
        if expected.kind == "list":
            has_own_colon = group.key.endswith("Action") or leftover.key in ("arn", "s3")
            return has_own_colon or leftover.fault != "space" or text.startswith(":", leftover.value_start)
        is_digits = leftover.key.isdecimal() and text[group.value_start].isdecimal()
        return is_digits or (group.key in ("cron", "ssh_public_key") and leftover.fault != "space")
    if expected.kind != "text":
        return _is_condition(shape) and leftover.fault == "value"
    if leftover.fault == "value" or re.compile(_URL_OR_DRIVE).match(text, leftover.head.key.start):
        return True
    if not leftover.key[0].isalpha() and not leftover.key.startswith("_"):
        return True
    if leftover.fault == "colon":
        # `{a=1,b=2}` and `{A: 1, B=2}` are two entries each; `{A: arch=sm_80,code=sm_80}` is one.
        is_assignment = "=" in text[leftover.head.key.start : leftover.value_start]
        looks_new = group.fault == "colon" or (_follows_space(leftover, text) and leftover.key.isupper())
        return not (is_assignment and looks_new)
    return not (group.fault or _follows_space(leftover, text) or leftover.key.isupper())


def _follows_space(group: _EntryGroup, text: str) -> bool:
    return text[group.head.key.start - 1].isspace()


def _missing_value_typo(group: _EntryGroup, shape: Shape, text: str) -> Typo:
    key, expected = group.head.key, shape.child(group.key)
    typed, null = text[key.start : key.end], Node(None, key.at)
    if shape.kind == "pools":
        # Only a warning, since no text is lost: the pool is made of the defaults.
        message = f"{quote(group.key)} has no colon and no value, so it is a pool with only the defaults."
        return Typo(key.at, message, key.start, key.end, f"{typed}: {{}}", group.key, null, None, "warning")
    message = f"{quote(group.key)} has no colon and no value; inside braces, each comma starts a new key."
    value = "true" if expected and expected.kind == "flag" else "VALUE"
    return Typo(key.at, message, key.start, key.end, f"{typed}: {value}", group.key, null)


def _misread_value_typo(group: _EntryGroup, shape: Shape, text: str) -> Typo:
    head, expected = group.head, shape.child(group.key)
    end = group.rest[-1].key.end if group.rest else head.key.end
    typed = text[group.value_start : end]
    # A comment or a line break between the parts is layout, not part of the value.
    if "\n" in typed:
        first = text[group.value_start : head.value.end if head.has_colon else head.key.end]
        parts = (
            f",{' ' * (',' not in text[e.key.start - 1])}{text[e.key.start : e.key.end]}" for e in group.rest
        )
        typed = re.sub(r"\s*\n\s*", " ", first + "".join(parts))

    value: str | list[Node] | dict[str, Node] | None
    at = head.value.at if head.has_colon else head.key.at
    # `12,8` is one version with a decimal comma, since no CUDA 8 is served.
    is_one_version = group.key == "cuda" and re.fullmatch(r"[\d.]+,\d(,\d+)?", typed)
    if group.rest and expected and expected.kind == "list" and not is_one_version:
        items = [_unquoted(item) for item in re.split(_BETWEEN_ITEMS, typed) if item]
        value, written = [Node(item, at) for item in items], f"[{', '.join(map(in_braces, items))}]"
    elif expected and "min" in expected.fields and (ends := re.fullmatch(r"(\d+), *([1-9]\d*)", typed)):
        value = {"min": Node(ends[1], at), "max": Node(ends[2], at)}
        written = f"{{min: {ends[1]}, max: {ends[2]}}}"
    elif not group.rest and typed in ("null", "~"):
        value, written = None, typed
    else:
        value = _as_number(typed, expected) if group.rest and shape.kind == "record" else None
        value = value or _unquoted(typed)
        written = in_braces(value)
    node = Node(value, at, key_positions=dict.fromkeys(value, at) if isinstance(value, dict) else {})
    node.start, node.end = group.value_start, end

    if group.fault:
        what = "space after the colon" if group.fault == "space" else "colon"
        message = (
            f"The {what} is missing in {quote(text[head.key.start : head.key.end])}, so it is all one key."
        )
        return Typo(head.key.at, message, head.key.start, end, f"{group.key}: {written}", group.key, node)
    lost = text[group.rest[0].key.start : end]
    message = f"Inside braces a comma ends the value, so {quote(lost)} is cut off from {quote(group.key)}."
    return Typo(group.rest[0].key.at, message, group.value_start, end, written, group.key, node, head.value)


def _as_number(typed: str, expected: Shape | None) -> str | None:
    """`1,000` without its thousands separator, or `12,8` with a decimal point."""
    if expected and expected.kind != "text" and re.fullmatch(r"\d{1,3}(,\d{3})+", typed):
        return typed.replace(",", "")
    return typed.replace(",", ".") if re.fullmatch(r"[\d.]+(,\d+)+", typed) else None


def _unquoted(typed: str) -> str:
    """Strips the quotes around the text, or around each of its comma-separated parts."""
    return re.sub(r"""(^|,\s*)(["'])(.*?)\2(?=\s*,|$)""", r"\1\3", typed)
