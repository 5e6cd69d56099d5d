"""cuDNN, NCCL and TensorRT: the builds that projects pin, their GPU limits, and builds that the catalog lacks."""

import itertools

import pytest

from provisioner import catalog
from provisioner.render.recipe import Contents
from provisioner.render.settings import worker_settings
from provisioner.spec.lock import Picks
from provisioner.spec.models import Pool
from provisioner.toolchain.findings import examine
from provisioner.toolchain.judge import judge
from provisioner.toolchain.libraries import library_builds
from provisioner.toolchain.pinned import picks_to_pin
from provisioner.toolchain.reasons import reasons
from provisioner.toolchain.target import target
from tests.support import check_spec, spec_of

LINUX = {"os": "ubuntu-24.04", "instance": "g5.xlarge", "cuda": "12.8"}
WINDOWS = LINUX | {"os": "windows-2022"}
BLACKWELL = LINUX | {"instance": "g7e.2xlarge"}
OWN = {
    "version": "9.40.0.12",
    "url": "https://files.example/cudnn-linux-x86_64-9.40.0.12_cuda12-archive.tar.xz",
    "sha256": "ab" * 32,
}


def check(pool):
    return check_spec(spec_of({"a": pool}))


def verdicts(pool):
    return {each.rule: each.severity for each in check(pool).diagnostics}


def settings(pool):
    fleet = check(pool).fleet
    return worker_settings(fleet, fleet.pools["a"], [])


# PyTorch's cuDNN, JAX's cuDNN and NCCL, and ONNX Runtime's TensorRT.
@pytest.mark.parametrize(
    ("name", "cuda", "versions"),
    [
        ("cudnn", "12.8", "9.1.0.70 9.5.1.17 9.7.1.26 9.8.0 9.10.2.21 9.19.0.56 9.20.0.48 9.24.0.43"),
        ("cudnn", "13.0", "9.12.0.46 9.19.0.56 9.20.0.48 9.24.0.43"),
        ("nccl", "12.8", "2.27.7 2.28.9 2.29.7"),
        ("nccl", "13.0", "2.27.7 2.28.9 2.29.7"),
        ("tensorrt", "12.8", "10.0.1.6 10.14.1.48"),
        ("tensorrt", "13.0", "10.14.1.48"),
    ],
)
def test_what_projects_pin_is_there_on_every_system(name, cuda, versions):
    systems = ["ubuntu-24.04", "amazon-linux-2023", *["windows-2022"] * (name != "nccl")]
    for os, version in itertools.product(systems, versions.split()):
        toolchain, _ = examine(Pool.model_validate(LINUX | {"os": os, "cuda": cuda, name: version}))
        assert toolchain.libraries[name].version.startswith(version), os


@pytest.mark.parametrize(
    ("name", "typed", "version"),
    [
        ("nccl", "v2.27.5-1", "2.27.5"),
        ("nccl", "2.27.5.1", "2.27.5"),
        ("cudnn", "9.10.2.21-1", "9.10.2.21"),
        ("tensorrt", "10.14.1.48.post1", "10.14.1.48"),
    ],
)
def test_a_version_may_be_spelt_as_its_tag_or_package_is(name, typed, version):
    assert settings(LINUX | {name: typed})[name]["version"] == version


def test_conda_forges_nccl_fills_only_the_gaps_beside_nvidias_toolkit():
    assert settings(LINUX | {"nccl": True})["nccl"]["apt"]
    assert settings(LINUX | {"os": "debian-12", "nccl": "2.27.5"})["nccl"]["conda"] == ("nccl=2.27.5.1",)


def test_a_build_with_no_checksum_is_held_to_its_signature_and_picked_only_when_asked_for():
    pool = WINDOWS | {"tensorrt": "10.14"}
    (warning,) = check(pool).diagnostics
    archive = settings(pool)["tensorrt"]["archive"]
    assert (warning.rule, archive["signer"]) == ("library-no-checksum", "NVIDIA Corporation")
    assert f"{{version: 10.14.1.48, url: {archive['url']}, sha256:" in warning.hint
    assert settings(WINDOWS | {"cuda": "12.4", "tensorrt": "10"})["tensorrt"]["archive"]["sha256"]


@pytest.mark.parametrize(
    ("pool", "rule", "severity"),
    [
        (BLACKWELL | {"tensorrt": "10.7"}, "tensorrt-gpu", "error"),
        (BLACKWELL | {"cudnn": "8.9"}, "cudnn-gpu", "error"),
        # These reach a newer GPU through PTX.
        (BLACKWELL | {"cudnn": "9.5"}, "cudnn-gpu", "warning"),
        (BLACKWELL | {"nccl": "2.23"}, "nccl-gpu", "warning"),
        # Its machine code for 8.6 runs on 8.9, and on nothing later.
        ({"os": "ubuntu-22.04", "instance": "g6.xlarge", "cuda": "11.8", "cudnn": "8.5"}, "cudnn-gpu", "warning"),
        ({"os": "ubuntu-22.04", "instance": ["g6.xlarge", "p5.4xlarge"], "cuda": "11.8", "cudnn": "8.5"}, "cudnn-gpu", "error"),
        # A later release never brings a GPU back.
        (LINUX | {"instance": "p3dn.24xlarge", "cudnn": OWN}, "cudnn-gpu", "error"),
    ],
)  # fmt: skip
def test_a_documented_gpu_limit_is_an_error_and_an_unknown_one_a_warning(pool, rule, severity):
    assert verdicts(pool)[rule] == severity


@pytest.mark.parametrize("name", ["cudnn", "nccl", "tensorrt"])
@pytest.mark.parametrize(
    ("os", "instance"),
    [
        ("ubuntu-22.04", "p3dn.24xlarge"),
        ("ubuntu-22.04", "g5g.xlarge"),
        ("ubuntu-22.04", "g7e.2xlarge"),
        ("windows-2022", "g6.xlarge"),
    ],
)
def test_a_pick_draws_no_finding_if_some_build_would_draw_none(name, os, instance):
    def findings(pool):
        return [rule for rule in examine(pool)[1] if rule.startswith((name, "library"))]

    for series in ("11.8", "12.0", "12.6", "12.9", "13.0"):
        pool = Pool.model_validate({"os": os, "instance": instance, "cuda": series, name: "true"})
        if findings(pool):
            release = catalog.load().cuda[series].releases[-1]
            for build in library_builds(name, pool, target(os, (instance,)), release):
                assert findings(pool.model_copy(update={name: build.version})), (series, build)


def test_a_version_that_the_catalog_lacks_is_shown_the_way_to_name_it():
    (error,) = check(LINUX | {"cudnn": "9.40"}).diagnostics
    assert "all 4 numbers of its version, or `cudnn: {version: FULL_VERSION, url: ADDRESS," in error.hint


def test_an_own_build_passes_with_a_warning_and_reaches_the_worker():
    pool = BLACKWELL | {"cudnn": OWN | {"sha256": "SHA256:" + "AB" * 32}}
    assert verdicts(pool) == {"library-own-build": "warning"}
    assert settings(pool)["cudnn"] == {
        "version": OWN["version"],
        "archive": {"url": OWN["url"], "sha256": OWN["sha256"], "signer": None},
        "apt": (),
        "conda": (),
    }
    assert "from the spec's own address" in reasons(check(pool).fleet.pools["a"])["cudnn"]


def test_another_checksum_outdates_a_baked_image():
    fleets = (check(LINUX | {"cudnn": OWN | {"sha256": digit * 64}}).fleet for digit in "ab")
    assert len({Contents.of(fleet, fleet.pools["a"]).digest for fleet in fleets}) == 2


def test_the_lock_file_neither_pins_an_own_build_nor_overrides_it():
    pool = Pool.model_validate(LINUX | {"cudnn": OWN})
    toolchain, _ = judge(pool, Picks(cuda="12.8.0", cudnn="9.10.2.21"))
    assert (toolchain.cuda.version, toolchain.libraries["cudnn"].version) == ("12.8.0", OWN["version"])
    assert picks_to_pin(pool, toolchain).cudnn is None


@pytest.mark.parametrize(
    ("pool", "words"),
    [
        (WINDOWS | {"cudnn": OWN}, "cannot unpack"),
        (LINUX | {"cuda": "13.0", "cudnn": OWN}, "is for CUDA 12"),
        (LINUX | {"instance": "g5g.xlarge", "cudnn": OWN}, "is for x86_64"),
        (LINUX | {"cudnn": OWN | {"version": "9.41.0"}}, "is for version 9.40.0.12"),
        (LINUX | {"cudnn": OWN | {"sha256": "abc"}}, "not a SHA-256 checksum"),
        (LINUX | {"cudnn": OWN | {"url": "cudnn.tar.xz"}}, "not a file's address"),
        (LINUX | {"cudnn": OWN | {"url": f"{OWN['url']}?token=1"}}, "may be a token"),
        (LINUX | {"cudnn": {"version": "9.40", "url": OWN["url"]}}, "sha256"),
    ],
)
def test_an_own_build_that_cannot_work_is_refused(pool, words):
    assert any(words in each.message for each in check(pool).diagnostics if each.severity == "error")


def test_nvidias_own_file_names_pass_as_own_builds():
    for name, builds in catalog.load().libraries.items():
        for build in [each for each in builds if each.archive and each.cuda >= "11" and each.cuda < "14"][
            ::7
        ]:
            os, arch = min(build.platforms)
            own = {"version": build.version, "url": build.archive.url, "sha256": OWN["sha256"]}
            instance = "c7g.large" if arch == "arm64" else "c7i.large"
            pool = Pool.model_validate({"os": os, "instance": instance, "cuda": build.cuda[:2], name: own})
            assert not [rule for rule in examine(pool)[1] if rule.startswith("library-archive")], build
