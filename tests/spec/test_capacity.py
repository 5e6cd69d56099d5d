"""Spare and warm workers, spot and timeouts: as they are typed, refused and rendered."""

import json

import pytest

from provisioner.contract import tags
from provisioner.render import variables
from provisioner.render.root import VARIABLES_FILE, render
from tests.support import check_spec, check_text, spec_of

CPU = {"os": "debian-12", "instance": "c7i.large"}
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
GITHUB = {"ci": {"github": {"org": "acme", "token_parameter": "/token"}}}
JENKINS = {"ci": {"jenkins": {"ssh_public_key": KEY, "controller": True}}}


def typed(line):
    top = "name: a\nregion: us-east-1\nci: {github: {org: acme, token_parameter: /token}}\n"
    return check_text(f"{top}pools:\n  p:\n    os: debian-12\n    instance: c7i.large\n    {line}\n")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("spot: Yes", True),
        ("spot: 1", True),
        ("spot: off", False),
        ("spot: Prefer", "prefer"),
        ("spot: 70 %", "70%"),
        ("spot: 100%", True),
        ("spot: 0%", False),
        ("job_timeout: 120m", "2h"),
        ("job_timeout: 1.5H", "1h30m"),
        ("job_timeout: 1 day 2 hours", "1d2h"),
        ("idle_timeout: 90s", "1m30s"),
        ("idle_timeout: 20 min", "20m"),
        ("idle_timeout:", "10m"),
    ],
)
def test_spellings(line, value):
    assert getattr(typed(line).fleet.pools["p"].spec, line.partition(":")[0]) == value


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("spot: 70", "Write 70%."),
        ("spot: 0.7", "a share such as 70%"),
        ("spot: 170%", "from 0% to 100%"),
        ("spot: [prefer]", "a single value"),
        ("job_timeout: 120", "write 120m"),
        ("job_timeout: 01:30:00", "1h30m"),
        ("job_timeout: 2 months", "not a length of time"),
        ("job_timeout: 31d", "too long"),
        ("idle_timeout: 0", "too short"),
        ("idle_timeout: 500ms", "not a length of time"),
        ("warm: true", "a whole number"),
        ("size: {spare: -1}", "at least 0"),
        ("spare: 2", "size: {spare: 2}"),
    ],
)
def test_a_wrong_value_has_its_line_and_a_fix(line, words):
    (found,) = typed(line).diagnostics
    assert (found.severity, found.line) == ("error", 8)
    assert words in f"{found.message} {found.hint}"


@pytest.mark.parametrize(
    ("top", "pool", "rule", "severity"),
    [
        (GITHUB, {"warm": 1, "spot": True}, "warm-spot", "error"),
        (GITHUB, {"warm": 1, "spot": "prefer"}, "warm-spot", "error"),
        (JENKINS, {"warm": 1, "spot": "1%"}, "warm-spot", "error"),
        (GITHUB, {"size": {"max": 2, "spare": 3}}, "spare-above-max", "error"),
        (JENKINS, {"spot": "prefer"}, "spot-prefer", "error"),
        ({}, {"spot": "prefer"}, "spot-prefer", "error"),
        (JENKINS, {"job_timeout": "1h"}, "job-timeout", "error"),
        ({}, {"job_timeout": "1h"}, "job-timeout", "error"),
        (GITHUB, {"job_timeout": "5d1m"}, "job-timeout", "error"),
        (GITHUB, {"max_jobs": 1}, "max-jobs", "error"),
        ({}, {"max_jobs": 1}, "max-jobs", "error"),
        (JENKINS, {"idle_timeout": "2m"}, "jenkins-idle", "error"),
        (JENKINS, {"idle_timeout": "11m1s"}, "jenkins-idle", "warning"),
        ({}, {"size": {"spare": 1}}, "spare-unused", "warning"),
        ({}, {"idle_timeout": "1h"}, "idle-timeout-unused", "warning"),
        ({}, {"warm": 1}, "warm-unused", "warning"),
    ],
)
def test_what_cannot_work_is_named_and_its_fix_clears_it(top, pool, rule, severity):
    (found,) = check_spec(spec_of({"p": CPU | pool}, **top)).diagnostics
    assert (found.rule, found.severity) == (rule, severity)
    fixed = check_spec(spec_of({"p": found.fix, "q": {}}, defaults=CPU | pool, **top))
    assert [each for each in fixed.diagnostics if each.pool == "p"] == []


def test_max_follows_spare_and_a_schedule_can_make_room_for_it():
    assert typed("size: {spare: 3}").fleet.pools["p"].spec.size.max == 3
    pool = CPU | {"size": {"max": 0, "spare": 3}, "schedule": [{"cron": "0 8 * * *", "max": 3}]}
    assert check_spec(spec_of({"p": pool}, **GITHUB)).diagnostics == []


def group_tags(top, **pool):
    rendered = json.loads(render(check_spec(spec_of({"p": CPU | pool}, **top)).fleet)[VARIABLES_FILE])
    matching = rendered["pools"]["p"]["matching"]
    return {key: value for key, value in matching.items() if key not in (tags.LABELS, tags.HOURLY)}


def test_the_reconciler_is_told_only_what_is_not_the_default(monkeypatch):
    fields = {"size": {"spare": 2}, "idle_timeout": "5m"}
    assert group_tags(GITHUB, idle_timeout="600s") == group_tags(JENKINS, **fields) == {}
    expected = {tags.SPARE: "2", tags.IDLE_SECONDS: "300", tags.JOB_SECONDS: "7200"}
    assert group_tags(GITHUB, job_timeout="2h", **fields) == expected
    monkeypatch.setattr(variables, "usable_baked", lambda fleet, pool: True)
    assert (group_tags(GITHUB), group_tags(JENKINS)) == ({tags.BAKED: "true"}, {})


def test_a_group_never_gets_more_tags_than_aws_allows(monkeypatch):
    def rules(count):
        pool = CPU | {"job_timeout": "2h", "tags": {f"t{n}": "x" for n in range(count)}}
        return [each.rule for each in check_spec(spec_of({"p": pool}, **GITHUB)).diagnostics]

    assert (rules(38), rules(39), rules(40)) == ([], ["tags-full"], ["limit"])
    monkeypatch.setattr(variables, "usable_baked", lambda fleet, pool: True)
    assert group_tags(GITHUB, tags={f"t{n}": "x" for n in range(40)}) == {}
