"""The benchmarks, by the names that `make bench ONLY=` takes. Each is a function of a Project and a Scale."""

import subprocess
import sys

from tests.bench import (
    actions_cache,
    boots,
    commands,
    compile_cache,
    fleet,
    guard,
    job_report,
    mirror,
    sandbox_job,
    terraform,
    trying,
    wait,
)
from tests.support import REPOSITORY

UNPRIVILEGED = {
    "commands": commands.measure,
    "terraform": terraform.measure,
    "fleet": fleet.measure,
    "report": job_report.measure,
    "guard": guard.measure,
    "compile-cache": compile_cache.measure,
    "actions-cache": actions_cache.measure,
    "mirror": mirror.measure,
}
# They start throwaway machines or containers.
NEED_ROOT = {
    "wait": wait.measure,
    "boots": boots.measure,
    "try": trying.measure,
    "sandbox": sandbox_job.measure,
}
PARTS = UNPRIVILEGED | NEED_ROOT


def rows_at_smallest(part):
    """Runs a benchmark as `make bench` does, at its smallest size. Gives the rows of its tables."""
    command = [sys.executable, "-m", "tests.bench", "--smallest", part]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return rows_of(done.stdout)


def rows_of(output):
    return [line for line in output.partition("|---|\n")[2].splitlines() if line.startswith("|")]
