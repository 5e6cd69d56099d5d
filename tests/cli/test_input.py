"""Which file a command reads, and what it says when it cannot."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from provisioner.cli.main import app
from provisioner.cli.reporting import pull_request
from provisioner.ops.operator import Operator
from provisioner.ops.specs import InvalidSpecError, load_top_level

HEAD = "name: test\nregion: us-east-1\n"
SPEC = HEAD + "pools:\n  a: {os: debian-12, instance: c7i.large}\n"


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    root = tmp_path / "repository"
    (root / ".git").mkdir(parents=True)
    (root / "src" / "deep").mkdir(parents=True)
    monkeypatch.chdir(root)
    return root


def fleet(*arguments, expect=0):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == expect, done.output
    return done


@pytest.mark.parametrize(
    ("spec", "folder", "shown"),
    [
        ("fleet.yml", ".", "fleet.yml"),
        ("fleet.yaml", "src/deep", "../../fleet.yaml"),
        ("src/fleet.yml", "src/deep", "../fleet.yml"),
    ],
)
def test_the_nearest_spec_is_found_and_init_does_not_hide_it(spec, folder, shown):
    Path(spec).write_text(SPEC)
    os.chdir(folder)
    done = fleet("explain")
    assert (done.stdout.split()[0], done.stderr) == ("a", f"Using {shown}.\n")
    assert f"{shown} exists" in fleet("init", expect=1).stderr
    assert f"There is a spec at {shown}" in fleet("validate", "-f", "fleet.yaml", expect=1).stderr
    assert not Path("fleet.yaml").exists()


def test_a_spec_outside_the_repository_is_named_and_not_used():
    Path("../fleet.yaml").write_text(SPEC)
    assert "There is a spec at ../fleet.yaml" in fleet("explain", expect=1).stderr


def test_one_name_never_hides_the_other_in_silence():
    Path("fleet.yml").write_text(SPEC)
    assert "would hide fleet.yml" in fleet("init", "-f", "fleet.yaml", expect=1).stderr
    Path("fleet.yaml").write_text(SPEC)
    assert "fleet.yml is not read" in fleet("explain").stderr


def commands_with_a_spec(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_with_a_spec(command, (*path, name))
        elif any("-f" in param.opts and not param.hidden for param in command.params):
            required = (
                param for param in command.params if param.required or (name, param.name) == ("try", "pool")
            )
            words = [word for p in required for word in ([p.opts[0], "1h"] if p.opts[0][0] == "-" else ["a"])]
            sandbox = [option for p in command.params for option in p.opts if option == "--sandbox"]
            yield (*path, name, *words, *sandbox)


@pytest.mark.parametrize(
    "path", [".", "", "..", "src/", "loop", "file/x", "x" * 300, "\udcff/x"], ids=lambda p: ascii(p[:6])
)
def test_an_odd_path_gets_a_sentence_from_every_command(path, repository):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("loop").symlink_to("loop")
    Path("file").touch()
    commands = [
        each
        for each in commands_with_a_spec(get_command(app))
        if each[-1] not in ("init", "stop") and "quickstart" not in each
    ]
    assert len(commands) > 20
    for command in commands:
        # What follows the first word of a command that is passed on is that command's.
        words = ["run", "-f", path, "--sandbox", "a", "a"] if command[0] == "run" else [*command, "-f", path]
        words[1] += ":b" * (command[0] == "cp")
        words += ["--", "true"] * (command[:2] == ("sandbox", "job"))
        assert "Cannot read" in fleet(*words, expect=1).stderr, command
    assert "Cannot read" in fleet("import", path, "--region", "us-east-1", expect=1).stderr


def test_a_folder_is_no_spec_for_the_commands_that_read_none(repository):
    assert "is a folder" in fleet("sandbox", "stop", "-f", ".", expect=1).stderr
    assert not (repository.parent / ".fleet").exists()
    fleet("init", "-f", ".", expect=1)


@pytest.mark.parametrize("redirect", ["<&-", "</dev/null", "<binary"])
def test_a_prompt_that_gets_no_answer_is_a_no(redirect):
    Path("binary").write_bytes(b"\xff\xfe\n")
    script = """
from provisioner.cli import main, output
main.app.command("ask")(lambda: output.confirm("Go on?", False))
main.main()
"""
    shell = ["sh", "-c", f'"$0" -c "$1" ask {redirect}', sys.executable, script]
    done = subprocess.run(shell, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "Not confirmed, so nothing was changed." in done.stderr


@pytest.mark.parametrize(
    ("lock", "words"),
    [
        ("", "The lock file is empty."),
        ("- a\n", "The lock file is not a map"),
        ("version: 1\n<<<<<<< HEAD\nregion: us-east-1\n=======\n>>>>>>> other\n", "merge conflict"),
        (
            "version: 1\nregion: us-east-1\npools: {a: {picks: {gcc:12}}}\n",
            "Write: pools: {a: {picks: {gcc: 12}}}",
        ),
        ("version: 1\nregion: us-east-1\npoolz:\n", "Unknown key 'poolz'"),
    ],
)
def test_a_broken_lock_file_is_named_with_the_cause(lock, words):
    Path("fleet.yaml").write_text(SPEC)
    Path("fleet.lock").write_text(lock)
    for command in ("validate", "explain"):
        stderr = fleet(command, expect=1).stderr
        assert words in stderr
        assert stderr.endswith("fleet.lock has 1 error.\n")
        assert "fleet.yaml" not in stderr


def test_errors_in_both_files_are_counted_apart():
    Path("fleet.yaml").write_text(SPEC + "one: 1\ntwo: 2\n")
    Path("fleet.lock").touch()
    assert "fleet.yaml has 2 errors, and fleet.lock has 1 error." in fleet("validate", expect=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        SPEC + "state: {bucket: mine, key:other.tfstate}\n",
        SPEC + "state: {bucket: mine, bucket: other}\n",
        SPEC + "x-state: &s {bucket: mine, key: a,b}\nstate: {<<: *s}\n",
        SPEC + "stat:\n",
        SPEC + "name: other\n",
        SPEC + "  state: {bucket: mine}\n",
        SPEC + "  b:\n    state: {bucket: mine}\n",
        SPEC.replace("test", "!Ref test"),
        "{name: test, region: us-east-1, account:123456789012, pools: {a: {}}}",
    ],
)
def test_a_misread_identity_is_not_acted_on(text):
    Path("fleet.yaml").write_text(text)
    with pytest.raises(InvalidSpecError):
        load_top_level(Path("fleet.yaml"), Operator())


@pytest.mark.parametrize(
    "text",
    [
        SPEC + "  b: {cuda:12.8, os: a, os: b, what: null}\n",
        SPEC + "defaults: {env: {A: 0,1}}\n",
        SPEC + "tags: {team: a,b}\n",
        HEAD + "x-pool: &p {cuda:12.8}\npools: {a: *p}\n",
    ],
)
def test_a_wrong_pool_does_not_hide_the_identity(text):
    Path("fleet.yaml").write_text(text)
    assert load_top_level(Path("fleet.yaml"), Operator()).name == "test"


def test_a_comments_token_goes_over_plain_http_only_with_a_waiver():
    flags = ("--comment", "--repo", "a/b", "--pr", "1", "--token", "t", "--api-url", "http://git.invalid")
    Path("fleet.yaml").write_text(SPEC)
    assert (
        "would travel to 'git.invalid' unencrypted"
        in fleet("diff", "--base", "main", *flags, expect=1).stderr
    )
    Path("fleet.yaml").write_text(SPEC + "allow: {plain-http: It is behind our VPN.}\n")
    assert pull_request("a/b.git", 1, "http://git.invalid", "t", Path("fleet.yaml")).repository == "a/b"
