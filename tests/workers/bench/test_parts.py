"""Each benchmark that needs root runs at its smallest size, so that none can rot. No time is judged."""

import pytest

from tests.bench.parts import NEED_ROOT, rows_at_smallest


@pytest.mark.parametrize("part", NEED_ROOT)
def test_a_benchmark_prints_its_table(part):
    assert rows_at_smallest(part)
