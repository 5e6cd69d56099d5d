"""Signs in to GitHub, with a stored token or as an App. It runs in the Lambda."""

import re
import time
from datetime import datetime
from typing import Any

from provisioner.aws.storage import read_secret
from provisioner.ci.github.settings import Settings
from provisioner.github_api import GitHubClient, GitHubError, Token

_RENEW_BEFORE_SECONDS = 300
# GitHub refuses a JWT from its future, or one that lasts over ten minutes by its clock. Ours may differ by this.
_CLOCK_DRIFT_SECONDS = 60
_JWT_SECONDS = 600 - _CLOCK_DRIFT_SECONDS
_JWT = re.compile(r"eyJ[\w.-]*")


# ETags vary with the token, so one is kept for its hour. It is never stored.
_tokens: dict[tuple[object, ...], Token] = {}


def access_token(ssm: Any, settings: Settings, now: float, *, renew: bool = False) -> Token:
    """The stored token, or one of the App's installation. `renew` discards one that GitHub has refused.

    Raises botocore's errors, and GitHubError. Without `org`, `settings` must have its repositories.
    """
    if settings.app_id is None:
        return Token(read_secret(ssm, settings.token_parameter or ""))
    login = (settings.api_url, settings.app_id, settings.app_key_parameter, settings.owner)
    if renew or login not in _tokens or now >= _tokens[login].expires - _RENEW_BEFORE_SECONDS:
        _tokens.pop(login, None)
        app = App.from_parameter(ssm, settings, now)
        _tokens[login] = app.installation_token(app.installation())
    return _tokens[login]


class App:
    """The calls that an App makes in its own name, for nine minutes from `now`. Its errors say what to do."""

    def __init__(self, settings: Settings, pem: str, now: float, *, patience: float = 1) -> None:
        # Here, since the Lambda of a fleet with a token lacks the libraries.
        from provisioner.ci.github.app_key import UnusableKeyError, signed_token

        self._settings = settings
        self._name = f"the App {settings.app_id}"
        period = {"iat": int(now) - _CLOCK_DRIFT_SECONDS, "exp": int(now) + _JWT_SECONDS}
        try:
            token = signed_token({**period, "iss": str(settings.app_id)}, pem)
        except UnusableKeyError as error:
            message = f"The parameter {settings.app_key_parameter} holds {error}."
            raise GitHubError(401, f"{message} Store the .pem file of {self._name} there.") from None
        self._github = GitHubClient(settings.api_url, token, patience=patience)

    @classmethod
    def from_parameter(cls, ssm: Any, settings: Settings, now: float, *, patience: float = 1) -> "App":
        return cls(settings, read_secret(ssm, settings.app_key_parameter or ""), now, patience=patience)

    def call(self, method: str, path: str, body: object = None) -> Any:
        try:
            return self._github.call(method, path, body)
        except GitHubError as error:
            # A proxy's error page can quote the request.
            said = _JWT.sub("***", str(error))
            raise GitHubError(error.status, self._explained(error, said), error.wait) from None

    def installation(self) -> dict[str, Any]:
        """Its installation on the fleet's owner. Raises with 404 if there is none, and 403 if it is suspended."""
        owner = self._settings.owner
        try:
            # The second finds organizations too.
            found: dict[str, Any] = self.call(
                "GET", f"/{'orgs' if self._settings.org else 'users'}/{owner}/installation"
            )
        except GitHubError as error:
            if error.status != 404:
                raise
            # An id that GitHub does not know is a 404 too, and raises here.
            page = self.call("GET", "/app")["html_url"]
            message = f"The App {self._settings.app_id} is not installed on {owner}."
            raise GitHubError(404, f"{message} Install it at {page}/installations/new") from None
        if found.get("suspended_at"):
            message = f"The App {self._settings.app_id} is suspended on {owner}."
            raise GitHubError(403, f"{message} Unsuspend it at {found['html_url']}")
        return found

    def installation_token(self, installation: dict[str, Any]) -> Token:
        made = self.call("POST", f"/app/installations/{installation['id']}/access_tokens", {})
        return Token(made["token"], datetime.fromisoformat(made["expires_at"]).timestamp(), time.monotonic())

    def webhook(self) -> dict[str, Any] | None:
        """Its webhook's settings, with the secret hidden. None if it has no webhook."""
        try:
            hook: dict[str, Any] = self.call("GET", "/app/hook/config")
        except GitHubError as error:
            if error.status != 404:
                raise
            return None
        return hook

    def set_webhook(self, url: str, secret: str) -> None:
        config = {"url": url, "secret": secret, "content_type": "json", "insecure_ssl": "0"}
        try:
            self.call("PATCH", "/app/hook/config", config)
        except GitHubError as error:
            # A refusal can quote the request.
            message = f"Setting the webhook failed with status {error.status}."
            raise GitHubError(error.status, message, error.wait) from None

    def _explained(self, error: GitHubError, said: str) -> str:
        if error.is_outage:
            return f"Could not sign in as {self._name} for now: {said}"
        if error.status == 401 and re.search(r"'(iat|exp)'", said):
            return f"This machine's clock is too far from GitHub's to sign in as {self._name}. Set it. {said}"
        if error.status == 401 or "Integration not found" in said:
            return (
                f"GitHub does not take the key in {self._settings.app_key_parameter} for {self._name}. "
                f"Check the id and api_url, or generate a key in the App's settings and store that. {said}"
            )
        return said
