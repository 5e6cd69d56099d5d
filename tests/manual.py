"""The manual's pages, and the specs and commands in them."""

import re
from textwrap import dedent

import yaml
from typer.main import get_command

from provisioner.cli.main import app
from tests.support import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = {"README.md": REPOSITORY / "README.md"} | {
    path.relative_to(DOCS).as_posix(): path for path in sorted(DOCS.rglob("*.md"))
}
TEXTS = {name: path.read_text() for name, path in PAGES.items()}


def blocks(text):
    """Each fenced block's language and text. A spec is `yaml`, and a GitHub workflow `yml`."""
    return [
        (language, dedent(body)) for language, body in re.findall(r"```(\w*)\n(.*?) *```", text, re.DOTALL)
    ]


def whole_spec(body, base=None):
    """A spec that has no name is the lines to set in `base`, by default the tutorial's."""
    if re.search(r"^name:", body, re.MULTILINE):
        return body
    base = base or next(text for language, text in blocks(TEXTS["tutorial.md"]) if language == "yaml")
    return yaml.safe_dump(_laid_over(yaml.safe_load(base), yaml.safe_load(body)), sort_keys=False)


def _laid_over(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _laid_over(old.get(key), value) for key, value in new.items()}


def tutorial_actions():
    """The text of each, with its blocks."""
    section = TEXTS["tutorial.md"].partition("## Ten actions")[2].partition("\n## ")[0]
    numbered = re.findall(r"^(\d+)\. (.*(?:\n(?: .*)?$)*)", section, re.MULTILINE)
    assert [int(number) for number, _ in numbered] == list(range(1, len(numbered) + 1))
    return [text for _, text in numbered]


def typed_lines(language, body):
    """What a reader types of a block."""
    lines = body.replace("\\\n", " ").splitlines()
    if language == "console":
        return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return lines if language in ("sh", "bash") else []


def visible_commands(group=None, path=()):
    for name, command in (group or get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from visible_commands(command, (*path, name))
        elif not command.hidden:
            yield (*path, name), command
