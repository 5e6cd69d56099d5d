"""Specs that are valid, but probably do not say what was meant."""

import pytest

from tests.support import check_text

POOL = "name: test\nregion: us-east-1\npools:\n  a:\n    os: debian-12\n    instance: c7i.large\n"


def warnings(text):
    checked = check_text(POOL + text)
    assert checked.fleet, checked.diagnostics
    return checked.diagnostics


@pytest.mark.parametrize("path", [r"C:\temp\build", r"C:\new", r".\bin", r"tools\bin"])
def test_lost_backslashes_warn_and_the_hint_keeps_them(path):
    (found,) = warnings(f'    env: {{A: "{path}"}}\n')
    assert (found.rule, found.line) == ("backslash-escape", 7)
    assert f"write '{path}'." in found.hint
    assert check_text(POOL + f"    env: {{A: '{path}'}}\n").fleet.pools["a"].spec.env == {"A": path}


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        (r'    env: {A: "one\ntwo", B: "C:\\temp", C: "a\x09b", D: C:\temp}', []),
        ("    env:\n      COLOUR: #fff", ["nothing-to-unset"]),
        ("tags:\n  team:", ["nothing-to-unset"]),
        ("    env: {JOB: null}\ndefaults: {env: {JOBS: 4}}", ["nothing-to-unset"]),
        ("    env: {PATH: null}", []),
        ("    env: {<<: {A: 1}, A: }", []),
        ("    env: {A: &b c}", ["unused-anchor"]),
        ("    env: {A: &b c, D: *b}", []),
        ("    disk: 90\ndefaults: {disk: 80}", ["unused-default"]),
        ("    spot: true\ndefaults: {spot: maybe}", ["unused-default", "invalid-value"]),
        ("    size: {max: 4}\ndefaults: {size: {min: 1, max: 2}}", ["unused-default"]),
        ("    size: {max: 4}\ndefaults: {size: {min: 2}}", []),
        ("    disk: 90\n  b: {os: debian-12, instance: c7i.large}\ndefaults: {disk: 80}", []),
    ],
)
def test_text_that_has_no_effect_warns(text, rules):
    assert [found.rule for found in warnings(text + "\n")] == rules
