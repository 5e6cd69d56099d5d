"""Packs the running fleet into a wheel, however it was installed. It needs no build tool and no network."""

import base64
import hashlib
import io
import zipfile
from importlib import metadata

from provisioner import assets
from provisioner.render.archives import zipped

DISTRIBUTION = "gpu-fleet"

_WHEEL = b"Wheel-Version: 1.0\nGenerator: gpu-fleet\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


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
