"""Explains text that is not valid YAML, and quotes values for the hints that show a corrected line."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from provisioner.spec.diagnostics import Position, UnreadableError

SHOWN_CHARACTERS = 200

_MERGE_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)
# These are compiled only for a spec that has a mistake.
_KEY_IN_BRACES = r"[{,]\s*[\w.-]+: +"
# A value runs to the next key or the closing brace, past any braces of its own such as those of ${HOME}.
_VALUE_IN_BRACES = r"(?:\{[^{}]*\}|[^{}])+?(?=\s*,\s*[\w.-]+: |\s*\})"
_PLAIN = r"(?!(?:null|Null|NULL)$)[\w/.$\\](?:[\w/.$\\=<>*+@~ -]|:(?=\S))*(?<! )"


def single_quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def in_braces(text: str) -> str:
    """`text` as a value inside `{...}` or `[...]`, quoted only if it must be."""
    if re.fullmatch(_PLAIN, text):
        return text
    return single_quoted(text) if "\\" in text or '"' in text else f'"{text}"'


def position(mark: Any) -> Position:
    return Position(mark.line + 1, mark.column + 1)


def refuse_merge_markers(text: str) -> None:
    if marker := _MERGE_MARKER.search(text):
        at = Position(text.count("\n", 0, marker.start()) + 1, 1)
        message = "The file holds the markers of an unresolved git merge conflict."
        hint = "Keep one side, and delete the <<<<<<<, ======= and >>>>>>> lines."
        raise UnreadableError("merge-conflict", at, message, hint)


def syntax_error(error: yaml.MarkedYAMLError, text: str) -> UnreadableError:
    at = position(error.problem_mark)
    problem = error.problem or ""
    if typo := _typo_error(text, error.problem_mark):
        return typo
    # An unclosed quote or bracket is noticed far from where it was opened.
    if error.context_mark and ("end of stream" in problem or "flow" in (error.context or "")):
        at = position(error.context_mark)
    above, line = ["", *text.split("\n"), ""][at.line - 1 : at.line + 1]
    if "\t" in line:
        hint = "This line holds a tab; indent with spaces."
    elif "\N{NO-BREAK SPACE}" in above + line:
        hint = "This line or the one above holds a no-break space; use ordinary spaces."
    elif line.startswith("```"):
        hint = "Delete the Markdown fence around the spec."
    elif "escape" in problem or "hex" in problem:
        hint = "Put text that holds backslashes in single quotes."
    else:
        hint = "Check the indentation and brackets, and quote text that holds ': ' or starts with a symbol."
    message = f"This is not valid YAML: {' '.join(filter(None, [problem, error.context]))}."
    return UnreadableError("syntax", at, message, hint)


def _typo_error(text: str, mark: Any) -> UnreadableError | None:
    """Looks for a small edit near `mark` that gets the parser past that line, and reports it as the fix."""
    start = text.rfind("\n", 0, mark.index) + 1
    end = start + len(text[start:].partition("\n")[0])
    if end - start > SHOWN_CHARACTERS:
        return None
    for message, begin, stop, replacement in _candidate_fixes(text, start, mark.index, end):
        fixed = text[:begin] + replacement + text[stop:]
        if _parses_past(fixed, mark.line):
            line_start = text.rfind("\n", 0, begin) + 1
            at = Position(text.count("\n", 0, begin) + 1, begin - line_start + 1)
            line = fixed[line_start:].partition("\n")[0].strip()
            return UnreadableError("syntax", at, message, f"Write: {line}")
    return None


def _candidate_fixes(text: str, start: int, index: int, end: int) -> Iterator[tuple[str, int, int, str]]:
    """Candidate fixes for an error at `index` in the line from `start` to `end`: message, span and replacement."""
    line = text[start:end]
    if re.match(r":[\[{,}]", text[index : index + 2]):
        fixed = re.sub(r":(?=[\[{])", ": ", re.sub(r":(?=[,}])", ": null", text[index:end]))
        yield "The space after the colon is missing.", index, end, fixed
    # The parser meets a missing comma at the next key, or at that key's colon.
    window = max(0, start - SHOWN_CHARACTERS)
    for gap in re.compile(r"(?<=[^\s,:{\[])\s+([\w.-]+): ").finditer(text, window, end):
        if gap.start(1) <= index < gap.end():
            yield f"The comma before {gap[1]!r} is missing.", gap.start(), gap.start(), ","
    keys = [key for key in re.compile(_KEY_IN_BRACES).finditer(text, start, end) if key.end() <= index]
    if (
        keys
        and (value := re.compile(_VALUE_IN_BRACES).match(text, keys[-1].end(), end))
        and value[0][0] not in "\"'[{"
    ):
        message = (
            "Inside braces, a value that holds a comma or a bracket, or starts with a symbol, needs quotes."
        )
        yield message, value.start(), value.end(), in_braces(value[0])
    # Outside braces the parser meets `key:value` only at the line after it.
    above = text.rfind("\n", 0, max(0, start - 1)) + 1
    for begin, candidate in ((start, line), (above, text[above:start])):
        if key := re.match(r"[ -]*[\w.-]+:(?=\S)", candidate):
            yield "The space after the colon is missing.", begin + key.end(), begin + key.end(), " "


def _parses_past(text: str, line: int) -> bool:
    """Whether `text` is valid YAML up to the first point after `line` that is outside all brackets."""
    in_brackets: list[bool] = []
    events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
    try:
        for event in events:
            if event.start_mark.line > line and not (in_brackets and in_brackets[-1]):
                break
            if isinstance(event, yaml.CollectionStartEvent):
                in_brackets.append(bool(event.flow_style))
            elif isinstance(event, yaml.CollectionEndEvent):
                in_brackets.pop()
    except yaml.YAMLError:
        return False
    return True
