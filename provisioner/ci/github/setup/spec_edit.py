"""Writes the App into the spec's own text, so that its comments, layout, encoding and line ends stay."""

import codecs
import json
import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from provisioner.errors import FleetError
from provisioner.spec import document
from provisioner.spec.diagnostics import UnreadableError
from provisioner.workspace import replacing

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_PATH = ("ci", "github")


class _Composer(yaml.SafeLoader):
    """An alias is a word in its own place, and not the node that it stands for."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        reader: Any = self
        if not reader.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        alias = reader.get_event()
        return yaml.ScalarNode("", alias.anchor, alias.start_mark, alias.end_mark)


def write_fields(file: Path, additions: dict[str, Any], removals: list[str]) -> bool:
    """Sets and removes fields of ci.github. False if the file is as it was, since that cannot be done safely."""
    file = file.resolve()
    try:
        data = file.read_bytes()
        text = document.decode(data)
        expected = _edited(document.parse(text)[0].plain(), additions, removals)
        if expected is None:
            return False
        for key, value in additions.items():
            text = _with_entry(text, (*_PATH, key), value)
        for key in removals:
            text = _without_entry(text, (*_PATH, key))
        # An anchor, a merge key or an unusual layout can give the new text another meaning.
        root, problems = document.parse(text)
        if problems or root.plain() != expected:
            return False
        with replacing(file) as draft:
            draft.write_bytes(_encoded_like(data, text))
            shutil.copymode(file, draft)
    except (OSError, FleetError, UnreadableError, yaml.YAMLError):
        return False
    return True


def inline(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, width=1 << 30, sort_keys=False).strip()[1:-1]


def _edited(spec: Any, additions: dict[str, Any], removals: list[str]) -> Any:
    """What the spec is to mean. None if it has been given another shape since it was checked."""
    if not (isinstance(spec, dict) and isinstance(ci := spec.get("ci", {}), dict)):
        return None
    if not isinstance(github := ci.get("github", {}), dict):
        return None
    kept = {key: value for key, value in github.items() if key not in removals}
    return spec | {"ci": ci | {"github": kept | document.parse(inline(additions))[0].plain()}}


def _encoded_like(data: bytes, text: str) -> bytes:
    mark = next((each for each in _MARKS if data.startswith(each)), b"")
    encoding = _MARKS.get(mark) or json.detect_encoding(data)
    line_end = re.search(r"\r\n?|\n", data.decode(encoding))
    return mark + text.replace("\n", line_end[0] if line_end else "\n").encode(encoding)


def _find(text: str, path: tuple[str, ...]) -> tuple[Any, tuple[Any, Any] | None, tuple[str, ...]]:
    """The deepest map on the path, its entry for the next key if it has one, and the path from that key on."""
    node: Any = yaml.compose(text, _Composer)
    while True:
        entry = next((each for each in node.value if each[0].value == path[0]), None)
        if entry is None or len(path) == 1 or not isinstance(entry[1], yaml.MappingNode):
            return node, entry, path
        node, path = entry[1], path[1:]


def _with_entry(text: str, path: tuple[str, ...], value: Any) -> str:
    parent, entry, (key, *inner) = _find(text, path)
    if entry and not inner and isinstance(entry[1], yaml.MappingNode) and isinstance(value, dict):
        for name, part in value.items():
            text = _with_entry(text, (*path, name), part)
        return text
    if parent.flow_style:
        for name in reversed(inner):
            value = {name: value}
        if entry:
            return _spliced(text, _after_colon(text, entry[0]), entry[1].end_mark.index, f" {inline(value)}")
        at = parent.value[-1][1].end_mark.index if parent.value else parent.end_mark.index - 1
        return _spliced(text, at, at, f"{', ' * bool(parent.value)}{key}: {inline(value)}")
    step, margin = _indent_step(text), " " * parent.value[0][0].start_mark.column
    below = "".join(f"\n{margin}{step * depth}{name}:" for depth, name in enumerate(inner, 1))
    if entry is None:
        at = _line_end(text, _end(parent))
        return _spliced(text, at, at, f"\n{margin}{key}:{below} {inline(value)}")
    start, end = _after_colon(text, entry[0]), _end(entry[1])
    if not inner:
        return _spliced(text, start, end, f" {inline(value)}")
    # It is empty, and a comment stays on its line.
    return _spliced(text, start, at := _line_end(text, end), f"{text[end:at]}{below} {inline(value)}")


def _without_entry(text: str, path: tuple[str, ...]) -> str:
    parent, entry, rest = _find(text, path)
    if entry is None or len(rest) > 1:
        return text
    start, end = entry[0].start_mark.index, _end(entry[1])
    if not parent.flow_style:
        return _spliced(text, text.rfind("\n", 0, start), _line_end(text, end), "")
    comma = re.match(r"\s*, *", text[end:])
    return _spliced(text, start, end + (comma.end() if comma else 0), "")


def _end(node: Any) -> int:
    """Where its last value ends. A block's own end is at the next key, beyond that key's comments."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        # A block of text takes its last line end with it.
        return int(node.end_mark.index - (node.end_mark.column == 0))
    return _end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])


def _indent_step(text: str) -> str:
    first = re.search(r"^[\w-]+:.*\n(?:\s*(?:#.*)?\n)*( +)[\w-]+:", text, re.MULTILINE)
    return first[1] if first else "  "


def _after_colon(text: str, key: Any) -> int:
    return text.find(":", key.end_mark.index) + 1


def _line_end(text: str, at: int) -> int:
    return len(text) if (found := text.find("\n", at)) < 0 else found


def _spliced(text: str, start: int, end: int, new: str) -> str:
    return text[:start] + new + text[end:]
