"""Builds, once, the Debian root that plays the cloud image."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from filelock import FileLock

from provisioner.sandbox.conda import cache_folder
from tests.host_tools import APT_ENVIRONMENT, APT_INSTALL, install_missing

HOST_TOOLS = {
    "apt-ftparchive": "apt-utils",
    "curl": "curl",
    "debootstrap": "debootstrap",
    "g++": "g++",
    "git": "git",
    "gpg": "gnupg",
    "ip": "iproute2",
    "nsenter": "util-linux",
    "pgrep": "procps",
    "ssh": "openssh-client",
    "systemd-nspawn": "systemd-container",
}
# What Debian's cloud image has and a minimal root lacks. There is no compiler, Git or gpg among them.
CLOUD_PACKAGES = (
    "ca-certificates cloud-init curl dbus openssh-server procps python3 sudo systemd systemd-sysv"
)
SOURCES = "etc/apt/sources.list.d/debian.sources"


def harness_folder() -> Path:
    folder = cache_folder() / "linux-workers"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def install_host_tools(tools: Mapping[str, str] = HOST_TOOLS) -> None:
    """Installs the package of each program that is missing."""
    if os.geteuid() != 0:
        raise PermissionError("The Linux worker tests boot containers, which takes root.")
    install_missing(tools)


def bare_image() -> Path:
    """As bare as Debian's container image: no Python, systemd or curl."""
    return made_once("bookworm-bare", _bootstrap)


def cloud_image() -> Path:
    return made_once(f"bookworm-{digest_of(CLOUD_PACKAGES)}", _add_cloud_packages)


def digest_of(*words: str) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:10]


def made_once(name: str, make: Callable[[Path], None]) -> Path:
    """Returns the cache's folder of that name, which `make` creates on first use."""
    root = harness_folder() / name
    complete = root.with_suffix(".complete")
    with FileLock(root.with_suffix(".lock")):
        if not complete.exists():
            shutil.rmtree(root, ignore_errors=True)
            make(root)
            complete.touch()
    return root


@cache
def archive_address() -> str:
    sources = (cloud_image() / SOURCES).read_text()
    return sources.partition("URIs: ")[2].split()[0]


def run_in(root: Path, *command: str) -> None:
    enter = ["systemd-nspawn", "-qD", root, "--register=no", "--keep-unit", "--resolv-conf=copy-host"]
    settings = [f"--setenv={name}={value}" for name, value in APT_ENVIRONMENT.items()]
    subprocess.run([*enter, "--pipe", *settings, *command], check=True)


def _bootstrap(root: Path) -> None:
    subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], check=True)
    # The roots are thrown away, so waiting for the disk buys nothing.
    (root / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
    run_in(root, "apt-get", "clean")


def _add_cloud_packages(root: Path) -> None:
    subprocess.run(["cp", "--archive", bare_image(), root], check=True)
    run_in(root, *APT_INSTALL, *CLOUD_PACKAGES.split())
    run_in(root, "apt-get", "clean")

    one_line = root / "etc/apt/sources.list"
    _, address, suite, component = one_line.read_text().split()
    one_line.unlink()
    (root / SOURCES).write_text(f"Types: deb\nURIs: {address}\nSuites: {suite}\nComponents: {component}\n")
    (root / "etc/machine-id").write_text("")
