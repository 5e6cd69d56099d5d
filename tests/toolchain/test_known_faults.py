"""The table of known faults, the flags that come from it, and drivers by their full version."""

import pytest

from provisioner import catalog
from provisioner.catalog.faults import Combination, covers, faults_of, known_faults
from provisioner.toolchain.reasons import reasons
from tests.support import check_spec, spec_of
from tests.toolchain.test_own_software import fleet_of, settings_of
from tests.toolchain.test_rules import U22, U24, WIN, found

GCC_12 = U24 | {"cuda": "12.6.3", "gcc": 12}
BF16_FLAGS = "-D_AVX512BF16INTRIN_H_INCLUDED -D_AVX512BF16VLINTRIN_H_INCLUDED"
OWN_DRIVER = {"version": "625.10.01", "url": "https://example.com/driver.run", "sha256": "a" * 64}


def resolved(pool):
    return check_spec(spec_of({"p": pool})).fleet.pools["p"]


@pytest.mark.parametrize("fault", known_faults(), ids=lambda fault: fault.name)
def test_a_row_is_complete_and_can_apply(fault):
    assert fault.sources
    assert fault.fix or fault.nvcc_flags
    assert fault.severity in ("error", "warning")
    # No rule would report any other row.
    is_of_part = fault.when.keys() & {"cudnn", "nccl", "tensorrt", "container_toolkit"}
    assert is_of_part or ("cuda" in fault.when) != ("driver" in fault.when)
    assert set(fault.when.get("os", ())) <= catalog.systems().keys()
    # Each range holds its own ends, so none is written backwards.
    ends = {name: choices[0].strip(".").split("..")[0] for name, choices in fault.when.items()}
    assert fault in faults_of(Combination(**{"os": "any", "arch": "any"} | ends))


@pytest.mark.parametrize(
    ("choice", "inside", "outside"),
    [
        ("..12.4", ["9.0.176", "12.4.1"], ["12.5.0", "12.10.0"]),
        ("13.2..", ["13.2.0", "13.10.0"], ["13.1.2"]),
        ("12.0..12.2.1", ["12.0.0", "12.2.1"], ["11.8.0", "12.2.2"]),
        ("12.1", ["12.1.0", "12.1.1"], ["12.10.0", "12.0.1"]),
    ],
)
def test_a_range_includes_both_ends_with_their_patches(choice, inside, outside):
    assert [each for each in (*inside, *outside) if covers(choice, each)] == inside


def test_no_fault_applies_through_a_pick_that_the_pool_lacks():
    assert faults_of(Combination("ubuntu-24.04", "x86_64")) == ()


def nvcc_flags(pool):
    builds = settings_of(pool)["cuda_builds"]
    return {step: {k: v for k, v in build["env"].items() if "NVCC" in k} for step, build in builds.items()}


def test_only_the_toolkit_with_the_fault_gets_the_flags():
    assert nvcc_flags(GCC_12 | {"cuda": ["12.8", "12.6.3"]}) == {
        "cuda": {},
        "cuda-12-6": {"NVCC_APPEND_FLAGS": BF16_FLAGS},
    }
    assert nvcc_flags(GCC_12 | {"os": "debian-12"}) == {"cuda": {}}
    assert BF16_FLAGS in reasons(resolved(GCC_12))["cuda"]


def test_the_flags_keep_out_of_the_way_of_the_pools_own():
    env = {"NVCC_APPEND_FLAGS": "-O3"}
    assert nvcc_flags(GCC_12 | {"env": env}) == {"cuda": {"NVCC_PREPEND_FLAGS": BF16_FLAGS}}
    warning = found(GCC_12 | {"env": env | {"NVCC_PREPEND_FLAGS": "-g"}})["cuda-known-fault"]
    assert warning.fix == {"env": {"NVCC_APPEND_FLAGS": f"-O3 {BF16_FLAGS}"}}


def test_a_waived_compiler_check_uncovers_the_fault_behind_it():
    pool = U24 | {"cuda": "12.2", "cuda_source": "conda", "gcc": 13}
    assert found(pool).keys() == {"gcc-cuda"}
    assert "_Float32" in found(pool | {"allow": {"gcc-cuda": "A flag."}})["cuda-known-fault"].message


def test_a_fault_of_a_variable_needs_that_value():
    pool = U22 | {"cuda": "11.8", "nccl": "2.16"}
    assert found(pool | {"env": {"CUDA_LAUNCH_BLOCKING": "0"}}) == {}
    warning = found(pool | {"env": {"CUDA_LAUNCH_BLOCKING": "1"}})["nccl-known-fault"]
    assert warning.message.startswith("NCCL 2.16.5 has a known fault with CUDA_LAUNCH_BLOCKING=1: ")


def test_no_fix_leads_into_a_known_fault():
    assert found(U24 | {"instance": "g5g.xlarge", "cuda": "12.4"})["cuda-not-served"].fix == {"cuda": "12.5"}


@pytest.mark.parametrize(
    ("image", "fails"),
    [
        (None, True),
        ("ami-00000001", False),
        ("ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-6.12-x86_64", False),
        ({"owner": "amazon", "name": "al2023-ami-2023.*-kernel-6.18-x86_64"}, True),
    ],
)
def test_a_driver_is_held_to_the_kernel_of_the_pools_image(image, fails):
    pool = {"os": "amazon-linux-2023", "instance": "g6.xlarge", "driver": "580.95.05", "image": image}
    assert ("driver-kernel" in found(pool)) == fails


def test_another_image_may_boot_without_uefi():
    assert fleet_of({"os": "windows-2025", "instance": "g4dn.metal", "image": "ami-00000001"})


@pytest.mark.parametrize(
    ("os", "kind", "rules"),
    [("windows-2022", "winserver-2022-2025", set()), ("windows-2019", "win10-win11", {"driver-unsupported"})],
)
def test_pytorchs_windows_driver_has_an_installer_for_each_server(os, kind, rules):
    pool = WIN | {"os": os, "driver": "580.88"}
    assert found(pool).keys() == rules
    assert f"/580.88/580.88-data-center-tesla-desktop-{kind}" in resolved(pool).toolchain.driver.installer.url


@pytest.mark.parametrize("pool", [U22, WIN, U22 | {"instance": "g6f.xlarge"}])
def test_an_own_driver_is_installed_from_its_address(pool):
    own = resolved(pool | {"driver": OWN_DRIVER, "cuda": "13.0"})
    assert own.toolchain.driver.installer == catalog.Download(OWN_DRIVER["url"], OWN_DRIVER["sha256"])
    assert reasons(own)["driver_version"] == "as the spec says"


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        ({"cuda": "13.0", "driver": OWN_DRIVER | {"version": "565.57.01"}}, "driver-too-old"),
        ({"os": "ubuntu-24.04", "driver": OWN_DRIVER | {"version": "570.133.07"}}, "driver-kernel"),
        ({"instance": "p5.48xlarge", "driver": OWN_DRIVER}, "fabric-manager"),
        ({"instance": "p3dn.24xlarge", "driver": OWN_DRIVER}, "driver-not-served"),
    ],
)
def test_an_own_driver_is_judged_by_its_number(fields, rule):
    problem = found(U22 | fields)[rule]
    assert (problem.severity, bool(problem.fix)) == ("error", True)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "AWS turns off the GSP firmware of g5.xlarge's A10G"),
        (
            {"instance": ["g5.xlarge", "g7e.2xlarge"]},
            "takes no others, so g5.xlarge's A10G keeps its GSP firmware on",
        ),
        ({"driver": 620}, "driver 620 has no others"),
    ],
)
def test_explain_says_what_becomes_of_the_gsp_firmware(fields, words):
    assert words in reasons(resolved(U24 | fields))["driver_flavour"]


def test_explain_does_not_vouch_for_a_release_that_may_not_be_served():
    why = reasons(resolved({"os": "debian-12", "instance": "g5g.xlarge", "cuda": "12.8"}))["cuda"]
    assert why.endswith("may not serve it for debian-12 on arm64; see the warning cuda-not-served")
