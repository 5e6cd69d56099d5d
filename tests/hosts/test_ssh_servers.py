"""The settings of the hosts' SSH servers."""

from agent.os.linux import SSHD_CONFIGURATION
from tests.support import REPOSITORY


def test_both_systems_end_a_silent_session_but_not_at_once():
    for text in (SSHD_CONFIGURATION, (REPOSITORY / "worker-images/windows/steps/sshd_config").read_text()):
        options = dict(line.split(None, 1) for line in text.splitlines())
        assert 300 <= int(options["ClientAliveInterval"]) * int(options["ClientAliveCountMax"]) <= 900
