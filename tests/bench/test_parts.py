"""Each benchmark runs at its smallest size, so that none can rot. No time is judged."""

import pytest

from tests.bench.parts import UNPRIVILEGED, rows_at_smallest


@pytest.mark.slow
@pytest.mark.parametrize("part", UNPRIVILEGED)
def test_a_benchmark_prints_its_table(part):
    assert rows_at_smallest(part)
