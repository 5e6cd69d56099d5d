"""GitHub's manifest flow: what a browser posts to create an App, and the exchange of its code for the key."""

import json
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from provisioner.ci.github import permissions
from provisioner.ci.github.settings import Settings
from provisioner.github_api import GitHubError
from provisioner.http_client import NoResponseError, request

_NAME_LIMIT = 34
_NOT_APPLIED = "/fleet-is-not-applied-yet"
_TIMEOUT_SECONDS = 30
_HEADERS = {"Accept": "application/vnd.github+json"}


@dataclass(frozen=True)
class NewApp:
    id: int
    owner: str
    pem: str = field(repr=False)


def web_url(api_url: str) -> str:
    """Enterprise Server has its API under /api/v3, and the others on a host of its own."""
    if api_url.endswith("/api/v3"):
        return api_url.removesuffix("/api/v3")
    return re.sub(r"(?<=://)api\.", "", api_url, count=1)


def apps_page(api_url: str, org: str | None) -> str:
    """Where an organization's Apps are managed, or the signed-in user's."""
    return f"{web_url(api_url)}{f'/organizations/{org}' if org else ''}/settings/apps"


def is_organization(api_url: str, owner: str) -> bool | None:
    """None if GitHub does not say, as a server that shows nothing without a login does not."""
    url = f"{api_url}/users/{quote(owner, safe='')}"
    try:
        with request("GET", url, headers=_HEADERS, timeout=_TIMEOUT_SECONDS) as response:
            return json.loads(response.read())["type"] == "Organization" if response.ok else None
    except (NoResponseError, ValueError, KeyError, TypeError):
        return None


def placeholder(region: str) -> str:
    """The webhook's address until the apply gives the fleet's. No API makes a webhook active later.

    It is that of Lambda's own API, which refuses the events. No stranger can own that name.
    """
    return f"https://lambda.{region}.amazonaws.com{'.cn' * region.startswith('cn-')}{_NOT_APPLIED}"


def is_placeholder(url: str) -> bool:
    return url.endswith(_NOT_APPLIED)


def manifest(fleet: str, settings: Settings, redirect_url: str, webhook_url: str | None) -> dict[str, Any]:
    fields = {
        # No two Apps on a server share a name. GitHub's form lets the user change it.
        "name": re.sub(r"[^A-Za-z0-9]+", "-", f"fleet-{settings.owner}-{fleet}")[:_NAME_LIMIT].rstrip("-"),
        "description": f"Starts self-hosted runners for the fleet {fleet}.",
        "url": f"{web_url(settings.api_url)}/{settings.owner}",
        "redirect_url": redirect_url,
        "public": False,
        "default_permissions": {each.key: each.level for each in permissions.needed(settings.org)},
    }
    if webhook_url:
        fields["hook_attributes"] = {"url": webhook_url, "active": True}
        fields["default_events"] = [permissions.EVENT]
    return fields


def convert(api_url: str, code: str) -> NewApp:
    """Takes no login, and works once. Its errors quote neither the code, which is worth the key, nor the answer."""
    url = f"{api_url}/app-manifests/{quote(code, safe='')}/conversions"
    try:
        with request("POST", url, headers=_HEADERS, body=b"", timeout=_TIMEOUT_SECONDS) as response:
            if not response.ok:
                raise GitHubError(response.status, f"{api_url} answered {response.status}")
            made = json.loads(response.read())
        return NewApp(int(made["id"]), made["owner"]["login"].lower(), made["pem"])
    except NoResponseError as error:
        raise GitHubError(0, f"{api_url} gave no answer: {error}") from None
    except (ValueError, KeyError, TypeError):
        raise GitHubError(400, f"{api_url} did not answer with an App") from None
