"""What `fleet github setup` writes into a spec."""

import codecs

import pytest

from provisioner.ci.github.setup.spec_edit import write_fields

APP = {"app": {"id": 7, "key_parameter": "/key"}}
LINE = "app: {id: 7, key_parameter: /key}"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "fleet.yaml"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("name: é # ü\n\n# end\n", f"name: é # ü\nci:\n  github:\n    {LINE}\n\n# end\n"),
        ("a:\n    b: [1,\n      2]", f"a:\n    b: [1,\n      2]\nci:\n    github:\n        {LINE}"),
        ("a: |\n  text\n...\n", f"a: |\n  text\nci:\n  github:\n    {LINE}\n...\n"),
        ("ci: # later\na: 1\n", f"ci: # later\n  github:\n    {LINE}\na: 1\n"),
        ("ci:\n  github: ~\n", f"ci:\n  github:\n    {LINE}\n"),
        (
            "ci:\n  github:\n    token_parameter: /t\n    repos:\n    - a/b # ours\n\n# Pools\na: 1\n",
            f"ci:\n  github:\n    repos:\n    - a/b # ours\n    {LINE}\n\n# Pools\na: 1\n",
        ),
        (
            "ci:\n  github:\n    app:\n      key_parameter: /key # mine\n",
            "ci:\n  github:\n    app:\n      key_parameter: /key # mine\n      id: 7\n",
        ),
        ("ci: {github: {org: a, token_parameter: /t}} # x\n", f"ci: {{github: {{org: a, {LINE}}}}} # x\n"),
        ("ci: {}\n", f"ci: {{github: {{{LINE}}}}}\n"),
    ],
)
def test_only_the_apps_lines_change(file, before, after):
    file.write_text(before)
    assert (write_fields(file, APP, ["token_parameter"]), file.read_text()) == (True, after)


@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_the_encoding_the_line_ends_the_mode_and_a_link_stay(file, mark, encoding):
    file.write_bytes(mark + "name: é\r\n".encode(encoding))
    file.chmod(0o640)
    (link := file.with_name("link.yaml")).symlink_to(file)
    assert write_fields(link, APP, [])
    assert file.read_bytes() == mark + f"name: é\r\nci:\r\n  github:\r\n    {LINE}\r\n".encode(encoding)
    assert (link.is_symlink(), file.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize(
    "text",
    [
        "x-a: &a {org: a}\nci: {github: *a}\n",
        "x-a: &a {token_parameter: /t}\nci:\n  github:\n    <<: *a\n",
        "x-a: &a [1]\nb: 2\nc: [",
        "",
        "- 1\n",
        "ci: github\n",
    ],
)
def test_what_would_come_to_mean_something_else_is_left_alone(file, text):
    file.write_text(text)
    assert (write_fields(file, APP, ["token_parameter"]), file.read_text()) == (False, text)


def test_a_spec_that_ends_with_an_alias_is_written(file):
    file.write_text("pools:\n  a: &pool\n    os: x\n  b: *pool\n")
    assert write_fields(file, APP, [])
    assert file.read_text().endswith(f"  b: *pool\nci:\n  github:\n    {LINE}\n")
