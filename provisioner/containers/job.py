"""What a job has on a worker, in a container: its user, its environment and a checkout."""

import subprocess
import sys
from pathlib import Path

from provisioner.containers.cache import KIND_LABEL, StepCache
from provisioner.containers.container import Container, running
from provisioner.hosts.mirror.program import Destination
from provisioner.hosts.mirror.wire import PYTHON_ARGUMENTS
from provisioner.hosts.remote import LINUX_PYTHON, command_line

USER, HOME = "fleet", "/home/fleet"
# The copy of the tree, and its record.
WORK_FOLDERS = (f"{HOME}/work", f"{HOME}/.work.fleet")
# What systemd or a login sets, before the job's own environment.
SESSION = {"HOME": HOME, "USER": USER, "LOGNAME": USER, "SHELL": "/bin/bash", "LANG": "C.UTF-8"}


def work_folder(container: Container) -> Destination:
    flags = ["--interactive", f"--env=HOME={HOME}"]
    command = container.command(LINUX_PYTHON, *PYTHON_ARGUMENTS, user=USER, flags=flags)
    return Destination("the container", command, WORK_FOLDERS[0])


def run_command(container: Container, command: list[str], folder: Path) -> int:
    """Run the command in that folder of the working tree's copy, on fleet's own streams."""
    has_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    flags = ["--interactive", *(["--tty"] if has_terminal else []), f"--workdir={HOME}"]
    flags += [f"--env={name}={value}" for name, value in SESSION.items()]
    line = f". /etc/fleet/environment.sh; {command_line(command, folder, windows=False)}"
    code = subprocess.run(container.command("/bin/bash", "-c", line, user=USER, flags=flags)).returncode
    return code if code >= 0 else 128 - code


def keep_image(cache: StepCache, image: str, tag: str) -> None:
    """Name an image whose containers start as the job's user, with the job's environment."""
    with running(cache.engine, image) as container:
        variables = container.output("cat", "/etc/fleet/environment.0").split("\0")[:-1]
    # Through a container, since a Dockerfile's ENV cannot hold every value.
    flags = [
        f"--env={each}" for each in (*(f"{name}={value}" for name, value in SESSION.items()), *variables)
    ]
    flags += [f"--user={USER}", f"--workdir={HOME}", f"--label={KIND_LABEL}=kept"]
    with running(cache.engine, image, flags) as container:
        container.commit(tag, cache.folder, ['CMD ["/bin/bash"]'])
