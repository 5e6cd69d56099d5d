"""`fleet run`, `follow` and `cp` over a connection that is open."""

import os
import signal

import pytest

from provisioner.contract.messages import WARNING_SECONDS
from tests.hosts.local_host import local_host
from tests.support import Project


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def here(tmp_path, home):
    project = Project(tmp_path / "here")
    (project.folder / "src").mkdir(parents=True)
    (project.folder / "src/a.c").write_text("a")
    (project.folder / ".gitignore").write_text("out\n")
    project.commit("name: unread\n")
    local_host(project, home)
    return project


def test_a_repeated_run_says_how_long_is_left_and_loads_neither_aws_nor_the_spec(here):
    assert "Sent 3 files, and removed 0. box stops in 1h00m." in here.run("run", "box", "--", "true").stderr
    (here.folder / "src/a.c").write_text("b")
    done = here.run(
        "run", "box", "--", "cat src/a.c; exit 255", expect=255, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert (done.stdout, "Sent 1 file," in done.stderr) == ("b", True)
    assert not {"boto3", "yaml", "rich"} & set(done.stderr.split())


def test_a_run_without_a_terminal_is_warned_of_the_deadline(here, home):
    local_host(here, home, WARNING_SECONDS[0] + 3)
    with here.start("run", "box", "--", "read -r _ || true") as run:
        assert "box stops in 0h30m" in next(line for line in run.stderr if line.startswith("warning:"))


def test_pull_brings_results_back_also_from_a_failure_and_keeps_a_local_edit(here):
    def run(text, **options):
        line = f"mkdir -p out/deep; echo {text} | tee out/deep/a.log out/b.log; exit 3"
        return here.run("run", "box", "--pull", "out", "--pull", "*.xml", "--", line, **options).stderr

    assert "box has no *.xml" in run("first", expect=3)
    (here.folder / "out/b.log").write_text("my notes")
    assert "alone, since the copy would undo what was changed there: out/b.log." in run("second", expect=1)
    assert [(here.folder / "out" / name).read_text() for name in ("deep/a.log", "b.log")] == [
        "second\n",
        "my notes",
    ]
    here.run("cp", "box:out/b.log", "out", "--overwrite")
    assert (here.folder / "out/b.log").read_text() == "second\n"


def test_pull_replaces_a_file_that_git_has_and_not_one_with_an_uncommitted_edit(here):
    pull = ("run", "box", "--overwrite", "--pull", "src/a.c", "--")
    here.run(*pull, "echo formatted >src/a.c")
    assert (here.folder / "src/a.c").read_text() == "formatted\n"
    (here.folder / "src/a.c").write_text("mine")
    here.run(*pull, "echo theirs >src/a.c", expect=1)
    assert (here.folder / "src/a.c").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "box", "--pull", "../up", "--", "touch ~/ran"], "is not in the working tree"),
        (["run", "box", "--pull", "/etc", "--", "touch ~/ran"], "is not in the working tree"),
        (["run", "box", "--pull", "out", "--detach", "--", "touch ~/ran"], "--detach or --pull"),
        (["cp", "a", "b"], "just one of the two"),
        (["cp", "box:a", "box:b"], "just one of the two"),
        (["cp", "nothing", "box:"], "There is no nothing."),
        (["cp", "box:nothing", "."], "box has no nothing."),
        (["follow", "box"], "has no detached command"),
        (["ssh", "box", "-L", "web"], "-L 8888"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(here, home, arguments, said):
    with here.start(*arguments) as command:
        assert (said in command.communicate()[1], command.returncode in (1, 2)) == (True, True)
    assert not (home / "ran").exists()


def test_cp_goes_both_ways_and_keeps_an_edit_on_the_host(here, home):
    here.run("cp", "src", "box:data")
    here.run("cp", "src/a.c", "box:~/new/")
    assert [(home / name).read_text() for name in ("data/a.c", "new/a.c")] == ["a", "a"]
    (home / "data/a.c").write_text("edited")
    assert "on box alone" in here.run("cp", "src/a.c", "box:data", expect=1).stderr
    here.run("cp", f"box:{home}/data/a.c", "renamed")
    here.run("cp", "box:data/*.c", "all")
    assert [(here.folder / name).read_text() for name in ("renamed", "all/a.c")] == ["edited", "edited"]


def test_a_detached_command_outlives_ctrl_c_and_is_followed_from_its_start(here, home):
    os.mkfifo(home / "go")
    assert "`fleet follow box 1`" in here.run("run", "box", "-d", "--", "ls src; cat ~/go >&2; exit 7").stderr
    with here.start("follow", "box", start_new_session=True) as follower:
        assert follower.stdout.readline() == "a.c\n"
        os.killpg(follower.pid, signal.SIGINT)
        assert "The command goes on." in follower.communicate()[1]
    (home / "go").write_text("done\n")
    assert here.run("follow", "box", expect=7).stdout == "a.c\ndone\n"

    here.run("run", "box", "-d", "--", "cat ~/go")
    here.run("follow", "box", "--kill", expect=128 + signal.SIGTERM)
    # As a stop of the host leaves it.
    (home / ".work.fleet/runs/1/exit").write_text(" ")
    assert "was cut off" in here.run("follow", "box", "1", expect=1).stderr


def test_a_lost_connection_is_said_in_a_sentence(here):
    said = here.run("run", "box", "--pull", "out", "--", "touch ~/lost", expect=1).stderr
    assert "The connection to box was lost. The command may have been cut off" in said


def test_a_full_disk_on_the_host_is_said_and_loses_nothing(here, home):
    here.run("run", "box", "--", "true")
    (here.folder / "src/a.c").write_text("b")
    (home / ".work.fleet/record.new").symlink_to("/dev/full")
    assert "The disk of box is full." in here.run("run", "box", "--", "true", expect=1).stderr
    assert (home / "work/src/a.c").read_text() == "a"
    (home / ".work.fleet/record.new").unlink()
    assert here.run("run", "box", "--", "cat src/a.c").stdout == "b"
