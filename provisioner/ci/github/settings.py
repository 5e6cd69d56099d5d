"""What the deployed reconciler is told about GitHub."""

import json
from dataclasses import dataclass, replace

from provisioner.aws.connection import FleetClients
from provisioner.aws.storage import read_object
from provisioner.contract import keys
from provisioner.github_api import GitHubError


@dataclass(frozen=True)
class Settings:
    """The spec's ci.github, as it was applied."""

    repos: list[str]
    org: str | None
    api_url: str
    token_parameter: str | None  # None with an App
    webhook_secret_parameter: str | None
    app_id: int | None = None
    app_key_parameter: str | None = None
    runner_group: str | None = None
    repos_in_bucket: bool = False  # `repos` is empty, and keys.REPOSITORIES holds them

    def with_repositories(self, clients: FleetClients) -> "Settings":
        """Fills in a list of repositories that is kept in the bucket. `owner` and `scopes` need that.

        A list that is lost raises GitHubError, since an empty one would mean the whole organization.
        """
        if not self.repos_in_bucket:
            return self
        stored = _stored_repositories(clients)
        if not stored:
            message = f"The list of repositories in s3://{clients.bucket}/{keys.REPOSITORIES} is missing or damaged."
            raise GitHubError(404, f"{message} Delete what is there, and `fleet apply` writes it again.")
        return replace(self, repos=stored, repos_in_bucket=False)

    @property
    def owner(self) -> str:
        """The organization or user on which an App is installed."""
        return self.org or self.repos[0].partition("/")[0]

    def scope(self, repository: str) -> str:
        return f"orgs/{self.org}" if self.org else f"repos/{repository}"

    @property
    def scopes(self) -> list[str]:
        return sorted({self.scope(repository) for repository in self.repos or [""]})


def _stored_repositories(clients: FleetClients) -> list[str]:
    try:
        names = (found := read_object(clients, keys.REPOSITORIES)) and json.load(found["Body"])
    except ValueError:
        return []
    return names if isinstance(names, list) and all(isinstance(name, str) for name in names) else []
