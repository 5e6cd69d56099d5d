"""Writes a draft as YAML, with its notes as comments."""

import re
from collections.abc import Iterator
from textwrap import wrap

from provisioner.importers.draft import Draft
from provisioner.spec.models import Pool

TOKEN_PARAMETER = "/ci/github-token"

_WIDTH = 110
# Text that no YAML reader takes for anything else, also inside brackets.
_PLAIN = re.compile(r"(?!(?i:true|false|yes|no|on|off|y|n|null)$)[A-Za-z/][\w./-]*", re.ASCII)
_CI_EXAMPLE = "# ci: {github: {repos: [OWNER/NAME], token_parameter: " + TOKEN_PARAMETER + "}}"
# Both systems sign in as an App, which neither file names.
_APP_HINT = (
    "# To sign in as a GitHub App, run `fleet github setup`, and put app: {id, key_parameter} in place of the token.",
    "# With org, runner_group: NAME puts the workers into one of the organization's runner groups.",
)


def one_line(text: str) -> str:
    """Spells out line breaks and invisible characters, so that users' text cannot leave its comment or string."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_yaml(draft: Draft) -> str:
    return "\n".join(_lines(draft)) + "\n"


def _lines(draft: Draft) -> Iterator[str]:
    yield f"# Imported from {draft.source_format}."
    yield from (f"# {one_line(note)}" for note in draft.notes.places)
    yield from (f"{key}: {_flow(value)}" for key, value in draft.top_level.items())
    if not draft.has_ci:
        yield _CI_EXAMPLE
    yield from _APP_HINT
    yield "\npools:"
    for name, pool in draft.pools.items():
        yield f"  {_flow(name)}:"
        yield from (f"    # {one_line(note)}" for note in pool.notes.places)
        for key in sorted(pool.fields, key=list(Pool.model_fields).index):
            yield from _field(key, pool.fields[key])


def _field(key: str, value: object) -> list[str]:
    if key == "schedule" and isinstance(value, list):
        return [f"    {key}:", *(f"      - {_flow(entry)}" for entry in value)]
    start = f"    {key}: "
    if key == "instance":
        indent = " " * (len(start) + 1)
        return wrap(start + _flow(value), _WIDTH, subsequent_indent=indent, break_on_hyphens=False)
    return [start + _flow(value)]


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if _PLAIN.fullmatch(value):
        return value
    if value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    # The spec takes \x09 as meant, where \t looks like a part of a Windows path.
    return '"' + one_line(re.sub(r"[\t\r]", lambda match: f"\\x{ord(match[0]):02x}", escaped)) + '"'
