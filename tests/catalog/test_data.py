"""The data files agree with each other and with the workers' contract."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator

import pytest

from provisioner.catalog import Download, Platform, load, version_key
from provisioner.catalog.conda_base import conda_base
from provisioner.catalog.loader import DATA

CATALOG = load()
RELEASES = [release for series in CATALOG.cuda.values() for release in series.releases]
BUILDS = [build for builds in CATALOG.libraries.values() for build in builds]
PLATFORMS = {Platform(os, arch) for os, system in CATALOG.systems.items() for arch in system.image_parameters}
LINUX = {platform for platform in PLATFORMS if not CATALOG.systems[platform.os].windows}
WINDOWS = {platform.os for platform in PLATFORMS - LINUX}
CONDA_PLATFORMS = ("linux-64", "linux-aarch64", "win-64")


def downloads() -> Iterator[Download]:
    yield from (release.windows_installer for release in RELEASES if release.windows_installer)
    yield from (toolset.installer for toolset in CATALOG.toolsets.values())
    yield from (build.archive for build in BUILDS if build.archive)
    for driver in CATALOG.drivers.values():
        yield from (*(build.installer for build in driver.windows_builds), *driver.grid.values())
    for tools in CATALOG.tools.values():
        yield from tools.values()


@pytest.mark.parametrize("name", sorted(path.name for path in DATA.iterdir()))
def test_every_file_is_dated(name):
    assert re.search(r"^(# |date = )20\d\d-\d\d-\d\d", (DATA / name).read_text("utf-8"), re.MULTILINE)


def test_every_download_can_be_verified():
    for download in downloads():
        assert download.url.startswith(("https://", "s3://")), download
        assert download.sha256 is None or re.fullmatch("[0-9a-f]{64}", download.sha256), download
        # A GRID .run file checks itself.
        assert download.sha256 or download.signer or download.url.endswith("-grid-aws.run"), download


@pytest.mark.parametrize("platform", CONDA_PLATFORMS)
def test_condas_own_packages_are_pinned_for_the_platform(platform):
    base = conda_base(platform)
    assert re.fullmatch(rf"{platform}/micromamba-.*\.tar\.bz2", base.installer.url)
    assert any(each.url.startswith(f"{platform}/conda-{base.version}-") for each in base.packages)
    for each in (base.installer, *base.packages):
        assert each.url.startswith((f"{platform}/", "noarch/"))
        assert re.fullmatch("[0-9a-f]{64}", each.sha256)


def test_no_checksum_is_pasted_under_two_addresses():
    counts = Counter(download.sha256 for download in set(downloads()) if download.sha256)
    assert [checksum for checksum, count in counts.items() if count > 1] == []


def test_unsure_marks_name_fields():
    tables = (CATALOG.instances, CATALOG.gpus, CATALOG.families, CATALOG.cuda, CATALOG.toolsets)
    records = [record for table in (*tables, CATALOG.drivers, CATALOG.systems) for record in table.values()]
    for record in (*records, *RELEASES, *BUILDS):
        for mark in record.unsure:
            field, _, os = mark.partition(":")
            assert field in {field.name for field in dataclasses.fields(record)}, record
            assert not os or os in CATALOG.systems, record


def test_versions_run_from_oldest_to_newest():
    for versions in (
        list(CATALOG.cuda),
        list(CATALOG.toolsets),
        list(CATALOG.drivers),
        [release.version for release in RELEASES],
        *(list(series.capabilities) for series in CATALOG.cuda.values()),
        *([build.version for build in builds] for builds in CATALOG.libraries.values()),
    ):
        assert versions == sorted(versions, key=version_key)


def test_every_gpu_type_has_its_family_and_gpu():
    for instance in CATALOG.instances.values():
        assert bool(instance.gpu) == bool(instance.gpu_count), instance
        if instance.gpu:
            family = CATALOG.families[instance.family]
            assert family.gpu == instance.gpu
            # Without it, `fleet usage` would neither advise the type nor advise against it.
            assert family.gpu_mib or instance.retired or family.flavour in (None, "grid"), family
            assert bool(family.flavour) == bool(CATALOG.gpus[instance.gpu].capability), family


def test_types_that_cannot_run_cuda_today_have_a_living_successor():
    living = {instance.family for instance in CATALOG.instances.values() if not instance.retired}
    for instance in CATALOG.instances.values():
        if instance.retired or (instance.gpu and CATALOG.gpus[instance.gpu].vendor == "AMD"):
            assert CATALOG.families[instance.family].successor in living, instance


def test_only_x86_pcs_run_windows():
    assert {(each.arch, each.mac) for each in CATALOG.instances.values() if each.windows} == {
        ("x86_64", False)
    }
    assert {each.arch for each in CATALOG.instances.values()} == {"x86_64", "arm64"}
    assert all(each.mac == each.name.startswith("mac") for each in CATALOG.instances.values())


def test_nvswitch_types_have_eight_gpus():
    for family in CATALOG.families.values():
        assert family.nvswitch or not family.nvlsm
        for name in family.nvswitch:
            assert (CATALOG.instances[name].family, CATALOG.instances[name].gpu_count) == (family.name, 8)


def test_every_living_nvidia_type_has_a_cuda_and_a_driver_on_every_linux():
    for instance in CATALOG.instances.values():
        if instance.retired or not instance.gpu or not CATALOG.gpus[instance.gpu].capability:
            continue
        family = CATALOG.families[instance.family]
        assert any(
            CATALOG.gpus[instance.gpu].capability in each.capabilities for each in CATALOG.cuda.values()
        )
        branches = range(int(family.min_driver or 0), int(family.max_driver or 999) + 1)
        drivers = [driver for driver in CATALOG.drivers.values() if int(driver.branch) in branches]
        for platform in (platform for platform in LINUX if platform.arch == instance.arch):
            assert any(
                {
                    "grid": platform.os in driver.grid,
                    "open": platform in driver.linux and driver.open_modules,
                    "proprietary": platform in driver.linux and driver.proprietary_modules,
                    "either": platform in driver.linux,
                }[family.flavour]
                and (instance.name not in family.nvswitch or platform in driver.fabric_manager)
                for driver in drivers
            ), (instance.name, platform)


def test_every_release_row_belongs_to_a_series():
    assert len(RELEASES) == len(
        re.findall(r"^\d", (DATA / "cuda-releases.csv").read_text("utf-8"), re.MULTILINE)
    )
    assert all(series.releases for series in CATALOG.cuda.values())


@pytest.mark.parametrize("series", CATALOG.cuda.values(), ids=CATALOG.cuda)
def test_cuda_series(series):
    assert int(series.min_gcc) <= int(series.max_gcc)
    assert any(series.min_msc_ver <= each.msc_ver <= series.max_msc_ver for each in CATALOG.toolsets.values())
    assert set(series.windows) <= WINDOWS
    assert f"cudart_{series.series}" in series.windows_packages
    assert not [name for name in series.windows_packages if "driver" in name.lower()]
    for release in series.releases:
        assert version_key(release.linux_driver) >= version_key(series.linux_driver_floor)
        if release.windows_driver:
            assert version_key(release.windows_driver) >= version_key(series.windows_driver_floor)
        if release.windows_installer:
            assert f"cuda_{release.version}_" in release.windows_installer.url
        assert release.apt | release.apt_unsure <= LINUX
        assert release.conda | release.conda_unsure <= set(CONDA_PLATFORMS)
        for os, _ in release.apt:
            assert any(
                int(series.min_gcc) <= int(gcc) <= int(series.max_gcc) for gcc in CATALOG.systems[os].gcc
            )


@pytest.mark.parametrize("driver", CATALOG.drivers.values(), ids=CATALOG.drivers)
def test_driver_branch(driver):
    assert driver.fabric_manager <= set(driver.linux) <= LINUX
    assert all(version.startswith(f"{driver.branch}.") for version in driver.linux.values())
    assert {build.os for build in driver.windows_builds} <= WINDOWS
    assert all(f"/{build.version}-" in build.installer.url for build in driver.windows_builds)
    for os, installer in driver.grid.items():
        assert driver.grid_version[os] in installer.url
        assert installer.url.endswith(".exe") == CATALOG.systems[os].windows


@pytest.mark.parametrize("toolset", CATALOG.toolsets.values(), ids=CATALOG.toolsets)
def test_toolset(toolset):
    workload, sdk, compiler = toolset.components
    assert workload == "Microsoft.VisualStudio.Workload.VCTools"
    assert sdk.endswith(f"SDK.{toolset.sdk.split('.')[2]}")
    newest = [each for each in CATALOG.toolsets.values() if each.year == toolset.year][-1]
    assert f".{toolset.toolset}" in compiler or (toolset is newest and compiler.endswith("VC.Tools.x86.x64"))
    assert set(toolset.windows) <= WINDOWS


def test_each_library_build_has_one_way_that_names_its_version():
    majors = {series.partition(".")[0] for series in CATALOG.cuda}
    for build in BUILDS:
        assert [bool(build.archive), bool(build.apt), bool(build.conda)].count(True) == 1, build
        assert build.cuda in majors | set(CATALOG.cuda), build
        assert build.platforms <= (LINUX if build.apt or build.library == "nccl" else PLATFORMS), build
        for pin in (*build.apt, *build.conda):
            assert "=" in pin, build
            assert build.version in pin or pin.startswith(f"libcudnn{build.needs_cudnn}"), build


def test_each_archive_is_for_its_platform_and_cuda():
    for build in (build for build in BUILDS if build.archive):
        name = build.archive.url.rpartition("/")[2]
        assert build.version in name, build
        assert re.search(rf"(cuda-?|cudnn-){re.escape(build.cuda)}\b", name), build
        for os, arch in build.platforms:
            assert name.endswith(".zip") == (os in WINDOWS), build
            assert bool(re.search("sbsa|aarch64", name)) == (arch == "arm64"), build


def test_every_series_that_apt_serves_has_nccl():
    served = {release.series for release in RELEASES if release.apt}
    assert served <= {build.cuda for build in CATALOG.libraries["nccl"] if build.apt}


def test_linux_systems_offer_their_default_gcc():
    for system in CATALOG.systems.values():
        assert system.windows or system.default_gcc in system.gcc


def test_linux_systems_have_what_their_workers_read():
    for system in CATALOG.systems.values():
        facts = (system.os_release, system.glibc, system.nvidia_repository, system.runner_packages)
        assert system.windows or all(facts), system.name


def test_only_windows_systems_are_named_windows():
    """Terraform, and whatever reads a worker's `fleet:os` tag, have only the name to go by."""
    assert {name for name in CATALOG.systems if name.startswith("windows")} == WINDOWS
