"""Finds the text that validation never sees: typos inside braces, nulls, lost backslashes and unused defaults."""

import re
from collections.abc import Iterator, Sequence

from provisioner.spec.braces import Typo, find_typos
from provisioner.spec.diagnostics import Position, Problem, closest, quote
from provisioner.spec.document import Node
from provisioner.spec.messages import unknown_key
from provisioner.spec.models import Spec
from provisioner.spec.shapes import Shape
from provisioner.spec.syntax import SHOWN_CHARACTERS, in_braces, single_quoted

# The escapes that give a control or invisible character, other than a line break.
_CONTROL_ESCAPES = frozenset("0abtvfreN_LP")
_WINDOWS_PATH = re.compile(r"(?:\b[A-Za-z]:|^\.\.?|%)\\n")


class Audit:
    """Walks a file's tree beside its shape. A node that aliases repeat is visited once.

    Each typo is also corrected in the tree, so that validation reports no second problem for it.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._problems: list[Problem] = []
        self._typos: dict[Position, Typo] = {}
        self._visited: dict[tuple[int, Shape], bool] = {}

    def visit(self, node: Node, shape: Shape) -> bool:
        """Checks `node` and all below it. Returns whether it was read as it was written."""
        if isinstance(node.value, str) and not node.is_double_quoted:
            return not node.is_malformed
        if (id(node), shape) not in self._visited:
            self._visited[id(node), shape] = all([self.visit_own(node, shape), *self._children(node, shape)])
        return self._visited[id(node), shape]

    def visit_own(self, node: Node, shape: Shape) -> bool:
        """As `visit`, but for `node` alone, without its children."""
        if node.is_double_quoted:
            self._check_escapes(node)
        typos = [typo for entries in node.braces for typo in find_typos(entries, shape, self._text)]
        for typo in typos:
            self._typos.setdefault(typo.at, typo)
            is_leftover = typo.value.value is None and shape.kind != "pools"
            if node.entries.get(typo.key) is typo.misread and not is_leftover:
                node.entries[typo.key] = typo.value
                node.key_positions.setdefault(typo.key, typo.at)
        found = list(self._unread_keys(node, shape))
        self._problems += found
        return not (node.is_malformed or typos or any(p.severity == "error" for p in found))

    def problems(self) -> list[Problem]:
        typos = sorted(self._typos.values(), key=lambda typo: typo.start)
        found = [
            Problem("syntax", typo.at, typo.message, f"Write: {line}", typo.severity)
            for typo, line in zip(typos, _corrected_lines(self._text, typos), strict=True)
        ]
        return found + list({(p.at, p.message): p for p in self._problems}.values())

    def _children(self, node: Node, shape: Shape) -> Iterator[bool]:
        if isinstance(node.value, list) and shape.item:
            yield from (self.visit(item, shape.item) for item in node.value)
        for key, child in node.entries.items():
            if expected := shape.child(key):
                yield self.visit(child, expected)

    def _unread_keys(self, node: Node, shape: Shape) -> Iterator[Problem]:
        for key, child in node.entries.items():
            at = node.key_positions[key]
            if shape.model and child.value is None and key not in shape.fields:
                if not (shape.model is Spec and key.startswith("x-")):
                    yield unknown_key(shape.model, (key,), at)
            elif shape.kind == "map" and child.unused_anchor:
                typed = self._text[child.start : child.end]
                message = f"{quote('&' + child.unused_anchor)} is a YAML anchor, and not part of the value."
                hint = f"If it is text, write: {key}: {in_braces(typed)[:SHOWN_CHARACTERS]}"
                yield Problem("unused-anchor", child.at, message, hint, "warning")

    def _check_escapes(self, node: Node) -> None:
        typed = self._text[node.start : node.end].partition('"')[2][:-1]
        escapes = re.findall(r"\\(.)", typed)
        lost = [e for e in escapes if e in _CONTROL_ESCAPES or (e == "n" and _WINDOWS_PATH.search(typed))]
        if lost:
            message = (
                f"In double quotes, \\{lost[0]} is one control character, not a backslash and a {lost[0]!r}."
            )
            literal = single_quoted(typed.replace('\\"', '"'))
            shown = literal if len(literal) <= SHOWN_CHARACTERS else "it in single quotes"
            hint = f"To keep the backslashes, write {shown}. For a control character, write its code, such as \\x09."
            self._problems.append(Problem("backslash-escape", node.at, message, hint, "warning"))


def _corrected_lines(text: str, typos: list[Typo]) -> Iterator[str]:
    """For each typo, its line with all of that line's typos corrected; or its entry alone, if the line is long."""
    groups: list[list[Typo]] = []
    for typo in typos:
        if groups and "\n" not in text[groups[-1][-1].end : typo.start]:
            groups[-1].append(typo)
        else:
            groups.append([typo])
    for group in groups:
        pieces, done = [], text.rfind("\n", 0, group[0].start) + 1
        for typo in group:
            pieces += [text[done : typo.start], typo.replacement]
            done = typo.end
        line = ("".join(pieces) + text[done : done + SHOWN_CHARACTERS + 1].partition("\n")[0]).strip()
        for typo in group:
            entry = f"{typo.key}: {typo.replacement}" if typo.misread else typo.replacement
            yield line if len(line) <= SHOWN_CHARACTERS else entry


def unused_defaults(defaults: Node, pools: Sequence[Node], path: str = "") -> Iterator[Problem]:
    """Warns of each default that every pool overrides. `pools` holds each pool's node at the same path."""
    for key, default in defaults.entries.items():
        if default.value is None or not all(key in pool.entries for pool in pools):
            continue
        merged = [pool.entries[key] for pool in pools if isinstance(pool.entries[key].value, dict)]
        if merged and isinstance(default.value, dict):
            yield from unused_defaults(default, merged, f"{path}{key}.")
        else:
            message = f"Every pool overrides {quote(path + key)}, so this default has no effect."
            hint = "Remove it here, or from the pools that should inherit it."
            yield Problem("unused-default", defaults.key_positions[key], message, hint, "warning")


def idle_nulls(own: Node, inherited: Node | None) -> Iterator[Problem]:
    """Warns of nulls in an `env`, `allow` or `tags` map that unset nothing and look like a mistake."""
    known = inherited.entries if inherited else {}
    for key, value in own.entries.items():
        if value.value is not None or key in own.overridden or key in known:
            continue
        if value.start == value.end or value.unused_anchor:
            hint = (
                "Give it a value, or remove it. Write '' for empty text, and quote text that starts with '#'."
            )
        elif meant := closest(key, names := {name.lower(): name for name in known}):
            hint = f"Did you mean {quote(names[meant])}?"
        else:
            continue
        message = f"{quote(key)} has no value, and inherits none that it could unset."
        yield Problem("nothing-to-unset", own.key_positions[key], message, hint, "warning")
