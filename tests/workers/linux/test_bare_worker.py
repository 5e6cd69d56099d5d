"""The commonest real GPU worker: the image's driver, Docker and a role, with sudo and no compiler."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from provisioner.sandbox.conda import install
from tests.workers.linux import registry
from tests.workers.linux.aws import ACCOUNT
from tests.workers.linux.bare import as_step
from tests.workers.linux.checks import failure_of
from tests.workers.linux.fleet import Fleet
from tests.workers.linux.logins import WAYS_IN, allow_ssh, variables_of
from tests.workers.linux.vendors import PINS
from tests.workers.linux.worker import MIRROR_URL, STAND_INS, Worker

OWN_REGISTRY = f"{ACCOUNT}.dkr.ecr.us-east-1.amazonaws.com"
DOCKER = f"AWS_ENDPOINT_URL_ECR=http://127.0.0.1:{registry.PORT} /opt/docker --host tcp://127.0.0.1:{registry.PORT}"
STORE = "/dev/nvme1n1"


@pytest.fixture(scope="module")
def instance_store(linux_fleet: Fleet) -> Iterator[str]:
    """A blank disk."""
    file = linux_fleet.folder / "instance-store"
    with file.open("wb") as disk:
        disk.truncate(2**30)
    device = subprocess.check_output(["losetup", "--find", "--show", file], text=True).strip()
    yield device
    subprocess.run(["losetup", "--detach", device], check=True)


def attach(worker: Worker, device: str) -> None:
    """As udev does on every boot, with two names for the one disk."""
    number = Path(device).stat().st_rdev
    name = "/dev/disk/by-id/nvme-Amazon_EC2_NVMe_Instance_Storage_AWS1"
    lines = [f"b {STORE} 0600 - - - {os.major(number)}:{os.minor(number)}"]
    lines += [f"L {name}{suffix} - - - - {STORE}" for suffix in ("", "_1")]
    worker.write("/etc/tmpfiles.d/instance-store.conf", "\n".join([*lines, ""]))


def add_driver_and_docker(worker: Worker) -> None:
    """As a team's own Packer does."""
    worker.write("/usr/bin/nvidia-smi", (STAND_INS / "nvidia-smi").read_text(), mode=0o755)
    worker.write("/usr/share/nvidia/version", "570.133.20\n")
    worker.write("/var/log/modprobe.log", "nvidia-uvm\n")
    worker.write("/usr/bin/dockerd", "#!/bin/sh\nexec sleep infinity\n", mode=0o755)
    worker.write("/usr/bin/docker", (STAND_INS / "docker").read_text(), mode=0o755)
    # Stricter than the real limit of 3 a minute, so that the machine's speed does not decide the test.
    unit = "[Unit]\nStartLimitBurst=1\nStartLimitIntervalSec=1h\n[Service]\nExecStart=/usr/bin/dockerd\n"
    worker.write("/lib/systemd/system/docker.service", f"{unit}[Install]\nWantedBy=multi-user.target\n")
    worker.write("/etc/group", worker.path("/etc/group").read_text() + "docker:x:900:\n")
    worker.write("/etc/docker/daemon.json", '{"registry-mirrors": ["https://own.example"], "ipv6": true}')
    worker.write("/var/lib/docker/pulled-by-the-image", "layer\n")


@pytest.fixture(scope="module")
def worker(linux_fleet: Fleet, instance_store: str) -> Iterator[Worker]:
    with linux_fleet.worker("bare") as worker:
        worker.instance.type = "g6.xlarge"
        attach(worker, instance_store)
        add_driver_and_docker(worker)
        shutil.copy(install("docker-cli=29.5.2") / "bin/docker", worker.path("/opt/docker"))
        worker.boot()
        worker.become_ready()
        allow_ssh(worker)
        yield worker


def test_no_compiler_cache_or_driver_is_installed(worker: Worker) -> None:
    assert worker.steps_started() == [
        "system", "git", "docker", "aws-cli", "registries", "environment", "local-disk", "selftest"
    ]  # fmt: skip
    assert worker.job('command -v gcc cc c++ ccache sccache || echo "none$CC$CXX"') == "none\n"
    assert "driver 570.133.20, the image's own" in worker.log()


def test_images_docker_is_kept_and_gets_the_toolkit_that_it_lacks(worker: Worker) -> None:
    assert not worker.succeeds("dpkg --status docker-ce")
    assert worker.path("/var/log/nvidia-ctk.log").read_text() == "runtime configure --runtime=docker\n"


def test_selftest_counts_the_gpus_on_the_machine_and_in_a_container(worker: Worker) -> None:
    assert {"The driver finds 1 of 1 GPUs", "A container finds 1 of 1 GPUs"} <= set(worker.log().splitlines())
    assert list(worker.root.glob("tmp/image-*")) == []


def test_selftest_fails_if_containers_get_no_gpu(worker: Worker) -> None:
    worker.run("chmod -x /usr/bin/nvidia-ctk")
    said = failure_of(worker, "check_gpu_container")
    worker.run("chmod +x /usr/bin/nvidia-ctk")
    assert "could not select device driver" in said
    assert "A container with --gpus all could not run nvidia-smi." in said


def test_jobs_find_the_small_tools_that_scripts_assume(worker: Worker) -> None:
    worker.job(
        "for tool in bzip2 curl gzip jq lsb_release rsync tar unzip wget xz zip zstd; do type $tool; done"
    )


def test_memory_guard_kills_the_largest_process_of_a_job_and_spares_the_runner(worker: Worker) -> None:
    hog = "-c 'import time; held = bytes([1]) * {} * 2**20; time.sleep(900)'"
    worker.run("cp /usr/bin/python3 /opt/Runner.Worker; cp /usr/bin/python3 /opt/cicc")
    processes = {
        "runner": f"--uid=fleet /opt/Runner.Worker {hog.format(90)}",
        "compiler": f"--uid=fleet /opt/cicc {hog.format(40)}",
        "docker-1": f"/usr/bin/python3 {hog.format(60)}",
        "system": f"/usr/bin/python3 {hog.format(90)}",
        "small": "--uid=fleet /bin/sleep 900",
    }
    for unit, command in processes.items():
        worker.run(f"systemd-run --quiet --collect --unit={unit} {command}")
    worker.wait_for(lambda: worker.run("ps -eo rss=,args= | awk '$1 > 41000 && /hel[d]/' | wc -l") == "4\n")
    assert "Out of memory" not in worker.log()

    # Only the figure is made up, since the machine shares its memory with the tests.
    worker.run(
        "sed -E 's/^(MemAvailable|SwapFree):.*/\\1: 1000 kB/' /proc/meminfo >/run/meminfo; "
        "mount --bind /run/meminfo /proc/meminfo"
    )
    worker.wait_for_log("Out of memory: killed cicc")
    worker.run("sleep 1.5; umount /proc/meminfo")
    assert re.findall(r"Out of memory: killed (\S+)", worker.log()) == ["python3", "cicc"]
    assert (
        worker.run("systemctl is-active runner system small; systemctl stop runner system small")
        == "active\n" * 3
    )


def test_jobs_are_told_the_region(worker: Worker) -> None:
    assert worker.job("echo $AWS_DEFAULT_REGION") == "us-east-1\n"


@pytest.mark.parametrize("way", WAYS_IN)
def test_environment_arrives_unchanged(linux_fleet: Fleet, worker: Worker, way: str) -> None:
    expected, found = linux_fleet.settings("bare")["env"], variables_of(worker, way)
    assert {name: found.get(name) for name in expected} == expected


def test_environment_is_the_jobs_alone(worker: Worker) -> None:
    assert worker.run("su - root -c 'echo $QUOTES'; sudo -u nobody printenv QUOTES || true") == "\n"


def test_job_is_root_through_sudo(worker: Worker) -> None:
    assert worker.job("sudo -n id -un; sudo -n -u nobody -g nogroup id -un") == "root\nnobody\n"


def test_dockers_mirror_comes_before_the_images_own(worker: Worker) -> None:
    assert json.loads(worker.path("/etc/docker/daemon.json").read_text()) == {
        "registry-mirrors": [f"{MIRROR_URL}/hub", "https://own.example"],
        "ipv6": True,
    }


@pytest.mark.parametrize(
    ("host", "login"),
    [
        (OWN_REGISTRY, "AWS:password-of-us-east-1"),
        ("210987654321.dkr.ecr.eu-west-1.amazonaws.com", "AWS:password-of-eu-west-1"),
        ("999999999999.dkr.ecr.us-east-1.amazonaws.com", "None:None"),
    ],
)
def test_pull_needs_no_login_step(worker: Worker, host: str, login: str) -> None:
    assert f"pulled as {login}" in worker.job(f"{DOCKER} pull {host}/ci/gpu")


def test_pull_through_sudo_needs_none_either(worker: Worker) -> None:
    assert "pulled as AWS:" in worker.job(f"sudo {DOCKER} pull {OWN_REGISTRY}/ci/gpu")


def test_refused_login_says_why(worker: Worker) -> None:
    output = worker.job(f"{DOCKER} pull 210987654321.dkr.ecr.{registry.DENIED_REGION}.amazonaws.com/a 2>&1")
    assert "AccessDeniedException" in output
    assert "pulled as None" in output


def test_jobs_own_login_wins_until_it_logs_out_or_expires(worker: Worker) -> None:
    login = f"echo other-role | {DOCKER} login --username AWS --password-stdin {OWN_REGISTRY}"
    pull = f"{DOCKER} pull {OWN_REGISTRY}/ci/gpu"
    assert "AWS:other-role" in worker.job(f"{login}; {pull}")
    assert "AWS:password-of" in worker.job(f"touch --date='13 hours ago' .docker/fleet-ecr/*; {pull}")
    assert "AWS:password-of" in worker.job(f"{login}; {DOCKER} logout {OWN_REGISTRY}; {pull}")


def test_work_and_dockers_data_are_on_the_instance_store_also_after_a_power_cut(worker: Worker) -> None:
    worker.job("echo checkout >work; sync")
    for _ in range(2):
        sources = worker.run("for f in ~fleet /var/lib/docker; do findmnt -nvo SOURCE --mountpoint $f; done")
        assert sources.split() == [STORE, STORE]
        assert worker.run("cat ~fleet/work /var/lib/docker/pulled-by-the-image") == "checkout\nlayer\n"
        assert worker.run("stat -c %U ~fleet; systemctl is-active docker") == "fleet\nactive\n"
        assert not worker.path("/home/fleet/work").exists()
        before = len(worker.steps_started())
        worker.cut_power()
        worker.boot()
        worker.become_ready()
        assert worker.steps_started()[before:] == ["local-disk", "selftest"]


@pytest.mark.parametrize(
    ("version", "limits", "message"),
    [
        ("470.256.02", {}, "The image's driver is 470.256.02, but "),
        ("590.48.01", {"last_branch": "580", "last_branch_reason": "V100 ends at driver 580"}, "V100 ends"),
    ],
)
def test_images_driver_is_held_to_the_rules(worker: Worker, version: str, limits: dict, message: str) -> None:
    with worker.changed_settings() as settings:
        settings["image_driver"] |= limits
    worker.run(f"echo {version} >/usr/share/nvidia/version; rm -f /var/lib/fleet/done/selftest")
    status = worker.rerun()
    worker.write("/usr/share/nvidia/version", "570.133.20\n")
    assert (status["state"], status["error"]["step"]) == ("failed", "selftest")
    assert message in "\n".join(status["error"]["lines"])


def test_images_own_list_of_the_toolkits_repository_is_set_aside(worker: Worker) -> None:
    own = "/etc/apt/sources.list.d/nvidia-container-toolkit.list"
    worker.write(own, f"deb [signed-by=/own.gpg] {PINS['CONTAINER_TOOLKIT_SITE']}/stable/deb/$(ARCH) /\n")
    worker.run("rm /var/lib/fleet/done/docker")
    assert worker.rerun()["state"] == "ready"
    assert worker.path(f"{own}.disabled").exists()


def test_images_toolkit_is_replaced_only_if_the_spec_names_a_version(worker: Worker) -> None:
    def docker_step(*, replace: bool) -> str:
        worker.run("rm -f /var/lib/fleet/installs-nvidia-ctk; apt-mark unhold nvidia-container-toolkit")
        with worker.changed_settings() as settings:
            settings["replace_container_toolkit"] = replace
        worker.run("rm /var/lib/fleet/done/docker")
        assert worker.rerun()["state"] == "ready"
        return worker.run("apt-mark showhold")

    assert "nvidia-container-toolkit" not in docker_step(replace=False).split()
    assert "nvidia-container-toolkit" in docker_step(replace=True).split()


@pytest.mark.parametrize("folder", ["lib", "lib64"])
def test_a_librarys_archive_is_unpacked_in_either_layout(worker: Worker, folder: str) -> None:
    script = f"""
        DOWNLOADS=$(mktemp -d) && cd "$DOWNLOADS" && mkdir -p top/include top/{folder}
        touch top/include/nccl.h top/{folder}/libnccl_static.a && tar --create --xz --file archive top
        set -- nccl && source /opt/fleet/bundle/steps/library.sh && apply
    """
    worker.run(as_step(script))
    assert (
        worker.run("readlink /usr/local/lib/libnccl_static.a")
        == f"/opt/fleet/nccl/{folder}/libnccl_static.a\n"
    )


def test_jobs_load_tensorrts_archive_by_file_name(worker: Worker) -> None:
    with worker.changed_settings() as settings:
        settings["tensorrt"] = {"archive": {"url": "unpacked"}}
    worker.run("bash /opt/fleet/bundle/run.sh environment")
    assert worker.job("echo $LD_LIBRARY_PATH") == "/opt/fleet/tensorrt/lib\n"


def test_what_a_spec_no_longer_asks_for_is_taken_back(worker: Worker) -> None:
    with worker.changed_settings() as settings:
        settings |= {"sudo": False, "registry_mirror": None, "ecr_registries": []}
    assert worker.rerun()["state"] == "ready"
    assert not worker.succeeds("runuser -u fleet -- sudo -n true")
    assert json.loads(worker.run("cat /etc/docker/daemon.json"))["registry-mirrors"] == [
        "https://own.example"
    ]
    assert "fleet-ecr" not in worker.run("cat ~fleet/.docker/config.json /root/.docker/config.json")
