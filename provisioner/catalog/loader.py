"""Reads the files in data/ into the catalog's records."""

import csv
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_args

from provisioner.catalog.model import (
    AwsCli,
    Catalog,
    ContainerToolkits,
    CudaRelease,
    CudaSeries,
    Download,
    Driver,
    Family,
    Gpu,
    Instance,
    LibraryBuild,
    OsKind,
    Platform,
    System,
    Toolset,
    WindowsDriver,
)

DATA = Path(__file__).parent / "data"
TOML_FILES = ("cuda", "drivers", "gpus", "msvc", "systems", "tools")
LIBRARIES = ("cudnn", "nccl", "tensorrt")
NVIDIA = "NVIDIA Corporation"

Table = dict[str, Any]


@cache
def systems() -> Mapping[str, System]:
    """Read the operating systems alone, which is much quicker than `load`."""
    file = read_toml("systems")
    return {name: _system(name, table, file["family"]) for name, table in file["system"].items()}


@cache
def load() -> Catalog:
    """Read the whole catalog."""
    files = {name: read_toml(name) for name in TOML_FILES}
    releases = [_release(row) for row in read_rows(DATA / "cuda-releases.csv")]
    toolkits = files["tools"]["container_toolkit"]
    return Catalog(
        date=min(file["date"] for file in files.values()).isoformat(),
        instances=_Instances(DATA / "instances.csv"),
        gpus={name: Gpu(name, **_fields(table)) for name, table in files["gpus"]["gpu"].items()},
        families={name: Family(name, **_fields(table)) for name, table in files["gpus"]["family"].items()},
        cuda={each.series: each for each in _series(files["cuda"]["series"], releases)},
        toolsets={
            name: _toolset(name, table, files["msvc"]["studio"])
            for name, table in files["msvc"]["toolset"].items()
        },
        drivers={name: _driver(name, table) for name, table in files["drivers"]["branch"].items()},
        libraries=_Libraries(),
        systems=systems(),
        tools={
            platform: {name: Download(**table) for name, table in tools.items()}
            for platform, tools in files["tools"]["download"].items()
        },
        caches=files["tools"]["cache"],
        container_toolkits=ContainerToolkits(toolkits["default"], tuple(toolkits["releases"])),
        aws_cli={
            kind: AwsCli(table["version"], Download(**table["installer"]) if "installer" in table else None)
            for kind, table in files["tools"]["aws_cli"].items()
        },
    )


def read_rows(path: Path) -> Iterator[dict[str, str]]:
    return csv.DictReader(_data_lines(path))


def _data_lines(path: Path) -> list[str]:
    """Read a CSV file, skipping the lines that start with #, which hold its date and sources."""
    return [line for line in path.read_text("utf-8").splitlines() if not line.startswith("#")]


@cache
def read_toml(name: str) -> Table:
    return tomllib.loads((DATA / f"{name}.toml").read_text("utf-8"))


def _system(name: str, table: Table, families: Table) -> System:
    fields = families[table["family"]] | table
    del fields["family"]
    return System(name, **_fields(fields))


def _fields(table: Table) -> Table:
    fields: Table = {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}
    return fields | {"unsure": frozenset(table.get("unsure", ()))}


@cache
def _platform(text: str) -> Platform:
    return Platform(*text.split("/"))


def _split_confirmed(cell: str) -> tuple[list[str], list[str]]:
    words = cell.split()
    return [word for word in words if word[-1] != "?"], [word[:-1] for word in words if word[-1] == "?"]


class _Instances(Mapping[str, Instance]):
    """Parses a row when it is first asked for: a fleet names a few of some 1,500 types."""

    def __init__(self, path: Path) -> None:
        header, *lines = _data_lines(path)
        self._columns = header.split(",")
        self._rows: dict[str, str | Instance] = {line.partition(",")[0]: line for line in lines}

    def __getitem__(self, name: str) -> Instance:
        row = self._rows[name]
        if isinstance(row, str):
            (cells,) = csv.reader([row])
            row = self._rows[name] = _instance(dict(zip(self._columns, cells, strict=True)))
        return row

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


class _Libraries(Mapping[str, tuple[LibraryBuild, ...]]):
    """Reads a library's file when it is first asked for."""

    def __getitem__(self, name: str) -> tuple[LibraryBuild, ...]:
        if name not in LIBRARIES:
            raise KeyError(name)
        return _builds(name)

    def __iter__(self) -> Iterator[str]:
        return iter(LIBRARIES)

    def __len__(self) -> int:
        return len(LIBRARIES)


def _instance(row: dict[str, str]) -> Instance:
    return Instance(
        name=row["name"],
        arch=row["arch"].removesuffix("_mac"),
        vcpus=int(row["vcpus"]),
        memory_mib=int(row["memory_mib"]),
        gpu=row["gpu"] or None,
        gpu_count=int(row["gpu_count"]),
        windows=row["windows"] == "yes",
        retired=row["retired"] == "yes",
        local_gb=int(row["local_gb"]),
        uefi=row["uefi"] == "yes",
        mac=row["arch"].endswith("_mac"),
        unsure=frozenset(row["unsure"].split()),
    )


def _release(row: dict[str, str]) -> CudaRelease:
    apt, apt_unsure = _split_confirmed(row["apt"])
    conda, conda_unsure = _split_confirmed(row["conda"])
    installer = row["windows_installer"]
    return CudaRelease(
        version=row["version"],
        series=row["version"].rpartition(".")[0],
        linux_driver=row["linux_driver"] or None,
        windows_driver=row["windows_driver"] or None,
        apt=frozenset(map(_platform, apt)),
        apt_unsure=frozenset(map(_platform, apt_unsure)),
        conda=frozenset(conda),
        conda_unsure=frozenset(conda_unsure),
        windows_installer=Download(installer, signer=NVIDIA) if installer else None,
        unsure=frozenset(row["unsure"].split()),
    )


def _series(tables: Table, releases: list[CudaRelease]) -> Iterator[CudaSeries]:
    table: Table = {}
    for name, changes in tables.items():
        table |= {"unsure": []} | changes
        words = {
            "capabilities": table["capabilities"].split(),
            "windows_packages": [f"{package}_{name}" for package in table["windows_packages"].split()],
        }
        own = tuple(release for release in releases if release.series == name)
        yield CudaSeries(name, own, **_fields(table | words))


def _toolset(name: str, table: Table, studios: Table) -> Toolset:
    studio = studios[table["year"]]
    return Toolset(
        toolset=name,
        year=table["year"],
        msc_ver=1900 + int(name.removeprefix("14.")),
        stl_min_cuda=table.get("stl_min_cuda"),
        installer=Download(**studio["installer"]),
        components=(*studio["components"], table["component"]),
        sdk=studio["sdk"],
        supported=table["supported"],
        windows=tuple(studio["windows"]),
        size_gb=studio["size_gb"],
        sdk_withdrawn=studio.get("sdk_withdrawn", False),
        unsure=frozenset(studio.get("unsure", []) + table.get("unsure", [])),
    )


def _driver(branch: str, table: Table) -> Driver:
    linux = table.get("linux", {})
    grid = {os: release for release in table.get("grid", ()) for os in release["systems"]}
    return Driver(
        branch=branch,
        status=table["status"],
        linux={_platform(text): version for version, platforms in linux.items() for text in platforms},
        fabric_manager=frozenset(map(_platform, table.get("fabric_manager", ()))),
        open_modules="open" in table["modules"],
        proprietary_modules="proprietary" in table["modules"],
        windows_builds=tuple(
            WindowsDriver(
                build["version"], Download(build["url"], signer=NVIDIA), os, os in build.get("systems", ())
            )
            for build in (*filter(None, [table.get("windows")]), *table.get("more_windows", ()))
            for os in (*build.get("systems", ()), *build.get("unsupported", ()))
        ),
        grid_version={os: release["version"] for os, release in grid.items()},
        grid={os: Download(**release["installer"]) for os, release in grid.items()},
        unsure=frozenset(table.get("unsure", ())),
    )


def _archive(url: str, sha256: str) -> Download:
    """Where no checksum is known, a Windows worker checks the signature of the DLLs inside."""
    return Download(url, sha256) if sha256 else Download(url, signer=NVIDIA)


@cache
def _builds(library: str) -> tuple[LibraryBuild, ...]:
    return tuple(_build(library, row) for row in read_rows(DATA / f"{library}.csv"))


@cache
def _platforms(named: str, architectures: str) -> frozenset[Platform]:
    """A row names single systems, or all of one kind."""
    words = named.split()
    names = [word for word in words if word not in get_args(OsKind)]
    names += [name for name, system in systems().items() if system.kind in words]
    return frozenset(Platform(name, arch) for name in names for arch in architectures.split())


def _build(library: str, row: dict[str, str]) -> LibraryBuild:
    return LibraryBuild(
        library=library,
        version=row["version"],
        cuda=row["cuda"],
        platforms=_platforms(row["systems"], row["arch"]),
        min_capability=row["min_capability"],
        max_capability=row["max_capability"] or None,
        needs_cudnn=row["needs_cudnn"] or None,
        size_gb=float(row["size_gb"]),
        archive=_archive(row["url"], row["sha256"]) if row["url"] else None,
        apt=tuple(row["apt"].split()),
        conda=tuple(row["conda"].split()),
        unsure=frozenset(row["unsure"].split()),
    )
