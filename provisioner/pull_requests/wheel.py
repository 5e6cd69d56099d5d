"""What the generated workflows install fleet from: a wheel of the running one, and its requirements."""

import base64
import hashlib
import io
import re
import zipfile
from importlib import metadata
from pathlib import Path

from provisioner import assets
from provisioner.render.archives import zipped

DISTRIBUTION = "gpu-fleet"

_WHEEL = b"Wheel-Version: 1.0\nGenerator: gpu-fleet\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
ACTION = ".github/actions/fleet"
REQUIREMENTS = f"{ACTION}/requirements.txt"

_RENEW = f"delete {REQUIREMENTS} and run `fleet init --github` again"
# A repository's own rules often ignore wheels, send them to LFS, or change every file's line ends.
_GIT_RULES = {".gitignore": b"!*.whl\n", ".gitattributes": b"*.whl binary -filter\n"}


def wheel_name() -> str:
    return f"{_stem()}-py3-none-any.whl"


def build_wheel() -> bytes:
    return zipped(_contents(), zipfile.ZIP_DEFLATED)


def holds_this_release(wheel: bytes) -> bool:
    """Whether a wheel has the running code. Contents are compared, since compressors differ."""
    try:
        with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
            names = [name for name in archive.namelist() if name.startswith("provisioner/")]
            return {name: archive.read(name) for name in names} == assets.package()
    except zipfile.BadZipFile:
        return False


def _stem() -> str:
    return f"gpu_fleet-{metadata.version(DISTRIBUTION)}"


def _contents() -> dict[str, bytes]:
    installed, info = metadata.distribution(DISTRIBUTION), f"{_stem()}.dist-info"
    files = assets.package() | {f"{info}/WHEEL": _WHEEL}
    # Not direct_url.json, which names a folder or a server of the user's.
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if text := installed.read_text(name):
            files[f"{info}/{name}"] = text.encode()
    record = "".join(f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items())
    return files | {f"{info}/RECORD": f"{record}{info}/RECORD,,\n".encode()}


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


def packed_requirement() -> str:
    """pip reads the path from the repository's top folder, where an action's steps start."""
    return f"./{ACTION}/{wheel_name()}"


def requirement_files(root: Path, package: str | None) -> dict[Path, bytes]:
    """What must be written for CI to install `package`, or else a wheel of the running fleet.

    The wheel is used even if fleet came from a URL: pip leaves the password out of the address that it
    records, so a private server looks like a public one. Requirements that name something are left alone.
    """
    lines = _lines(root)
    if lines and (lines != [packed_requirement()] or (root / lines[0]).exists()):
        return {}
    if package:
        return {root / REQUIREMENTS: f"{package}\n".encode()}
    rules = {root / ACTION / name: data for name, data in _GIT_RULES.items()}
    return {
        root / packed_requirement(): build_wheel(),
        **{path: data for path, data in rules.items() if not path.exists()},
        root / REQUIREMENTS: f"# To upgrade fleet, {_RENEW}.\n{packed_requirement()}\n".encode(),
    }


def requirement_warnings(root: Path, package: str | None) -> list[str]:
    """What is wrong with the requirements file as it stands. No line is quoted: it may hold a password."""
    lines, warnings = _lines(root), []
    if package and package.strip() not in lines:
        warnings.append(f"--package was not used, since {REQUIREMENTS} exists. Edit that file.")
    has_own_index = any(line.startswith(("-i", "--index-url", "--no-index")) for line in lines)
    for line in lines:
        if line.startswith(f"./{ACTION}/") and line.endswith(".whl"):
            if not ((root / line).is_file() and holds_this_release((root / line).read_bytes())):
                warnings.append(
                    f"The workflows do not install this release of fleet. To change that, {_RENEW}."
                )
        elif re.match(r"gpu[-_.]fleet(\[.*\])?\s*($|[=<>~!;])", line, re.IGNORECASE) and not has_own_index:
            warnings.append(
                f"{REQUIREMENTS} takes gpu-fleet from the public index, where that name may be a stranger's. "
                f"Add your own --index-url to it, or {_RENEW}."
            )
        elif re.search(r"https?://[^/\s$]+@", line):
            warnings.append(f"{REQUIREMENTS} holds a login. Do not commit it: {_RENEW}, without --package.")
    return warnings


def _lines(root: Path) -> list[str]:
    path = root / REQUIREMENTS
    text = path.read_text("utf-8-sig", "replace") if path.exists() else ""
    return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
