import codecs
import subprocess

import pytest
from typer.testing import CliRunner

from provisioner.cli.main import app
from tests.support import check_text

SOURCE = "runners:\n  gpu:\n    family: g6.xlarge\n    image: ubuntu24-gpu-x64\n    extras: caf\u00e9\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(source, *options, expect=0):
        if source is not None:
            (tmp_path / "in.yml").write_bytes(source if isinstance(source, bytes) else source.encode())
        arguments = ["import", "in.yml", "--region", "eu-west-1", *options]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == expect, result.output
        assert bool(result.stdout) == (expect == 0 and "--out" not in options)
        return result

    return run


def test_the_spec_goes_to_stdout_and_the_notes_to_stderr(run):
    result = run(SOURCE)
    spec = check_text(result.stdout).fleet.spec
    assert (spec.region, spec.ci, list(spec.pools)) == ("eu-west-1", None, ["gpu"])
    assert "in.yml:5: pool gpu: Not carried over: extras" in result.stderr
    assert "no jobs until the spec has ci" in result.stderr


def test_name_and_repositories(run):
    spec = check_text(run(SOURCE, "--name", "007", "--repo", "a/b", "--repo", "a/c").stdout).fleet.spec
    assert (spec.name, spec.ci.github.repos) == ("007", ("a/b", "a/c"))


def name_in(result):
    return check_text(result.stdout).fleet.spec.name


def test_each_repository_gets_a_name_of_its_own(run):
    repositories = ("a-b/c", "a/b-c", "A/App.git", "_a/b")
    names = [name_in(run(SOURCE, "--repo", each)) for each in repositories]
    assert names[:3] == ["a-b.c", "a.b-c", "a.app"]
    assert name_in(run(SOURCE)) == name_in(run(SOURCE)) != name_in(run(SOURCE.replace("gpu:", "other:")))
    assert "repos: [a/app]" in run(SOURCE, "--repo", "A/App.git").stdout


def test_a_file_in_a_checkout_names_the_fleet_after_that(tmp_path):
    def name_from(checkout):
        (source := checkout / ".github" / "runs-on.yml").parent.mkdir(parents=True)
        source.write_text(SOURCE)
        return name_in(CliRunner().invoke(app, ["import", str(source), "--region", "eu-west-1"]))

    clone = tmp_path / "clone"
    subprocess.run(["git", "init", "-q", clone], check=True)
    subprocess.run(["git", "-C", clone, "remote", "add", "origin", "git@github.com:Acme/app.git"], check=True)
    assert (name_from(clone), name_from(tmp_path / "unpacked")) == ("acme.app", "unpacked")


def test_out_saves_what_would_be_printed_and_overwrites_nothing(run, tmp_path):
    run("runners: {}\n", "--out", "ci/fleet.yml", expect=1)
    run(SOURCE, "--out", "ci/fleet.yml")
    for out in ("ci/fleet.yml", "ci/fleet.yaml", "ci"):
        assert "exists" in run(SOURCE, "--name", "other", "--out", out, expect=1).stderr
    assert {path.name: path.read_text() for path in (tmp_path / "ci").iterdir()} == {
        "fleet.yml": run(SOURCE).stdout
    }


@pytest.mark.parametrize(
    "saved",
    [
        SOURCE.encode("utf-8-sig"),
        SOURCE.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + SOURCE.encode("utf-16-be"),
    ],
    ids=["bom", "utf-16-crlf", "utf-16-be"],
)
def test_files_as_editors_save_them(run, saved):
    assert run(saved).output == run(SOURCE).output


@pytest.mark.parametrize(
    "source",
    [
        "",
        "- runners: {}\n",
        "name: a\nregion: us-east-1\npools: {a: {}}\n",
        "resources: [a]\nimages: [{name: b}]\n",
        "# Notes\n\nNot: YAML: at all\n",
        "Outputs: {Id: !Ref Thing}\n",
    ],
)
def test_a_file_of_neither_kind_gets_a_sentence(run, source):
    (line,) = run(source, expect=1).stderr.splitlines()
    assert "in.yml is neither" in line


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, ["Cannot read in.yml"]),
        ("runners:\n  a: [\n", ["in.yml:", "not valid YAML"]),
        ("runners:\n  a: {}\n  a: {}\n", ["in.yml:3:", "Remove or rename"]),
        (SOURCE.encode("latin-1"), ["in.yml:5:", "Save the file as UTF-8"]),
        ("runners:\n  a:\n    cpu: lots\n", ["in.yml:3:", "Write one such as 8", "no runner"]),
        ("runner_types: [a]\n", ["in.yml:1:", "Write a map"]),
        ("_extends: shared\n", ["in.yml:1:", "Copy the other's runners"]),
    ],
)
def test_bad_input_gets_a_place_and_a_fix(run, source, words):
    stderr = run(source, expect=1).stderr
    assert [word for word in words if word not in stderr] == []


@pytest.mark.parametrize(
    ("option", "value"),
    [("--region", "mars"), ("--name", "a b"), ("--repo", "app"), ("--repo", "https://github.com/a/b")],
)
def test_a_wrong_option_is_wrong_usage(run, option, value):
    assert repr(value) in run(SOURCE, option, value, expect=2).stderr
