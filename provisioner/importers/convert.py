"""From a source file's YAML to a spec that validates, with the notes on what differs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from provisioner import names
from provisioner.importers import scale_config
from provisioner.importers.draft import Draft
from provisioner.importers.repair import valid_spec
from provisioner.importers.runs_on import config as runs_on
from provisioner.importers.source import with_lower_case_keys
from provisioner.importers.writer import TOKEN_PARAMETER, one_line
from provisioner.spec.diagnostics import START
from provisioner.spec.document import Node

_FORMAT_KEY = re.compile(r"""\b(runner_types|runners|images|_extends)["' \t]*:""", re.IGNORECASE)


class Note(NamedTuple):
    line: int  # in the source
    pool: str | None
    text: str


@dataclass(frozen=True)
class Imported:
    spec: str | None  # None if no runner became a pool
    pools: int
    notes: list[Note]


def may_be_a_source(text: str) -> bool:
    """Whether the text has a key of either format. Without one, its YAML errors are beside the point."""
    return _FORMAT_KEY.search(text) is not None


def convert(root: Node, name: str | None, region: str, repos: Sequence[str] = ()) -> Imported | None:
    """Returns None for a file of neither format. With no `name`, the fleet is named after its runners."""
    root = with_lower_case_keys(root)
    top_level: dict[str, Any] = {"name": name, "region": region}
    if repos:
        top_level["ci"] = {"github": {"repos": list(repos), "token_parameter": TOKEN_PARAMETER}}
    if scale_config.recognises(root):
        draft = Draft(scale_config.FORMAT, top_level)
        scale_config.read(root, draft, region)
    elif runs_on.recognises(root):
        draft = Draft(runs_on.FORMAT, top_level)
        runs_on.read(root, draft, region)
    else:
        return None
    top_level["name"] = name or f"ci-{names.digest(*sorted(draft.pools))}"
    if draft.pools and not repos:
        draft.notes.check(START, "workers take no jobs until the spec has ci. Add it, or import with --repo.")
    spec = valid_spec(draft)
    groups = [(None, draft.notes), *((name, pool.notes) for name, pool in draft.pools.items())]
    notes = [
        Note(at.line, pool, one_line(text)) for pool, group in groups for text, at in group.places.items()
    ]
    return Imported(spec, len(draft.pools), sorted(notes, key=lambda note: note.line))
