"""The agent as real Windows Python, and the bootstrap in pwsh.exe.

The tests themselves run under Wine, and are in tests/agent and wine/.
"""

import re
from pathlib import Path

from tests.workers.windows.pools import GITHUB, SMALL_POOL, USER_ENV, Pool, render
from tests.workers.windows.wine.channel import mirror
from tests.workers.windows.wine.prefix import run_pytest


def assert_all_passed(code: int, output: str) -> None:
    print(output)
    assert code == 0
    assert re.search(r"^\d+ passed in ", output, re.MULTILINE)


def test_the_agents_scenarios() -> None:
    world = "--world=tests.workers.windows.wine.world:WineWorld"
    # Wine has no instance store. test_instance_store.py here runs the script that leaves one.
    others = "--ignore=tests/agent/test_instance_store.py"
    assert_all_passed(*run_pytest("tests/agent", "--confcutdir=tests/agent", others, world))


def test_a_hosts_programs() -> None:
    assert_all_passed(*run_pytest("--noconftest", "tests/workers/windows/wine/host_tests.py"))


def unpacked(pool: Pool, folder: Path) -> Path:
    for name, data in pool.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def test_the_adapter_and_the_bundles_entry_point(tmp_path: Path) -> None:
    files = [f"tests/workers/windows/wine/{name}.py" for name in ("adapter_tests", "bundle_tests")]
    bundle = unpacked(render(SMALL_POOL, ci=GITHUB), tmp_path)
    assert_all_passed(*run_pytest("--noconftest", *files, bundle=bundle))


def test_the_bootstraps_steps(tmp_path: Path) -> None:
    fields = {"msvc": False, "conda": {"packages": ["zstd"]}, "env": USER_ENV | {"GONE": "soon"}}
    bundle = unpacked(render(SMALL_POOL | fields, mirror="https://mirror.example"), tmp_path)
    file = "tests/workers/windows/wine/bootstrap_tests.py"
    assert_all_passed(*run_pytest("--noconftest", file, bundle=bundle, mirror=mirror()))
