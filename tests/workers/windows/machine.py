"""A stand-in Windows machine: pwsh in a throwaway root that has no network, with a scratch folder as its disk."""

import atexit
import compileall
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from provisioner.render.bundle import user_data_stub
from provisioner.sandbox.conda import install
from tests.workers.windows.standins.programs import world

STANDINS = Path(__file__).parent / "standins"
SCRIPTS = Path(__file__).parents[3] / "worker-images" / "windows"
# Seconds. Only a hang takes this long, however busy the host is.
PATIENCE = 1200
BASE_PATH = "/c/Windows/System32;/c/Windows;/c/Program Files/Amazon/cfn-bootstrap"
TOKENS = {
    "REGION": "eu-west-1",
    "BUCKET": "fleet-bucket",
    "ROLE_ID": "AROAEXAMPLE",
}
INSTALLERS = (
    "msiexec",
    "git_installer",
    "driver_installer",
    "vs_installer",
    "micromamba",
    "conda",
    "cuda_installer",
    "sevenzip",
    "dism",
)
EMPTY_WORLD = {
    "machine": {
        "boot": 0,
        "instance_id": "i-0first",
        "instance_type": "g4dn.2xlarge",
        "target_state": "InService",
        "gpus": 1,
        "domain": "amazonaws.com",
        "not_scanned": [],
        "restarting": False,
        "off": False,
        "image_state": "IMAGE_STATE_COMPLETE",
        "variables": {},
    },
    "rights": {
        "SeBatchLogonRight": ["*S-1-5-32-544", "*S-1-5-32-551"],
        "SeCreateSymbolicLinkPrivilege": ["*S-1-5-32-544"],
    },
    "image_tasks": {
        r"\Amazon Ec2 Launch - Instance Initialization": "Ready",
        r"\MicrosoftEdgeUpdateTaskMachineCore": "Ready",
        r"\Microsoft\Windows\Defrag\ScheduledDefrag": "Ready",
        r"\Microsoft\Windows\Time Synchronization\SynchronizeTime": "Ready",
        r"\Microsoft\Windows\UpdateOrchestrator\Schedule Scan": "Ready",
        r"\Microsoft\Windows\Windows Defender\Windows Defender Scheduled Scan": "Ready",
    },
    "environment": {"Path": BASE_PATH},
    "cache": {"hits": 0},
    **{name: {} for name in ("checksums", "firewall", "registry", "services", "storage", "tasks", "users")},
}


def throwaway_root() -> list[str]:
    """The host's system libraries are read-only; nothing else of it is there."""
    # A boot starts the stand-ins a hundred times, and they cannot write their own bytecode.
    compileall.compile_dir(STANDINS, quiet=1)
    mounts = {
        path: path
        for path in ("/usr", "/lib", "/lib64", "/bin", "/etc/ld.so.cache", "/etc/passwd", sys.base_prefix)
    }
    mounts |= {
        str(install("powershell=7.6.6")): "/pwsh",
        str(STANDINS): "/standins",
        str(SCRIPTS): "/scripts",
    }
    return [
        str(install("bubblewrap=0.11.1") / "bin" / "bwrap"),
        *(
            "--unshare-all",
            "--die-with-parent",
            "--clearenv",
            "--proc",
            "/proc",
            "--dev",
            "/dev",
            "--tmpfs",
            "/tmp",
        ),
        *(word for source, target in mounts.items() for word in ("--ro-bind-try", source, target)),
        *("--symlink", str(Path(sys.executable).resolve()), "/python", "--chdir", "/"),
    ]


class Root:
    """One throwaway root for all machines, in which PowerShell stays loaded. A disk is moved in for its boot."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp())
        mounts = []
        for name in ("c", "world"):
            (self._folder / name).mkdir()
            mounts += ["--bind", str(self._folder / name), f"/{name}"]
        command = [*throwaway_root(), *mounts, "/python", "-S", "-X", "utf8", "/standins/programs/boot.py"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        atexit.register(self._close)

    def _close(self) -> None:
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def boot(self, folder: Path, *arguments: str) -> int:
        self._move(folder, self._folder)
        try:
            print(json.dumps([PATIENCE, *arguments]), file=self._process.stdin, flush=True)
            return int(self._process.stdout.readline())
        finally:
            self._move(self._folder, folder)

    def _move(self, source: Path, target: Path) -> None:
        for path in [*source.glob("c/*"), *source.glob("world/*")]:
            shutil.move(path, target / path.relative_to(source))


root = cache(Root)


def as_windows(text: str) -> str:
    """/c/fleet/log.txt as C:\\fleet\\log.txt, without the digest in a download's name."""
    text = re.sub(r"(?<=downloads/)[0-9a-f]{16}-", "", text)
    return re.sub(
        r"(?:(?<![\w/])|(?<=-o)|(?<=/I))/c/([^;]*)", lambda match: "C:\\" + match[1].replace("/", "\\"), text
    )


@dataclass(frozen=True)
class Machine:
    folder: Path

    @classmethod
    def create(cls, folder: Path) -> "Machine":
        for name in ("c", "world/events", "world/faults", "world/web", "world/s3"):
            (folder / name).mkdir(parents=True)
        for name, content in EMPTY_WORLD.items():
            (folder / "world" / f"{name}.json").write_text(json.dumps(content))
        return cls(folder)

    def copy(self, folder: Path) -> "Machine":
        """The same disk and registry, with no history."""
        shutil.copytree(
            self.folder,
            folder,
            symlinks=True,
            ignore=lambda parent, names: names if parent.endswith("events") else [],
        )
        return Machine(folder)

    def new_instance(self, folder: Path) -> "Machine":
        """From an image of this machine."""
        machine = self.copy(folder)
        machine.update("machine", instance_id="i-0second", off=False, image_state="IMAGE_STATE_COMPLETE")
        return machine

    @property
    def disk(self) -> Path:
        return self.folder / "c"

    @property
    def world(self) -> Path:
        return self.folder / "world"

    def read(self, name: str) -> dict[str, Any]:
        return json.loads((self.world / f"{name}.json").read_text())

    def update(self, name: str, **values: Any) -> None:
        (self.world / f"{name}.json").write_text(json.dumps(self.read(name) | values))

    def line_up(self, name: str, *faults: Any) -> None:
        """Faults for a program's next calls: see standins/programs/main.py."""
        for number, fault in enumerate(faults):
            (self.world / "faults" / f"{name}.{number:02}").write_text(json.dumps(fault))

    def put_object(self, bucket: str, key: str, data: bytes) -> Path:
        path = self.world / "s3" / bucket / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def user_data(self, archive: bytes) -> str:
        """Uploads the bundle and fills in the stub, as Terraform does."""
        sha256 = hashlib.sha256(archive).hexdigest()
        tokens = TOKENS | {"BUNDLE_KEY": f"bundles/{sha256}.zip", "BUNDLE_SHA256": sha256}
        self.put_object(tokens["BUCKET"], tokens["BUNDLE_KEY"], archive)
        return re.sub(r"@([A-Z0-9_]+)@", lambda match: tokens[match[1]], user_data_stub("windows").decode())

    def run(self, *script: str, user: str = "SYSTEM") -> subprocess.CompletedProcess[str]:
        code = root().boot(self.folder, user, *script)
        console = self.world / "console.txt"
        print(output := console.read_text())
        console.unlink()
        return subprocess.CompletedProcess(script, code, output)

    def run_text(self, script: str) -> subprocess.CompletedProcess[str]:
        (self.world / "script.ps1").write_text(script)
        return self.run("/world/script.ps1")

    def run_job(self, script: str) -> list[str]:
        """Returns the output of a script in a logon of the job's user. No start-up task runs from now on."""
        (self.world / "tasks.json").write_text("{}")
        (self.world / "job.ps1").write_text(script)
        lines = self.run("/world/job.ps1", user="fleet").stdout.splitlines()
        # No cache service runs here. Whether the guard says so again depends on the clock.
        return [line for line in lines if not line.startswith("fleet: the build goes on without the shared")]

    def run_timer(self, then: int | None = None) -> None:
        """Starts the user data's timer, and lets it look at the deadline once, and again after `then` is written."""
        task = self.read("tasks")["fleet-timer"]
        assert (task["user"], task["trigger"], task["endless"]) == ("SYSTEM", "startup", True)
        tasks, script = self.read("tasks"), task["command"].split()[-1]
        write = f"if (-not $global:moved) {{ $global:moved = 1; return Set-Content /c/fleet/timer/deadline {then} }}"
        self.run_job(f"function Skip-Sleep {{ {write if then else ''}; exit }}; & {script}")
        self.update("tasks", **tasks)

    def install(self, path: str, program: str, **facts: Any) -> None:
        """Puts a stand-in program on the disk, as an image would bring it."""
        world.install(self.disk / path, program, **facts)

    def restart(self) -> None:
        self.update("machine", boot=self.boots + 1, restarting=False, off=False)

    def power_on(self, user_data: str | None = None) -> subprocess.CompletedProcess[str]:
        """Boots until the machine stops restarting itself. Returns how the first boot went."""
        self.restart()
        first = self.run_text(user_data) if user_data else self.run()
        while self.read("machine")["restarting"]:
            assert self.boots < 15
            self.restart()
            self.run()
        return first

    @property
    def boots(self) -> int:
        return self.read("machine")["boot"]

    def events(self, *programs: str) -> list[dict[str, Any]]:
        events = (json.loads(path.read_text()) for path in sorted((self.world / "events").iterdir()))
        return [event for event in events if not programs or event["program"] in programs]

    def calls(self, *programs: str) -> list[list[str]]:
        return [[event["program"], *map(as_windows, event["arguments"])] for event in self.events(*programs)]

    def report(self, name: str) -> str | None:
        path = next(self.world.glob(f"s3/*/workers/*:{self.read('machine')['instance_id']}/{name}"), None)
        return path and path.read_text(encoding="utf-8")

    @property
    def status(self) -> dict[str, Any]:
        return json.loads(self.report("status.json"))

    @property
    def state(self) -> str:
        return self.status["state"]

    @property
    def is_off(self) -> bool:
        return self.read("machine")["off"]

    @property
    def steps_run(self) -> list[str]:
        lines = self.report("log.txt").splitlines()
        return [words[2] for words in map(str.split, lines) if len(words) == 3 and words[1] == "=="]

    @property
    def environment(self) -> dict[str, str]:
        return {name: as_windows(value) for name, value in self.read("environment").items()}
