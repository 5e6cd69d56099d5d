"""Finds the runner group that the fleet's workers join."""

from provisioner.ci.github.settings import Settings
from provisioner.github_api import GitHubClient, GitHubError

DEFAULT_RUNNER_GROUP = 1


def runner_group_id(github: GitHubClient, settings: Settings) -> int:
    """Looks the group up by its name, in any letter case. Raises GitHubError with 404 if there is none."""
    if not settings.runner_group:
        return DEFAULT_RUNNER_GROUP
    groups = list(github.items(f"/orgs/{settings.org}/actions/runner-groups", "runner_groups"))
    named = [each for each in groups if each["name"].casefold() == settings.runner_group.casefold()]
    if not named:
        known = ", ".join(repr(each["name"]) for each in groups) or "none"
        raise GitHubError(
            404,
            f"{settings.org} has no runner group named {settings.runner_group!r}. It has {known}. "
            "Correct runner_group, or create it in the organization's settings, under Actions, Runner groups.",
        )
    # The enterprise can share a group of the same name. The organization's own is meant.
    return int(min(named, key=lambda each: bool(each.get("inherited")))["id"])
