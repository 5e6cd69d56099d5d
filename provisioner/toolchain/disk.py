"""Estimates how much of the root volume a toolchain takes."""

import math
from collections.abc import Mapping

from provisioner import catalog
from provisioner.toolchain.part_types import DiskInputs
from provisioner.toolchain.parts import PARTS

# A compiler cache of 10 GB, and a checkout with its build tree.
WORKING_GB = 40

OWN_IMAGE = "your image, at least"

# Sums list the picks first, and these after them.
_LISTED_LAST = ("conda", "docker")


def space_needed(picks: DiskInputs) -> dict[str, int]:
    """Return the GB that the OS and each part take, by title."""
    pool = picks.pool
    # What else a user's image holds is not known, so it counts as no more than its OS.
    sizes = {OWN_IMAGE if pool.image else pool.os: catalog.systems()[pool.os].used_gb}
    for part in sorted(PARTS, key=lambda part: part.name in _LISTED_LAST):
        sizes[part.title] = sizes.get(part.title, 0) + part.disk_gb(picks)
    return {what: math.ceil(size) for what, size in sizes.items() if size}


def default_size(space: Mapping[str, int]) -> int:
    """Size the disk, rounded up to 10 GB so that a small change of toolchain seldom changes it."""
    return math.ceil((sum(space.values()) + WORKING_GB) / 10) * 10


def as_sum(space: Mapping[str, int]) -> str:
    terms = " + ".join(f"{what} {size}" for what, size in space.items())
    return f"{terms} = {sum(space.values())} GB{' or more' * (OWN_IMAGE in space)}"


def size_on_image(space: Mapping[str, int], image_gb: int) -> int:
    """Size the disk for a user's image whose root volume may be full."""
    return default_size({**space, OWN_IMAGE: image_gb})
