"""Checks a GitHub App: its key, its installation, what that is allowed, and where its events go."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from provisioner.ci.github import permissions
from provisioner.ci.github.auth import App
from provisioner.ci.github.doctor.token import token_checks
from provisioner.ci.github.settings import Settings
from provisioner.github_api import GitHubError
from provisioner.ops.doctor.results import Check, if_allowed

_NAME, _WEBHOOK = "github app", "app's webhook"
_LASTING_REFUSALS = (401, 403, 404, 415)
_SET_UP = "Run `fleet github setup`."


def app_checks(settings: Settings, pem: str, deployed_url: Callable[[], str | None]) -> Iterator[Check]:
    try:
        app = App(settings, pem, time.time(), patience=0)
        installation, about = app.installation(), app.call("GET", "/app")
        yield Check(_NAME, "ok", f"{about['name']} is installed on {settings.owner}")
        lacking = list(_permissions(settings, about, installation))
        yield from lacking
        if settings.webhook_secret_parameter:
            yield from if_allowed(_WEBHOOK, lambda: _webhook(app, about, deployed_url()))
        if all(check.status != "error" for check in lacking):
            yield from token_checks(settings, app.installation_token(installation))
    except GitHubError as error:
        if error.is_outage:
            yield Check(_NAME, "warning", f"not checked: {error}", "Try again later, or check api_url.")
        else:
            yield Check(_NAME, "error", str(error))


def _permissions(settings: Settings, about: dict[str, Any], installation: dict[str, Any]) -> Iterator[Check]:
    def hint(permission: permissions.Permission) -> str:
        if permission.is_in(about["permissions"]):
            return f"The App asks for it. An owner has to accept that at {installation['html_url']}"
        return (
            "Grant it in the App's settings, under Permissions & events, and accept that in its installation."
        )

    granted = installation["permissions"]
    for each in (permissions.registering(settings.org), permissions.READ_JOBS):
        if not each.is_in(granted):
            yield Check(
                _NAME, "error", f"it may not {each.level} {each.title}, to {each.purpose}", hint(each)
            )
    if permissions.READ_JOBS.is_in(granted) and not permissions.RERUN_JOBS.is_in(granted):
        message = "it may not write Actions, so a job lost with a spot machine is not run again"
        yield Check(_NAME, "warning", message, hint(permissions.RERUN_JOBS))
    if not settings.repos and installation["repository_selection"] == "selected":
        message = f"it is installed on only some repositories of {settings.owner}, so only those are served"
        hint_all = f"Name them in repos, or choose all repositories at {installation['html_url']}"
        yield Check(_NAME, "warning", message, hint_all)


def _webhook(app: App, about: dict[str, Any], deployed: str | None) -> Iterator[Check]:
    """These only warn: polling still finds the jobs, and an organization's own webhook may do the work."""
    hook = app.webhook()
    if hook is None or permissions.EVENT not in about["events"]:
        hint = "In the App's settings, make its webhook active and subscribe it to Workflow job."
        yield Check(_WEBHOOK, "warning", f"the App sends no {permissions.EVENT} events", f"{hint} {_SET_UP}")
    elif deployed is None:
        yield Check(_WEBHOOK, "warning", "the fleet has no address for it yet", "Run `fleet apply`.")
    elif hook.get("url", "").rstrip("/") != deployed.rstrip("/"):
        # The other address is not shown, since some hold a secret.
        yield Check(_WEBHOOK, "warning", f"its events do not go to {deployed}", _SET_UP)
    elif hook.get("content_type") != "json" or not hook.get("secret"):
        yield Check(_WEBHOOK, "warning", "its events are not signed JSON, so the fleet refuses them", _SET_UP)
    else:
        yield _deliveries(app, deployed)


def _deliveries(app: App, deployed: str) -> Check:
    """A refusal that lasts is mended once a later event has come through. One from load will happen again."""
    recent = app.call("GET", "/app/hook/deliveries?per_page=100")
    failed = [each for each in recent if not 200 <= each["status_code"] < 300]
    if passing := [each for each in failed if each["status_code"] not in _LASTING_REFUSALS]:
        codes = ", ".join(sorted({str(each["status_code"] or "no answer") for each in passing}))
        message = (
            f"{len(passing)} of its last {len(recent)} events were lost ({codes}), so jobs waited for a poll"
        )
        hint = "429 means that Lambda's concurrency ran out. For the others, see the reconciler's log."
        return Check(_WEBHOOK, "warning", message, hint)
    last_has_failed = failed and failed[0] is recent[0]
    last = app.call("GET", f"/app/hook/deliveries/{failed[0]['id']}") if last_has_failed else {}
    # Before the first apply, events go to a placeholder.
    if last.get("url", "").rstrip("/") == deployed.rstrip("/"):
        code, at = last["status_code"], last["delivered_at"]
        if code == 401:
            message = f"the fleet refused the signature of its last event, at {at}"
            return Check(_WEBHOOK, "warning", message, _SET_UP)
        hint = "Run `fleet plan` to see whether the function or its permissions were changed."
        return Check(_WEBHOOK, "warning", f"its last event was refused with {code}, at {at}", hint)
    return Check(_WEBHOOK, "ok", f"its events go to {deployed}")
