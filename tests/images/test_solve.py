"""`fleet lock` solves the environment that a worker installs, and reads the result. The channels are on loopback."""

from types import SimpleNamespace

import pytest

from provisioner.images.environments import job_environment, tool_environments
from provisioner.images.needs import settings_of
from provisioner.images.solve import check_job_environments
from provisioner.images.web import Web
from tests.images.mirror import channel, mirror
from tests.support import check_spec, spec_of

GPU = {"os": "ubuntu-22.04", "instance": "g5.xlarge", "cuda": "12.8"}
PACKAGES = (
    *(("cuda-version", series, "0") for series in ("12.4", "12.8")),
    ("pytorch", "2.8.0", "cpu_mkl_py312"),
    ("pytorch", "2.8.0", "cuda128_mkl_py312", "__cuda", "cuda-version >=12.8"),
    ("pytorch-cpu", "2.8.0", "0", "pytorch * cpu*"),
    ("onnxruntime", "1.22.0", "py312_0_cpu"),
    ("modern", "1", "0", "__glibc >=2.38"),
    ("gcc_impl_linux-64", "15.1.0", "0"),
    ("triton", "3", "0", "gcc_impl_linux-64"),
    ("tool", "2", "0"),
)


def wanting(*packages, **conda):
    return {"conda": {"packages": list(packages), **conda}}


def fleet_of(pools, **top):
    return check_spec(spec_of(pools, **top)).fleet


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    """What one solve of many pools says about each."""
    cpu = {"os": "ubuntu-22.04", "instance": "c7i.large"}
    pools = {
        "gpu": GPU | wanting("pytorch"),
        "builder": GPU | cpu | wanting("pytorch"),
        "plain": cpu | wanting("pytorch"),
        "older": GPU | {"cuda": "12.4"} | wanting("pytorch"),
        "driver-only": cpu | {"instance": "g5.xlarge"} | wanting("pytorch"),
        "meant": GPU | wanting("pytorch-cpu"),
        "onnx": GPU | wanting("onnxruntime"),
        "asked": GPU | wanting("pytorch=*=*cuda*"),
        "asked-older": GPU | {"cuda": "12.4"} | wanting("pytorch=*=*cuda*"),
        "compiler": GPU | wanting("triton"),
        "jammy": GPU | wanting("modern"),
        "noble": GPU | {"os": "ubuntu-24.04"} | wanting("modern"),
        "strict": GPU | wanting("tool=2", channels=["ours"]),
        "flexible": GPU | {"os": "windows-2022"} | wanting("tool=2", channels=["ours"]),
        "typo": GPU | wanting("oars::tool"),
    }
    with mirror() as site, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLEET_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        site.files = channel("conda-forge", *PACKAGES) | channel("ours", ("tool", "1", "0"))
        found = check_job_environments(fleet_of(pools, mirror=site.url), Web(local_only=True))
    assert found.unknown == {}
    return SimpleNamespace(
        warnings=dict(each.split(": ", 1) for each in found.warnings),
        errors={each.split()[4]: each for each in found.errors},
    )


def test_a_cpu_build_or_an_unfit_compiler_is_a_warning(solved):
    assert solved.warnings.keys() == {"older", "driver-only", "onnx", "compiler"}
    assert "CPU build of PyTorch (pytorch 2.8.0 cpu_mkl_py312)" in solved.warnings["older"]
    assert "Set `cuda`" in solved.warnings["driver-only"]
    assert "CPU build of ONNX Runtime" in solved.warnings["onnx"]
    assert "Workers point nvcc at the pool's own GCC" in solved.warnings["compiler"]


def test_the_workers_glibc_and_channel_priority_decide_what_solves(solved):
    assert solved.errors.keys() == {"asked-older", "jammy", "strict", "typo"}
    assert "__glibc" in solved.errors["jammy"]
    assert "/oars is not served (HTTP 404)" in solved.errors["typo"]


def test_on_windows_the_toolkit_and_libraries_are_in_the_jobs_environment():
    def environments(os):
        pool = (
            GPU
            | {"os": os, "cuda": "12.8.1", "cuda_source": "conda", "cache": "none"}
            | wanting("cmake", python="3.12")
        )
        fleet = fleet_of({"a": pool})
        settings = settings_of(fleet, fleet.pools["a"])
        return [each.packages for each in (job_environment(settings), *tool_environments(settings))]

    assert environments("windows-2022") == [
        ("cmake", "cuda-toolkit=12.8.1", "cuda-version=12.8", "python=3.12")
    ]
    assert environments("ubuntu-22.04") == [
        ("cmake", "cuda-version=12.8", "pip", "python=3.12"),
        ("cuda-toolkit==12.8.1",),
    ]
