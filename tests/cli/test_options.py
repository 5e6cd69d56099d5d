"""How commands read their options: a command that is passed on, lengths of time, and what needs no account."""

import shlex
from contextlib import nullcontext
from datetime import timedelta
from unittest.mock import MagicMock

import pytest
from typer.testing import CliRunner
from werkzeug import Request, Response

from provisioner.cli.main import app
from provisioner.cli.options import short_time
from tests.support import serving, spec_of

POOLS = {"gpu": {"os": "debian-12", "instance": "c5.large"}}


@pytest.fixture
def invoke(project, monkeypatch):
    """Gives the result, and the call that the command made of `ops`."""
    project.write(spec_of(POOLS))
    monkeypatch.chdir(project.folder)
    ops = MagicMock()
    for name in ("run", "log_in", "try_pool"):
        getattr(ops, name).return_value = 0
    monkeypatch.setattr("provisioner.ops.hosts.open_hosts", lambda _: nullcontext(ops))
    monkeypatch.setattr("provisioner.ops.trying.try_pool", ops.try_pool)
    monkeypatch.setattr(
        "provisioner.ops.host_run.run_on", lambda _, pool, run, new, keep: ops.run(pool, run.command, new.ttl)
    )

    def invoke(line):
        result = CliRunner().invoke(app, shlex.split(line), prog_name="fleet")
        return result, ops.method_calls[-1] if ops.method_calls else None

    return invoke


@pytest.mark.parametrize("name", ["try", "run", "ssh"])
@pytest.mark.parametrize(
    "command",
    ["pytest --gpu", "make -f Makefile.ci", "ls -h", "git log -- a", "x --yes --sandbox", "x -vf y"],
)
def test_a_commands_flags_are_never_taken_for_ours(invoke, name, command):
    result, call = invoke(f"{name} -f fleet.yaml gpu --file=fleet.yaml {command}")
    assert (result.exit_code, call) == (2, None)
    corrected = f"{name} -f fleet.yaml gpu --file=fleet.yaml -- {command}"
    assert f"fleet {corrected}" in result.output

    result, call = invoke(corrected)
    assert result.exit_code == 0, result.output
    assert command.split() in call.args


@pytest.mark.parametrize(
    "line", ["try gpu make all", "run -yf fleet.yaml gpu make all", "ssh -- gpu make all"]
)
def test_a_command_without_flags_needs_no_dashes(invoke, line):
    assert ["make", "all"] in invoke(line)[1].args


@pytest.mark.parametrize(
    ("typed", "minutes"), [("2 hours", 120), ("1H 30min", 90), ("1.5d", 2160), ("90m", 90), ("120s", 2)]
)
def test_a_ttl_is_written_as_in_the_spec(invoke, typed, minutes):
    assert timedelta(minutes=minutes) in invoke(f"run gpu --ttl '{typed}' -- make")[1].args


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("up gpu --ttl 90", "For minutes, write 90m."),
        ("extend box --ttl 8days", "from 1m to 7d"),
        ("hold i-1 --ttl soon", "not a length of time"),
        ("up gpu --idle soon", "not a length of time"),
        ("status --interval 0", "from 1s to 1h"),
        ("ssh box --config -- ls", "not both"),
        ("bake gpu --prune", "takes no pool"),
    ],
)
def test_wrong_usage_says_why(invoke, line, why):
    result, call = invoke(f"{line.replace(' ', ' --sandbox ', 1)}")
    assert (result.exit_code, call) == (2, None)
    assert why in result.output


def test_a_bare_number_of_seconds_is_a_time_too():
    assert [short_time(each) for each in (10, "10", "10 seconds", "2m")] == [10, 10, 10, 120]


def test_cost_calls_nothing_unless_it_is_told_to(project):
    asked = []

    @Request.application
    def price_list(request):
        request.get_data()
        asked.append(request.headers["X-Amz-Target"])
        return Response('{"__type": "AccessDeniedException"}', 400)

    project.write(spec_of(POOLS, region="eu-west-1"))
    with serving(price_list) as url:
        project.env = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "x", "AWS_SECRET_ACCESS_KEY": "x"}
        for flags in ([], ["--offline"], ["--live", "--sandbox"]):
            assert "standing in for those of eu-west-1" in project.run("cost", *flags).stdout
        assert asked == []
        project.run("cost", "--live")
    assert asked == ["AWSPriceListService.GetProducts"]


def test_proof_refuses_results_that_are_not_there(project):
    project.write(spec_of(POOLS))
    for path in ("missing", "fleet.yaml"):
        assert f"{path} is not a folder" in project.run("proof", "--results", path, expect=1).stderr
