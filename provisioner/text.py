"""Small pieces of wording and layout that several outputs share."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# A hint that is nothing but a command of the AWS CLI has no backticks.
_COMMAND = re.compile(r"`[^`]{1,400}`|aws [a-z0-9-]+ [a-z-]+ --.*")
_PHRASE = re.compile(rf'( *)((?:{_COMMAND.pattern}|"[^"]{{1,200}}"|[^ ])+)')
_WORD = re.compile(r"( *)([^ ]+)")
# Indentation, or a list's marker.
_MARGIN = re.compile(r" *(?:[-+~!|]|\d+\.) | +")
_NARROWEST_COLUMN = 30


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def time_left(seconds: float) -> str:
    hours, minutes = divmod(max(0, round(seconds / 60)), 60)
    return f"{hours}h{minutes:02}m"


def listed_briefly(items: Sequence[str], most: int = 20, separator: str = ", ") -> str:
    return separator.join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def strip_control_codes(text: str) -> str:
    """Text from a spec or a worker, which must not steer the terminal."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text.replace("\r\n", "\n").replace("\r", "\n"))


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Lay out a table, a line for each row. Put long text in the last column, where `wrapped` continues it."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def table(rows: Sequence[Sequence[str]], width: int) -> str:
    """Lay out a table of figures. If it is too wide, each row's first cell gets a line of its own."""
    layouts = (
        ([""] * len(rows), rows),
        ([row[0] for row in rows], [row[1:] for row in rows]),
        ([f"{row[0]}  {row[-1]}".rstrip() for row in rows], [row[1:-1] for row in rows]),
    )
    for headings, cells in layouts:
        lines = columns(cells, indent="  " if any(headings) else "").split("\n")
        if max(map(len, lines)) <= width:
            break
    return "\n".join(filter(None, chain.from_iterable(zip(headings, lines, strict=True))))


def wrapped(text: str, width: int) -> str:
    """Break long lines between words. An address, a "quotation" or a `command` can still be copied.

    A command that is longer than a line continues after a backslash, as in a shell.
    """
    return "\n".join(part for line in text.split("\n") for part in _wrapped_line(line, width))


def _wrapped_line(line: str, width: int) -> Iterator[str]:
    if len(line) <= width:
        yield line
        return
    indent = " " * _hanging_indent(line, width)
    current = ""
    for gap, phrase in _PHRASE.findall(line):
        is_split = len(indent) + len(phrase) > width
        ending = " \\" if is_split and _COMMAND.match(phrase) else ""
        words = _WORD.findall(gap + phrase) if is_split else [(gap, phrase)]
        for number, (space, word) in enumerate(words):
            if current and len(current + space + word + ending) > width:
                yield current + (ending if number else "")
                current = indent[: max(width - len(word + ending), 2)] + word
            else:
                current += space + word
    yield current


def _hanging_indent(line: str, width: int) -> int:
    """Continue a table's row under its last column, if that leaves room, and other text under its start."""
    gaps = list(re.finditer(r"(?<=\S)  +(?=\S)", line[: width - _NARROWEST_COLUMN + 1]))
    margin = _MARGIN.match(line)
    return gaps[-1].end() if gaps else min(margin.end() if margin else 2, width - _NARROWEST_COLUMN)
