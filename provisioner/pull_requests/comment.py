"""Keeps one comment for each fleet on a pull request."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provisioner import names
from provisioner.errors import FleetError
from provisioner.github_api import API_URL, GitHubClient, GitHubError

_MAX_BYTES = 65_536
# At the start of a line, where no text of a user's ever stands.
_BUILDS = "\n\n<!-- fleet builds -->\n"


@dataclass(frozen=True)
class PullRequest:
    github: GitHubClient
    repository: str
    number: int


def find_pull_request(
    environment: Mapping[str, str],
    repository: str | None,
    number: int | None,
    api_url: str | None,
    token: str | None,
) -> PullRequest | None:
    """From the flags, or else from GitHub Actions' or Jenkins's variables. None if a CI run is for no pull request."""
    change = re.fullmatch(r"https?://[^/]+/(.+?/[^/]+)/pulls?/\d+/?", environment.get("CHANGE_URL", ""))
    repository = repository or environment.get("GITHUB_REPOSITORY") or (change[1] if change else "")
    number = number or _number(environment)
    token = token or environment.get("GITHUB_TOKEN") or environment.get("GH_TOKEN")
    if number is None and environment.get("GITHUB_EVENT_NAME"):
        return None
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repository) or number is None:
        raise FleetError(
            "--comment cannot tell which pull request this is.", "Add --repo OWNER/NAME and --pr NUMBER."
        )
    if not token:
        raise FleetError("--comment has no token.", "Set GITHUB_TOKEN to one that may write pull requests.")
    api_url = api_url or environment.get("GITHUB_API_URL")
    if api_url is None and change and not change[0].startswith("https://github.com/"):
        # The token is for that server, and must not go to github.com.
        raise FleetError("--comment cannot tell this server's API address.", "Add --api-url.")
    return PullRequest(GitHubClient(api_url or API_URL, token), repository, number)


def _number(environment: Mapping[str, str]) -> int | None:
    if in_ref := re.match(r"refs/pull/(\d+)/", environment.get("GITHUB_REF", "")):
        return int(in_ref[1])
    if environment.get("CHANGE_ID", "").isdecimal():
        return int(environment["CHANGE_ID"])
    if path := environment.get("GITHUB_EVENT_PATH"):
        event = json.loads(Path(path).read_bytes())
        number: int | None = (event.get("pull_request") or event.get("issue") or {}).get("number")
        return number
    return None


def marker(*identity: str) -> str:
    return f"<!-- fleet:{names.digest(*identity)} -->"


def publish(pull: PullRequest, mark: str, markdown: str, *, create: bool = True) -> str | None:
    """Edit our comment, or make it. Returns its address."""
    return _edit(pull, mark, lambda _: f"{mark}\n{markdown}", create)


def publish_builds(pull: PullRequest, mark: str, markdown: Callable[[int], str]) -> str | None:
    """Put the section on the builds under our comment's report. `markdown` is given the bytes that are left."""

    def with_section(body: str) -> str:
        report = body.replace("\r\n", "\n").partition(_BUILDS)[0] + _BUILDS
        return report + markdown(_MAX_BYTES - len(report.encode()))

    return _edit(pull, mark, with_section, create=True)


def _edit(pull: PullRequest, mark: str, new_body: Callable[[str], str], create: bool) -> str | None:
    github, issues = pull.github, f"/repos/{pull.repository}/issues"
    login = _own_login(github)
    for comment in github.items(f"{issues}/{pull.number}/comments"):
        if (comment.get("body") or "").startswith(mark) and _is_by(login, comment.get("user") or {}):
            body = {"body": new_body(comment["body"])}
            return str(github.call("PATCH", f"{issues}/comments/{comment['id']}", body)["html_url"])
    body = {"body": new_body(mark)}
    return str(github.call("POST", f"{issues}/{pull.number}/comments", body)["html_url"]) if create else None


def _own_login(github: GitHubClient) -> str | None:
    try:
        return str(github.call("GET", "/user")["login"])
    except GitHubError as error:
        # An app's token, which is what a workflow gets, has no user.
        if error.status == 403 and error.wait is None:
            return None
        raise


def _is_by(login: str | None, author: dict[str, Any]) -> bool:
    return bool(author.get("login") == login if login else author.get("type") == "Bot")
