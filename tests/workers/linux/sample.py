"""Builds project/ on a worker, the way that a job would."""

import json
import shutil
from pathlib import Path

from tests.workers.linux.worker import Worker

PROJECT = Path(__file__).parent / "project"
CONFIGURE = "cmake -G Ninja -S /opt/project -B build"
QUICK = "-DCMAKE_CXX_FLAGS=-DQUICK -DCMAKE_CUDA_FLAGS=-DQUICK"


def configure(worker: Worker, options: str = QUICK) -> None:
    shutil.copytree(PROJECT, worker.path("/opt/project"), dirs_exist_ok=True)
    worker.job(f"rm -rf build; {CONFIGURE} {options}")


def build(worker: Worker) -> None:
    worker.job("cmake --build build --clean-first")


def hits_and_misses_of_build(worker: Worker, tool: str) -> tuple[int, int]:
    worker.job(f"{tool} --zero-stats")
    build(worker)
    return hits_and_misses(worker, tool)


def hits_and_misses(worker: Worker, tool: str) -> tuple[int, int]:
    if tool == "ccache":
        counts = json.loads(worker.job("ccache --print-stats --format=json"))
        return counts["direct_cache_hit"] + counts["preprocessed_cache_hit"], counts["cache_miss"]
    counts = json.loads(worker.job("sccache --show-stats --stats-format=json"))["stats"]
    return sum(counts["cache_hits"]["counts"].values()), sum(counts["cache_misses"]["counts"].values())
