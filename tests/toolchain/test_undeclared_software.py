"""What reaches a worker through `env`, `packages` or `conda` is judged, flagged as unchecked, or harmless."""

import pytest

from tests.support import check_spec, spec_of

# CUDA 12.4 takes GCC up to 13, and the A10G has compute capability 8.6.
GPU = {"os": "ubuntu-22.04", "instance": "g5.xlarge", "cuda": "12.4"}
BUILDER = GPU | {"instance": "c7i.2xlarge"}
CPU = {"os": "ubuntu-22.04", "instance": "c7i.2xlarge"}
NO_CUDA = CPU | {"instance": "g5.xlarge"}
AMAZON = GPU | {"os": "amazon-linux-2023", "cuda": "12.6"}
WINDOWS = {"os": "windows-2022", "instance": "g5.xlarge", "cuda": "12.3"}
CL = r"C:\Program Files\Microsoft Visual Studio\2022\BuildTools\VC\Tools\MSVC\14.44.35207\bin\Hostx64\x64\cl.exe"
ERROR, WARNING, UNCHECKED = ("unfit", "error"), ("unfit", "warning"), ("unchecked", "warning")


def env(**variables):
    return {"env": variables}


def conda(*packages):
    return {"conda": {"packages": list(packages)}}


def found(pool):
    diagnostics = check_spec(spec_of({"p": pool})).diagnostics
    assert [each.rule for each in diagnostics if each.rule in ("invalid-value", "unknown-key")] == []
    return [each for each in diagnostics if each.rule.startswith("sideload-")]


@pytest.mark.parametrize(
    ("pool", "verdict", "words"),
    [
        (GPU | env(CUDAHOSTCXX="/usr/bin/g++-14"), ERROR, "unsupported GNU version"),
        (GPU | env(NVCC_PREPEND_FLAGS="-ccbin g++-14 -O2"), ERROR, "GCC 14"),
        (GPU | env(NVCC_APPEND_FLAGS="--compiler-bindir=/opt/rh/gcc-toolset-14/root/usr/bin"), ERROR, "GCC 14"),
        (GPU | env(CMAKE_ARGS="-GNinja -DCMAKE_CUDA_HOST_COMPILER:FILEPATH=g++-14"), ERROR, "GCC 14"),
        (GPU | env(CMAKE_ARGS='-DCMAKE_CUDA_FLAGS="-O2 -ccbin g++-14"'), ERROR, "GCC 14"),
        (GPU | env(CC="ccache x86_64-linux-gnu-gcc-14 -m64"), WARNING, "GCC 14"),
        (GPU | env(CUDAHOSTCXX="g++-13") | {"cuda": ["12.4", "11.8"]}, ERROR, "CUDA 11.8"),
        (AMAZON | env(CUDAHOSTCXX="gcc14-g++"), ERROR, "GCC 14"),
        (AMAZON | {"packages": ["gcc14-c++"]}, WARNING, "GCC 14"),
        (BUILDER | env(CUDAHOSTCXX="clang++-14") | {"packages": ["clang-14"]}, UNCHECKED, "CUDAHOSTCXX"),
        (GPU | env(NVCC_APPEND_FLAGS="-allow-unsupported-compiler"), UNCHECKED, "turns off"),
        (GPU | env(NVCC_FLAGS="-ccbin=g++-14 --allow-unsupported-compiler"), UNCHECKED, "turns off"),
        (WINDOWS | env(CudaHostCxx=CL), ERROR, "MSVC 14.44"),
        (WINDOWS | env(CMAKE_GENERATOR_TOOLSET="v143,version=14.44"), ERROR, "MSVC 14.44"),
        (WINDOWS | env(cxx="clang-cl"), UNCHECKED, "a compiler"),
        (GPU | conda("gxx_linux-64=14.2"), WARNING, "GCC 14.2, which does not suit CUDA 12.4. Workers point nvcc at the pool's own"),
        (GPU | conda("cxx-compiler"), UNCHECKED, "a compiler"),
        (GPU | env(CUDA_HOME="/usr/local/cuda-13.0") | {"driver": "570"}, ERROR, "needs driver 580"),
        (GPU | env(CUDACXX="/usr/local/cuda-12.5/bin/nvcc"), UNCHECKED, "beside the pool's own 12.4"),
        (GPU | env(CUDA_HOME="/opt/ours"), UNCHECKED, "a CUDA toolkit"),
        (WINDOWS | env(cuda_path=r"C:\Program Files\NVIDIA\CUDA\v12.6"), UNCHECKED, "CUDA 12.6"),
        (GPU | {"packages": ["nvidia-cuda-toolkit"]}, UNCHECKED, "a CUDA toolkit"),
        (NO_CUDA | {"packages": ["nvidia-cuda-toolkit"]}, UNCHECKED, "a CUDA toolkit"),
        (GPU | {"packages": ["cuda-toolkit-12"]}, UNCHECKED, "CUDA 12"),
        (NO_CUDA | {"instance": "p3dn.24xlarge", "packages": ["cuda-toolkit-13-0"]}, WARNING, "7.0"),
        (GPU | conda("pytorch::pytorch-cuda=11.8"), UNCHECKED, "beside"),
        (CPU | conda("cuda-toolkit"), UNCHECKED, "a CUDA toolkit"),
        (GPU | {"packages": ["nvidia-driver-470-server"]}, ERROR, "needs driver"),
        (GPU | {"packages": ["cuda-drivers-560"]}, UNCHECKED, "beside"),
        (GPU | {"packages": ["cuda-12-4"]}, UNCHECKED, "a driver"),
        (AMAZON | {"packages": ["kmod-nvidia-open-dkms"]}, UNCHECKED, "a driver"),
        (GPU | env(LD_LIBRARY_PATH="/opt/lib:/usr/local/cuda/compat"), UNCHECKED, "a driver"),
        (GPU | {"packages": ["libcudnn9-dev-cuda-13"]}, WARNING, "built for CUDA 13"),
        (GPU | {"packages": ["libnccl2=2.21.5-1+cuda11.8"]}, WARNING, "built for CUDA 11"),
        (GPU | conda("nccl"), UNCHECKED, "NCCL"),
        (GPU | env(CUDNN_ROOT="/opt/ours"), UNCHECKED, "cuDNN"),
        (GPU | env(CUDAARCHS="86;120"), ERROR, "compute_120"),
        (GPU | env(CUDAARCHS="90"), ERROR, "no kernel image"),
        (GPU | env(CUDAARCHS="75"), WARNING, "from PTX"),
        (GPU | env(TORCH_CUDA_ARCH_LIST="7.5"), ERROR, "no kernel image"),
        (GPU | env(SKBUILD_CMAKE_ARGS="-DA=1;-DCMAKE_CUDA_ARCHITECTURES=86;120;-DB=2"), ERROR, "compute_120"),
        (GPU | env(CUDAFLAGS="-gencode arch=compute_120,code=sm_120"), ERROR, "compute_120"),
        (BUILDER | env(CUDAARCHS="native"), ERROR, "no NVIDIA GPU"),
        (GPU | env(CUDAARCHS="RAPIDS"), UNCHECKED, "cuda_arch"),
        (NO_CUDA | env(TORCH_CUDA_ARCH_LIST="8.6"), UNCHECKED, "no rule"),
    ],
)  # fmt: skip
def test_it_is_judged_or_flagged(pool, verdict, words):
    (diagnostic,) = found(pool)
    assert (diagnostic.rule, diagnostic.severity) == (f"sideload-{verdict[0]}", verdict[1])
    assert words in diagnostic.message


@pytest.mark.parametrize(
    "pool",
    [
        GPU | env(CC="gcc", CXX="sccache g++", CUDAHOSTCXX="/usr/bin/g++", CUDA_VISIBLE_DEVICES="0", cc="x"),
        GPU | env(CUDAHOSTCXX="g++-11") | {"packages": ["g++-11", "build-essential", "gfortran"]},
        GPU | env(CUDA_HOME="/usr/local/cuda/", CUDACXX="/usr/local/cuda-12.4/bin/nvcc", CC=""),
        GPU | env(LD_LIBRARY_PATH="/usr/local/cuda-12.4/lib64:/opt/lib", CUDNN_ROOT="/usr/local/cuda"),
        GPU | env(CUDAARCHS="80-real;86", TORCH_CUDA_ARCH_LIST="7.5 8.6 9.0+PTX"),
        GPU | env(NVCC_APPEND_FLAGS="--threads 4 -gencode=arch=compute_90,code=sm_90", CMAKE_ARGS="-DUSE_CUDA=ON"),
        GPU | env(CUDA_HOME="/usr/local/cuda-11.8") | {"cuda": ["12.4", "11.8"]},
        GPU | env(NVCC_FLAGS="-allow-unsupported-compiler") | {"allow": {"gcc-cuda": "We pass the flag."}},
        GPU | {"packages": ["clang-format-14", "clang-tidy", "nvidia-container-toolkit", "cuda-nsight-systems-12-4"]},
        GPU | conda("cuda-nvcc", "cuda-toolkit>=12", "cuda-version=12.4", "gxx=11", "cuda-python", "cupy"),
        NO_CUDA | conda("cuda-version=12.4"),
        CPU | env(CC="clang", CUDAARCHS="86", CUDA_HOME="/usr/local/cuda") | {"packages": ["clang", "gcc-14"]},
        WINDOWS | env(CC="cl", CXX="sccache.exe CL.EXE", CMAKE_GENERATOR_TOOLSET="host=x64"),
    ],
)  # fmt: skip
def test_a_harmless_use_draws_nothing(pool):
    assert found(pool) == []


def test_the_fix_removes_only_the_part_and_no_value_is_quoted():
    (diagnostic,) = found(GPU | env(CUDAHOSTCXX="/hush/g++-14", A="1") | {"packages": ["g++-14", "jq"]})
    assert diagnostic.fix == {"env": {"CUDAHOSTCXX": None}, "packages": ["jq"]}
    assert "hush" not in diagnostic.message + diagnostic.hint
    (diagnostic,) = found(GPU | env(CMAKE_ARGS="-DA=1 -DCMAKE_CUDA_HOST_COMPILER=g++-14"))
    assert "take only that part out" in diagnostic.hint


@pytest.mark.parametrize(
    "text", ['"', "-ccbin", "-D", "-arch=sm_", "9" * 5000, "gcc-٣", "ccache", ";", "-DCMAKE_ARGS=-DCC"]
)
def test_odd_values_are_no_crash(text):
    names = ("CC", "CUDAHOSTCXX", "CUDA_HOME", "CUDAARCHS", "NVCC_FLAGS", "CMAKE_ARGS", "VCToolsVersion")
    assert [each.severity for each in found(GPU | {"env": dict.fromkeys(names, text[:900])})] == ["warning"]
