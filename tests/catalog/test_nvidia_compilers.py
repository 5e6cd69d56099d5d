"""Holds the rules on architectures to the real nvcc and ptxas. None of it needs a GPU."""

import re
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from provisioner.catalog import load
from provisioner.sandbox.conda import cache_folder, install
from provisioner.spec.models import Pool
from provisioner.toolchain.architectures import Architecture, parse
from provisioner.toolchain.build_tools import gencode
from provisioner.toolchain.findings import examine
from tests.catalog.test_nvidia_headers import PLATFORMS

pytestmark = pytest.mark.slow

# Before CUDA 13, NVIDIA's wheels have ptxas alone. conda-forge has nvcc from 12.0.
COMPILERS = {
    "11.8": "nvidia-cuda-nvcc-cu11==11.8.89",
    "12.0": "cuda-nvcc-tools=12.0.76",
    "12.8": "cuda-nvcc-tools=12.8.93",
    "12.9": "cuda-nvcc-tools=12.9.86",
    "13.0": "nvidia-cuda-nvcc==13.0.88",
    "13.5": "nvidia-cuda-nvcc==13.5.79",
}
WITH_NVCC = list(COMPILERS)[1:]
CAPABILITIES = sorted({each for series in load().cuda.values() for each in series.capabilities})
TARGETS = [Architecture(each, suffix) for each in CAPABILITIES for suffix in ("", "a", "f")]


@cache
def programs(series):
    requirement = COMPILERS[series]
    if "==" not in requirement:
        return install(requirement) / "bin"
    folder = cache_folder() / "nvidia-compilers" / requirement
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        if not folder.exists():
            download = ["download", "--quiet", "--no-deps", *PLATFORMS, "--dest", scratch, requirement]
            subprocess.run([sys.executable, "-m", "pip", *download], check=True, timeout=300)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                for name in filter(re.compile(r"/bin/(nvcc|ptxas)$").search, wheel.namelist()):
                    program = Path(wheel.extract(name, scratch))
                    program.chmod(0o755)
            program.parent.rename(folder)
    return folder


def nvcc(series, *arguments):
    """Return the machine code and the PTX that nvcc would pack, or its error."""
    command = [programs(series) / "nvcc", "--dryrun", *arguments, "-c", "kernel.cu"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return (
        set(re.findall(r"kind=(elf|ptx),sm=(\w+)", result.stderr))
        if result.returncode == 0
        else result.stderr
    )


@cache
def newest_ptx_version(series):
    text = ".version 99.9\n.target sm_80\n"
    return re.search(r"current version is '([\d.]+)'", ptxas(series, text, "80").stderr)[1]


def ptxas(series, text, gpu):
    command = [programs(series) / "ptxas", f"--gpu-name=sm_{gpu}", "--output-file=/dev/null", "-ias", text]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def assembles(series, arch, gpu):
    text = f".version {newest_ptx_version(series)}\n.target sm_{arch.number}\n.address_size 64\n.entry k() {{ ret; }}"
    return ptxas(series, text, gpu.number).returncode == 0


def judged(series, cuda_arch):
    pool = {"os": "ubuntu-22.04", "instance": "c7i.large", "cuda": series, "cuda_arch": cuda_arch}
    toolchain, findings = examine(Pool.model_validate(pool))
    return toolchain.cuda_arch, [each for rule, each in findings.items() if rule.startswith("arch-")]


def code_of(entries):
    archs = parse(entries)
    machine_code = {("elf", arch.number) for arch in archs if arch.machine_code}
    return machine_code | {("ptx", arch.number) for arch in archs if arch.ptx}


@pytest.mark.parametrize("series", COMPILERS)
def test_the_rules_take_the_targets_that_ptxas_assembles(series):
    taken = [arch.name for arch in TARGETS if not judged(series, arch.name)[1]]
    assert taken == [arch.name for arch in TARGETS if assembles(series, arch, arch)]
    usage = subprocess.check_output([programs(series) / "ptxas", "--help"], text=True)
    assert set(re.findall(r"'sm_(\w+)'", usage)) == {name.replace(".", "") for name in taken}


@pytest.mark.parametrize("series", WITH_NVCC)
def test_nvcc_builds_what_the_rules_take_and_stops_with_the_words_that_they_quote(series):
    for typed in [*(arch.name for arch in TARGETS), "100;100f", "100-virtual;100f", "86-real;90a;compute_90"]:
        entries, findings = judged(series, typed)
        result = nvcc(series, *gencode(entries))
        if findings:
            assert re.search(r'"(.+)"', findings[0].message)[1] in result, typed
        else:
            assert result == code_of(entries), typed


@pytest.mark.parametrize("series", WITH_NVCC)
@pytest.mark.parametrize("keyword", ["all", "all-major"])
def test_a_keyword_means_what_it_means_to_nvcc(series, keyword):
    assert nvcc(series, f"-arch={keyword}") == code_of(judged(series, keyword)[0])


@pytest.mark.parametrize("series", ["12.9", "13.5"])
def test_ptx_reaches_the_gpus_that_ptxas_assembles_it_for(series):
    known = [arch for arch in TARGETS if arch.is_built_by(series)]
    capabilities = {gpu.capability for gpu in load().gpus.values()}
    gpus = [arch for arch in known if arch.name in capabilities]
    for arch in known:
        # A driver compiles for its GPU's own features.
        own = {
            gpu: Architecture(gpu.name, "a") if f"{gpu.name}a" in {each.name for each in known} else gpu
            for gpu in gpus
        }
        reached = [gpu.name for gpu in gpus if assembles(series, arch, own[gpu])]
        assert reached == [gpu.name for gpu in gpus if arch.ptx_runs_on(gpu.name)], arch


def test_the_newest_series_is_held_to_its_compiler():
    assert list(load().cuda)[-1] in COMPILERS
