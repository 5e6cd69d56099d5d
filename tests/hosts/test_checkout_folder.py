"""A host's copy lies where CI checks the repository out, so that objects which name their folder hit."""

import shutil
import subprocess
from unittest.mock import Mock

import pytest

from provisioner.hosts.connection import Connection
from provisioner.hosts.remote import work_folder
from provisioner.ops.hosts import Hosts
from provisioner.spec.ci.github import GitHub
from tests.hosts.local_host import local_host
from tests.support import Project, check_spec, spec_of

CHECKOUT = "runner/_work/Kernels/Kernels"


def git(project, *arguments):
    subprocess.run(["git", "-C", project.folder, *arguments], check=True)


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def here(tmp_path, home):
    project = Project(tmp_path / "here")
    project.folder.mkdir(exist_ok=True)
    (project.folder / "a.c").write_text("int a;\n")
    project.commit("name: unread\n")
    git(project, "remote", "add", "origin", "git@github.com:acme/Kernels.git")
    local_host(project, home, checkout_folder=GitHub.checkout_folder)
    return project


def test_an_object_with_debug_information_is_the_one_that_ci_makes(here, home):
    build = 'gcc -g -c "$PWD/a.c"'
    here.run("run", "box", "--pull", "a.o", "--", build)
    assert (home / "work").resolve() == home / CHECKOUT
    (home / CHECKOUT / "a.o").unlink()
    subprocess.run(["bash", "-c", build], cwd=home / CHECKOUT, check=True)
    assert (here.folder / "a.o").read_bytes() == (home / CHECKOUT / "a.o").read_bytes()


def test_copies_and_detached_commands_go_through_the_link(here, home, tmp_path):
    here.run("run", "box", "--detach", "--", "pwd")
    assert here.run("follow", "box").stdout == f"{home / CHECKOUT}\n"
    here.run("cp", "a.c", "box:work/b.c")
    here.run("cp", "box:work/b.c", str(tmp_path / "b.c"))
    here.run("cp", "box:work", str(tmp_path / "all"))
    assert (tmp_path / "b.c").read_text() == (tmp_path / "all/b.c").read_text() == "int a;\n"
    shutil.rmtree(home / "runner")
    assert here.run("run", "box", "--", "cat a.c").stdout == "int a;\n"


@pytest.mark.parametrize("taken", ["work", CHECKOUT])
def test_a_folder_that_is_there_stays_as_it_is(here, home, taken):
    (home / taken).mkdir(parents=True)
    (home / taken / "built").touch()
    assert here.run("run", "box", "--", "pwd -P").stdout == f"{home / 'work'}\n"
    assert ((home / taken / "built").exists(), (home / CHECKOUT / "a.c").exists()) == (True, False)


@pytest.mark.parametrize(
    ("url", "place"),
    [("https://x:y@github.com/acme/Kernels/", CHECKOUT), ("host:acme/..", ""), ("/srv/a b", "")],
)
def test_the_name_is_that_of_origin(here, url, place):
    git(here, "remote", "set-url", "origin", url)
    connection = Connection("box", {}, checkout_folder=GitHub.checkout_folder)
    assert work_folder(connection, here.folder).place == place


@pytest.mark.parametrize(("has_ci", "is_held"), [(True, False), (True, True), (False, False)])
def test_a_held_workers_checkout_folder_is_left_to_its_job(monkeypatch, has_ci, is_held):
    ci = {"ci": {"github": {"org": "acme", "token_parameter": "/token"}}} if has_ci else {}
    spec = check_spec(spec_of({"a": {"os": "debian-12", "instance": "c7i.large"}}) | ci).fleet.spec
    monkeypatch.setattr("provisioner.hosts.lifecycle.report_of_this_boot", lambda *_: None)
    hosts = Mock(spec=None, connect=lambda _: Connection("box", {}))
    hosts.spec = spec
    work = Hosts.work_on(hosts, Mock(was_worker=is_held), "box")
    assert bool(work.connection.checkout_folder) == (has_ci and not is_held)
