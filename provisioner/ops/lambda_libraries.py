"""Downloads the wheels that a fleet's Lambda needs beside boto3, once, through the user's settings of pip."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from provisioner.ci.system import ci_system
from provisioner.errors import FleetError
from provisioner.render.function import PLATFORM, PYTHON_VERSION
from provisioner.sandbox.conda import cache_folder
from provisioner.spec.models import Spec


def lambda_libraries(spec: Spec, note: Callable[[str], None]) -> dict[str, bytes]:
    """The wheels' files, by path. Unlike what `pip install` leaves, they are the same on every machine."""
    if not (requirements := ci_system(spec).lambda_requirements()):
        return {}
    folder = cache_folder() / "wheels" / hashlib.sha256(requirements).hexdigest()[:10]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        # A cleaner of caches may have taken some.
        if len([*folder.glob("*.whl")]) < requirements.count(b"--hash"):
            shutil.rmtree(folder, ignore_errors=True)
            note("Fetching the reconciler's libraries with pip (first use only)")
            _download(requirements, folder)
    files: dict[str, bytes] = {}
    for path in folder.glob("*.whl"):
        with zipfile.ZipFile(path) as wheel:
            files |= {each.filename: wheel.read(each) for each in wheel.infolist() if not each.is_dir()}
    return files


def _download(requirements: bytes, folder: Path) -> None:
    """`folder` appears only once it is whole."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        listed, wheels = Path(scratch, "requirements.txt"), Path(scratch, "wheels")
        listed.write_bytes(requirements)
        target = [f"--python-version={PYTHON_VERSION}", f"--platform={PLATFORM}", "--implementation=cp"]
        exactly = ["--require-hashes", "--only-binary=:all:", "--no-deps", f"--requirement={listed}"]
        download = [sys.executable, "-P", "-m", "pip", "download", "--no-input", f"--dest={wheels}"]
        done = subprocess.run(
            [*download, *target, *exactly],
            # The user's constraints are for this machine's packages.
            env=os.environ | {"PIP_CONSTRAINT": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"},
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            # pip hides the login in an index's address.
            said = [line for line in done.stderr.splitlines() if line.strip()][-4:]
            raise FleetError(
                "\n  | ".join(["Could not fetch the libraries that the reconciler needs. pip said:", *said]),
                "Check the network, or name your package index in pip's configuration or in PIP_INDEX_URL.",
            )
        wheels.rename(folder)
