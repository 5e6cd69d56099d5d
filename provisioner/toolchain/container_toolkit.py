"""Picks the version of NVIDIA's container toolkit."""

from provisioner import catalog
from provisioner.spec.models import Pool
from provisioner.spec.software import Docker
from provisioner.toolchain.fits import matches
from provisioner.toolchain.target import Target


def wanted_toolkit(pool: Pool) -> str | None:
    """Return the version that the spec asks for."""
    return pool.docker.container_toolkit if isinstance(pool.docker, Docker) else None


def needs_toolkit(pool: Pool, target: Target) -> bool:
    return bool(pool.docker and target.gpus) and not pool.is_windows


def pick_toolkit(pool: Pool, target: Target) -> str | None:
    """A full version that the catalog lacks is taken as it is, since the packages' names follow from it."""
    if not needs_toolkit(pool, target):
        return None
    typed, known = wanted_toolkit(pool), catalog.load().container_toolkits
    if typed is None:
        return known.default
    listed = [release for release in known.releases if matches(typed, release)]
    return listed[-1] if listed else typed if typed.count(".") == 2 else None
