"""Stand-ins for the vendors' base images, which the emulator lacks."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from provisioner import catalog
from provisioner.catalog import System

VENDOR = "000000000000"


def _base_images() -> Iterator[tuple[str, str, System, str]]:
    for system in catalog.systems().values():
        for arch, parameter in system.image_parameters.items():
            yield parameter, f"ami-{hashlib.sha256(parameter.encode()).hexdigest()[:17]}", system, arch


def ids_by_parameter() -> dict[str, str]:
    return {parameter: image for parameter, image, _, _ in _base_images()}


def attributes(system: System, arch: str) -> dict[str, Any]:
    """What moto is told of any image of this system."""
    return {
        "description": "Emulated: it does not boot",
        "public": True,
        "architecture": arch,
        "platform": "windows" if system.windows else None,
        "virtualization_type": "hvm",
        "root_device_type": "ebs",
        "root_device_name": system.root_device,
    }


def announce(folder: Path) -> None:
    """Make moto load these images in place of its own long list."""
    images = [
        attributes(system, arch)
        | {"ami_id": id, "name": f"emulated-{system.name}-{arch}", "owner_id": VENDOR}
        for _, id, system, arch in _base_images()
    ]
    (folder / "images.json").write_text(json.dumps(images))
    os.environ["MOTO_AMIS_PATH"] = str(folder / "images.json")
