"""`fleet github setup` against the App's stand-in, with the secrets in the emulator's Parameter Store."""

import html
import itertools
import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import Queue
from urllib.parse import urlsplit

import pytest
import requests
import yaml
from botocore.exceptions import ClientError

from provisioner.aws.account import Account
from provisioner.ci.github.manifest import web_url
from provisioner.ci.github.operations import Operations
from provisioner.ci.github.setup.run import set_up
from provisioner.ci.github.setup.wanted import Choices
from provisioner.errors import FleetError
from provisioner.ops.doctor.ci import ci_checks
from provisioner.ops.operator import Operator
from provisioner.ops.session import Session
from provisioner.terraform.plan import Plan, ResourceChange
from tests.ci.github.app import APP_ID, App
from tests.ci.github.browser import chromium
from tests.ci.github.function import deploy_function
from tests.reconciler.actions import Actions
from tests.support import check_spec, check_text, serving, spec_of

pytestmark = pytest.mark.slow

POOLS = {"cpu": {"os": "debian-12", "instance": "c5.large"}}
NUMBERS = itertools.count()


class Listener(Operator):
    def __init__(self, agreed):
        super().__init__(agreed)
        self.said, self.addresses = [], Queue()

    def note(self, text):
        self.said.append(text)
        if text.startswith("To create the App"):
            self.addresses.put(text.split()[-1])

    warn = note


class Team:
    """A fleet of its own name in the shared sandbox, and a GitHub with no App yet."""

    def __init__(self, project, app, url):
        self.project, self.app, self.url = project, app, url
        self.name = f"ci-{next(NUMBERS)}"
        self.key, self.secret = (f"/fleet/{self.name}/github-{end}" for end in ("app-key", "webhook-secret"))
        self.write()
        self.ssm, self.operator = project.client("ssm"), None

    def write(self, **github):
        self.spec = spec_of(POOLS, name=self.name, **({"ci": {"github": github}} if github else {}))
        self.project.write(self.spec)

    def deploy(self, **github):
        self.write(api_url=self.url, **github)
        return deploy_function(self.project.client, check_spec(self.spec).fleet.spec)

    def store(self, name, value):
        self.ssm.put_parameter(Name=name, Value=value, Type="SecureString", Overwrite=True)

    def stored(self):
        found = self.ssm.get_parameters_by_path(Path=f"/fleet/{self.name}", WithDecryption=True)["Parameters"]
        assert {each["Type"] for each in found} <= {"SecureString"}
        return {each["Name"]: each["Value"] for each in found}

    def run(self, *, yes=False, seconds=20, direct=False, **choices):
        self.operator = self.operator or Listener(yes)
        self.operator.agreed = yes
        session = Session(self.project.file, True, self.operator)
        return set_up(
            session,
            Choices(**{"api_url": self.url} | choices),
            open_browser=False,
            seconds=seconds,
            direct=direct,
        )

    @contextmanager
    def waiting(self, **options):
        """Gives the page's address, and the run's future."""
        self.operator = Listener(False)
        with ThreadPoolExecutor() as pool:
            future = pool.submit(self.run, **options)
            future.add_done_callback(lambda _: self.operator.addresses.put(None))
            yield self.operator.addresses.get(timeout=30) or future.result(), future

    def way_back(self, page, button=0):
        """Does what a browser and its user do, up to the address that GitHub sends them back to."""
        text = requests.get(page).text
        action = html.unescape(re.findall(r'formaction="(.*?)"', text)[button])
        manifest = html.unescape(re.search(r'name="manifest" value="(.*?)"', text)[1])
        requests.post(action, {"manifest": manifest}).raise_for_status()
        made = requests.post(f"{self.url}/settings/apps", {"name": "Fleet CI"}, allow_redirects=False)
        return made.headers["Location"]

    def create(self, button=0, **options):
        with self.waiting(**options) as (page, future):
            requests.get(self.way_back(page, button))
            return future.result()

    def secrets(self):
        found = [self.app.pem.splitlines()[8], self.app.client_secret, *self.app.jwts, *self.app.issued]
        return found + ([self.app.hook["secret"]] if self.app.hook else [])


@pytest.fixture
def team(shared_project):
    actions = Actions("acme/torch")
    app = App(actions, exists=False)
    with serving(actions.app) as url:
        yield (made := Team(shared_project, app, url))
    assert actions.mismatches == []
    if app.exists and made.operator:
        assert not any(secret in str(made.operator.said) for secret in made.secrets())


@pytest.fixture
def denied(monkeypatch):
    """The calls, such as `PutParameter`, that the product's clients are refused. The emulator refuses none."""
    calls, make = {}, Account.client

    def refuse(model, **_):
        if model.name in calls:
            raise ClientError(
                {"Error": {"Code": "AccessDeniedException", "Message": calls[model.name]}}, model.name
            )

    def client(*arguments):
        made = make(*arguments)
        made.meta.events.register("before-call", refuse)
        return made

    monkeypatch.setattr(Account, "client", client)
    return calls


def texts(outcome):
    return " ".join(step.text for step in outcome.steps)


def address_on(stream):
    return next(line for line in stream if line.startswith("To create the App")).split()[-1]


def test_a_team_goes_from_no_ci_to_a_working_app_in_a_real_browser(team, tmp_path):
    project, app = team.project, team.app
    opener = tmp_path / "opener"
    opener.write_text(f'#!/bin/sh\necho noise\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o755)
    command = ["github", "setup", "--sandbox", "--org", "Acme", "--api-url", team.url, "--timeout", 120]
    with (
        chromium(tmp_path / "profile") as tab,
        project.start(*command, env={"BROWSER": str(opener)}) as running,
    ):
        page = address_on(running.stderr)
        tab.call("Page.navigate", url=page)
        tab.wait_for(f"Create a GitHub App for {team.name}")
        tab.screenshot(tmp_path / "start.png")
        shown = tab.evaluate("document.documentElement.outerHTML")
        tab.click("button")
        tab.wait_for("Create GitHub App")
        tab.click("#create")
        tab.wait_for("The App is created")
        tab.screenshot(tmp_path / "done.png")
        shown += tab.evaluate("document.documentElement.outerHTML")
        tab.click("a.button")
        tab.wait_for("Install")
        tab.click("#install")
        tab.wait_for("Installed")
        stdout, stderr = running.communicate(timeout=60)

    assert (running.returncode, stderr, "noise" in stdout) == (0, "", False)
    assert (tmp_path / "opened").read_text().strip() == page
    asked = [each["request"]["url"] for each in tab.seen("Network.requestWillBeSent")]
    assert {urlsplit(url).hostname for url in asked} == {"127.0.0.1"}
    assert [each for each in tab.seen("Log.entryAdded") if each["entry"]["source"] == "security"] == []
    assert app.permissions == {
        "organization_self_hosted_runners": "write",
        "actions": "write",
        "metadata": "read",
    }
    assert (app.manifest["public"], app.events, app.installed_on) == (False, ["workflow_job"], "acme")
    assert app.manifest["hook_attributes"]["active"] is True
    assert team.stored() == {team.key: app.pem, team.secret: app.hook["secret"]}

    assert ("`fleet apply --sandbox`" in stdout, "again" in stdout) == (True, False)
    spec, account = check_text(project.file.read_text()).fleet.spec, Account("us-east-1", project.sandbox.url)
    url = deploy_function(project.client, spec)
    Operations(account, spec).after_apply(Plan(), Listener(False))
    assert app.hook["url"] == url
    again = project.run("github", "setup", "--sandbox", "--format", "json")
    told = json.loads(again.stdout)
    assert (told["created"], told["installed"], told["webhook_url"], told["steps"]) == (False, True, url, [])
    assert (app.hook["url"], team.stored()[team.secret]) == (url, app.hook["secret"])
    checks = list(ci_checks(account, spec, None))
    assert {check.status for check in checks} == {"ok"}

    files = [path.read_text(errors="replace") for path in project.folder.rglob("*") if path.is_file()]
    for text in (shown, stdout, again.stdout, again.stderr, str(checks), *files):
        assert not any(secret in text for secret in team.secrets())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_unless_the_key_is_on_its_way(team, number):
    is_late, arrived, go_on = number == signal.SIGTERM, threading.Event(), threading.Event()
    views = team.app.actions.app.view_functions
    convert = views["_convert"]
    views["_convert"] = lambda code: (arrived.set(), go_on.wait(30), convert(code))[-1]
    flags = ["--sandbox", "--no-browser", "--org", "acme", "--api-url", team.url, "--timeout", 60]
    with team.project.start("github", "setup", *flags) as running, ThreadPoolExecutor() as pool:
        page = address_on(running.stderr)
        assert team.stored().keys() == {team.key, team.secret}
        if is_late:
            pool.submit(requests.get, team.way_back(page))
            assert arrived.wait(30)
        running.send_signal(number)
        threading.Timer(0.5, go_on.set).start()
        stdout, stderr = running.communicate(timeout=60)
    assert "Traceback" not in stderr
    if is_late:
        assert (running.returncode, team.stored()[team.key]) == (0, team.app.pem)
        assert f"id: {APP_ID}" in team.project.file.read_text()
    else:
        assert (running.returncode, stdout, team.stored()) == (1, "", {})
        assert "Interrupted" in stderr


def test_the_time_limit_leaves_only_what_was_there(team):
    team.store(team.secret, "in use")
    with pytest.raises(FleetError, match="not set up within"):
        team.run(org="acme", seconds=0)
    assert team.stored() == {team.secret: "in use"}
    with pytest.raises(requests.ConnectionError):
        requests.get(team.operator.addresses.get())


def test_a_fleet_with_a_token_keeps_its_secret_and_gets_its_webhook_at_once(team):
    team.store(team.secret, "in use")
    url = team.deploy(org="acme", token_parameter="/t", webhook_secret_parameter=team.secret)
    outcome = team.create(api_url=None)
    assert (team.app.manifest["hook_attributes"]["url"], outcome.webhook_url) == (url, url)
    assert (team.app.hook["secret"], team.stored()[team.secret]) == ("in use", "in use")
    assert (outcome.add_to_spec, outcome.remove_from_spec) == (
        {"app": {"id": APP_ID, "key_parameter": team.key}},
        ["token_parameter"],
    )
    assert re.search("Install.*fleet apply.*revoke the token", texts(outcome))
    assert "token_parameter" not in team.project.file.read_text()


@pytest.mark.parametrize(
    ("github", "choices"),
    [
        ({"org": "acme"}, {}),
        ({"org": "acme", "runner_group": "gpu", "app": {"key_parameter": "/own/key"}}, {"webhook": False}),
        ({"repos": "acme/torch"}, {}),
        ({}, {"repos": ["octocat/a", "Octocat/b"]}),
    ],
)
def test_one_run_completes_the_spec(team, github, choices):
    team.write(**github)
    outcome = team.create(**choices)
    checked = check_text(team.project.file.read_text())
    completed = checked.fleet.spec.ci.github
    assert (checked.diagnostics, completed.app.id, completed.api_url) == ([], APP_ID, team.url)
    stored = team.ssm.get_parameter(Name=completed.app.key_parameter, WithDecryption=True)
    assert stored["Parameter"]["Value"] == team.app.pem
    assert ("administration" in team.app.permissions) == ("org" not in github)
    has_hook = choices.get("webhook", True)
    assert [bool(team.app.hook), bool(completed.webhook_secret_parameter)] == [has_hook] * 2
    assert re.fullmatch("Install the App on [^`]*`fleet apply [^`]*`.", texts(outcome))


def test_a_personal_repository_needs_one_run_and_an_apply(team, denied):
    team.app.actions.repositories = ["octocat/app"]
    team.create(repos=["octocat/app.git"])
    team.app.installed_on, operator = "octocat", Listener(False)
    spec = check_text(team.project.file.read_text()).fleet.spec
    account, url = Account("us-east-1", team.project.sandbox.url), deploy_function(team.project.client, spec)
    first = Plan([ResourceChange("url", "aws_lambda_function_url", "create", {}, {})])
    denied["GetParameter"] = "no"
    for plan in (first, Plan()):
        Operations(account, spec).after_apply(plan, operator)
    (warning,) = operator.said
    assert "Run `fleet github setup`" in warning
    denied.clear()
    Operations(account, spec).after_apply(Plan(), operator)
    assert (team.app.hook["url"], team.app.hook["secret"]) == (url, team.stored()[team.secret])
    assert {check.status for check in ci_checks(account, spec, None)} == {"ok"}
    team.app.hook["url"] = "https://example.test/another-fleet"
    Operations(account, spec).after_apply(first, operator)
    assert ("another-fleet" in team.app.hook["url"], "another address" in operator.said[-1]) == (True, True)


@pytest.mark.parametrize("is_private", [False, True])
def test_the_direct_way_passes_our_pages_by_unless_the_owners_kind_must_be_asked(team, is_private):
    team.app.is_private = is_private
    with team.waiting(repos=["octocat/app"], direct=True) as (page, future):
        assert ["<script>" in requests.get(page).text for _ in "12"] == [not is_private, False]
        assert requests.get(team.way_back(page, -1)).url == future.result().install_page


def test_a_spec_that_cannot_be_edited_safely_gets_its_lines_shown(team):
    shared = "x-github: &github {org: acme}\nci: {github: *github}\n"
    team.project.write(text := team.project.file.read_text() + shared)
    outcome = team.create()
    (lines,) = (yaml.safe_load(step.lines) for step in outcome.steps if step.lines)
    assert (lines["app"]["id"], outcome.written_to, team.project.file.read_text()) == (APP_ID, None, text)


def test_a_second_run_on_a_spec_without_the_app_creates_no_second_one(team):
    first, before = team.create(org="acme"), team.stored()
    team.write()
    second = team.run(org="acme")
    assert (second.created, second.steps, team.stored()) == (False, first.steps, before)
    team.app.exists = False
    team.write()
    with pytest.raises(FleetError) as raised:
        team.run(org="acme")
    assert f"delete the parameter {team.key}" in raised.value.hint


def test_only_githubs_answer_to_this_run_is_taken(team):
    with team.waiting(org="acme") as (page, future):
        back = team.way_back(page)
        for wrong in (back.partition("&state")[0], f"{back}x", f"{back}é", re.sub("code=\\w+", "", back)):
            assert requests.get(wrong).status_code == 400
        assert requests.get(page.rpartition("/")[0]).status_code == 404
        assert not any("conversions" in path for _, _, path in team.app.actions.requests)
        assert requests.get(back).status_code == 200
        assert future.result().created


def test_reloading_the_page_gets_past_an_outage_and_lapsed_credentials(team, denied):
    with team.waiting(org="acme") as (page, future):
        back = team.way_back(page)
        code, team.app.actions.fault = team.app.code, (502, {})
        assert "answered 502" in requests.get(back).text
        team.app.actions.fault, denied["PutParameter"] = None, "<b>no</b>"
        assert "&lt;b&gt;no" in requests.get(back).text
        denied.clear()
        assert requests.get(back).status_code == 200
        future.result()
    assert team.stored()[team.key] == team.app.pem
    assert code not in str(team.operator.said)


def test_a_webhook_that_cannot_be_set_loses_no_key(team):
    team.app.actions.app.view_functions["hook"] = lambda: ({"message": "No"}, 422)
    outcome = team.create(org="acme")
    assert (team.stored()[team.key], outcome.webhook_url) == (team.app.pem, None)
    assert "again, to finish it" in texts(outcome)


def test_an_app_of_the_wrong_owner_and_a_lapsed_code_store_nothing(team):
    team.app.is_private = True
    with pytest.raises(FleetError, match="belongs to octocat, so it cannot be installed on acme"):
        team.create(1, repos=["acme/torch"])
    with team.waiting(org="acme") as (page, future):
        back, team.app.code = team.way_back(page), None
        assert "answered 404" in requests.get(back).text
        assert "/organizations/acme/settings/apps" in future.exception().hint
    assert team.stored() == {}


def test_no_parameter_is_replaced(team):
    with team.waiting(org="acme") as (page, future):
        team.store(team.key, "someone's")
        requests.get(team.way_back(page))
        moved = future.result().add_to_spec["app"]["key_parameter"]
    assert (team.stored()[team.key], team.stored()[moved]) == ("someone's", team.app.pem)
    team.write()
    with pytest.raises(FleetError, match="a new App's key would replace it"):
        team.run(org="acme")
    assert team.stored()[team.key] == "someone's"


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ({"PutParameter": "no"}, "AWS denied PutParameter"),
        ({"GetParameter": "no"}, "AWS denied GetParameter"),
        ({"GetFunctionUrlConfig": "Unable to determine service/operation name"}, "no function URLs"),
    ],
)
def test_what_would_fail_later_fails_before_the_page_is_served(team, denied, calls, words):
    denied.update(calls)
    with pytest.raises(FleetError, match=words):
        team.run(org="acme")
    assert (team.operator.addresses.empty(), team.stored()) == (True, {})


def test_a_placeholder_that_was_left_is_reused(team, denied):
    denied["DeleteParameter"] = "no"
    with pytest.raises(FleetError):
        team.run(org="acme", seconds=0)
    assert f"Could not remove {team.key}" in team.operator.said[-1]
    assert team.create(org="acme").key_parameter == team.key


def test_an_app_that_serves_something_else_is_taken_over_only_with_consent(team):
    app, github = team.app, {"org": "acme", "app": {"id": APP_ID, "key_parameter": team.key}}
    app.exists, app.installed_on, before = True, "acme", dict(app.hook)
    team.write(**github)
    with pytest.raises(FleetError, match=f"is not in {team.key}"):
        team.run()
    team.store(team.key, app.pem)
    assert (team.run().add_to_spec["webhook_secret_parameter"], app.hook) == (team.secret, before)
    url = team.deploy(**github, webhook_secret_parameter=team.secret)
    with pytest.raises(FleetError, match="Not confirmed"):
        team.run()
    assert app.hook == before
    assert (team.run(yes=True).steps, app.hook["url"]) == ([], url)
    app.hook = None
    assert "make its webhook active" in texts(team.run())


@pytest.mark.parametrize(
    ("more", "choices", "words"),
    [
        ("", {}, "does not say whose jobs"),
        ("ci: {github: {org: acme}}", {"org": "other"}, "--org differs"),
        ("ci: {github: {org: acme, webhook_secret_parameter: /w}}", {"webhook": False}, "contradicts"),
        ("ci: {github: {org: acme, api_url: URL}}", {"api_url": None}, "has not been applied"),
        ("ci: {github: {org: acme}}", {"api_url": None}, "Not confirmed"),
        ("ci: {github: {repos: [a/b, c/d], token_parameter: /t}}", {}, "has 1 error"),
        ("ci: {github: {org: acme, ap: {id: 5}}}", {}, "has 1 error"),
        ("", {"org": "acme", "api_url": "http://github.test/api/v3"}, "unencrypted"),
        ("ci: github", {"org": "acme"}, "has 1 error"),
        ("acount: 123456789012", {"org": "acme"}, "has 1 error"),
        ("ci: [", {"org": "acme"}, "has 1 error"),
    ],
)
def test_a_doubtful_spec_is_refused_before_anything_is_sent(team, more, choices, words):
    team.project.write(team.project.file.read_text() + more.replace("URL", team.url))
    with pytest.raises(FleetError, match=words):
        team.run(seconds=0, **choices)
    assert (team.app.actions.requests, team.stored()) == ([], {})


@pytest.mark.parametrize(
    ("api", "web"),
    [
        ("https://api.github.com", "https://github.com"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com"),
        ("https://api.acme.example/api/v3", "https://api.acme.example"),
    ],
)
def test_the_manifest_goes_to_the_apis_own_site(api, web):
    assert web_url(api) == web
