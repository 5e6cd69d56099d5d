"""The spec's `ci.github`."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from provisioner.spec import bearing as b
from provisioner.spec import values as v
from provisioner.spec.ci.block import CiBlock, Parameter, Repository, Secret
from provisioner.spec.pasted import holds_secret

# The value of each is at this path of the instance's metadata. RUNS_ON_RUNNER_NAME is left out, since
# runs-on/action would then point the job's caches at RunsOn's.
RUNS_ON_VARIABLES = {
    "RUNS_ON_AMI_ID": "ami-id",
    "RUNS_ON_AWS_AZ": "placement/availability-zone",
    "RUNS_ON_AWS_REGION": "placement/region",
    "RUNS_ON_INSTANCE_ID": "instance-id",
    "RUNS_ON_INSTANCE_LIFECYCLE": "instance-life-cycle",
    "RUNS_ON_INSTANCE_TYPE": "instance-type",
}


def _app_id(value: object) -> object:
    """The message never quotes the value, which may be the App's client secret."""
    if not re.fullmatch(r"[1-9][0-9]{0,14}", str(value).strip()):
        hint = "Write the number that the App's settings show as App ID, not its Client ID."
        raise v.InvalidValueError("This is not an App's id.", hint)
    return value


def _runner_group(text: str) -> str:
    name = text.strip()
    if not 0 < len(name) <= 128 or not name.isprintable() or holds_secret(name):
        hint = "Write it as the organization's settings show it, under Actions, Runner groups."
        raise v.InvalidValueError("This is not a runner group's name.", hint)
    return name


_SERVED = (
    b.widens("more may run jobs on the workers", b.When.MORE_SERVED),
    b.SERVES_FEWER,
    b.Bearing(
        "loss",
        "Gives the fleet to other repositories. If it is not yours, give your spec another name. It ends the CI of",
        b.When.OTHERS_SERVED,
    ),
)


class App(v.Model):
    id: Annotated[int, BeforeValidator(_app_id), b.BY_PARENT] = Field(description="The App ID, a number.")
    key_parameter: Annotated[Parameter, b.BY_PARENT] = Field(
        description="The Parameter Store name of its private key, a PEM."
    )

    @model_validator(mode="before")
    @classmethod
    def _is_a_map(cls, value: object) -> object:
        """The usual message would quote the value, which may be the key."""
        if isinstance(value, str):
            hint = "Write app: {id: 123456, key_parameter: /ci/app-key}. `fleet github setup` creates one."
            raise v.InvalidValueError("app must be a map.", hint)
        return value


class GitHub(CiBlock):
    title = "GitHub"
    has_job_queue = True
    tells_origins = True
    checkout_folder = "runner/_work/{name}/{name}"

    repos: Annotated[tuple[Repository, ...], v.ONE_OR_MORE, v.DISTINCT, *_SERVED] = Field(
        (), description="Whose jobs are served. Default: all of the organization's repositories."
    )
    org: Annotated[
        Annotated[str, v.matching(r"[\w-]{1,39}", "an organization", "Write its login.", str.lower)] | None,
        *_SERVED,
        b.strands(
            "Workers refuse the jobs of the organization's other repositories. To allow one, add it to repos",
            b.When.OTHERS_REFUSED,
            "other_repos",
        ),
    ] = Field(None, description="Register runners with this organization, and not with each repository.")
    token_parameter: Annotated[Parameter | None, b.uses_secret(key="token_parameter")] = Field(
        None, description="The Parameter Store name of the token."
    )
    app: Annotated[App | None, b.uses_secret(key="app")] = Field(
        None, description="Sign in as a GitHub App, in place of token_parameter."
    )
    runner_group: Annotated[
        Annotated[str, AfterValidator(_runner_group), v.TEXT_OR_NUMBER] | None,
        b.may_widen("workers join another runner group", b.When.CHANGED),
        b.strands(
            "Jobs wait if the new runner group does not admit their repository or workflow", b.When.CHANGED
        ),
    ] = Field(
        None, description="The organization's runner group that workers join. Default: its default group."
    )
    webhook_secret_parameter: Annotated[
        Parameter | None, b.uses_secret(), b.widens("anyone may call the fleet's new webhook", key="webhook")
    ] = Field(None, description="The Parameter Store name of a webhook's secret.")
    actions_cache: Annotated[bool, b.NO_BEARING] = Field(
        False,
        description="Keep the entries of actions/cache in the fleet's bucket. Hosted runners cannot read them.",
    )
    runs_on_variables: Annotated[bool, b.NO_BEARING] = Field(
        False, description="Jobs find RunsOn's variables for their machine, such as RUNS_ON_INSTANCE_ID."
    )
    api_url: Annotated[v.Address, b.receives("the GitHub credential", "api_url")] = Field(
        "https://api.github.com", description="For GitHub Enterprise."
    )

    @classmethod
    def platform_labels(cls, *, is_windows: bool, arch: str) -> list[str]:
        """GitHub's three default labels. Registering a runner reads its platform from them."""
        return ["self-hosted", "windows" if is_windows else "linux", "arm64" if arch == "arm64" else "x64"]

    def credential(self, fleet: str) -> Secret:
        if self.app:
            return Secret(
                "app.key_parameter", self.app.key_parameter, "the GitHub App's key", "github app", "KEY.pem"
            )
        return Secret("token_parameter", self.token_parameter or "", "the GitHub token", "github token")

    @property
    def owners(self) -> list[str]:
        """The organizations and users whose jobs are served."""
        return [self.org] if self.org else list(dict.fromkeys(name.partition("/")[0] for name in self.repos))

    @property
    def served(self) -> list[str]:
        return sorted(self.repos) or [f"{self.org}/*"]

    @property
    def is_reached_by_others(self) -> bool:
        return bool(self.org and self.repos)

    @model_validator(mode="after")
    def _has_repositories(self) -> Self:
        if not (self.repos or self.org):
            raise v.InvalidValueError("github names no repository.", "Give it repos, org or both.")
        for index, repository in enumerate(self.repos):
            if self.org and not repository.startswith(f"{self.org}/"):
                message = f"{repository} cannot use the runners of {self.org}."
                raise v.InvalidValueError(message, "Remove it, or remove org.", "repos", index)
        if self.runner_group and not self.org:
            hint = f"Add org: {self.owners[0]}, or remove runner_group."
            raise v.InvalidValueError("Only an organization has runner groups.", hint, "runner_group")
        return self

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if not (self.app or self.token_parameter):
            hint = "Add one of them. `fleet github setup` creates an App."
            raise v.InvalidValueError("github has neither app nor token_parameter.", hint)
        if self.app and self.token_parameter:
            message = "github takes app or token_parameter, not both."
            raise v.InvalidValueError(message, "Remove token_parameter to use the App.", "token_parameter")
        if self.app and self.app.key_parameter == self.webhook_secret_parameter:
            message = "The App's key and the webhook's secret cannot share a parameter."
            raise v.InvalidValueError(message, "Name another.", "webhook_secret_parameter")
        owner, *others = self.owners
        if self.app and others:
            index = next(at for at, name in enumerate(self.repos) if not name.startswith(f"{owner}/"))
            message = f"An App serves one owner, and {self.repos[index]} does not belong to {owner}."
            hint = "Give each owner a fleet, or use token_parameter."
            raise v.InvalidValueError(message, hint, "repos", index)
        return self
