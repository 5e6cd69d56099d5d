"""The spec's `ci`, which has a field for each CI system's block."""

from collections.abc import Callable
from typing import Annotated, Self, get_args

from pydantic import Field, model_validator

from provisioner.spec import bearing as b
from provisioner.spec import values as v
from provisioner.spec.ci.block import CiBlock
from provisioner.spec.ci.buildkite import Buildkite
from provisioner.spec.ci.github import GitHub
from provisioner.spec.ci.jenkins import Jenkins


class Ci(v.Model):
    jenkins: Annotated[Jenkins | None, b.BY_FIELDS] = Field(
        None, description="Jenkins reaches the workers over SSH, and scales them."
    )
    github: Annotated[GitHub | None, b.BY_FIELDS] = Field(
        None, description="The reconciler scales the pools for GitHub Actions."
    )
    buildkite: Annotated[Buildkite | None, b.BY_FIELDS] = Field(
        None, description="The reconciler scales the pools for a Buildkite cluster's queues."
    )

    @property
    def system(self) -> str:
        """The key of the one that is set."""
        return next(name for name, settings in self if settings)

    @model_validator(mode="after")
    def _one_system(self) -> Self:
        if sum(settings is not None for _, settings in self) != 1:
            *others, last = type(self).model_fields
            message = f"ci takes exactly one of {', '.join(others)} and {last}."
            raise v.InvalidValueError(message, "Two systems need two fleets.")
        return self


BLOCKS: dict[str, type[CiBlock]] = {
    name: get_args(field.annotation)[0] for name, field in Ci.model_fields.items()
}


def titles_of(is_meant: Callable[[type[CiBlock]], bool]) -> str:
    """Names the systems that have a capability, for a message to a fleet that lacks it."""
    return " or ".join(block.title for block in BLOCKS.values() if is_meant(block))
