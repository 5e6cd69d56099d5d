"""Which values are secrets, and what is shown of them."""

import json
from dataclasses import asdict

import pytest

from provisioner.review.diff import snapshot
from provisioner.spec.pasted import is_secret_variable
from tests.spec.test_leaks import GITHUB, HEAD, SECRET, pool, top
from tests.support import check_spec, check_text

HEX, UUID = "0123456789abcdef" * 2, "3f1c2a9e-1234-4abc-9def-0123456789ab"
WITH_TOKEN = f"https://conda.example/t/ab-{SECRET}-0123-4567"


@pytest.mark.parametrize(
    "variable",
    [
        *(f"{name}={HEX}" for name in ("WANDB_KEY", "kaggle_key", "GITHUB_TOKEN_RO", "SECRET_KEY_BASE")),
        f"AZURE_STORAGE_KEY={SECRET * 3}/{SECRET}+A==",
        f"CODECOV_TOKEN_GPU={UUID}",
        *(f"{name}={SECRET}" for name in ("SSHPASS", "DB_PW", "NPM_CONFIG__AUTH", "PASSWORD_OF_DB")),
        *("DB_PASSWORD_PROD=hunter", "DB_PASSWORD=123456"),
        'DOCKER_AUTH_CONFIG={"auths":{"r.example":{"auth":"YWRhOmh1bnRlcg=="}}}',
        *(f"A={value}" for value in (f"sk-proj-{SECRET * 5}", f"https://{HEX}@a.example", "ftp://ada:a/b@c")),
    ],
)
def test_a_secret(variable):
    assert is_secret_variable(*variable.split("=", 1))


@pytest.mark.parametrize(
    "variable",
    [
        *(f"{name}={HEX}" for name in ("CACHE_KEY", "GPG_KEY", "PUBLIC_KEY", "SECRET_ID", "MONKEY")),
        *(f"KMS_KEY={UUID}", "S3_KEY=wheels/nightly/linux-x86-64/cuda-12-8/build-2024"),
        *("PASSWORD_ENCRYPTION=scram-sha-256", "DB_PASSWORD_FILE=Secrets2.d", "MAX_TOKEN=4096"),
        *("GOOGLE_APPLICATION_CREDENTIALS=gcp.json", "WANDB_SECRET=prod/wandb", "PAD_TOKEN=[PAD]"),
        *("A=--secret id=pip,src=/etc/pip.conf", "A=--max-token 2048 --no-token tests"),
        *(
            f"A=https://{user}@a.example"
            for user in ("oauth2accesstoken", "pytorch2024", "my-long-organization")
        ),
        *("A=/mnt/t/pytorch-build-artifacts", "A=https://forum.example/t/how-to-build-with-cuda/12"),
        "A=s3://ci/sk-learn-nightly-wheels-linux-x86-64",
    ],
)
def test_no_secret(variable):
    assert not is_secret_variable(*variable.split("=", 1))


def shown(checked):
    return json.dumps([asdict(each) for each in checked.diagnostics])


@pytest.mark.parametrize("field", ["env", "tags"])
@pytest.mark.parametrize("secret", [SECRET, "hunter"])
@pytest.mark.parametrize(
    "typed",
    [
        *(f"\n      DB_PASSWORD: {start}SECRET" for start in ("!", "!!", "*", "&", "&a ", "@", "!a,", "&a-")),
        *("{DB_PASSWORD: ab,SECRET}", "{DB_PASSWORD: SECRET,ab, A: b}", "{DB_PASSWORD: *SECRET}"),
        *("{DB_PASSWORD SECRET}", "{DB_PASSWORD: 'a'SECRET}"),
        *("{DB_PASSWORD:SECRET}", "{A: b, DB_PASSWORD=SECRET}", '{DB_PASSWORD: "SECRET\\tq"}'),
    ],
)
def test_a_password_that_yaml_misreads_is_not_shown(field, secret, typed):
    checked = check_text(f"{HEAD}pools:\n  a:\n    {field}: {typed.replace('SECRET', secret)}\n")
    assert checked.diagnostics
    assert secret not in shown(checked)


def test_hiding_a_secret_leaves_the_rest_of_a_message():
    typo, leak = sorted(
        check_text(f"{HEAD}pools: {{a: {{env: {{DB_PASSWORD: a,{SECRET}}}}}}}").diagnostics,
        key=lambda each: each.rule == "env-secret",
    )
    assert typo.message == "Inside braces a comma ends the value, so '***' is cut off from 'DB_PASSWORD'."
    assert "*" not in leak.message + leak.hint

    allow = {"env-secret": "A test's."}
    one, other = (
        [(each.message, each.hint) for each in check_spec(spec).diagnostics]
        for spec in (
            pool(cuda="11.8", gcc=14, env={"DB_PASSWORD": word}, allow=allow) for word in ("cuda", SECRET)
        )
    )
    assert one == other
    assert "cuda" in str(one)


@pytest.mark.parametrize(
    "spec",
    [
        pool(permissions={"parameters": f"ghp_{SECRET * 5}"}),
        pool(permissions={"secrets": f"hf_{SECRET * 5}"}),
        top(ci={"github": GITHUB | {"webhook_secret_parameter": SECRET * 5}}),
        top(mirror=WITH_TOKEN),
        pool(docker={"registry_mirror": WITH_TOKEN}),
        top(tags={"db_password": SECRET}),
    ],
)
def test_a_secret_in_another_field_is_refused_and_not_shown_even_if_waived(spec):
    assert [each.severity for each in check_spec(spec).diagnostics] == ["error"]
    assert SECRET not in shown(check_spec(spec))
    waived = check_spec(spec | {"allow": {"env-secret": "A test's."}})
    assert SECRET not in (shown(waived) if waived.diagnostics else str(snapshot(waived.fleet)))
