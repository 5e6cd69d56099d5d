"""What GitHub Actions adds to a fleet."""

from pathlib import Path
from typing import Any

from provisioner.ci.system import CiSystem
from provisioner.spec.ci import GitHub
from provisioner.spec.models import Spec
from provisioner.toolchain.picks import Fleet, ResolvedPool


def settings_fields(github: GitHub) -> dict[str, Any]:
    """The spec's block under the keys of `Settings`. Those that the first release lacks appear only if set."""
    fields = github.model_dump(exclude={"app", "runner_group"}) | {"repos": sorted(github.repos)}
    if github.app:
        fields |= {"app_id": github.app.id, "app_key_parameter": github.app.key_parameter}
    if github.runner_group:
        fields["runner_group"] = github.runner_group
    return fields


class GitHubSystem(CiSystem):
    has_job_queue = True
    summarized_fields = ("repos", "org", "api_url", "token_parameter", "app.id", "app.key_parameter")

    def __init__(self, spec: Spec, github: GitHub) -> None:
        super().__init__(spec)
        self._github = github

    def variables(self, fleet: Fleet) -> dict[str, Any]:
        return {"github": settings_fields(self._github)}

    def lambda_requirements(self) -> bytes:
        return Path(__file__).with_name("lambda-requirements.txt").read_bytes() if self._github.app else b""

    def summary(self) -> dict[str, object]:
        github = self._github
        return {
            "repos": sorted(github.repos),
            "org": github.org,
            "api_url": github.api_url,
            "token_parameter": github.token_parameter,
            "app": github.app and f"{github.app.id} (key in {github.app.key_parameter})",
            "webhook": github.webhook_secret_parameter is not None,
        }

    def labels(self, pool: ResolvedPool) -> list[str]:
        """GitHub's three default labels come first, and registering a runner reads its platform from them."""
        system, *own = super().labels(pool)
        return ["self-hosted", system, "arm64" if pool.toolchain.arch == "arm64" else "x64", *own]
