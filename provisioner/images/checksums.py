"""Finds and downloads the archives of library builds that the catalog lacks, to pin their checksums."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from provisioner.errors import FleetError
from provisioner.images.needs import address
from provisioner.images.tally import pool_names
from provisioner.images.web import NoAnswerError, NotServedError, Web, aws_is_local
from provisioner.toolchain.picks import LIBRARIES, Fleet
from provisioner.toolchain.pinned import pinned_checksums
from provisioner.toolchain.unlisted import awaits_checksum, with_checksums


def download_checksums(fleet: Fleet, web: Web, note: Callable[[str], None]) -> tuple[Fleet, list[str]]:
    """Return the fleet with the checksums that could be had, and warnings of those that could not or have changed."""
    found: dict[str, str] = {}
    warnings: list[str] = []
    for title, addresses in _awaited(fleet):
        if not web.may_ask(address(addresses[0], fleet.spec.mirror)):
            continue
        note(f"Downloading {title} for its checksum...")
        try:
            found |= _first_served(addresses, fleet.spec.mirror, web)
        except NoAnswerError as error:
            warnings.append(f"{title} could not be downloaded: {error}.")
    earlier = _earlier(fleet)
    warnings += [
        f"{url} has changed since its checksum was pinned. Review the new one in the lock file."
        for url, sha256 in found.items()
        if earlier.get(url, sha256) != sha256
    ]
    return _with(fleet, found), warnings


def _first_served(addresses: tuple[str, ...], mirror: str | None, web: Web) -> dict[str, str]:
    """Return nothing if the server has none of them, which the check of all downloads reports."""
    doubt = None
    for url in addresses:
        try:
            return {url: web.sha256(address(url, mirror))}
        except NotServedError:
            continue
        except NoAnswerError as error:
            # S3, which a mirror may be, answers 403 for a missing file.
            doubt = doubt or error
    if doubt:
        raise doubt
    return {}


def with_earlier_checksums(fleet: Fleet) -> Fleet:
    """Fill the gaps from the lock file, so that no checksum is lost when the pins around it move."""
    return _with(fleet, _earlier(fleet))


def _earlier(fleet: Fleet) -> dict[str, str]:
    pools = fleet.lock.pools.values() if fleet.lock else ()
    return {url: sha256 for pool in pools for url, sha256 in pinned_checksums(pool.picks).items()}


def _with(fleet: Fleet, checksums: Mapping[str, str]) -> Fleet:
    pools = {n: replace(p, toolchain=with_checksums(p.toolchain, checksums)) for n, p in fleet.pools.items()}
    return replace(fleet, pools=pools)


def _awaited(fleet: Fleet) -> dict[tuple[str, tuple[str, ...]], list[str]]:
    """Return the pools of each build that awaits a checksum, by its title and its possible addresses."""
    pools: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for pool in fleet.pools.values():
        for name, build in pool.toolchain.libraries.items():
            if awaits_checksum(build):
                pools.setdefault((f"{LIBRARIES[name]} {build.version}", build.addresses), []).append(
                    pool.name
                )
    return pools


def missing_checksums(fleet: Fleet) -> str | None:
    """Say which builds have no checksum, if any."""
    if not (awaited := _awaited(fleet)):
        return None
    titles = " and ".join(sorted({title for title, _ in awaited}))
    pools = pool_names(name for names in awaited.values() for name in names)
    return f"No checksum is pinned for {titles}, which {pools} would download."


def require_checksums(fleet: Fleet) -> None:
    """Stop before machines are launched that could not verify what they download. An emulator launches none."""
    if (message := missing_checksums(fleet)) and not aws_is_local():
        hint = "Run `fleet lock` where it can reach the file, or give the build as {version, url, sha256}."
        raise FleetError(message, hint)
