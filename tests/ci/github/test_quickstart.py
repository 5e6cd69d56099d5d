"""`fleet github quickstart` and `doctor --fix` in a new account. tests/e2e/test_manual.py goes on to the job."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from provisioner.ci.github.setup.starter import first_spec
from provisioner.cli.main import app
from provisioner.errors import FleetError
from tests.ops.doctor.test_account import GPU, ON_DEMAND_G, CannedAccount, refusal
from tests.support import check_text, spec_of

HISTORY, REQUEST = "ListRequestedServiceQuotaChangeHistoryByQuota", "RequestServiceQuotaIncrease"
IMAGE = {
    "ImageId": GPU["image"],
    "State": "available",
    "Name": "ubuntu",
    "CreationDate": "2026-12-01T00:00:00Z",
}
NEW_ACCOUNT = {
    "DescribeImages": {"Images": [IMAGE | {"RootDeviceName": "/dev/sda1", "Architecture": "x86_64"}]},
    "GetAccountPlanState": {"accountPlanType": "FREE"},
    "GetAccountSettings": {"AccountLimit": {"UnreservedConcurrentExecutions": 10}},
    "GetParameter": {"Parameter": {"Value": GPU["image"]}},
    "UpgradeAccountPlan": {
        "accountId": "123456789012",
        "accountPlanType": "PAID",
        "accountPlanStatus": "ACTIVE",
    },
    HISTORY: {"RequestedQuotas": [{"Status": "DENIED", "DesiredValue": 64.0}]},
    REQUEST: {"RequestedQuota": {"Status": "PENDING"}},
}
UPGRADE = {"accountPlanType": "PAID"}
GPUS = {"ServiceCode": "ec2", "QuotaCode": "L-DB2E81BA", "DesiredValue": 16}
CONCURRENCY = {"ServiceCode": "lambda", "QuotaCode": "L-B99A9384", "DesiredValue": 1001}
AT_THE_APP = "The browser would open."


@pytest.fixture
def fleet(project, monkeypatch):
    """Runs a command in a clone, up to the App. Gives its result, and its requests that change the account."""
    project.commit()
    project.git("remote", "add", "origin", "https://github.com/Octocat/My.App.git")
    monkeypatch.chdir(project.folder)

    def stop(*_, **__):
        raise FleetError(AT_THE_APP)

    monkeypatch.setattr("provisioner.ci.github.setup.quickstart.set_up", stop)

    def fleet(line, typed="y\n", **answers):
        accounts = []

        def connect(spec, _):
            accounts.append(CannedAccount(spec.region, {ON_DEMAND_G: 0}, NEW_ACCOUNT | answers))
            return accounts[-1]

        monkeypatch.setattr("provisioner.ops.session.connect", connect)
        result = CliRunner().invoke(app, line.split(), input=typed, catch_exceptions=False)
        assert len(accounts) <= 1, "Each sign-in can ask for an MFA code."
        calls = accounts[0].calls if accounts else []
        return result, [sent for name, sent in calls if not name.startswith(("Get", "List", "Describe"))]

    return fleet


def test_a_new_account_is_changed_only_after_one_question_that_names_it_all(fleet):
    result, changes = fleet("github quickstart", "n\n")
    assert (result.exit_code, changes, AT_THE_APP in result.output) == (1, [], False)
    (question,) = (line for line in result.stderr.splitlines() if "[y/N]" in line)
    for words in ("123456789012", "paid plan", "cannot be undone", "G and VT to 16", "to 1,001", "/octocat"):
        assert words in question
    assert "aws service-quotas" not in result.output

    result, changes = fleet("github quickstart")
    assert (changes, AT_THE_APP in result.stderr) == ([UPGRADE, GPUS, CONCURRENCY], True)


@pytest.mark.parametrize("status", ["PENDING", "CASE_OPENED"])
def test_an_open_request_is_not_made_again(fleet, status):
    history = {HISTORY: {"RequestedQuotas": [{"Status": status, "DesiredValue": 16.0}]}}
    result, changes = fleet("github quickstart", GetAccountPlanState=UPGRADE, **history)
    assert (changes, "yet to answer" in result.stderr, AT_THE_APP in result.stderr) == ([], True, True)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("ResourceAlreadyExistsException", AT_THE_APP),
        ("AccessDeniedException", "quotas/L-DB2E81BA and repeat"),
    ],
)
def test_a_refused_request_stops_it_unless_one_is_open(fleet, code, words):
    result, _ = fleet(
        "github quickstart", **{HISTORY: refusal("AccessDeniedException"), REQUEST: refusal(code)}
    )
    assert words in result.stderr


def test_a_region_without_the_types_stops_it_before_the_question(fleet):
    result, changes = fleet("github quickstart", DescribeInstanceTypeOfferings={"InstanceTypeOfferings": []})
    assert (result.exit_code, changes, "[y/N]" in result.stderr) == (1, [], False)
    assert "g6.xlarge" in result.stdout


def test_the_spec_is_for_this_repository_and_the_usual_region(fleet, project, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    fleet("github quickstart", "n\n")
    spec = check_text(project.file.read_text()).fleet.spec
    assert (spec.name, spec.region, [*spec.ci.github.repos]) == ("my-app-ci", "eu-west-1", ["octocat/my.app"])
    assert "--region differs" in fleet("github quickstart --region us-west-2")[0].stderr


@pytest.mark.parametrize("name", ["a/_", "a/123", "a/.github", "a/" + "x-" * 50])
def test_any_repositorys_name_gives_a_clean_spec(name):
    assert check_text(first_spec([name], "us-east-1")).diagnostics == []


@pytest.mark.parametrize(
    ("flags", "answers", "words"),
    [
        ("--region Ohio", {}, "region"),
        ("", {"GetCallerIdentity": refusal("ExpiredToken")}, "Sign in again"),
        ("--repo nonsense", {}, "OWNER/NAME"),
    ],
)
def test_a_false_start_writes_nothing(fleet, project, flags, answers, words):
    assert words in fleet(f"github quickstart {flags}", **answers)[0].stderr
    assert [path.name for path in project.folder.iterdir()] == [".git"]


def test_it_needs_a_repository(fleet, project):
    project.git("remote", "remove", "origin")
    assert "--repo OWNER/NAME" in fleet("github quickstart")[0].stderr


def test_your_own_files_are_kept(fleet, project):
    project.write(spec_of({"cpu": GPU | {"instance": "t3.small"}, "10": GPU}))
    before, workflow = project.file.read_text(), project.folder / ".github/workflows/gpu.yml"
    assert AT_THE_APP in fleet("github quickstart")[0].stderr
    assert yaml.safe_load(workflow.read_text())["jobs"]["gpu"]["runs-on"] == ["self-hosted", "10"]
    workflow.write_text("mine")
    fleet("github quickstart")
    assert (project.file.read_text(), workflow.read_text()) == (before, "mine")


def test_doctor_changes_the_account_only_with_fix_and_consent(fleet, project):
    project.write(spec_of({"gpu": GPU | {"size": {"max": 4}}}))
    result, changes = fleet("doctor --format json")
    assert (result.exit_code, changes, "doctor --fix" in result.stderr) == (1, [], True)
    assert {tuple(each) for each in json.loads(result.stdout)["checks"]} == {
        ("name", "status", "message", "hint")
    }
    assert fleet("doctor --fix", "n\n")[1] == []
    assert fleet("doctor --fix --yes", "")[1] == [UPGRADE, GPUS | {"DesiredValue": 32}]
