"""The spec's `ci.buildkite`."""

from typing import Annotated

from pydantic import Field

from provisioner.spec import bearing as b
from provisioner.spec import values as v
from provisioner.spec.ci.block import CiBlock, Parameter, Secret


class Buildkite(CiBlock):
    title = "Buildkite"
    has_job_queue = True
    is_polled = True
    tells_origins = True

    token_parameter: Annotated[Parameter, b.uses_secret()] = Field(
        description="The Parameter Store name of the cluster's agent token."
    )
    api_url: Annotated[v.Address, b.receives("the Buildkite token")] = Field(
        "https://agent.buildkite.com/v3", description="The agent API, for the reconciler and the workers."
    )

    @classmethod
    def platform_labels(cls, *, is_windows: bool, arch: str) -> list[str]:
        """They tell which agent to download. No pool's label has a colon, so no queue is taken for one."""
        return [f"os:{'windows' if is_windows else 'linux'}", f"arch:{arch}"]

    def credential(self, fleet: str) -> Secret:
        return Secret("token_parameter", self.token_parameter, "the Buildkite token", "buildkite token")
