"""An App, a runner group and a long list of repositories, from the spec to what the function is told."""

import io
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from provisioner.ci.github.settings import Settings
from provisioner.contract import keys
from provisioner.cost.prices import shipped
from provisioner.github_api import GitHubError
from provisioner.render.root import VARIABLES_FILE, render
from provisioner.review.diff import snapshot
from provisioner.review.formats import as_text
from provisioner.review.report import build_report
from provisioner.spec.pasted import masked
from tests.ci.github.app import pem_of, private_key
from tests.reconciler.actions import TOKEN
from tests.support import check_spec, check_text, spec_of

APP = {"id": 123456, "key_parameter": "/ci/key"}


def checked(**github):
    return check_spec(spec_of({"a": {"os": "debian-12", "instance": "c5.large"}}, ci={"github": github}))


def variable(**github):
    return json.loads(render(checked(**github).fleet)[VARIABLES_FILE])["queue"]


def settings(**github):
    return Settings(**json.loads(variable(**github)["settings"]))


def test_the_function_is_told_of_a_token_or_of_an_app():
    with_token = settings(org="acme", token_parameter="/t")
    assert with_token == Settings([], "acme", "https://api.github.com", "/t", None)
    assert settings(org="acme", app=APP, runner_group=" ${GPU} größe ") == replace(
        with_token,
        token_parameter=None,
        app_id=123456,
        app_key_parameter="/ci/key",
        runner_group="${GPU} größe",
    )


def test_a_list_goes_to_the_bucket_before_it_fills_the_functions_variables():
    names = [f"acme/r{number:03}" for number in range(200)]
    # Each takes 14 characters, with its quotes escaped.
    short, long = (variable(repos=names[:count], token_parameter="/t") for count in (192, 193))
    assert "repositories" not in short
    assert len(json.dumps(short["settings"])) < 3000
    assert long["repositories"] == names[:193]
    told = settings(repos=names, token_parameter="/t")
    assert (told.repos, told.repos_in_bucket) == ([], True)


@pytest.mark.parametrize(
    ("github", "words", "line"),
    [
        ({"org": "acme"}, "neither app nor token_parameter", "github:"),
        ({"org": "acme", "app": APP, "token_parameter": "/t"}, "not both", "token_parameter: /t"),
        ({"repos": ["a/b", "A/c", "d/e"], "app": APP}, "d/e does not belong to a", "- d/e"),
        ({"repos": "a/b", "app": APP, "runner_group": "gpu"}, "Add org: a", "runner_group: gpu"),
        ({"org": "acme", "app": APP, "runner_group": " "}, "not a runner group's name", "runner_group: ' '"),
        (
            {"org": "acme", "app": APP, "webhook_secret_parameter": "/ci/key"},
            "cannot share",
            "webhook_secret_parameter: /ci/key",
        ),
        ({"org": "acme", "app": 5}, "app must be a map", "app: 5"),
        ({"org": "acme", "app": {"id": 5}}, "'key_parameter' is missing", "app:"),
        ({"org": "acme", "app": APP | {"id": "Iv23liAbc"}}, "not its Client ID", "id: Iv23liAbc"),
        ({"org": "acme", "app": APP | {"id": 0}}, "not an App's id", "id: 0"),
    ],
)
def test_a_mistake_is_shown_at_its_line(github, words, line):
    (found,) = checked(**github).diagnostics
    assert words in f"{found.message} {found.hint}"
    assert found.text.strip() == line


def pasted_forms():
    pem = pem_of(private_key())
    return [TOKEN, pem, pem.replace("\n", "\\n"), pem.replace("\n", " "), pem.partition("\n")[2]]


def test_a_pasted_secret_is_refused_and_in_no_message():
    for secret in pasted_forms():
        for fields in (
            {"token_parameter": secret},
            {"app": secret},
            {"app": APP | {"id": secret}},
            {"app": APP | {"key_parameter": secret}},
            {"app": APP, "runner_group": secret},
            {"app": APP, "webhook_secret_parameter": secret},
        ):
            (found,) = checked(org="acme", **fields).diagnostics
            assert not any(part in str(found) for part in ("t0ken", "MII"))


@pytest.mark.parametrize(
    "place", ["    key: SECRET", "    key: |\n      SECRET", "SECRET", "    app: {key:SECRET}"]
)
def test_a_secret_that_breaks_the_spec_is_not_shown_either(place):
    for secret in pasted_forms():
        head = "name: a\nregion: us-east-1\nci:\n  github:\n    org: acme\n"
        shown = str(check_text(f"{head}{place.replace('SECRET', secret)}\npools: {{}}\n").diagnostics)
        assert "error" in shown
        assert not any(part[:16] in shown for part in ("t0ken", *pem_of(private_key()).splitlines()[1:-2]))


def test_a_grant_that_reaches_the_key_is_found():
    pool = {"os": "debian-12", "instance": "c5.large", "permissions": {"parameters": "/ci/*"}}
    (found,) = check_spec(spec_of({"a": pool}, ci={"github": {"org": "acme", "app": APP}})).diagnostics
    assert "the GitHub App's key" in found.message


def test_masking_hides_a_secret_and_moves_nothing():
    for secret in pasted_forms():
        text = f"key: {secret}\nregion: us-east-1\n"
        hidden = masked(text)
        assert list(map(len, hidden.split("\n"))) == list(map(len, text.split("\n")))
        assert set(hidden.removeprefix("key:").removesuffix("region: us-east-1\n")) <= set(
            "* \n\\n-ENDRSAPIVTKY"
        )


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({"token_parameter": "/t"}, {"app": APP}, "app none → 123456 (key in /ci/key)"),
        ({"app": APP}, {"app": APP | {"id": 7}}, "→ 7 (key in /ci/key)"),
        ({"app": APP}, {"app": APP | {"key_parameter": "/new"}}, "→ 123456 (key in /new)"),
        ({"app": APP}, {"app": APP, "runner_group": "gpu"}, "runner_group default → gpu"),
        ({"app": APP, "runner_group": "gpu"}, {"app": APP}, "workers join another runner group"),
    ],
)
def test_a_diff_words_the_change(before, after, words):
    sides = (snapshot(checked(org="acme", **side).fleet) for side in (before, after))
    assert words in as_text(build_report("test", "", *sides, shipped("us-east-1")))


class Bucket(dict):
    exceptions = SimpleNamespace(NoSuchKey=KeyError, NoSuchBucket=KeyError)

    def get_object(self, Bucket, Key):
        return {"Body": io.BytesIO(self[Key]), "ETag": "1"}


def test_a_list_in_the_bucket_is_loaded_and_a_lost_one_is_not_the_whole_organization():
    clients = SimpleNamespace(bucket="b", s3=Bucket())
    settings = Settings([], "acme", "https://a.example", "/t", None, repos_in_bucket=True)
    with pytest.raises(GitHubError, match="fleet apply"):
        settings.with_repositories(clients)
    clients.s3[keys.REPOSITORIES] = b'["acme/a", "acme/b"]'
    loaded = settings.with_repositories(clients)
    assert (loaded.repos, loaded.with_repositories(None)) == (["acme/a", "acme/b"], loaded)
