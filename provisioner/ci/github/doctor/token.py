"""Tries a GitHub token, stored or an App's, on what the reconciler will ask of it. It registers no runner."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from provisioner.ci.github import permissions
from provisioner.ci.github.actions import runner_group_id
from provisioner.ci.github.settings import Settings
from provisioner.github_api import GitHubClient, GitHubError, Token
from provisioner.ops.doctor.results import Check
from provisioner.text import listed_briefly

# GitHub takes 900 points a minute, a write costing 5, and about 80 writes. The reconciler draws on the same.
_MAX_TRIED = 40
_MAX_LOOKED_UP = 200
_some = partial(listed_briefly, most=10)


def token_checks(settings: Settings, token: Token) -> Iterator[Check]:
    # A proxy's error page can quote the request, and the quote can be cut short.
    quoted = re.compile(rf"{re.escape(token.value[:12])}\S*")
    for check in _Trial(GitHubClient(settings.api_url, token, patience=0), settings).checks():
        yield replace(check, message=quoted.sub("***", check.message)) if token.value else check


class _Trial:
    def __init__(self, client: GitHubClient, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._name = "github app" if settings.app_id else "github token"
        self._holder = "the App" if settings.app_id else "the token"
        self._visible: dict[str, Any] = {}

    def checks(self) -> Iterator[Check]:
        found = False
        try:
            for part in (self._repositories, self._rights, self._runner_group):
                for problem in part():
                    found = True
                    yield problem
        except GitHubError as error:
            if error.is_outage:
                yield Check(
                    self._name, "warning", f"not checked: {error}", "Try again later, or check api_url."
                )
            else:
                hint = "" if self._settings.app_id else "It may have expired. Store a new one."
                yield self._error(f"refused: {error}", hint)
            return
        if not found:
            count = len(self._visible)
            sample = f" (tried on {_MAX_TRIED} of {count:,} repositories)" if count > _MAX_TRIED else ""
            yield Check(self._name, "ok", f"it reads the queues and can register runners{sample}")

    def _repositories(self) -> Iterator[Check]:
        settings, listed = self._settings, self._listed()
        if not settings.repos:
            self._visible = {name: each for name, each in listed.items() if not each.get("archived")}
            if not self._visible:
                yield self._error(
                    f"it sees no repository of {settings.org}", f"Give {self._holder} access to them."
                )
            return
        self._visible = {name: listed[name] for name in settings.repos if name in listed}
        others = [name for name in settings.repos if name not in listed]
        unseen = []
        for name in others[:_MAX_LOOKED_UP]:
            repository = self._ask("GET", f"/repos/{name}")
            if repository and repository["full_name"].lower() != name:
                yield self._error(
                    f"{name} is now {repository['full_name']}", "Write the new name in the spec."
                )
            # An App sees every public repository, but serves only those that it is installed on.
            elif repository and not settings.app_id:
                self._visible[name] = repository
            else:
                unseen.append(name)
        if unseen:
            what = "is not installed on" if settings.app_id else "cannot see"
            hint = f"Check the name, and give {self._holder} access to it."
            yield self._error(f"it {what} {_some(unseen)}", hint)
        if rest := others[_MAX_LOOKED_UP:]:
            yield Check(self._name, "warning", f"not checked, to spare GitHub's rate limit: {_some(rest)}")

    def _listed(self) -> dict[str, Any]:
        """The repositories that lists show, a hundred to a request. A few are quicker to ask for by name."""
        settings, found = self._settings, []
        if settings.app_id:
            found = list(self._client.items("/installation/repositories", "repositories"))
        elif not 0 < len(settings.repos) <= _MAX_TRIED:
            owners = {name.partition("/")[0] for name in settings.repos} or {settings.owner}
            for owner in sorted(owners)[:_MAX_TRIED]:
                try:
                    found += self._client.items(f"/orgs/{owner}/repos?sort=pushed")
                except GitHubError as error:
                    if not _is_denial(error):
                        raise
        return {each["full_name"].lower(): each for each in found}

    def _rights(self) -> Iterator[Check]:
        org, tried = self._settings.org, list(self._visible)[:_MAX_TRIED]
        for name in tried:
            if self._ask("GET", f"/repos/{name}/actions/runs?status=queued&per_page=1") is None:
                yield self._error(
                    f"it cannot read the jobs of {name}", f"Let {self._holder} read Actions there."
                )
        for scope in [f"orgs/{org}"] if org else [f"repos/{name}" for name in tried]:
            # This takes the same right as registering does, and leaves only a token that lapses in an hour.
            if self._ask("POST", f"/{scope}/actions/runners/registration-token") is None:
                message = f"it cannot register runners with {scope.partition('/')[2]}"
                yield self._error(
                    message, f"Let {self._holder} write {permissions.registering(org).title} there."
                )

    def _runner_group(self) -> Iterator[Check]:
        """GitHub sends no job to runners whose group leaves its repository out, and does not say so."""
        settings = self._settings
        if not settings.org:
            return
        try:
            path = f"/orgs/{settings.org}/actions/runner-groups/{runner_group_id(self._client, settings)}"
        except GitHubError as error:
            if not _is_denial(error):
                raise
            yield Check("runner group", "error", str(error))
            return
        group = self._ask("GET", path)
        if group is None:
            return
        selected = (
            {each["id"] for each in self._client.items(f"{path}/repositories", "repositories")}
            if group["visibility"] == "selected"
            else None
        )
        left_out = [
            name
            for name, each in self._visible.items()
            if not (each["private"] or group["allows_public_repositories"])
            or (selected is not None and each["id"] not in selected)
        ]
        title = f"runner group {settings.runner_group}" if settings.runner_group else "default runner group"
        where = "the organization's settings, under Actions, Runner groups"
        if left_out:
            # Without `repos`, the spec does not say that those repositories have jobs for the fleet.
            message = f"the {title} of {settings.org} takes no jobs from {_some(left_out)}"
            yield Check(
                "runner group", "error" if settings.repos else "warning", message, f"Allow them in {where}."
            )
        if group.get("restricted_to_workflows"):
            message = f"the {title} of {settings.org} takes jobs only from some workflows"
            yield Check("runner group", "warning", message, f"See that yours are among them, in {where}.")

    def _ask(self, method: str, path: str) -> Any:
        """GitHub's answer, or None if the token lacks the right."""
        try:
            return self._client.call(method, path)
        except GitHubError as error:
            if not _is_denial(error):
                raise
            return None

    def _error(self, message: str, hint: str) -> Check:
        return Check(self._name, "error", message, hint)


def _is_denial(error: GitHubError) -> bool:
    """What is private and out of reach is a 404."""
    return error.status in (403, 404) and not error.is_outage
