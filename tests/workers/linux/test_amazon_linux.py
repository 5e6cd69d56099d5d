"""A GPU host on a look-alike of Amazon Linux 2023: real dnf, rpm and Python 3.9, from its user data to a login."""

import hashlib
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from provisioner import assets
from tests.workers.linux import amazon_packages, bare, nvidia
from tests.workers.linux.amazon_image import amazon_image, make_gnupg_minimal
from tests.workers.linux.amazon_packages import DRIVER, KERNEL_VERSION, LATER_DRIVER, OLD_DRIVER
from tests.workers.linux.bare import as_step, refusal
from tests.workers.linux.image import install_host_tools
from tests.workers.linux.repository import Signer
from tests.workers.linux.rpms import RpmBuilder
from tests.workers.linux.vendors import CONTAINER_TOOLKIT, PINS
from tests.workers.linux.worker import MIRROR_URL, Worker

POOL = {
    "os": "amazon-linux-2023",
    "instance": ["g5.xlarge", "p4d.24xlarge"],
    "cuda": nvidia.CUDA,
    "driver": "580",
    "cudnn": "9.10.2",
    "packages": ["curl"],
    "docker": {"registry_mirror": "https://registry.example"},
    "sudo": True,
    # pam_env cannot carry this one.
    "env": {"NOTE": "a#b"},
    "cache": "none",
}
NVIDIA_URL = f"{PINS['NVIDIA_REPOSITORIES']}/amzn2023/x86_64"
# As an image has it that came with NVIDIA's repository. The mirror refuses to be its proxy, so it never answers.
OWN_REPOSITORY = f"[cuda-amzn2023-x86_64]\nname=cuda\nbaseurl={NVIDIA_URL}\nproxy={MIRROR_URL}\ngpgcheck=0\n"


def publish(folder: Path) -> dict[str, bytes]:
    """Fill the mirror, and return a bundle that trusts it."""

    def place(url: str) -> Path:
        return folder / "mirror" / url.removeprefix("https://")

    builder, cuda_key, toolkit_key = RpmBuilder(folder), Signer(folder / "cuda"), Signer(folder / "toolkit")
    builder.publish(place("amazon"), amazon_packages.amazon(), None)

    cuda_key.export(place(NVIDIA_URL) / PINS["NVIDIA_RPM_KEY_FILE"])
    (place(NVIDIA_URL) / "modules.yaml").write_text(amazon_packages.module_streams())
    drivers = [
        each for number in (OLD_DRIVER, DRIVER, LATER_DRIVER) for each in amazon_packages.driver(number)
    ]
    builder.publish(place(NVIDIA_URL), [*drivers, *amazon_packages.toolkit(folder / "scratch")], cuda_key)

    site = place(PINS["CONTAINER_TOOLKIT_SITE"])
    toolkit_key.export(site / "gpgkey")
    builder.publish(site / "stable/rpm/x86_64", amazon_packages.container_toolkit(), None)
    builder.sign_lists(site / "stable/rpm/x86_64", toolkit_key)

    repins = {
        PINS["NVIDIA_RPM_FINGERPRINT"]: cuda_key.fingerprint,
        PINS["CONTAINER_TOOLKIT_FINGERPRINT"]: toolkit_key.fingerprint,
    }
    files = bare.rendered(POOL, repins)
    settings = json.loads(files["settings.json"])
    settings["driver"]["version"] = DRIVER
    archive = settings["cudnn"]["archive"]
    nvidia.make_library_archive(place(archive["url"]), "cudnn", settings["cudnn"]["version"])
    archive["sha256"] = hashlib.sha256(place(archive["url"]).read_bytes()).hexdigest()
    return files | {"settings.json": json.dumps(settings).encode()}


def prepare_image(worker: Worker) -> None:
    """Install what Amazon's image comes with, in a boot that runs no user data."""
    make_gnupg_minimal(worker.root)
    worker.write(
        "/etc/yum.repos.d/amazon.repo", f"[amazonlinux]\nname=a\nbaseurl={MIRROR_URL}/amazon\ngpgcheck=0\n"
    )
    worker.write("/etc/cloud/cloud-init.disabled", "")
    worker.boot()
    worker.run(f"dnf --assumeyes install {' '.join(amazon_packages.INSTALLED)}")
    worker.cut_power()
    worker.path("/etc/cloud/cloud-init.disabled").unlink()
    worker.write("/etc/yum.repos.d/cuda.repo", OWN_REPOSITORY)


@pytest.fixture(scope="module")
def bucket() -> dict[str, bytes]:
    return {}


@pytest.fixture(scope="module")
def worker(bucket: dict[str, bytes]) -> Iterator[Worker]:
    install_host_tools()
    with tempfile.TemporaryDirectory(prefix="fleet-") as name:
        user_data = bare.user_data(publish(Path(name)), bucket, "host")
        with bare.machine(amazon_image(), Path(name), bucket, user_data) as worker:
            prepare_image(worker)
            worker.boot()
            worker.become_ready()
            yield worker


def installed(worker: Worker) -> dict[str, str]:
    listing = worker.run("rpm --query --all --queryformat '%{NAME} %{VERSION}\\n'")
    return dict(line.split() for line in listing.splitlines())


def with_driver(script: str, **fields: str) -> str:
    return "".join(f"SETTINGS[driver.{name}]=$'{value}\\n'; " for name, value in fields.items()) + script


def test_exact_versions_are_installed_though_later_ones_exist(worker: Worker) -> None:
    parts = ["kmod-nvidia-latest-dkms", "nvidia-driver-cuda", "nvidia-modprobe", "nvidia-fabricmanager"]
    expected = {
        **dict.fromkeys(parts, DRIVER),
        **dict.fromkeys(
            ["kernel6.18-devel", "kernel6.18-modules-extra"], KERNEL_VERSION[2:].partition("-")[0]
        ),
        "cuda-compiler-12-8": nvidia.CUDA,
        "cuda-nvcc-12-8": nvidia.NVCC,
        "nvidia-container-toolkit": CONTAINER_TOOLKIT.partition("-")[0],
    }
    assert installed(worker).items() >= expected.items()
    assert {"kernel.cu: ok", "cudnn 9.10.2", "cudnn.cpp: ok"} <= set(worker.log().splitlines())


def test_an_upgrade_moves_neither_driver_nor_kernel_nor_toolkit(worker: Worker) -> None:
    assert "Nothing to do." in worker.run("dnf --assumeyes upgrade")
    unlocked = worker.attempt("dnf --assumeno --disableplugin=versionlock upgrade").stdout
    assert {"kernel6.18", "nvidia-driver-cuda", "cuda-nvcc-12-8", "nvidia-container-toolkit"} <= {
        *unlocked.split()
    }


def test_the_repository_hides_the_picked_driver_in_a_stream(worker: Worker) -> None:
    query = "dnf --quiet repoquery --queryformat '%{version}' --setopt=fleet-nvidia.module_hotfixes=0"
    assert worker.run(f"{query} nvidia-driver-cuda").split() == [LATER_DRIVER]


@pytest.mark.parametrize("package", ["cuda-nvcc-12-8", "nvidia-driver-cuda"])
def test_what_a_step_fetched_is_not_downloaded_again(worker: Worker, package: str) -> None:
    assert sum(f"/{package}-" in request for request in worker.mirror.requests) == 1


def test_the_specs_curl_replaces_the_minimal_one(worker: Worker) -> None:
    assert {"curl", "curl-minimal"} & installed(worker).keys() == {"curl"}


def test_the_images_own_copy_of_nvidias_repository_is_set_aside(worker: Worker) -> None:
    assert worker.path("/etc/yum.repos.d/cuda.repo.disabled").exists()


def test_the_loader_finds_a_library_from_an_archive(worker: Worker) -> None:
    assert "/usr/local/lib/libcudnn.so" in worker.run("ldconfig --print-cache")


def test_the_owner_logs_in_and_finds_the_jobs_environment(
    worker: Worker, bucket: dict[str, bytes], tmp_path: Path
) -> None:
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    own = f"role%3A{worker.instance.id}/authorized_keys"
    bucket[f"/bucket/inbox/{own}"] = key.with_suffix(".pub").read_bytes()
    worker.wait_for_polls("expires")
    assert f"/bucket/workers/{own}" in bucket, worker.path("/var/log/fleet/agent.txt").read_text()
    said = subprocess.check_output(
        worker.ssh("ssh", key, "echo $CUDA_PATH $NOTE; /usr/bin/python3 --version"), text=True
    )
    assert said.startswith("/usr/local/cuda-12.8 a#b\nPython 3.9.")


def test_every_python_script_is_valid_python_39(worker: Worker) -> None:
    """The boot above leaves some of them unread."""
    scripts = [name for name in assets.files("worker-images/linux") if name.endswith(".py")]
    worker.run(
        f"cd {bare.BUNDLE}; PYTHONPYCACHEPREFIX=/tmp /usr/bin/python3 -m py_compile {' '.join(scripts)}"
    )
    worker.run(f"cd {bare.BUNDLE}; /usr/bin/python3 -Bc 'import agent.ci.github, agent.ci.jenkins'")


def test_gcc_14_has_names_of_its_own(worker: Worker) -> None:
    script = 'pkg_install $(gcc_packages 14) >&2; rpm --query --file --queryformat "%{NAME}" "$(gcc_program g++ 14)"'
    assert worker.run(as_step(script)) == "gcc14-c++"


def test_release_that_the_repository_lacks_is_named(worker: Worker) -> None:
    assert "has no cuda-toolkit-12-8 12.8.7" in refusal(worker, "pin_cuda 12.8 12.8.7")
    assert "580.1.2" in refusal(worker, "pin_driver 580.1.2")


def test_amazons_repository_must_answer(worker: Worker) -> None:
    repository = worker.mirror.files / "amazon"
    away = repository.rename(repository.with_name("away"))
    try:
        assert "Failed to download metadata for repo 'amazonlinux'" in refusal(worker, "pkg_refresh")
    finally:
        away.rename(repository)


def test_container_toolkits_lists_must_be_signed(worker: Worker) -> None:
    lists = next(worker.mirror.files.glob("*/libnvidia-container/stable/rpm/x86_64/repodata/repomd.xml"))
    signed = lists.read_text()
    lists.write_text(signed.replace("<revision>", "<revision>1"))
    said = refusal(worker, "pkg_clean; pkg_refresh")
    lists.write_text(signed)
    assert "Bad GPG signature" in said


def test_a_machine_changes_its_drivers_branch_and_flavour_both_ways(worker: Worker) -> None:
    script = 'pin_driver "$(setting driver.version)"; pkg_install_driver "$(setting driver.version)" $(driver_packages)'
    for version, flavour, names in (
        (OLD_DRIVER, "open", {"kmod-nvidia-open-dkms", "nvidia-fabric-manager"}),
        (DRIVER, "proprietary", {"kmod-nvidia-latest-dkms", "nvidia-fabricmanager"}),
    ):
        worker.run(as_step(with_driver(script, branch=version[:3], version=version, flavour=flavour)))
        found = {
            name: number for name, number in installed(worker).items() if re.search("nvidia(?!-cont)", name)
        }
        assert set(found.values()) == {version}
        assert {name for name in found if name.startswith("kmod") or "fabric" in name} == names

    worker.run("touch /etc/module-does-not-build")
    assert "Bad return status for module build" in refusal(worker, script)
