"""What the deployed reconciler is told about GitHub."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from provisioner.contract.fields import from_known_keys


@dataclass(frozen=True)
class Settings:
    """The spec's ci.github, as it was applied."""

    repos: list[str]
    org: str | None
    api_url: str
    token_parameter: str | None  # None with an App
    webhook_secret_parameter: str | None
    # The first release refuses keys that it does not know, so Terraform leaves these out unless they are set.
    app_id: int | None = None
    app_key_parameter: str | None = None
    runner_group: str | None = None
    repos_in_bucket: bool = False  # `repos` is empty, and keys.REPOSITORIES holds them

    @classmethod
    def parse(cls, text: str) -> "Settings | None":
        fields = json.loads(text)
        return from_known_keys(cls, fields) if fields else None

    @classmethod
    def from_environment(cls, variables: Mapping[str, str]) -> "Settings | None":
        """Reads them from the variables of the reconciler's function."""
        return cls.parse(variables.get("FLEET_GITHUB", "null"))

    def scope(self, repository: str) -> str:
        return f"orgs/{self.org}" if self.org else f"repos/{repository}"

    @property
    def scopes(self) -> list[str]:
        return sorted({self.scope(repository) for repository in self.repos or [""]})
