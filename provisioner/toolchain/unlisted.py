"""Describes the library builds that the catalog has no row for, by what follows from their versions.

`cuda` is the series of the pool's toolkit throughout.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from posixpath import basename

from provisioner import catalog
from provisioner.catalog import Download, LibraryBuild, Platform, version_key
from provisioner.catalog.libraries import Source, Support, library
from provisioner.catalog.loader import NVIDIA
from provisioner.spec.values import NEWEST, OwnBuild
from provisioner.toolchain.fits import matches
from provisioner.toolchain.picks import Toolchain

# In a build's `unsure`: nothing confirms that it is published.
UNCONFIRMED = "platforms"
# The library's own rules have nothing to go by.
_ANY_GPU = Support("..", "..", "0", unsure=("min_capability", "max_capability"))


def described(name: str, version: str, series: str, platform: Platform) -> LibraryBuild:
    """Describe a version as built for a CUDA series, with no way to install it yet."""
    facts = library(name)
    support = facts.support_with(version, series) or next(reversed(facts.support_of(version)), _ANY_GPU)
    earlier = [b for b in catalog.load().libraries[name] if version_key(b.version) <= version_key(version)]
    return LibraryBuild(
        library=name,
        version=version,
        cuda=series.partition(".")[0],
        platforms=frozenset({platform}),
        min_capability=support.min_capability,
        max_capability=support.max_capability,
        needs_cudnn=support.needs_cudnn,
        size_gb=_size_gb(name, earlier, series),
        archive=None,
        apt=(),
        conda=(),
        unsure=frozenset(support.unsure),
        is_listed=False,
    )


def _size_gb(name: str, earlier: list[LibraryBuild], series: str) -> float:
    """Take the size of the catalog's nearest build for this CUDA major."""
    major, every = series.partition(".")[0], catalog.load().libraries[name]
    alike = (build for build in (*reversed(earlier), *every) if matches(major, build.cuda))
    return next(alike, every[0]).size_gb


def own_build(name: str, own: OwnBuild, platform: Platform, cuda: str) -> LibraryBuild:
    """Describe a build that the spec names by its address."""
    named = re.search(r"cuda-?(\d\d?\.\d)", basename(own.url).lower())
    series = named[1] if named and _same_major(named[1], cuda) else cuda
    return replace(described(name, own.version, series, platform), archive=Download(own.url, own.sha256))


@cache
def unlisted_builds(
    name: str, typed: str, cuda_source: str, platform: Platform, cuda: str
) -> tuple[LibraryBuild, ...]:
    """Derive a build for each known release that matches `typed`, or else for that version, if it is a full one."""
    numbers = library(name).numbers
    # conda-forge numbers NCCL 2.18.5 as 2.18.5.1.
    typed = ".".join(typed.split(".")[:numbers])
    versions = [version for version in _releases(name) if typed == NEWEST or matches(typed, version)]
    if not versions and typed.count(".") + 1 == numbers:
        versions = [typed]
    return tuple(filter(None, (_derived(name, each, cuda_source, platform, cuda) for each in versions)))


@cache
def _releases(name: str) -> dict[str, set[str]]:
    """Return each known release, with the CUDA series that it is known to be built for."""
    releases = {version: set(series) for version, series in library(name).releases.items()}
    for build in catalog.load().libraries[name]:
        releases.setdefault(build.version, set()).update([build.cuda] if "." in build.cuda else [])
    return releases


def _derived(name: str, version: str, cuda_source: str, platform: Platform, cuda: str) -> LibraryBuild | None:
    facts = library(name)
    sources = (
        source
        for source in facts.sources
        if source.serves(version, cuda, catalog.systems()[platform.os], platform.arch)
        # NVIDIA's packages depend on those of its toolkit.
        and not (source.apt and cuda_source == "conda")
    )
    if not facts.support_with(version, cuda) or not (source := next(sources, None)):
        return None
    known = _nearest_series(_releases(name).get(version, ()), cuda)
    build = described(name, version, known[0] if known and not source.conda else cuda, platform)
    if source.url:
        return _as_archive(build, source, known or _likely_series(name, version, cuda), platform)
    # Where the series is not known, the package manager takes the newest of the major.
    words = _words(version, known[0] if known else f"{build.cuda}.*")
    packages = tuple(
        package if "=" in package else f"{package}={source.pin}".format(**words)
        for package in (*source.apt, *source.conda)
    )
    is_sure = bool(source.apt and known and version in facts.releases and platform.arch == "x86_64")
    return replace(
        build,
        apt=packages if source.apt else (),
        conda=packages if source.conda else (),
        # A package brings what it depends on, whatever part of it a program uses.
        unsure=(build.unsure - {"needs_cudnn"}) | (set() if is_sure else {UNCONFIRMED}),
    )


def _as_archive(build: LibraryBuild, source: Source, series: list[str], platform: Platform) -> LibraryBuild:
    arch = source.arch[platform.arch]
    urls = tuple(
        dict.fromkeys(source.url.format(**_words(build.version, each), arch=arch) for each in series)
    )
    if sha256 := library(build.library).checksums.get(basename(urls[0])):
        return replace(build, archive=Download(urls[0], sha256))
    archive = Download(urls[0], signer=NVIDIA if catalog.systems()[platform.os].windows else None)
    return replace(build, archive=archive, addresses=urls, unsure=build.unsure | {UNCONFIRMED})


def _words(version: str, cuda: str) -> dict[str, str]:
    numbers = version.split(".")
    return {
        "version": version,
        "release": ".".join(numbers[:3]),
        "series": ".".join(numbers[:2]),
        "major": numbers[0],
        "cuda": cuda,
        "cuda_major": cuda.partition(".")[0],
    }


def _same_major(one: str, other: str) -> bool:
    return version_key(one)[0] == version_key(other)[0]


def _nearest_series(series: Iterable[str], to: str) -> list[str]:
    """Keep those of the same major: the newest that is not past `to` first, and later ones last."""
    minor = version_key(to)[1]
    distances = {each: version_key(each)[1] - minor for each in series if _same_major(each, to)}
    return sorted(distances, key=lambda each: (distances[each] > 0, abs(distances[each])))


def _likely_series(name: str, version: str, cuda: str) -> list[str]:
    """List every series of the CUDA major, from that of the nearest earlier release outwards."""
    earlier = (
        series
        for release, built_for in _releases(name).items()
        for series in built_for
        if version_key(release) <= version_key(version) and _same_major(series, cuda)
    )
    return _nearest_series(catalog.load().cuda, max(earlier, key=version_key, default=cuda))


def awaits_checksum(build: LibraryBuild) -> bool:
    """Whether only `fleet lock` can tell where the build's archive is, and what it holds."""
    return bool(build.addresses and build.archive and not build.archive.sha256)


def with_checksums(toolchain: Toolchain, checksums: Mapping[str, str]) -> Toolchain:
    """Confirm each build that awaits a checksum, if there is one for an address that it may have."""

    def confirmed(build: LibraryBuild) -> LibraryBuild:
        url = next((url for url in build.addresses if url in checksums), None)
        if url is None or not awaits_checksum(build):
            return build
        return replace(build, archive=Download(url, checksums[url]), unsure=build.unsure - {UNCONFIRMED})

    return replace(toolchain, libraries={name: confirmed(b) for name, b in toolchain.libraries.items()})
