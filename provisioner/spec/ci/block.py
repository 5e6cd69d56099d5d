"""What the rest of `fleet` asks of a CI system's block in the spec. Secrets appear in a block by name only."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, NamedTuple

from pydantic import AfterValidator

from provisioner.spec import values as v
from provisioner.spec.bearing import Bearing
from provisioner.spec.diagnostics import Problem, quote
from provisioner.spec.document import Node
from provisioner.spec.pasted import holds_credential, masked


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


def repository_name(text: str) -> str:
    """OWNER/NAME in lower case. A clone's address ends in .git, which no repository's name does."""
    name = text.strip().lower().removesuffix(".git")
    if not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+(?<!\.git)", name, re.ASCII):
        in_address = re.fullmatch(
            r"(?:\w+://[^/]+/|[^/]+[:.][^/]*[:/]|[^/]+:)([\w-]+/[\w.-]+?)(?:\.git)?/?", name
        )
        hint = f"Write {in_address[1]}." if in_address else "Write OWNER/NAME."
        raise v.InvalidValueError(f"{quote(masked(text))} is not a repository.", hint)
    return name


Repository = Annotated[str, AfterValidator(repository_name)]
Parameter = Annotated[str, AfterValidator(_parameter)]
# A system has a webhook if its block has a field of this name, and that is set.
WEBHOOK_SECRET = "webhook_secret_parameter"


class Secret(NamedTuple):
    """A secret that the fleet reads from Parameter Store."""

    field: str  # its path in the block
    parameter: str
    title: str  # such as "the GitHub token"
    check: str  # the name of the check that `fleet doctor` makes of it
    file: str = "TOKEN"  # stands for it in the command that stores it
    if_missing: str = "no job gets a worker"


class Endpoint(NamedTuple):
    """An address in a block, to which a secret is sent."""

    field: str
    url: str
    secret: str


class CiBlock(v.Model):
    """A system's block overrides what is true of that system. Each check, cost and review goes by this."""

    title: ClassVar[str]
    # The reconciler scales the pools, from the system's JobQueue. Otherwise the system does, as a Scheduler.
    has_job_queue: ClassVar[bool] = False
    # That queue sends no events, so the reconciler runs all the time.
    is_polled: ClassVar[bool] = False
    # It tells where a job comes from before the job runs, so that a pool's `admit` can be enforced.
    tells_origins: ClassVar[bool] = False
    admit_hint: ClassVar[str] = "A host runs what its owner gives it."  # for a system that does not
    # A worker takes one job after another.
    reuses_workers: ClassVar[bool] = False
    # Where a job's checkout is, from /home/fleet or C:\w, if only the repository's {name} decides that.
    checkout_folder: ClassVar[str] = ""
    # Keys of the fleet's summary: those that open the workers' port, if the system has to connect to them,
    ways_in: ClassVar[tuple[str, ...]] = ()
    # and those that a worker is set up with, so that no job reaches it after a change.
    worker_keys: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def platform_labels(cls, *, is_windows: bool, arch: str) -> list[str]:
        """What every pool of that platform offers to queued jobs."""
        return ["windows" if is_windows else "linux"]

    @abstractmethod
    def credential(self, fleet: str) -> Secret | None:
        """The secret with which the fleet of that name signs in, if it stores one."""

    def leaks(self, root: Node) -> Iterable[Problem]:
        """What in the block lets a stranger in. `endpoints` are checked already."""
        return ()

    @property
    def served(self) -> list[str]:
        """The repositories whose jobs the fleet takes, as OWNER/NAME or OWNER/*. None if it is not told."""
        return []

    @property
    def is_reached_by_others(self) -> bool:
        """Whether the system can give a worker the job of a repository that is not served."""
        return False

    @property
    def has_controller(self) -> bool:
        """Whether the fleet runs the system's server."""
        return False

    @property
    def webhook_secret(self) -> Secret | None:
        if name := getattr(self, WEBHOOK_SECRET, None):
            return Secret(
                WEBHOOK_SECRET, name, "the webhook's secret", "webhook", "SECRET", "every delivery fails"
            )
        return None

    def secrets(self, fleet: str) -> list[Secret]:
        return [each for each in (self.credential(fleet), self.webhook_secret) if each]

    def endpoints(self) -> Iterator[Endpoint]:
        """The fields that are set, of those declared with `bearing.receives`."""
        for name, field in type(self).model_fields.items():
            for each in field.metadata:
                if isinstance(each, Bearing) and each.secret and (url := getattr(self, name)):
                    yield Endpoint(name, url, each.secret)


class NoCi(CiBlock):
    """Stands for the block in a fleet without `ci`."""

    title = "no CI system"

    def credential(self, fleet: str) -> None:
        return None
