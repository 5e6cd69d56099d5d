from pathlib import Path

import pytest

from provisioner.terraform.errors import explain


@pytest.mark.parametrize(
    ("code", "step"),
    [
        ("InvalidGroup.NotFound", "Check the ids under `network`."),
        ("InvalidGroupId.Malformed", "Check the ids under `network`."),
        ("InvalidGroup.Duplicate", "Fix what it names and repeat the command."),
    ],
)
def test_only_a_wrong_group_id_is_blamed_on_the_spec(code, step):
    error = explain("apply", [{"summary": f"api error {code}: sg"}], [], Path("rendered"))
    assert error.hint.startswith(step)
