import statistics
import subprocess
import sys
from dataclasses import dataclass

# A process's peak memory starts at its parent's, so the parent has to be small.
_TIMER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Scale:
    spec: dict
    is_smallest: bool

    def pick(self, full, smallest):
        return smallest if self.is_smallest else full


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # of the largest process

    def __str__(self):
        return f"{self.seconds:.{2 if self.seconds < 10 else 0}f} s, {self.megabytes:,.0f} MB"


def once(commands, folder, env=None):
    costs = []
    for command in commands:
        timed = subprocess.run(
            [sys.executable, "-ISc", _TIMER, *command], cwd=folder, env=env, capture_output=True, text=True
        )
        assert timed.returncode == 0, timed.stderr
        costs.append(Cost(*map(float, timed.stdout.split())))
    return Cost(sum(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def side_by_side(rounds, runs):
    """The runs take turns, so that a busy moment falls on all of them. Gives each one's median."""
    samples = [{name: run() for name, run in runs.items()} for _ in range(rounds)]
    return {
        name: Cost(
            statistics.median(s[name].seconds for s in samples), max(s[name].megabytes for s in samples)
        )
        for name in runs
    }


def head(*cells):
    row(*cells)
    print("|" + "---|" * len(cells))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
