"""What would leak is an error, which a waiver with a reason lifts."""

import json
from dataclasses import asdict

import pytest

from provisioner.ci.jenkins.api import connect
from provisioner.errors import FleetError
from provisioner.ops.operator import Operator
from provisioner.ops.specs import load_top_level
from tests.ci.jenkins.specs import jenkins_spec
from tests.support import check_spec, check_text, spec_of

POOL = {"os": "debian-12", "instance": "c7i.large"}
GITHUB = {"repos": "a/b", "token_parameter": "/ci/token"}
HEAD = "name: test\nregion: us-east-1\ndefaults: {os: debian-12, instance: c7i.large}\n"
SECRET = "Zq7x2Lw9"
HTTP = "http://ci.example.com"
ROLES = "arn:aws:iam::123456789012:role/"


def top(**fields):
    return spec_of({"a": POOL, "b": POOL}, **fields)


def jenkins(**fields):
    return top(ci=jenkins_spec(**{"allow_from": "10.0.0.0/8"} | fields)["ci"])


def pool(**fields):
    return spec_of({"a": POOL | fields, "b": POOL}, ci={"github": GITHUB})


def policy(name):
    return pool(permissions={"policies": f"arn:aws:iam::aws:policy/{name}"})


def statement(**keys):
    everywhere = {} if "NotResource" in keys else {"Resource": "*"}
    return pool(permissions={"statements": [{"Effect": "Allow", **everywhere, **keys}]})


def waived(spec, rule, *pools):
    allow = {"allow": {rule: "We have thought about it."}}
    return spec | {
        "pools": {name: each | allow if name in pools else each for name, each in spec["pools"].items()}
    }


def found(spec):
    return [(each.severity, each.rule) for each in check_spec(spec).diagnostics]


AT_THE_TOP = [
    *(
        ("plain-http", spec)
        for address in (HTTP, "http://10.0.0.5:8080", "http://localhost.example.com")
        for spec in (
            top(ci={"github": GITHUB | {"api_url": address}}),
            jenkins(url=address),
            top(mirror=address),
        )
    ),
    *(
        ("jenkins-open", jenkins(allow_from=sources))
        for sources in (
            *("0.0.0.0/0", "0.0.0.0/0.0.0.0", ["0.0.0.0/1", "128.0.0.0/1"], "128.0.0.0/1"),
            *(["sg-00000001", "10.0.0.0/7"], ["3.0.0.0/9", "52.0.0.0/9"]),
        )
    ),
]
IN_A_POOL = [
    ("plain-http", pool(conda={"channels": ["nvidia", f"{HTTP}/conda"]})),
    ("plain-http", pool(docker={"registry_mirror": HTTP})),
    ("plain-http", pool(env={"PIP_EXTRA_INDEX_URL": f"https://one.example {HTTP.upper()}/simple"})),
    ("env-secret", pool(tags={"source": f"https://ada:{SECRET}@git.example"})),
    ("env-secret", pool(env={"DB_PASSWORD": SECRET})),
    ("env-secret", pool(tags={"db_password": SECRET})),
    *(
        ("permissions-reach-fleet", spec)
        for spec in (
            statement(Action="lambda:UpdateFunctionCode", Resource="arn:aws:lambda:*:*:function:fleet-*"),
            statement(Action="lambda:UpdateFunctionConfiguration"),
            statement(Action="s3:PutBucketPolicy"),
            statement(Action="s3:PutBucketPolicy", Resource="arn:aws:s3:::fleet-state-*"),
            statement(Action="iam:PassRole", Resource=f"{ROLES}fleet-*"),
            policy("AWSLambdaExecute"),
        )
    ),
    ("permissions-reach-fleet", pool(permissions={"parameters": "/ci/*"})),
    ("permissions-reach-fleet", pool(permissions={"s3": {"write": "fleet-state-*"}})),
    *(
        ("permissions-administrator", spec)
        for spec in (
            *map(policy, ("AdministratorAccess", "administratoraccess", "IAMFullAccess", "PowerUserAccess")),
            *map(policy, ("job-function/SystemAdministrator", "service-role/AmazonSSMAutomationRole")),
            *(statement(Action=each) for each in ("ec2-instance-connect:*", "ecs:ExecuteCommand")),
            *(
                statement(Action=each)
                for each in ("*", "iam:*", "IAM:*", "iam:Put*", "iam:PassRole", "sts:*")
            ),
            *(statement(Action=["s3:ListBucket", each]) for each in ("ssm:sendcommand", "lambda:*", "ec2:*")),
            statement(NotAction="s3:*"),
            statement(NotAction="iam:*"),
            statement(Action="iam:AttachRolePolicy", Resource=f"{ROLES}ci"),
            statement(Action="iam:CreateAccessKey", Resource="arn:aws:iam::*:user/*"),
            statement(Action="sts:AssumeRole", Resource=f"{ROLES}*"),
            statement(Action="iam:*", NotResource=f"{ROLES}admin"),
        )
    ),
]


@pytest.mark.parametrize(("rule", "spec"), AT_THE_TOP)
def test_a_top_level_leak_is_waived_there_or_by_every_pool(rule, spec):
    allow = {"allow": {rule: "It is behind our VPN."}}
    assert found(spec) == found(waived(spec, rule, "a")) == [("error", rule)]
    assert (
        found(spec | allow) == found(spec | {"defaults": allow}) == found(waived(spec, rule, "a", "b")) == []
    )


@pytest.mark.parametrize(("rule", "spec"), IN_A_POOL)
def test_a_pools_leak_is_waived_by_that_pool_or_by_the_fleet(rule, spec):
    assert found(spec) == found(waived(spec, rule, "b")) == [("error", rule)]
    assert f"allow: {{{rule}: REASON}} in the pool" in check_spec(spec).diagnostics[0].hint
    assert found(waived(spec, rule, "a")) == []
    pools = check_spec(spec | {"allow": {rule: "Why not."}}).fleet.pools
    assert (pools["a"].spec.allow, pools["b"].spec.allow) == ({rule: "Why not."}, {})


def test_one_pools_waiver_does_not_cover_another_that_inherits_the_same_grant():
    spec = top(defaults={"permissions": {"policies": "arn:aws:iam::aws:policy/AdministratorAccess"}})
    (problem,) = check_spec(waived(spec, "permissions-administrator", "a")).diagnostics
    assert problem.pool == "b"
    assert "allow: {permissions-administrator: REASON}" in problem.hint


@pytest.mark.parametrize(
    ("allow", "rule"),
    [
        *(({"plain-http": reason}, "allow-no-reason") for reason in ("", " ", True, False)),
        *(({"plain-http": "Why not.", name: "Why not."}, "allow-unknown") for name in ("http", "gcc-cuda")),
    ],
)
def test_a_waiver_needs_a_reason_and_a_rule(allow, rule):
    assert found(top(mirror=HTTP, allow=allow)) == [("error", rule)]


@pytest.mark.parametrize(
    "spec",
    [
        *(
            top(mirror=each)
            for each in ("https://m.example", "http://localhost:8080", "http://127.0.0.1:3000/a")
        ),
        jenkins(allow_from=["10.0.0.0/8", "172.16.0.0/12", "203.0.113.0/24", "sg-00000001"]),
        pool(cuda="12.8", cudnn={"version": "9.99.0", "url": f"{HTTP}/a.tar.xz", "sha256": "a" * 64}),
        policy("CloudWatchAgentServerPolicy"),
        statement(Action=["iam:Get*", "iam:List*", "sts:GetCallerIdentity", "ec2:Describe*"]),
        statement(Action="*", Resource="arn:aws:s3:::data/*"),
        statement(Action=["sts:AssumeRole", "iam:PassRole"], Resource=f"{ROLES}deploy-*"),
        statement(Effect="Deny", Action="*"),
        statement(Action="lambda:*", Resource="arn:aws:lambda:*:*:function:app-*"),
        statement(Action="s3:*", Resource="arn:aws:s3:::data"),
        pool(permissions={"secrets": "github_pat_for_release_builds", "parameters": "/team/hf_token"}),
        pool(
            env={
                "HTTP_PROXY": "http://proxy.internal:3128",
                "NO_PROXY": "localhost,.internal:443",
                "REMOTE": "ssh://git@github.com:22/a/b.git git@github.com:a/b https://ada@dev.azure.com/a",
                "PACKAGE": "https://registry.example:8443/@scope/a@1.2 docker://ubuntu:24.04@sha256:0123",
                "INDEX": "https://__token__:${PYPI_TOKEN}@pypi.example/simple",
                "TOKENIZERS_PARALLELISM": "false",
                "MAX_TOKENS": "4096",
                "USE_TOKEN": "true",
                "HF_TOKEN_PATH": "/run/token",
                "GOOGLE_APPLICATION_CREDENTIALS": "/etc/google.json",
                "CMAKE_ARGS": "-DUSE_SECRET=OFF --token-file tokens.txt",
                "SECRET_ID": "arn:aws:secretsmanager:us-east-1:123456789012:secret:ci/a",
                "CONTACT": "mailto:ci@example.com",
                "COMMIT": "0123456789abcdef0123456789abcdef01234567",
            }
        ),
    ],
)
def test_what_only_resembles_a_leak_passes(spec):
    assert [rule for severity, rule in found(spec) if severity == "error"] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            (name, SECRET)
            for name in ("PGPASSWORD", "hf_token", "AWS_SECRET_ACCESS_KEY", "DB_PASS", "NGC_API_KEY")
        ),
        *(
            ("A", value)
            for value in (
                *(f"https://ada:{SECRET}@pypi.example/simple", f"redis://:{SECRET}@cache:6379"),
                *(f"POSTGRES://ada:a/b@{SECRET}@db/app", f"https://{SECRET}@github.com/a/b"),
                *(f"https://{SECRET}:x-oauth-basic@github.com", f"ada:{SECRET}@proxy.internal:3128"),
                *(f"https://a.example/b?c=1&access_token={SECRET}", f"https://a.example/b?sv=1&sig={SECRET}"),
                f"https://conda.anaconda.org/t/ab-{SECRET}-0123-4567/acme",
                *(f"Server=db;Password={SECRET}", f"--user ada --password {SECRET}"),
                *(f"Authorization: Bearer {SECRET}", f'{{"api_key":"{SECRET}"}}'),
                *(prefix + SECRET * 5 for prefix in ("ghp_", "hf_", "glpat-", "xoxb-")),
                f"https://ada:{SECRET * 60}@pypi.example",
            )
        ),
    ],
)
def test_a_secret_in_env_is_refused_and_never_shown(name, value):
    entry = f"{name}: '{value}'"
    for pools, rule in (
        (f"pools: {{a: {{env: {{{entry}}}}}}}", "env-secret"),
        (f"pools: {{a: {{env: {{{entry}}}, colour: red, allow: {{env-secret: A test's.}}}}}}", "unknown-key"),
        (f"pools:\n  a:\n    env:\n      {name}: >-\n        {value}\n", "env-secret"),
        (f"x-a: &a '{value}'\npools: {{a: {{env: {{{name}: *a}}}}}}", "env-secret"),
        (f"pools: {{a: {{env: {{{entry}, B:1}}}}}}", "syntax"),
        (f"pools: {{a: {{env: {{{entry} ]", "syntax"),
        (f"pools: {{a: {{env: [{entry}]}}}}", "invalid-value"),
    ):
        diagnostics = check_text(HEAD + pools).diagnostics
        assert rule in [each.rule for each in diagnostics if each.severity == "error"], pools
        assert SECRET not in json.dumps([asdict(each) for each in diagnostics]), pools


def test_a_password_in_any_other_address_is_not_shown_either():
    address = f"https://ada:{SECRET}@example.com/a/b"
    for spec in (top(mirror=address), top(ci={"github": GITHUB | {"repos": address}}), jenkins(url=address)):
        (problem,) = check_spec(spec).diagnostics
        assert SECRET not in str(problem)


def test_a_refused_fleet_can_still_be_found_and_compared(project):
    leaking = pool(
        env={"A_TOKEN": SECRET}, permissions={"ecr": {"push": "public.ecr.aws/a/b"}}, labels="windows"
    )
    project.commit(leaking | {"mirror": HTTP, "tags": {"source": f"https://ada:{SECRET}@git.example"}})
    assert load_top_level(project.file, Operator()).name == "test"
    failed = project.run("diff", "--base", "main", "--format", "markdown", expect=1)
    assert "env-secret" in failed.stdout
    assert SECRET not in failed.stdout + failed.stderr

    project.write(pool() | {"mirror": HTTP, "allow": {"plain-http": "It is behind our VPN."}})
    report = project.json("diff", "--base", "main")
    assert SECRET not in str(report)
    assert (report["notes"], report["pools"]["a"]["changes"]["env"]) == (
        [],
        {"before": "A_TOKEN", "after": None},
    )
    assert [risk["subjects"] for risk in report["risks"] if risk["kind"] != "replace"] == [
        ["a: windows"],
        ["plain-http in the fleet: It is behind our VPN."],
    ]


def test_jenkinss_token_is_not_sent_by_a_command_that_validates_nothing(monkeypatch):
    refused, allowed = (
        check_spec(jenkins(url=HTTP) | more).loaded.spec for more in ({}, {"allow": {"plain-http": "A VPN."}})
    )
    monkeypatch.setenv("JENKINS_USER", "ada")
    monkeypatch.setenv("JENKINS_TOKEN", SECRET)
    with pytest.raises(FleetError, match="unencrypted"):
        connect(refused)
    assert connect(allowed)
