import pytest

from provisioner import waiting
from tests.reconciler.clock import START, Clock


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(waiting, "time", made := Clock(0))
    return made


@pytest.mark.parametrize(("timeout", "moments"), [(0, [0]), (10, [0, 5, 10]), (11, [0, 5, 10, 15])])
def test_the_first_poll_is_at_once_and_the_last_at_or_after_the_timeout(clock, timeout, moments):
    assert [clock.now - START for _ in waiting.polls(5, timeout)] == moments
    assert clock.now - START == moments[-1]


def test_a_slow_question_counts_against_the_timeout_and_is_asked_once_more(clock):
    assert not waiting.wait_until(lambda: clock.sleep(100), 5, 60)
    assert clock.now - START == 205


def test_a_wait_ends_as_soon_as_the_condition_holds(clock):
    assert waiting.wait_until(lambda: clock.now >= START + 7, 5)
    assert clock.now - START == 10
