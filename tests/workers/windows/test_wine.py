"""The agent as real Windows Python. The tests themselves run under Wine, and are in tests/agent and wine/."""

import re
from pathlib import Path

from tests.workers.windows.pools import GITHUB, SMALL_POOL, render
from tests.workers.windows.wine.prefix import run_pytest


def assert_all_passed(code: int, output: str) -> None:
    print(output)
    assert code == 0
    assert re.search(r"^\d+ passed in ", output, re.MULTILINE)


def test_the_agents_scenarios() -> None:
    world = "--world=tests.workers.windows.wine.world:WineWorld"
    assert_all_passed(*run_pytest("tests/agent", "--confcutdir=tests/agent", world))


def test_the_adapter_and_the_bundles_entry_point(tmp_path: Path) -> None:
    for name, data in render(SMALL_POOL, ci=GITHUB).files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    files = [f"tests/workers/windows/wine/{name}.py" for name in ("adapter_tests", "bundle_tests")]
    assert_all_passed(*run_pytest("--noconftest", *files, bundle=tmp_path))
