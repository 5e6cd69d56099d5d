import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.importers.support import imported, runner

AWKWARD = [
    "a\nbudget: 0",
    "a\rb",
    "a\u2028b",
    "a\x85b",
    "a\tb",
    "it's #1",
    '"',
    "C:\\temp",
    "{a}",
    "*a",
    "010",
    "no",
    "~",
]


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_in_its_value_and_its_comment(text):
    plain = runner(family="c7a.large").pools["r"]
    result = runner(family="c7a.large", tags=[f"k:{text}"], extras=[text], **{text: text})
    assert list(yaml.safe_load(result.text)) == ["name", "region", "ci", "pools"]
    assert result.pools == {"r": plain | {"tags": {"k": text}}}
    assert all(note.text.isprintable() for note in result.notes)


@pytest.mark.parametrize(
    ("key", "script"),
    [
        ("preinstall", "export TOKEN=hunter2\nmake\n"),
        ("preinstall", "login ada hunter2"),
        ("postinstall", "docker login -u ada -p hunter2"),
    ],
)
def test_a_script_is_named_but_not_shown(key, script):
    result = runner(**{key: script})
    assert result.notes_with(f"over: {key}.")
    assert "hunter2" not in result.text + str(result.notes)


def test_only_the_tag_that_holds_a_secret_is_left_out():
    result = runner(family="c7a.large", tags=["db_password:hunter2", "team:ml"])
    assert result.pools["r"]["tags"] == {"team": "ml"}
    assert result.notes_with("the tag 'db_password'")
    assert "hunter2" not in result.text + str(result.notes)


def test_names_are_kept_where_a_pool_can_have_them():
    names = ["gpu large", "gpu-large", "010", "true", "1.10", "Big", "big", "a/b", "\u65e5\u672c"]
    result = imported({"runners": {name: {"family": "c7a.large"} for name in names}})
    assert list(result.pools) == ["gpu-large", "010", "true", "1.10", "Big", "a-b"]
    for name in ("gpu large", "big", "\u65e5\u672c"):
        assert result.notes_with(f"Left out: the runner '{name}'")
    assert result.notes_with("the name 'a/b'")


PLAIN = "runners:\n  r: {family: [c7a], cpu: 4, image: ubuntu22-full-x64, spot: false, volume: 80gb}\n"


@pytest.mark.parametrize(
    "text",
    [
        "Runners:\n  r: {Family: [C7A], CPU: 4, Image: Ubuntu22-Full-X64, spot: FALSE, volume: 80GB}\n",
        "base: &base {family: c7a, cpu: 2, spot: 'false', volume: 80gb}\n"
        "runners:\n  r:\n    <<: *base\n    cpu: 4\n    image: ubuntu22-full-x64\n",
    ],
)
def test_letter_case_and_anchors_change_nothing(text):
    assert imported(text).text == imported(PLAIN).text


def test_of_two_keys_that_differ_in_case_the_other_is_noted():
    result = runner(family="c7a", CPU=8, cpu=2)
    assert result.pools["r"]["instance"] == ["c7a.large"]
    assert result.notes_with("CPU: 8")


def test_a_list_without_brackets_inside_braces_is_noted():
    assert imported("runners:\n  r: {family: c7a.large, m7a.large}\n").notes_with("m7a.large", "brackets")


WORDS = [
    *AWKWARD,
    "",
    "<<",
    "<<:x",
    "r",
    "c7a",
    "g5.xlarge",
    "windows",
    "linux",
    "ubuntu24-gpu-x64",
    "9gb:9000iops",
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.sampled_from([-1, 0, 4, 0.5, 10**6, 10**30]) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["r", "a\nb"]), inner),
    max_leaves=3,
)


def some_of(keys, **usual):
    changes = st.dictionaries(st.sampled_from(keys.split()), VALUES, max_size=3)
    return st.builds(lambda base, changed: base | changed, st.fixed_dictionaries(usual), changes)


def named(entries):
    return st.fixed_dictionaries({"r": entries})


RUNS_ON = some_of(
    "admins pools",
    runners=named(some_of("cpu ram family image volume disk hdd spot tags ssh", image=st.just("r"))),
    images=named(some_of("ami owner name arch platform main_disk_size", name=st.just("x"))),
    pools=named(
        some_of(
            "runner timezone schedule",
            runner=st.just("r"),
            schedule=st.lists(
                some_of("hot stopped match", hot=st.just(2), match=some_of("day time")), max_size=2
            ),
        )
    ),
)
SCALE_CONFIG = st.fixed_dictionaries(
    {
        "runner_types": named(
            some_of("instance_type os ami disk_size min_available max_available labels variants")
        )
    }
)


@settings(max_examples=150)
@given(RUNS_ON | SCALE_CONFIG)
def test_any_values_give_a_valid_spec_or_say_why_the_runner_is_missing(source):
    result = imported(source)
    assert "r" in result.pools or result.notes_with("Left out: the runner 'r'")
