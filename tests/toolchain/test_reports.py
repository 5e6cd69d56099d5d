"""Pools rebuilt from public reports of failed CUDA builds. The verdicts are model-labelled, from each thread."""

import pytest

from tests.support import check_spec, spec_of
from tests.toolchain.test_own_software import settings_of

U22 = {"os": "ubuntu-22.04", "instance": "g5.xlarge"}
U24 = U22 | {"os": "ubuntu-24.04"}
WIN = {"os": "windows-2022", "instance": "g4dn.xlarge"}
ERROR, WARNING = "error", "warning"

# What happened, the pool, and the rule that must report it. The pool has no error unless that rule's is one.
REPORTED = [
    ("GCC too new for nvcc", U22 | {"cuda": "12.1", "gcc": "13"}, "gcc-cuda", ERROR),
    ("a Visual Studio update outran nvcc", WIN | {"cuda": "12.3", "msvc": "14.40"}, "msvc-cuda", ERROR),
    ("a CUDA 12 driver under CUDA 13", U22 | {"cuda": "13.0", "driver": "570"}, "driver-too-old", ERROR),
    ("PTX newer than the driver", U24 | {"instance": "g6.xlarge", "cuda": "13.2", "driver": "580"}, "driver-ptx", WARNING),
    ("a V100 under CUDA 13", U24 | {"instance": "p3dn.24xlarge", "cuda": "13.0"}, "gpu-too-old", ERROR),
    ("CUDA on an AMD GPU", U24 | {"instance": "g4ad.xlarge", "cuda": "12.8"}, "gpu-not-nvidia", ERROR),
    ("a full root volume", WIN | {"cuda": "12.8", "disk": 32}, "disk-too-small", ERROR),
    ("a release older than the OS", U24 | {"cuda": "12.4"}, "cuda-not-served", ERROR),
    ("an abandoned cache", WIN | {"cuda": "12.8", "cache": "clcache"}, "clcache-unmaintained", WARNING),
    ("a worker of 2017", {"os": "windows-2016", "instance": "p2.xlarge", "cuda": "9.0", "cudnn": "7", "msvc": "14.11", "cache": "clcache"}, "instance-retired", ERROR),
    ("charmplusplus/charm#3998", U24 | {"instance": "g5g.xlarge", "cuda": "12.0", "cuda_source": "conda"}, "cuda-known-fault", ERROR),
    ("PyTorch's driver on Server 2019", {"os": "windows-2019", "instance": "g5.4xlarge", "cuda": "13.0", "msvc": "2022", "driver": "580"}, "driver-unsupported", WARNING),
    ("NVIDIA/cuda-samples#412", WIN | {"instance": "g5.xlarge", "cuda": "13.2", "msvc": "2022"}, "cuda-known-fault", WARNING),
    ("GoogleCloudPlatform/ops-agent#2426", U24 | {"instance": "g6.xlarge", "cuda": "13.1", "driver": "590"}, "driver-kernel", ERROR),
    ("a UEFI image on bare metal", {"os": "windows-2025", "instance": "g4dn.metal"}, "boot-mode", ERROR),
    ("appveyor/ci#3979", {"os": "windows-2019", "instance": "c7i.4xlarge", "msvc": "2017"}, "msvc-no-sdk", ERROR),
    ("NVIDIA/TensorRT#2727", WIN | {"os": "windows-2019", "instance": "g6.xlarge", "cuda": "11.7", "cudnn": "8.4.1", "tensorrt": "8.4.1.5"}, "tensorrt-gpu", ERROR),
    ("DDTRobot/tita_rl_sim2sim2real#7", U22 | {"instance": "g7e.2xlarge", "cuda": "12.8", "tensorrt": "10.7"}, "tensorrt-gpu", ERROR),
    ("pytorch/pytorch#193893", U22 | {"instance": "p6-b200.48xlarge", "cuda": "12.8", "cudnn": "9.19.0.56"}, "cudnn-known-fault", WARNING),
    ("NVIDIA/nccl#750", U22 | {"cuda": "11.7", "nccl": "2.14.3", "env": {"CUDA_LAUNCH_BLOCKING": "1"}}, "nccl-known-fault", WARNING),
    ("aws/amazon-ecs-ami#350", U22 | {"os": "amazon-linux-2023", "docker": {"container_toolkit": "1.17.1"}}, "container-toolkit-known-fault", WARNING),
    ("NVlabs/instant-ngp#671", U22 | {"cuda": "11.6", "gcc": "12"}, "gcc-cuda", ERROR),
    ("bitsandbytes-foundation/bitsandbytes#1276", WIN | {"cuda": "12.1", "msvc": "14.40"}, "msvc-cuda", ERROR),
    ("AcademySoftwareFoundation/openfx#243", WIN | {"os": "windows-2025", "cuda": "12.4.1", "msvc": "2026"}, "msvc-cuda", ERROR),
    ("alpaka-group/alpaka#1331", {"os": "windows-2019", "instance": "c7i.xlarge", "cuda": "11.3", "msvc": "2019"}, "cuda-known-fault", WARNING),
    ("amazonlinux/amazon-linux-2023#1054", U22 | {"os": "amazon-linux-2023", "cuda": "13.1", "disk": 8}, "disk-too-small", ERROR),
    ("BLAST-WarpX/warpx#6609", U24 | {"instance": "p4d.24xlarge", "cuda": "12.9.0", "gcc": "14"}, "cuda-known-fault", WARNING),
    ("lightvector/KataGo#1108", U24 | {"cuda": "13.0", "cuda_arch": ["5.0", "8.6"]}, "arch-unsupported", ERROR),
    ("Frogging-Family/nvidia-all#379", U24 | {"driver": "580.119.02"}, "driver-kernel", ERROR),
    ("ggml-org/llama.cpp#28581", U24 | {"instance": "g7e.2xlarge", "cuda": "13.2.1"}, "cuda-known-fault", WARNING),
]  # fmt: skip

# The toolchain arrives through other fields, where a warning or an error will do.
SMUGGLED = [
    ("Clang as the host compiler", U22 | {"instance": "c7i.2xlarge", "cuda": "11.7", "packages": ["clang-14"], "env": {"CUDAHOSTCXX": "clang++-14"}}),
    ("mozilla-ai/llamafile#89", U22 | {"packages": ["nvidia-cuda-toolkit"]}),
]  # fmt: skip

WORKING = [
    ("GCC left to the resolver", U22 | {"cuda": "12.1"}),
    ("the toolset left to the resolver", WIN | {"cuda": "12.3", "msvc": "2022"}),
    ("an older CUDA from conda-forge", U24 | {"cuda": "12.4", "cuda_source": "conda"}),
    ("PyTorch's architectures", U22 | {"instance": "c7i.4xlarge", "cuda": "12.9", "cuda_arch": ["7.0", "8.6", "9.0", "12.0+PTX"]}),
    ("Hopper's own instructions", U22 | {"instance": "p5.4xlarge", "cuda": "12.4", "cuda_arch": ["90a"]}),
    ("ONNX Runtime's TensorRT", WIN | {"instance": "g5.2xlarge", "cuda": "12.8", "msvc": "2022", "tensorrt": "10.14"}),
    ("NVIDIA/TransformerEngine#2891 on Hopper", U24 | {"instance": "p5.4xlarge", "cuda": "12.9", "tensorrt": "10.16.0.72"}),
    ("TensorRT 8 on Windows", WIN | {"cuda": "11.8", "tensorrt": "8.6"}),
    ("a pinned NCCL", U22 | {"instance": "p4d.24xlarge", "cuda": "12.0.1", "nccl": "2.18.5"}),
    ("NVIDIA/TensorRT#3195", U22 | {"instance": "p4d.24xlarge", "cuda": "11.7", "cudnn": "8.4.0", "tensorrt": "8.6.1"}),
    ("NVIDIA/TensorRT#3217", WIN | {"cuda": "11.8", "cudnn": "8.8.0", "tensorrt": "8.6.1.6", "msvc": "2019"}),
    ("a fractional GPU on Windows", WIN | {"instance": "g6f.xlarge", "cuda": "12.8", "driver": "580"}),
]  # fmt: skip

# These pass without a warning, since workers set the flag.
MENDED = [
    ("NVIDIA/cudaqx#705", U24 | {"cuda": "12.6", "gcc": "12"}, "-D_AVX512BF16INTRIN_H_INCLUDED"),
    ("ggml-org/llama.cpp#9473", U24 | {"cuda": "12.6.1", "gcc": "13"}, "-D_AMXTILEINTRIN_H_INCLUDED"),
    ("fnalacceleratormodeling/synergia2#215", U22 | {"cuda": "12.2.0", "gcc": "12"}, "-D__AVX512FP16INTRIN_H_INCLUDED"),
]  # fmt: skip


def each_of(names, cases):
    return pytest.mark.parametrize(names, [pytest.param(*rest, id=source) for source, *rest in cases])


def checked(pool):
    return check_spec(spec_of({"p": pool}))


@each_of(("pool", "rule", "severity"), REPORTED)
def test_the_cause_is_reported(pool, rule, severity):
    result = checked(pool)
    assert (rule, severity) in {(d.rule, d.severity) for d in result.diagnostics}
    assert bool(result.fleet) == (severity == WARNING)


@each_of("pool", SMUGGLED)
def test_a_way_round_the_rules_is_flagged(pool):
    assert checked(pool).diagnostics


@each_of("pool", WORKING)
def test_what_works_is_accepted(pool):
    assert checked(pool).fleet


@each_of(("pool", "flag"), MENDED)
def test_jobs_get_the_flag_that_mends_it(pool, flag):
    assert flag in settings_of(pool)["cuda_builds"]["cuda"]["env"]["NVCC_APPEND_FLAGS"].split()
