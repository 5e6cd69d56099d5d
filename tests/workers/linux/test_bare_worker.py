"""The commonest real GPU worker: the image's driver, Docker and a role, with sudo and no compiler."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.workers.linux import docker
from tests.workers.linux.bare import as_step
from tests.workers.linux.checks import failure_of
from tests.workers.linux.docker import BOOT_IMAGE, DOCKER, IMAGE, OWN_REGISTRY, job_container
from tests.workers.linux.fleet import Fleet
from tests.workers.linux.logins import WAYS_IN, allow_ssh, variables_of
from tests.workers.linux.vendors import PINS
from tests.workers.linux.worker import STAND_INS, Worker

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
    docker.install_as_the_images_own(worker)
    settings = {"registry-mirrors": ["https://own.example"], "max-concurrent-downloads": 5}
    worker.write("/etc/docker/daemon.json", json.dumps(settings))
    worker.write("/var/lib/docker/pulled-by-the-image", "layer\n")


def add_snapd(worker: Worker) -> None:
    """As on Ubuntu's images."""
    worker.write("/usr/bin/snap", '#!/bin/sh\necho "$*" >/var/log/snap.log\n', mode=0o755)
    worker.write("/etc/systemd/system/snapd.socket", "[Socket]\nListenStream=/run/snapd.socket\n")
    worker.write("/etc/systemd/system/snapd.service", "[Service]\nExecStart=/bin/true\n")
    worker.write("/etc/systemd/system/sockets.target.d/snapd.conf", "[Unit]\nWants=snapd.socket\n")


@pytest.fixture(scope="module")
def worker(linux_fleet: Fleet, instance_store: str) -> Iterator[Worker]:
    with linux_fleet.worker("bare") as worker:
        worker.instance.type = "g6.xlarge"
        attach(worker, instance_store)
        add_driver_and_docker(worker)
        docker.add_registries(worker)
        add_snapd(worker)
        worker.boot()
        worker.become_ready()
        allow_ssh(worker)
        yield worker


def test_no_compiler_cache_or_driver_is_installed(worker: Worker) -> None:
    assert worker.steps_started() == [
        "system", "git", "docker", "aws-cli", "registries", "environment", "local-disk", "selftest",
        "docker-images",
    ]  # fmt: skip
    assert worker.job('command -v gcc cc c++ ccache sccache || echo "none$CC$CXX"') == "none\n"
    assert "driver 570.133.20, the image's own" in worker.log()


def test_a_job_on_a_worker_that_waits_for_it_pulls_nothing(worker: Worker) -> None:
    assert worker.log().index(f"Pulled {BOOT_IMAGE} in") < worker.log().index("The worker is ready.")
    # Its configuration and its one layer.
    assert docker.downloads(worker) == 2
    with job_container(worker, image=BOOT_IMAGE) as job:
        assert job.step("echo built") == "built\n"
    worker.job(f"rm -r runner; docker run --rm {BOOT_IMAGE} id")
    assert docker.downloads(worker) == 2


def test_images_docker_is_kept_and_gets_the_toolkit_that_it_lacks(worker: Worker) -> None:
    assert not worker.succeeds("dpkg --status docker-ce")
    assert worker.path("/var/log/nvidia-ctk.log").read_text() == "runtime configure --runtime=docker\n"


def test_selftest_uses_cuda_in_a_container_without_a_compiler(worker: Worker) -> None:
    assert {"The driver finds 1 of 1 GPUs", "CUDA in a container: ok"} <= set(worker.log().splitlines())
    assert worker.run("docker images --quiet fleet-selftest; docker ps --all --quiet") == ""


def test_selftest_fails_if_cuda_fails_only_in_a_container(worker: Worker) -> None:
    worker.run("touch /etc/cuda-fails-in-containers")
    said = failure_of(worker, "check_gpu_container /none")
    worker.run("rm /etc/cuda-fails-in-containers")
    assert "cuInit failed with CUDA's error 999." in said
    assert "CUDA does not work in a container with --gpus all." in said


def test_toolkits_list_of_device_nodes_is_made_again_if_it_lacks_one(worker: Worker) -> None:
    refresh = "ExecStart=/bin/sh -c 'mkdir -p /run/cdi; echo /dev/nvidia-uvm >>/run/cdi/nvidia.yaml'"
    worker.write("/etc/systemd/system/nvidia-cdi-refresh.service", f"[Service]\nType=oneshot\n{refresh}\n")
    worker.run(as_step("source steps/selftest.sh; make_device_nodes; make_device_nodes"))
    assert worker.run("cat /run/cdi/nvidia.yaml") == "/dev/nvidia-uvm\n"


def test_no_chore_or_snap_refresh_runs_beside_a_job(worker: Worker) -> None:
    assert worker.path("/var/log/snap.log").read_text() == "set system refresh.hold=forever\n"
    timers = worker.run("systemctl list-units --type=timer --state=active --plain --no-legend")
    assert [line.split()[0] for line in timers.splitlines()] == ["systemd-tmpfiles-clean.timer"]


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


def test_agent_watches_a_volume_of_jenkinss_own(worker: Worker) -> None:
    sizes = (
        "from agent.os.linux import LinuxMachine; print(*(disk.size for disk in LinuxMachine.disks(None)))"
    )
    mount = "mkdir -p /home/fleet/jenkins; mount -t tmpfs -o size=2m none /home/fleet/jenkins"
    said = worker.run(f"{mount}; cd /opt/fleet/bundle; python3 -B -c '{sizes}'; umount /home/fleet/jenkins")
    assert str(2 * 2**20) in said.split()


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
        "registry-mirrors": [f"http://{docker.HUB_MIRROR}", "https://own.example"],
        "max-concurrent-downloads": 5,
    }
    assert "Downloaded newer image" in worker.job("docker pull ci/tools; docker rmi ci/tools")


@pytest.mark.parametrize("host", [OWN_REGISTRY, docker.GRANTED_REGISTRY])
def test_pull_needs_no_login_step(worker: Worker, host: str) -> None:
    assert "Downloaded newer image" in worker.job(f"{DOCKER} pull {host}/ci/tools")


def test_push_through_sudo_needs_none_either(worker: Worker) -> None:
    assert "digest:" in worker.job(f"docker tag {IMAGE} {IMAGE}:2; sudo {DOCKER} push {IMAGE}:2")


@pytest.mark.parametrize(
    ("host", "is_asked"), [(docker.REFUSING_REGISTRY, True), (docker.FOREIGN_REGISTRY, False)]
)
def test_registry_without_a_grant_gets_no_login(worker: Worker, host: str, is_asked: bool) -> None:
    output = worker.job(f"! {DOCKER} pull {host}/ci/tools 2>&1")
    assert ("no basic auth credentials" in output, "AccessDeniedException" in output) == (True, is_asked)


@pytest.mark.parametrize(
    "end", ["touch --date='13 hours ago' .docker/fleet-ecr/*", f"docker logout {OWN_REGISTRY}"]
)
def test_jobs_own_login_wins_until_it_expires_or_logs_out(worker: Worker, end: str) -> None:
    worker.job(
        f"echo {docker.LOGINS['other']} | docker login --username other --password-stdin {OWN_REGISTRY}"
    )
    # From here on only the role's login works.
    worker.run("sed -i s/^other/gone/ /srv/logins")
    assert "unauthorized" in worker.job(f"! {DOCKER} pull {IMAGE} 2>&1").lower()
    worker.job(f"{end}; {DOCKER} pull {IMAGE}")
    worker.run("sed -i s/^gone/other/ /srv/logins")


def test_jobs_container_has_the_workspace_the_runners_tools_and_its_services(worker: Worker) -> None:
    # As the agent links them where the work is on the instance store.
    worker.write("/opt/fleet/runner/externals/node", "node\n")
    worker.job("mkdir runner; ln -s /opt/fleet/runner/externals runner")
    serve = (
        "$s = IO::Socket::INET->new(LocalPort => 5432, Listen => 5); print { $s->accept } qq(row\\n) while 1"
    )
    with job_container(worker, "--gpus all") as job:
        perl = "-v /usr/lib/x86_64-linux-gnu/perl-base:/usr/lib/x86_64-linux-gnu/perl-base -p 5432:5432"
        job.start_service("postgres", perl, "perl", "-MIO::Socket::INET", "-e", serve)
        ask = "curl -sS --http0.9 --retry 30 --retry-all-errors telnet://{}:5432"
        assert job.step(f"cat /__e/node; echo built >output; {ask.format('postgres')}") == "node\nrow\n"
        assert worker.job(f"cat runner/_work/app/app/output; {ask.format('localhost')}") == "built\nrow\n"


def test_nothing_stands_between_a_jobs_container_and_the_roles_address(
    linux_fleet: Fleet, worker: Worker
) -> None:
    """Read from the routes and rules. The container is one hop further away than the machine."""
    with job_container(worker):
        routes = worker.run("nsenter -n -t $(docker inspect -f '{{.State.Pid}}' job) ip -json route")
        rules = worker.run("iptables-save")
    gateway = next(route["gateway"] for route in json.loads(routes) if route["dst"] == "default")
    assert re.search(rf"-s {gateway.removesuffix('1')}0/16 ! -o br-\w+ -j MASQUERADE", rules)
    assert "169.254." not in rules + routes
    assert worker.run("cat /proc/sys/net/ipv4/ip_forward") == "1\n"
    assert linux_fleet.launch_template("bare")["MetadataOptions"]["HttpPutResponseHopLimit"] == 2


def test_work_and_dockers_data_are_on_the_instance_store_also_after_a_power_cut(worker: Worker) -> None:
    worker.job("echo checkout >work; sync")
    for _ in range(2):
        sources = worker.run("for f in ~fleet /var/lib/docker; do findmnt -nvo SOURCE --mountpoint $f; done")
        assert sources.split() == [STORE, STORE]
        assert worker.run("cat ~fleet/work /var/lib/docker/pulled-by-the-image") == "checkout\nlayer\n"
        assert worker.run("stat -c %U ~fleet; systemctl is-active docker") == "fleet\nactive\n"
        assert worker.job(f"docker run --rm -v ~:/w {IMAGE} cat /w/work") == "checkout\n"
        assert not worker.path("/home/fleet/work").exists()
        before = len(worker.steps_started())
        worker.cut_power()
        worker.boot()
        worker.become_ready()
        assert worker.steps_started()[before:] == ["local-disk", "selftest", "docker-images"]


def stop_and_start(worker: Worker, instance_store: str) -> str:
    """Which erases the instance store. Returns the boot's log."""
    before = len(worker.log())
    worker.cut_power()
    subprocess.run(["blkdiscard", "--force", instance_store], check=True, capture_output=True)
    worker.boot()
    worker.become_ready()
    return worker.log()[before:]


def test_a_held_workers_folders_outlast_a_stop_and_then_keep_off_the_store(
    worker: Worker, instance_store: str
) -> None:
    def machine(code: str) -> str:
        program = f"from agent.os.linux import *; m = object.__new__(LinuxMachine); {code}"
        return worker.run(f"cd /opt/fleet/bundle; python3 -Bc {shlex.quote(program)}")

    held = f"/var/lib/fleet/machines/{worker.instance.id}/held"
    worker.job(f"echo result >kept; docker run --rm -v kept:/v {IMAGE} sh -c 'echo volume >/v/kept'")
    assert machine("print(*(group[0] for group in m.on_store()))") == "/home/fleet /var/lib/docker\n"
    fits = "m.fits(['/home/fleet'], shutil.disk_usage('/home/fleet').used - 4096), m.fits(['/home/fleet'], 1)"
    assert machine(f"print({fits})") == "True False\n"
    worker.run(f"mkdir -p $(dirname {held}); echo 9999999999 >{held}")
    assert machine("[m.leave_store(group) for group in m.on_store()]; print(m.on_store())") == "[]\n"
    # This root is an overlay itself, on which Docker cannot use such layers as it can on a real one.
    assert worker.run("cd /var/lib/docker; ls overlay2/*/diff/usr/bin/perl; rm -r overlay2 image/overlay2")
    assert "stopping this host would erase" in stop_and_start(worker, instance_store)
    assert on_the_store(worker) == []
    assert worker.job(f"stat -c %U kept; cat kept; docker run --rm -v kept:/v {IMAGE} cat /v/kept") == (
        "fleet\nresult\nvolume\n"
    )
    assert worker.run("find /home /var/lib -maxdepth 1 -name '*.saved' -o -name '*.old'") == ""
    # The agent has taken it for held, and given its owner `sudo`.
    worker.run(f"rm -f {held} /etc/sudoers.d/fleet-host; sync")
    stop_and_start(worker, instance_store)


def on_the_store(worker: Worker) -> list[str]:
    return worker.run(f"findmnt --list --noheadings --output TARGET --source {STORE} || true").split()[1:]


def test_by_default_only_dockers_data_moves_and_a_missing_image_fails_no_worker(
    worker: Worker, instance_store: str
) -> None:
    missing = f"{OWN_REGISTRY}/ci/boot:gone"
    # The root's free room is that of the tests' own disk.
    worker.write("/usr/local/bin/df", f"#!/bin/sh\necho Avail; echo {10**9}\n", mode=0o755)
    with worker.changed_settings() as settings:
        settings |= {"local_disk": False, "docker_images": [missing, BOOT_IMAGE]}
    log = stop_and_start(worker, instance_store)
    worker.run("rm /usr/local/bin/df")
    with worker.changed_settings() as settings:
        settings["docker_images"] = [BOOT_IMAGE]
    assert on_the_store(worker) == ["/var/lib/docker", "/var/lib/containerd"]
    worker.job(f"docker run --rm --pull=never {BOOT_IMAGE} id")
    assert log.count(f"Could not pull {missing}: ") == 1
    assert f"Not pulled, and left to the jobs that use them: {missing}\n" in log
    assert [step["name"] for step in worker.status()["steps"] if step["state"] == "failed"] == [
        "docker-images"
    ]


@pytest.mark.parametrize(
    ("arrangement", "reason"),
    [
        (":", ""),
        ("df() { echo 40000000000; }", "the root volume has 40 GB free, and the instance store only 1"),
        ("truncate --size=101M $DOWNLOADS/data/layer", "copying what it holds would lengthen the boot"),
        ("DOCKER_FOLDERS=(/run)", "it has been given a place of its own"),
        ("mkswap --quiet $disk", "the instance store is used for something else"),
        ("mounted=/run", "the instance store is used for something else"),
    ],
)
def test_by_default_dockers_data_stays_where_moving_it_would_cost(
    worker: Worker, arrangement: str, reason: str
) -> None:
    script = f"""
        source steps/local-disk.sh
        disk=$DOWNLOADS/disk mounted= DOCKER_FOLDERS=($DOWNLOADS/data) FLEET_PURPOSE=worker
        SETTINGS[local_disk]=
        df() {{ echo 1000000000; }}
        rm -rf $DOWNLOADS/*; mkdir $DOWNLOADS/data; truncate --size=1M $disk
        lsblk() {{ command lsblk "${{@:1:$#-1}}" {STORE}; }}
        {arrangement}
        why_docker_stays "$mounted" $disk
    """
    assert worker.run(as_step(script)).strip() == reason


def test_a_warm_worker_reads_its_files_and_keeps_its_images_through_the_stop(
    worker: Worker, instance_store: str
) -> None:
    with worker.changed_settings() as settings:
        settings["local_disk"] = True
    worker.instance.target_state = "Warmed:Stopped"
    log = stop_and_start(worker, instance_store)
    read = re.search(r"Read ([\d,]+) MiB of its image's files.\n(?s:.*)The worker is ready", log)
    assert int(read[1].replace(",", "")) > 100
    assert on_the_store(worker) == []

    worker.instance.target_state, served = "InService", docker.downloads(worker)
    log = stop_and_start(worker, instance_store)
    assert (on_the_store(worker), "warm-up" in log) == (["/home/fleet"], False)
    worker.job(f"docker run --rm --pull=never {BOOT_IMAGE} id")
    assert docker.downloads(worker) == served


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
        set -- nccl && source /opt/fleet/bundle/steps/library.sh && unpack && apply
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
