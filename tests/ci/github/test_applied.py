"""What an apply makes of an App and of a long list of repositories."""

import json

import pytest

from provisioner import names
from provisioner.aws.account import Account, cloud_of
from provisioner.aws.function import function_environment
from provisioner.ci.github.settings import Settings
from tests.ci.github.app import APP_ID, pem_of, private_key
from tests.support import check_spec, spec_of

pytestmark = pytest.mark.slow

REPOS = [f"acme/{'long-name-' * 3}{number:03}" for number in range(250)]


def test_the_function_learns_of_the_app_and_the_list_and_the_key_stays_out_of_the_state(project):
    app = {"id": APP_ID, "key_parameter": "/ci/key"}
    github = {"org": "acme", "repos": REPOS, "app": app, "runner_group": "${GPU}"}
    project.write(
        written := spec_of({"a": {"os": "debian-12", "instance": "c5.large"}}, ci={"github": github})
    )
    pem = pem_of(private_key())
    project.client("ssm").put_parameter(Name="/ci/key", Type="SecureString", Value=pem)
    ran = project.run("apply", "--sandbox", "--yes")

    spec, account = check_spec(written).fleet.spec, Account("us-east-1", project.sandbox.url)
    variables = function_environment(account, spec)
    assert json.loads(variables["FLEET_GITHUB"]) == {
        "repos": [],
        "repos_in_bucket": True,
        "org": "acme",
        "api_url": "https://api.github.com",
        "token_parameter": None,
        "webhook_secret_parameter": None,
        "app_id": APP_ID,
        "app_key_parameter": "/ci/key",
        "runner_group": "${GPU}",
    }
    assert Settings.from_environment(variables).with_repositories(cloud_of(account, spec)).repos == REPOS
    policy = account.client("iam").get_role_policy(RoleName=names.reconciler(spec), PolicyName="github")
    (reading,) = (each for each in policy["PolicyDocument"]["Statement"] if "ssm:" in str(each["Action"]))
    assert reading["Resource"] == [f"arn:aws:ssm:us-east-1:{account.id}:parameter/ci/key"]

    stored = [
        data for state in (True, False) for data in project.objects(project.bucket(state=state)).values()
    ]
    stored += [path.read_bytes() for path in project.folder.rglob("*") if path.is_file()]
    line = pem.splitlines()[8]
    assert not any(line.encode() in data for data in [*stored, ran.stdout.encode(), ran.stderr.encode()])
