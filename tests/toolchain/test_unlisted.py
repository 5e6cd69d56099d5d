"""Library builds that the catalog has no row for: those that follow from a version, and those given by address."""

import pytest

from provisioner import catalog
from provisioner.catalog.libraries import library
from provisioner.spec.lock import Picks
from provisioner.spec.models import Pool
from provisioner.toolchain.judge import judge
from provisioner.toolchain.unlisted import unlisted_builds
from tests.toolchain.test_libraries import LINUX, WINDOWS, check, settings, verdicts
from tests.toolchain.test_rules import own

JAMMY, DEBIAN = LINUX | {"os": "ubuntu-22.04"}, LINUX | {"os": "debian-12"}
UNCONFIRMED = {"library-unconfirmed": "warning"}


@pytest.mark.parametrize(
    ("pool", "name", "installs", "found"),
    [
        (LINUX | {"cuda": "12.9", "tensorrt": "10.16.0.72"}, "tensorrt", "libnvinfer10=10.16.0.72-1+cuda12.9", {}),
        (JAMMY | {"cuda": "12.0.1", "nccl": "2.18.5"}, "nccl", "libnccl-dev=2.18.5-1+cuda12.0", {}),
        (JAMMY | {"cuda": "12.4", "nccl": "2.18.5.1"}, "nccl", "libnccl2=2.18.5-1+cuda12.2", {}),
        (JAMMY | {"cuda": "11.8", "cudnn": 8, "tensorrt": "8.5"}, "tensorrt", "libnvinfer8=8.5.3-1+cuda11.8", {}),
        (JAMMY | {"cuda": "11.7", "cudnn": "8.1"}, "cudnn", "/v8.1.1/cudnn-11.2-linux-x64-v8.1.1.33.tgz", {}),
        (LINUX | {"cudnn": 8, "tensorrt": "8.6"}, "tensorrt", "/8.6.1/tars/TensorRT-8.6.1.6.Linux.x86_64-gnu.cuda-12.0.tar.gz", {}),
        (WINDOWS | {"cuda": "11.8", "cudnn": 8, "tensorrt": "8.6"}, "tensorrt", "/secure/8.6.1/zip/TensorRT-8.6.1.6.Windows10.x86_64.cuda-11.8.zip", UNCONFIRMED),
        (WINDOWS | {"cudnn": "9.26"}, "cudnn", "/cudnn-windows-x86_64-9.26.1.1_cuda12-archive.zip", UNCONFIRMED),
        (LINUX | {"nccl": "2.24"}, "nccl", "libnccl2=2.24.3-1+cuda12.*", UNCONFIRMED),
        (LINUX | {"nccl": "2.24", "cuda_source": "conda"}, "nccl", "nccl=2.24.3", UNCONFIRMED),
        # Newer than the catalog.
        (LINUX | {"cudnn": "9.40.0.12"}, "cudnn", "/cudnn-linux-x86_64-9.40.0.12_cuda12-archive.tar.xz", UNCONFIRMED),
        (DEBIAN | {"nccl": "2.40.1"}, "nccl", "/v2.40.1/nccl_2.40.1-1+cuda12.9_x86_64.txz", UNCONFIRMED),
        (LINUX | {"cuda": "13.0", "tensorrt": "11.9.0.1"}, "tensorrt", "libnvinfer11=11.9.0.1-1+cuda13.*", UNCONFIRMED),
    ],
)  # fmt: skip
def test_a_build_with_no_row_is_installed_from_where_its_version_says(pool, name, installs, found):
    assert verdicts(pool) == found
    build = settings(pool)[name]
    assert any(
        each.endswith(installs)
        for each in (*build["apt"], *build["conda"], (build["archive"] or {}).get("url", ""))
    )


def listed_builds():
    for name, builds in catalog.load().libraries.items():
        for build in builds:
            series = next(
                each
                for each in reversed(catalog.load().cuda.values())
                if f"{each.series}.".startswith(f"{build.cuda}.")
            )
            yield name, build, min(build.platforms), series


def test_the_addresses_that_follow_from_versions_are_those_of_the_catalogs_rows():
    def path(url):
        return url.partition("/compute/")[2]

    compared = 0
    for name, build, platform, series in listed_builds():
        derived = unlisted_builds(name, build.version, "conda", platform, series.series)
        if build.archive and derived:
            assert path(build.archive.url) in map(path, derived[0].addresses), build
            compared += 1
    assert compared > 400


def test_the_ranges_by_version_agree_with_the_catalogs_rows():
    for name, build, _, series in listed_builds():
        support = library(name).support_with(build.version, series.series)
        assert (support.min_capability, support.needs_cudnn) == (build.min_capability, build.needs_cudnn), (
            build
        )
        assert support.max_capability == build.max_capability or "max_capability" in build.unsure, build


@pytest.mark.parametrize(
    ("name", "version", "cuda", "instance", "severity"),
    [
        ("tensorrt", "8.4.1.5", "11.8", "g6.xlarge", "error"),
        ("tensorrt", "8.4.1.5", "11.8", "g5.xlarge", None),
        ("tensorrt", "8.5.3.1", "11.8", "p5.4xlarge", None),
        ("tensorrt", "9.3.0.1", "12.8", "g7e.2xlarge", "error"),
        ("tensorrt", "10.0.0.6", "12.8", "g7e.2xlarge", "error"),
        ("tensorrt", "10.0.0.6", "12.8", "p3dn.24xlarge", None),
        ("tensorrt", "10.16.0.72", "12.9", "p3dn.24xlarge", "error"),
        ("cudnn", "8.2.4.15", "11.8", "p5.4xlarge", "error"),
        ("cudnn", "8.2.4.15", "11.8", "g6.xlarge", "warning"),
        ("cudnn", "9.29.0.40", "12.9", "p3dn.24xlarge", "error"),
        ("nccl", "2.24.3", "12.8", "p6-b200.48xlarge", "warning"),
        ("nccl", "2.28.7", "12.8", "p6-b200.48xlarge", None),
    ],
)
def test_the_gpu_rule_does_not_depend_on_how_a_build_is_named(name, version, cuda, instance, severity):
    pool = JAMMY | {"instance": instance, "cuda": cuda}
    for named in ({name: version}, {name: own(version)}):
        assert verdicts(pool | named).get(f"{name}-gpu") == severity
    sideloaded = verdicts(pool | {"conda": {"packages": [f"{name}={version}"]}})
    assert ("sideload-unfit" in sideloaded) == bool(severity)


def test_a_files_name_says_which_gpus_it_was_built_for():
    def built_for(series):
        build = own("2.27.5") | {"url": f"https://files.example/nccl_2.27.5-1+cuda{series}_x86_64.txz"}
        return verdicts(LINUX | {"instance": "g7e.2xlarge", "nccl": build}).get("nccl-gpu")

    assert (built_for("12.4"), built_for("12.9")) == ("warning", None)


def test_a_version_that_is_not_built_for_the_cuda_is_refused_with_the_reason():
    (error,) = check(LINUX | {"tensorrt": "8.5.3.1", "cudnn": 8}).diagnostics
    assert (error.rule, error.fix) == ("tensorrt-no-build", {"tensorrt": "8.6"})
    assert error.message.endswith("TensorRT 8.5.3.1 is built for CUDA 10 and 11.")


@pytest.mark.parametrize(
    ("name", "typed", "offered"),
    [
        ("nccl", "2.18.6", "2.18.5"),
        ("cudnn", "9.10.1.9", "9.10.1.4"),
        ("tensorrt", "10.13.1.1", "10.13.2.6"),
        ("cudnn", "9.40.0.12", None),
    ],
)
def test_a_fix_stays_in_the_series_where_it_can(name, typed, offered):
    (problem,) = check(JAMMY | {name: typed}).diagnostics
    assert problem.fix == (offered and {name: offered})


def test_a_pin_with_no_row_for_the_changed_pool_gives_way_to_one_that_has():
    pool = Pool.model_validate(DEBIAN | {"nccl": "true"})
    toolchain, found = judge(pool, Picks(cuda="12.8.1", nccl="2.23.4"))
    assert (toolchain.cuda.version, toolchain.libraries["nccl"].is_listed, found) == ("12.8.1", True, [])
