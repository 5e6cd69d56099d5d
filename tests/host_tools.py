"""Installs the Debian packages that tests need on this machine."""

import os
import shutil
import subprocess
from collections.abc import Mapping

from filelock import FileLock

APT_INSTALL = ["apt-get", "install", "-qq", "--no-install-recommends"]
APT_ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}


def install_missing(tools: Mapping[str, str]) -> None:
    """`tools` gives the packages of each program. Several test runs may ask at once, and apt serves only one."""

    def missing() -> list[str]:
        return [name for tool, names in tools.items() if not shutil.which(tool) for name in names.split()]

    if os.geteuid() != 0:
        assert not missing(), f"Install Debian's {' '.join(missing())}, or run this test once as root."
        return
    with FileLock("/run/lock/fleet-tests-apt.lock"):
        if packages := missing():
            subprocess.run(["apt-get", "update", "-qq"], check=True)
            subprocess.run([*APT_INSTALL, *packages], check=True, env=os.environ | APT_ENVIRONMENT)
