"""A container that cannot outlive the process that started it, and the job that runs in it."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from provisioner.containers.cache import KIND_LABEL, StepCache
from provisioner.containers.engine import Engine, EngineError, reason_in
from provisioner.hosts.mirror.send import PYTHON_ARGUMENTS, Destination
from provisioner.hosts.remote import LINUX_PYTHON, command_line
from provisioner.render.archives import tarred
from provisioner.signals import uninterrupted

# The first process waits for the end of its input, which comes even if fleet is killed; --rm does the rest.
# As process 1, Bash also collects the orphans that a build leaves.
_WAIT = ["/bin/bash", "-c", "echo started; read -r || true"]
_STOP_SECONDS = 30
_HOW_TO_PASS = {
    "podman": "run `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`",
    "docker": "run `sudo nvidia-ctk runtime configure --runtime=docker` and restart Docker",
}
USER, HOME = "fleet", "/home/fleet"
# What systemd or a login sets, before the job's own environment.
SESSION = {"HOME": HOME, "USER": USER, "LOGNAME": USER, "SHELL": "/bin/bash", "LANG": "C.UTF-8"}


@dataclass(frozen=True)
class Container:
    engine: Engine
    name: str

    def command(self, *words: str, user: str = "root", flags: Sequence[str] = ()) -> list[str]:
        """Return the command line that runs `words` in the container."""
        engine = self.engine
        return [engine.name, "exec", f"--user={user}", *engine.proxy_flags, *flags, self.name, *words]

    def output(self, *words: str) -> str:
        return self.engine.call(*self.command(*words)[1:])

    def follow(self, words: Sequence[str], on_line: Callable[[str], None]) -> int:
        """Run `words` as root, pass on each line that they print, and return their exit code."""
        with subprocess.Popen(
            self.command(*words), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            assert process.stdout
            try:
                for line in process.stdout:
                    on_line(line.decode(errors="replace").rstrip())
            except BaseException:
                process.kill()
                raise
        return process.returncode

    def put(self, folder: str, files: Mapping[str, bytes]) -> None:
        """Write files for root. The engine unpacks them, since a bare image may have no tar."""
        archive = tarred({f"{folder.lstrip('/')}/{name}": data for name, data in files.items()})
        self.engine.call("cp", "-", f"{self.name}:/", stdin=archive)

    def commit(self, image: str, scratch: Path, changes: Sequence[str] = ()) -> None:
        # Podman first writes the layer to TMPDIR, and leaves it there if it is interrupted.
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            flags = (f"--change={change}" for change in changes)
            self.engine.call("commit", *flags, self.name, image, env=os.environ | {"TMPDIR": folder})


@contextmanager
def running(engine: Engine, image: str, flags: Sequence[str] = ()) -> Iterator[Container]:
    name = f"fleet-try-{secrets.token_hex(6)}"
    command = [engine.name, "run", "--rm", "--interactive", f"--name={name}", *engine.creation_flags, *flags]
    with tempfile.TemporaryFile() as errors, ExitStack() as cleanup:
        with uninterrupted():
            # In a session of its own: Ctrl-C would stop it between creating the container and starting it.
            client = subprocess.Popen(
                [*command, image, *_WAIT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
            cleanup.callback(_stop, engine, name, client)
        assert client.stdout
        if not client.stdout.readline():
            client.wait()
            errors.seek(0)
            raise EngineError(f"{engine.title} could not start a container", reason_in(errors.read()))
        yield Container(engine, name)


@uninterrupted()
def _stop(engine: Engine, name: str, client: "subprocess.Popen[bytes]") -> None:
    with suppress(subprocess.TimeoutExpired):
        client.communicate(timeout=_STOP_SECONDS)
    if client.returncode != 0:
        engine.attempt("rm", "--force", name)
        client.kill()
        client.wait()


def has_local_gpu() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    return b"GPU 0" in subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True).stdout


def check_gpu(engine: Engine, image: str) -> None:
    """Raise EngineError unless a container of the image sees a GPU."""
    try:
        with running(engine, image, engine.gpu_flags) as container:
            container.output("nvidia-smi", "--list-gpus")
    except EngineError as error:
        raise EngineError(
            f"{engine.title} cannot pass a GPU into a container",
            error.reason,
            f"Install NVIDIA's Container Toolkit, then {_HOW_TO_PASS[engine.name]}.",
        ) from None


def work_folder(container: Container) -> Destination:
    flags = ["--interactive", f"--env=HOME={HOME}"]
    command = container.command(LINUX_PYTHON, *PYTHON_ARGUMENTS, user=USER, flags=flags)
    return Destination("the container", command, f"{HOME}/work")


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
