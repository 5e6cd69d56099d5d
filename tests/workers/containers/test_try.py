"""`fleet try` in real Podman, from a bare Debian root. The tests share the cached steps of one light pool."""

import os
import pty
import re
import signal
from contextlib import suppress

import pytest

from provisioner.containers.cache import REPOSITORY, VERSIONS_KEPT
from tests.bench import trying
from tests.bench.measure import Scale
from tests.bench.parts import rows_of
from tests.support import FLEET, Project, spec_of
from tests.workers.containers.rig import BARE, podman_rig
from tests.workers.linux.image import install_host_tools
from tests.workers.linux.worker import MIRROR_URL

pytestmark = pytest.mark.slow

AWKWARD = 'it\'s "$HOME" `id` # grüße\nsecond line'
POOL = {
    "os": "debian-12",
    "instance": "g5.xlarge",
    "cache": "none",
    "docker": True,
    "setup": "setup.sh",
    "env": {"AWKWARD": AWKWARD},
}
SETUP = 'sudo install -d /opt/team\necho "$CXX $FLEET_CONTAINER" >/opt/team/seen\n'
STEPS = ["container", "system", "git", "gcc", "environment", "setup", "selftest"]


@pytest.fixture(scope="module")
def rig():
    with podman_rig() as made:
        yield made


def write(project, setup=SETUP, **pool):
    (project.folder / "setup.sh").write_text(setup)
    project.write(spec_of({"gpu": POOL | pool}))
    return project.folder


@pytest.fixture(scope="module")
def first_try(rig, tmp_path_factory):
    rig.podman("run", "--rm", BARE, "bash", "-c", "! command -v python3 systemctl curl")
    return rig.fleet_try(write(Project(tmp_path_factory.mktemp("first"))), "gpu")


@pytest.fixture(autouse=True)
def leaves_no_container(rig, first_try):
    yield
    assert rig.containers() == []


def steps_run(result):
    return re.findall(r"(?m)^\[\d+/\d+\] (\S+): done in", result.stderr)


def test_the_first_try_runs_the_steps_and_lists_what_it_skips(first_try):
    assert steps_run(first_try) == STEPS
    assert re.findall(r"(?m)^  (\S+)  ", first_try.stderr) == ["driver", "docker", "registries"]
    assert "The nvidia repository cannot be reached" in first_try.stderr
    assert "gpu passed its self-test" in first_try.stderr
    assert first_try.stdout == ""


def test_a_second_try_runs_only_the_command_as_a_job_in_a_copy_of_the_tree(rig, project):
    folder = write(project)
    (folder / "src").mkdir()
    (folder / "src/main.cpp").write_text('#include <cstdio>\nint main() { std::puts("built"); }\n')
    (folder / ".gitignore").write_text("secret\n")
    project.commit()
    project.commit()
    project.git("tag", "v1")
    project.git("remote", "add", "origin", "https://token@example.com/repository")
    for name in ("secret", "src/new file", ".env"):
        (folder / name).touch()
    rig.mirror.requests.clear()
    script = """
        $CXX main.cpp && ./a.out; id -un; pwd; cat /opt/team/seen -; find .. ! -user fleet -o -name secret -o -name .env
        git rev-list --count HEAD; git describe --tags; git branch --show-current; git remote; git status --short
        echo "$AWKWARD"; echo aside >&2; exit 7
    """

    result = rig.fleet_try(folder / "src", "gpu", "--", script, input="typed\n", expect=7)

    assert result.stdout == (
        "built\nfleet\n/home/fleet/work/src\n/opt/fleet/gcc/bin/g++ 1\ntyped\n"
        f'2\nv1\nmain\n?? a.out\n?? "new file"\n{AWKWARD}\n'
    )
    assert f"Cached: {', '.join(STEPS)}" in result.stderr
    assert "may hold a secret: .env." in result.stderr
    assert result.stderr.endswith("aside\n")
    assert (steps_run(result), rig.mirror.requests) == ([], [])
    assert not (folder / "src/a.out").exists()


def test_the_build_folder_is_kept_and_pull_brings_results_back(rig, project):
    folder = write(project)
    for expected in ("1\n", "2\n"):
        rig.fleet_try(
            folder,
            "gpu",
            "--pull",
            "count",
            "--",
            "mkdir -p build; echo >>build/runs; wc -l <build/runs >count",
        )
        assert (folder / "count").read_text() == expected


def test_several_words_are_a_program_and_its_arguments_also_outside_a_repository(rig, project):
    result = rig.fleet_try(write(project), "gpu", "--", "find", ".", "-type", "f", "-printf", "$HOME %P;")
    assert sorted(result.stdout.split(";")) == ["", "$HOME fleet.yaml", "$HOME setup.sh"]


def test_a_terminal_is_passed_on(rig, project):
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    shown = b""
    with rig.start([*FLEET, "try", "gpu", "--", "tty"], write(project), {"CI": ""}, **streams) as process:
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0, shown
    assert b"/dev/pts/" in shown


def test_a_broken_setup_script_is_named_and_its_repair_repeats_only_what_follows(rig, project):
    folder = write(project, "seq 1001 1100\nno-such-program\necho unreached\n")
    result = rig.fleet_try(folder, "gpu", "--", "echo ran", expect=1)
    assert "error: The step setup failed" in result.stderr
    assert "no-such-program: command not found" in result.stderr
    assert "1100" in result.stderr
    assert "1001" not in result.stderr
    assert "1001" in (folder / ".fleet/try/gpu.log").read_text()
    assert result.stdout == ""

    result = rig.fleet_try(write(project, "echo mended\n"), "gpu", "--verbose")
    assert steps_run(result) == ["setup", "selftest"]
    assert "| mended" in result.stderr


def test_a_package_that_does_not_exist_is_named(rig, project):
    result = rig.fleet_try(write(project, packages=["no-such-package"]), "gpu", expect=1)
    assert "error: The step packages failed" in result.stderr
    assert "Unable to locate package no-such-package" in result.stderr


def test_an_image_of_another_system_is_named(rig, project):
    result = rig.fleet_try(write(project, os="ubuntu-24.04"), "gpu", "--image", BARE, expect=1)
    assert "The pool runs ubuntu-24.04, but this image is debian-12" in result.stderr


@pytest.mark.parametrize(
    ("number", "setup", "command"),
    [
        (signal.SIGINT, "echo waiting; sleep 900", []),
        (signal.SIGTERM, SETUP, ["--", "echo waiting >&2; sleep 900"]),
        (signal.SIGKILL, SETUP, ["--", "echo waiting >&2; sleep 900"]),
    ],
    ids=["ctrl-c-in-a-step", "sigterm-in-the-command", "sigkill"],
)
def test_an_interrupted_try_leaves_nothing(rig, project, number, setup, command):
    before = rig.images()
    with rig.start([*FLEET, "try", "gpu", "-v", *command], write(project, setup), process_group=0) as process:
        assert any(line.endswith("waiting\n") for line in process.stderr)
        assert len(rig.containers()) == 1
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        if number == signal.SIGKILL:
            rig.await_no_containers()
        else:
            assert process.wait() == 1
            assert rig.containers() == []
            assert "error: Interrupted." in process.stderr.read()
    assert rig.images() == before


def test_two_tries_at_once_share_their_steps(rig, project):
    folder = write(project, "echo $RANDOM$RANDOM >/opt/drawn\n")
    tries = [rig.start([*FLEET, "try", "gpu", "--", "cat /opt/drawn"], folder) for _ in range(2)]
    (first, first_notes), (second, second_notes) = (each.communicate() for each in tries)
    assert [each.returncode for each in tries] == [0, 0], first_notes + second_notes
    assert first == second != ""
    assert (first_notes + second_notes).count("setup: done in") == 1


def test_old_versions_of_a_step_are_removed(rig, project):
    before = rig.images()
    for version in range(VERSIONS_KEPT + 1):
        rig.fleet_try(write(project, f"echo {version}\n"), "gpu")
    added = sorted(name.rpartition("-")[0] for name in rig.images() - before)
    assert added == [f"{REPOSITORY}:selftest"] * VERSIONS_KEPT + [f"{REPOSITORY}:setup"] * VERSIONS_KEPT


def test_no_cache_does_not_use_the_cached_steps(rig, project):
    arguments = [*FLEET, "try", "gpu", "--no-cache", "--image", BARE]
    with rig.start(arguments, write(project)) as process:
        first = next(line for line in process.stderr if line.startswith(("[", "Cached")))
        # At once, so it comes while the container is being made.
        process.terminate()
        process.communicate()
    assert first == f"[1/{len(STEPS)}] container...\n"


def test_a_gpu_that_cannot_be_passed_in_is_explained(rig, project):
    command = [*rig.with_stand_in_gpu(toolkit=False), *FLEET, "try", "gpu"]
    result = rig.run(command, write(project))
    assert "warning: Podman cannot pass a GPU into a container" in result.stderr
    assert "nvidia.com/gpu=all" in result.stderr
    assert "nvidia-ctk cdi generate" in rig.run([*command, "--gpu"], project.folder, expect=1).stderr


def test_a_gpu_reaches_the_selftest_and_the_command_but_no_image(rig, project):
    before = rig.images()
    command = [*rig.with_stand_in_gpu(), *FLEET, "try", "gpu", "-v", "--", "nvidia-smi --list-gpus"]
    result = rig.run(command, write(project))
    assert "selftest, on this machine's GPU" in result.stderr
    assert "driver 580.95.05" in result.stderr
    assert result.stdout.startswith("GPU 0")
    assert rig.images() == before


def test_dockers_client_does_the_same(rig, project):
    """Podman's service plays the daemon."""
    install_host_tools({"docker": "docker.io"})
    folder = write(project, "echo from Docker >/opt/seen\n")
    result = rig.fleet_try(folder, "gpu", "--engine", "docker", expect=1)
    assert "Docker does not answer" in result.stderr
    with rig.docker_service() as env:
        arguments = [
            "--engine",
            "docker",
            "--tag",
            "by-docker",
            "--",
            "id -un; echo $HTTP_PROXY; cat /opt/seen -; exit 3",
        ]
        result = rig.fleet_try(folder, "gpu", *arguments, input="typed\n", expect=3, env=env)
        user = rig.run(["docker", "run", "--rm", "by-docker", "id", "-un"], folder, env=env).stdout
        kept = rig.podman("image", "inspect", "--format={{.Config.Env}}", "by-docker")
        rig.run(["docker", "rmi", "by-docker"], folder)
    assert result.stdout == f"fleet\n{MIRROR_URL}\nfrom Docker\ntyped\n"
    assert ("USER=fleet" in kept, f"proxy={MIRROR_URL}" in kept.lower()) == (True, False)
    assert steps_run(result) == ["setup", "selftest"]
    assert user == "fleet\n"


def test_the_benchmark_prints_its_table(rig, project, capsys):
    trying.measure_in(rig, project, Scale({}, is_smallest=True))
    assert rows_of(capsys.readouterr().out)


def test_a_tagged_image_is_a_dev_container_that_outlives_the_cache(rig, project):
    """Last, since it clears the cache."""
    folder = write(project)
    assert steps_run(rig.fleet_try(folder, "gpu", "--tag", "team/dev:1")) == []

    assert "Removed" in rig.fleet_try(folder, "--clear-cache").stderr

    assert rig.images() == {BARE, "localhost/team/dev:1"}
    script = 'id -un; pwd; command -v g++; echo "$AWKWARD"; echo "${http_proxy:-none}"; cat /opt/team/seen'
    # With no command, it starts a shell.
    shown = rig.run(["podman", "run", "--rm", "-i", "--http-proxy=false", "team/dev:1"], folder, input=script)
    gcc = "/opt/fleet/gcc/bin/g++"
    assert shown.stdout == f"fleet\n/home/fleet\n{gcc}\n{AWKWARD}\nnone\n{gcc} 1\n"
