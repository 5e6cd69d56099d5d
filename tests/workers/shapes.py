"""Strict checks of what a bootstrap writes. The contract's parsers are lenient, so they would not notice."""

import json
import re
from datetime import datetime

from provisioner.contract.messages import FORMAT, BootStatus


def checked_status(text: str) -> BootStatus:
    fields = json.loads(text)
    assert fields.keys() == {"format", "state", "step", "bundle", "updated", "steps", "error"}
    assert fields["format"] == FORMAT
    assert re.fullmatch("[0-9a-f]{64}", fields["bundle"])
    datetime.strptime(fields["updated"], "%Y-%m-%dT%H:%M:%SZ")
    for step in fields["steps"]:
        assert step.keys() == {"name", "state", "seconds"}
        assert isinstance(step["seconds"], int)
    assert fields["error"] is None or fields["error"].keys() == {"step", "lines"}
    return BootStatus.parse(text)


def step_states(status: BootStatus) -> dict[str, str]:
    return {step.name: step.state for step in status.steps}
