"""The manual is held to the product."""

import re

import pytest

from provisioner.check import check
from provisioner.ci.github.setup.starter import first_spec, first_workflow
from provisioner.render.root import render
from provisioner.spec.models import Pool, Spec
from provisioner.toolchain.rules import RULES
from tests.manual import PAGES, TEXTS, blocks, tutorial_actions, typed_lines, visible_commands, whole_spec
from tests.support import REPOSITORY, check_text

SPECS = [
    pytest.param(body, id=name)
    for name, text in TEXTS.items()
    for language, body in blocks(text)
    if language == "yaml"
]
COMMANDS = dict(visible_commands())


@pytest.mark.parametrize("text", SPECS)
def test_every_spec_in_the_manual_is_clean(text):
    assert check_text(whole_spec(text)).diagnostics == []


def test_a_first_job_takes_ten_actions_of_one_command_at_most():
    typed = [[line for block in blocks(text) for line in typed_lines(*block)] for text in tutorial_actions()]
    assert len(typed) == 10
    assert [lines for lines in typed if len(lines) > 1 or re.search("[;&|]", "".join(lines))] == []


def test_the_tutorial_shows_the_files_that_are_written():
    shown, spec = dict(blocks(TEXTS["tutorial.md"])), first_spec(["octocat/app"], "us-east-1")
    assert (shown["yaml"], shown["yml"]) == (spec.decode(), first_workflow(check_text(spec).fleet).decode())


@pytest.mark.parametrize("path", sorted((REPOSITORY / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_every_example_is_clean_and_renders(path):
    checked = check(path)
    assert checked.diagnostics == []
    assert sum(name.startswith("bundles/") for name in render(checked.fleet)) == len(checked.fleet.pools)


def first_cells(page):
    rows = re.findall(r"^\| (`.*?) \| (.*?) \|", TEXTS[page], re.MULTILINE)
    return {name: second for first, second in rows for name in re.findall(r"`(.*?)`", first)}


def test_every_rule_has_its_line():
    documented = {
        name: cell for name, cell in first_cells("toolchains.md").items() if re.match("error|warning", cell)
    }
    assert documented == {name: rule.severity + "*" * (not rule.waivable) for name, rule in RULES.items()}


def test_every_field_has_its_line():
    assert {*Spec.model_fields, *Pool.model_fields} <= first_cells("spec.md").keys()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", TEXTS[page])
    ):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], anchor


def mistakes(text):
    """The commands and options that a page names after `fleet`, in a block or a sentence, and that do not exist."""
    lines = [line for block in blocks(text) for line in typed_lines(*block)]
    lines += re.findall(r"`(fleet [^`]*)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    for line in lines:
        for called in re.findall(r"(?:^|[ (])fleet +([a-z][^#&|;>)]*)", line):
            words = called.partition(" -- ")[0].split()
            command = COMMANDS.get(tuple(words[:2])) or COMMANDS.get(tuple(words[:1]))
            if not command:
                yield from (
                    [] if len(words) == 1 and any(path[0] == words[0] for path in COMMANDS) else [called]
                )
                continue
            known = {
                "--help",
                *(name for each in command.params for name in (*each.opts, *each.secondary_opts)),
            }
            yield from (
                f"{words[0]} {flag}"
                for flag in re.findall(r"[ \[](--?[a-z-]+)", " ".join(words))
                if flag not in known
            )


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_option_in_the_manual_exists(page):
    assert list(mistakes(TEXTS[page])) == []


def test_a_wrong_command_or_option_would_be_found():
    page = "Run `fleet stats`.\n```sh\nfleet init && fleet apply --force\nfleet run a -- make --jobs 2\n```"
    assert list(mistakes(page)) == ["apply --force", "stats"]


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if f"(docs/{page})" not in TEXTS["README.md"]] == ["README.md"]


def test_every_command_has_its_line_and_an_example():
    assert {path[0] for path in COMMANDS} <= first_cells("commands.md").keys()
    assert [
        path for path, command in COMMANDS.items() if f"fleet {' '.join(path)}" not in command.epilog
    ] == []
