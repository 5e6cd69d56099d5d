"""The spec's `ci` block. Secrets appear in it by name only."""

import base64
import ipaddress
import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from provisioner.spec import bearing as b
from provisioner.spec import values as v
from provisioner.spec.diagnostics import quote
from provisioner.spec.pasted import holds_credential, holds_secret, masked

_KEY_KINDS = r"ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp(?:256|384|521)"


def _public_key(text: str) -> str:
    """Validates an SSH public key, and drops its comment.

    The message never quotes the text, which may be the private key.
    """
    match = re.fullmatch(
        rf"({_KEY_KINDS}) +((?:[A-Za-z0-9+/]{{4}})+(?:[A-Za-z0-9+/]{{2,3}}={{1,2}})?)(?: .*)?", text.strip()
    )
    if not match or len(match[2]) % 4 or not base64.b64decode(match[2])[4:].startswith(match[1].encode()):
        raise v.InvalidValueError("This is not an SSH public key.", "Paste the one line of a .pub file.")
    return f"{match[1]} {match[2]}"


def _connection_source(text: str) -> str:
    if re.fullmatch(r"sg-[0-9a-f]{8,17}", text):
        return text
    try:
        return str(ipaddress.IPv4Network(text.strip()))
    except ValueError:
        hint = "Write an IPv4 address, a network such as 10.0.0.0/16, or a security group's id."
        raise v.InvalidValueError(f"{quote(text)} is not a source of connections.", hint) from None


def _parameter(text: str) -> str:
    """Validates a Parameter Store name. The message never quotes the text, which may be the secret itself."""
    name = text.strip()
    # A webhook's secret is usually a long run of random letters and digits.
    is_secret = re.match(r"gh[pousr]_|github_pat_|(?=.*\d)[A-Za-z0-9]{32,}$", name) or holds_credential(name)
    if is_secret or not re.fullmatch(r"(/[\w.-]+){1,15}|[\w.-]+", name, re.ASCII):
        raise v.InvalidValueError(
            "This is not a parameter's name.",
            "Store the secret in Parameter Store, and name it here: /ci/token.",
        )
    return name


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


def repository_name(text: str) -> str:
    """OWNER/NAME as GitHub's API takes it. A clone's address ends in .git, which no repository's name does."""
    name = text.strip().lower().removesuffix(".git")
    if not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+(?<!\.git)", name, re.ASCII):
        in_address = re.fullmatch(
            r"(?:\w+://[^/]+/|[^/]+[:.][^/]*[:/]|[^/]+:)([\w-]+/[\w.-]+?)(?:\.git)?/?", name
        )
        hint = f"Write {in_address[1]}." if in_address else "Write OWNER/NAME."
        raise v.InvalidValueError(f"{quote(masked(text))} is not a repository.", hint)
    return name


Parameter = Annotated[str, AfterValidator(_parameter)]
Repository = Annotated[str, AfterValidator(repository_name)]


_PORT_22 = "more may reach the workers' port 22"
_SERVED = (
    b.widens("more may run jobs on the workers", b.When.MORE_SERVED),
    b.SERVES_FEWER,
    b.Bearing(
        "loss",
        "Gives the fleet to other repositories. If it is not yours, give your spec another name. It ends the CI of",
        b.When.OTHERS_SERVED,
    ),
)


class Jenkins(v.Model):
    ssh_public_key: Annotated[
        str, AfterValidator(_public_key), b.widens("another key may log in to the workers", key="jenkins_key")
    ] = Field(description="The controller's public key.")
    credentials_id: Annotated[v.Name, b.uses_secret(b.When.CHANGED)] = Field(
        "fleet-ssh", description="The Jenkins credential that holds its private half."
    )
    url: Annotated[v.Address | None, b.receives("JENKINS_TOKEN")] = Field(
        None, description="Your controller, for `fleet status` and `fleet roll`."
    )
    allow_from: Annotated[
        tuple[Annotated[str, AfterValidator(_connection_source)], ...],
        Field(max_length=50),
        v.ONE_OR_MORE,
        v.DISTINCT,
        b.widens(_PORT_22, b.When.SOURCE_GAINED, "allow_from", if_new=True),
        b.strands("Jenkins can no longer reach the workers from", b.When.SOURCE_LOST, "allow_from"),
    ] = Field((), description="Networks or security groups that may reach the workers' port 22.")
    controller: Annotated[bool, b.widens(_PORT_22, key="controller", if_new=True)] = Field(
        False, description="Run a Jenkins of the fleet's own."
    )
    private_key_parameter: Annotated[Parameter | None, b.uses_secret(b.When.CHANGED)] = Field(
        None, description="Where that Jenkins finds the private key. Default: /fleet/NAME/jenkins-key."
    )

    @model_validator(mode="after")
    def _private_key_needs_controller(self) -> Self:
        if self.private_key_parameter and not self.controller:
            message = "Only the fleet's own controller reads the private key."
            raise v.InvalidValueError(
                message, "Remove this, or set controller: true.", "private_key_parameter"
            )
        return self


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


class GitHub(v.Model):
    repos: Annotated[tuple[Repository, ...], v.ONE_OR_MORE, v.DISTINCT, *_SERVED] = Field(
        (), description="Whose jobs are served. Default: all of the organization's repositories."
    )
    org: Annotated[
        Annotated[str, v.matching(r"[\w-]{1,39}", "an organization", "Write its login.", str.lower)] | None,
        *_SERVED,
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
    api_url: Annotated[v.Address, b.receives("the GitHub credential", "api_url")] = Field(
        "https://api.github.com", description="For GitHub Enterprise."
    )

    @property
    def owners(self) -> list[str]:
        """The organizations and users whose jobs are served."""
        return [self.org] if self.org else list(dict.fromkeys(name.partition("/")[0] for name in self.repos))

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


class Ci(v.Model):
    jenkins: Annotated[Jenkins | None, b.BY_FIELDS] = Field(
        None, description="Jenkins reaches the workers over SSH, and scales them."
    )
    github: Annotated[GitHub | None, b.BY_FIELDS] = Field(
        None, description="The reconciler scales the pools for GitHub Actions."
    )

    @property
    def system(self) -> str:
        """The key of the one that is set."""
        return next(name for name, settings in self if settings)

    @property
    def has_webhook(self) -> bool:
        return getattr(getattr(self, self.system), "webhook_secret_parameter", None) is not None

    @model_validator(mode="after")
    def _one_system(self) -> Self:
        if sum(settings is not None for _, settings in self) != 1:
            message = f"ci takes exactly one of {' and '.join(type(self).model_fields)}."
            raise v.InvalidValueError(message, "Two systems need two fleets.")
        return self
