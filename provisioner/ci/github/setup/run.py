"""Creates the fleet's App unless it has one, and points the App's webhook at the fleet."""

import shlex
import time
from dataclasses import replace
from urllib.parse import urlsplit

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws import errors
from provisioner.aws.account import Account
from provisioner.aws.lambda_function import webhook_url
from provisioner.ci.github import permissions
from provisioner.ci.github.auth import App
from provisioner.ci.github.manifest import NewApp, apps_page, convert, is_placeholder, placeholder, web_url
from provisioner.ci.github.settings import Settings
from provisioner.ci.github.setup.outcome import SetupState, SetupStep, spec_step
from provisioner.ci.github.setup.page import RetryableError, SetupPage
from provisioner.ci.github.setup.spec_edit import write_fields
from provisioner.ci.github.setup.vault import AppSecrets
from provisioner.ci.github.setup.wanted import Choices, Wanted, read_wanted
from provisioner.contract.fields import from_known_keys
from provisioner.errors import FleetError, InterruptError
from provisioner.github_api import GitHubError
from provisioner.ops.ci_operations import applied_settings, untrusted_address
from provisioner.ops.session import Session
from provisioner.spec.find import SPEC_NAMES
from provisioner.spec.leaks import require_encrypted
from provisioner.spec.values import is_local

_ACTIVATE = SetupStep(
    "In the App's settings, make its webhook active, with any address, and subscribe it to Workflow job."
)


def set_up(
    session: Session, choices: Choices, *, open_browser: bool, seconds: float, direct: bool = False
) -> SetupState:
    """`seconds` is how long the browser may take to come back from GitHub. SetupPage explains `direct`."""
    wanted = read_wanted(session, choices)
    url = wanted.settings.api_url
    require_encrypted(url, "The App's key", wanted.spec.allow)
    if session.sandbox and not is_local(url):
        session.operator.confirm(
            f"The sandbox emulates only AWS. The App at {web_url(url)} is real, "
            "and a key in the sandbox is lost when it stops. Go on?"
        )
    with session.account(wanted.spec) as account:
        if untrusted_address(account, wanted.spec, choices.api_url):
            message = f"The App's secrets would be sent to {url}, which has not been applied."
            raise FleetError(message, f"If that is your server, add --api-url {url}")
        return _Setup(session, account, wanted, direct).run(open_browser, seconds)


class _Setup:
    def __init__(self, session: Session, account: Account, wanted: Wanted, direct: bool) -> None:
        self._session, self._account, self._wanted = session, account, wanted
        self._operator, self._is_direct = session.operator, direct
        self._vault = AppSecrets(account.client("ssm"), session.operator)
        self._address = self._deployed_address()
        applied = applied_settings(account, wanted.spec)
        self._applied = from_known_keys(Settings, applied) if applied else None
        self._secret: str | None = None
        self._new: NewApp | None = None

    def run(self, open_browser: bool, seconds: float) -> SetupState:
        name = self._wanted.key_parameter
        if self._wanted.settings.app_id is not None:
            return self._update("")
        if app_id := self._vault.earlier_app(name):
            self._operator.note(f"An earlier run created the App {app_id}, so no other is created.")
            self._wanted = self._wanted.with_app(app_id, name)
            return self._update(f"If that App has been deleted, delete the parameter {name} too.")
        try:
            self._vault.reserve(name)
            self._read_secret()
            return self._create(open_browser, seconds)
        finally:
            self._vault.release(name)

    def _deployed_address(self) -> str | None:
        try:
            return webhook_url(self._account, self._wanted.spec)
        except ClientError as error:
            if errors.UNKNOWN_OPERATION not in str(error):
                raise
            message = (
                f"Lambda has no function URLs in {self._account.region}, so the fleet can have no webhook."
            )
            raise FleetError(message, "Add --no-webhook. Jobs are then seen within a minute.") from None

    def _read_secret(self) -> None:
        if name := self._wanted.settings.webhook_secret_parameter:
            self._secret = self._vault.webhook_secret(name)

    def _create(self, open_browser: bool, seconds: float) -> SetupState:
        hook = (self._address or placeholder(self._account.region)) if self._secret else None
        page = SetupPage(self._wanted, hook, self._finish, self._operator, direct=self._is_direct)
        failure = FleetError(f"The App was not set up within {seconds:,.0f} s.")
        try:
            with page.serving():
                self._operator.note(f"To create the App, open {page.url}")
                if open_browser:
                    page.open_in_browser()
                else:
                    forward = f"ssh -L {page.port}:127.0.0.1:{page.port} HOST"
                    self._operator.note(f"From another machine, first forward the port: `{forward}`")
                page.wait(seconds)
        except KeyboardInterrupt:
            failure = InterruptError("Interrupted.")
        if outcome := page.outcome():
            return outcome
        failure.hint = self._left_behind()
        raise failure

    def _left_behind(self) -> str:
        settings = self._wanted.settings
        where = (
            f"at {apps_page(settings.api_url, settings.org)}" if settings.org else "in its owner's settings"
        )
        if self._new:
            return (
                f"The key of the App {self._new.id} was not stored. Delete the App {where}, and start again."
            )
        return f"If GitHub has created the App, delete it {where}. Then repeat the command."

    def _finish(self, code: str) -> SetupState:
        """The key stays in memory until it is stored, so that reloading the page can try that again."""
        try:
            self._new = new = self._new or convert(self._wanted.settings.api_url, code)
        except GitHubError as error:
            message = f"GitHub did not give the App's key: {error}."
            if error.is_outage or error.status in (403, 429):
                raise RetryableError(message, "Reload the page to try again.") from None
            raise FleetError(message, self._left_behind()) from None
        if new.owner != (owner := self._wanted.settings.owner):
            message = f"The App {new.id} belongs to {new.owner}, so it cannot be installed on {owner}."
            hint = f"Delete it in {new.owner}'s settings. Then start again, as an owner of {owner}."
            raise FleetError(message, hint)
        try:
            name = self._vault.store_key(self._wanted.key_parameter, new.id, new.pem)
        except (BotoCoreError, ClientError) as error:
            message = f"The App's key is not stored yet. {errors.explain(error).message}"
            raise RetryableError(
                message, "Keep the command running, fix that, and reload the page."
            ) from None
        self._wanted = self._wanted.with_app(new.id, name)
        try:
            return self._connect(App(self._wanted.settings, new.pem, time.time(), patience=5))
        except GitHubError as error:
            self._operator.warn(f"The App's key is stored, but its set-up is not finished: {error}")
            return self._outcome([], installed=False, is_hooked=False, left="finish it")

    def _update(self, hint: str) -> SetupState:
        settings, name = self._wanted.settings, self._wanted.key_parameter
        pem = self._vault.read(name)
        if pem is None:
            raise FleetError(
                f"The key of the App {settings.app_id} is not in {name}, in {self._account}.",
                "Generate one in the App's settings, and store it as `fleet doctor` shows. "
                "Or remove app from the spec, to create another App.",
            )
        try:
            return self._connect(App(settings, pem, time.time(), patience=5))
        except GitHubError as error:
            raise FleetError(str(error), "Try again later." if error.is_outage else hint) from None

    def _connect(self, app: App) -> SetupState:
        about, steps = app.call("GET", "/app"), []
        try:
            installed = bool(app.installation())
        except GitHubError as error:
            if error.status != 404:
                raise
            settings, installed = self._wanted.settings, False
            which = "the spec's repositories" if settings.repos else "all repositories"
            page = f"{about['html_url']}/installations/new"
            steps.append(SetupStep(f"Install the App on {settings.owner}, for {which}:", page))
        is_hooked = apply_hooks_it = False
        if self._wanted.settings.webhook_secret_parameter:
            hook = app.webhook()
            if hook is None or permissions.EVENT not in about["events"]:
                steps.append(_ACTIVATE)
            is_hooked = self._set_webhook(app, hook) and permissions.EVENT in about["events"]
            apply_hooks_it = _ACTIVATE not in steps and is_placeholder((hook or {}).get("url", ""))
        is_done = is_hooked or apply_hooks_it or not self._wanted.settings.webhook_secret_parameter
        left = "" if is_done else "point the App's webhook at the fleet"
        return self._outcome(steps, installed=installed, is_hooked=is_hooked, left=left)

    def _set_webhook(self, app: App, hook: dict[str, str] | None) -> bool:
        """Says whether the webhook now has the fleet's address."""
        old = (hook or {}).get("url", "")
        is_fleets = old.rstrip("/") == (self._address or "").rstrip("/") or is_placeholder(old)
        is_foreign = bool(old) and not is_fleets
        if is_foreign and self._address and not self._new:
            # Its path can hold a secret.
            host = urlsplit(old).hostname
            self._operator.confirm(
                f"The App has one webhook, which goes to {host}. Send it to this fleet instead?"
            )
        if self._secret is None:
            self._read_secret()
        if hook is None or (is_foreign and not self._address):
            return False
        app.set_webhook(self._address or old, self._secret or "")
        return self._address is not None

    def _outcome(self, first: list[SetupStep], *, installed: bool, is_hooked: bool, left: str) -> SetupState:
        """`left` is what another run has to do, if anything."""
        wanted, steps = self._wanted, list(first)
        settings, applied = wanted.settings, self._applied
        edit = spec_step(wanted, str(file := self._session.file))
        is_written = edit is not None and write_fields(file, wanted.additions(), wanted.removals())
        if edit and not is_written:
            steps.append(edit)
        # The list of repositories may be in the bucket, and is no concern of the App's.
        if not applied or replace(applied, repos=settings.repos, repos_in_bucket=False) != settings:
            steps.append(SetupStep(f"Run `{command_line(self._session, 'apply')}`."))
        if left:
            again = command_line(self._session, "github setup")
            steps.append(SetupStep(f"Run `{again}` again, to {left}."))
        if is_hooked and applied and applied.token_parameter:
            steps.append(
                SetupStep("Then remove the webhook that you had added by hand, and revoke the token.")
            )
        return SetupState(
            app_id=settings.app_id or 0,
            created=self._new is not None,
            installed=installed,
            key_parameter=wanted.key_parameter,
            webhook_secret_parameter=settings.webhook_secret_parameter,
            webhook_url=self._address if is_hooked else None,
            add_to_spec=wanted.additions(),
            remove_from_spec=wanted.removals(),
            steps=steps,
            written_to=str(file) if is_written else None,
        )


def command_line(session: Session, name: str) -> str:
    """With this run's flags, so that a step copied from a sandbox does not reach AWS."""
    flags = [] if str(session.file) in SPEC_NAMES else ["-f", shlex.quote(str(session.file))]
    return " ".join(["fleet", name, *flags, *(["--sandbox"] if session.sandbox else [])])
