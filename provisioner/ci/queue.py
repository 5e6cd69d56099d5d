"""What a CI system must answer for the reconciler to scale pools for it. Its workers each take one job."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from provisioner.contract.admission import Origin
from provisioner.contract.ledger import RefusedJob
from provisioner.contract.messages import RunnerOrder


@dataclass(frozen=True)
class Job:
    """A queued job."""

    scope: str  # where a runner for it has to register, in the CI system's own terms
    labels: frozenset[str]  # in lower case
    repository: str = ""
    url: str = ""
    run: str = ""  # shared by the jobs that were started together, and may wait for each other
    progress: int = 0  # rises whenever a job of its run starts or ends
    seen: float = math.inf  # when it was last known to be queued
    is_hosted: bool = False  # it seems to be meant for the CI system's own machines
    queued: float | None = None  # since when it could have been given to a runner
    origin: Origin = field(default_factory=Origin)
    # Of a BindingQueue.
    is_reserved: bool = False  # for long enough that it needs no renewal
    notices: Collection[str] = ()  # what its page has been told


@dataclass(frozen=True)
class JobTimes:
    """Of a job that one of the fleet's workers has taken. Each is None unless the CI system has told it."""

    queued: float | None = None
    started: float | None = None
    ended: float | None = None
    # As a queued job has them.
    run: str = ""
    labels: frozenset[str] = frozenset()
    origin: Origin = field(default_factory=Origin)  # as the CI system tells it, and never the worker


@dataclass(frozen=True)
class Registration:
    """One of the fleet's runners, as the CI system lists it."""

    scope: str
    id: int | str
    instance: str


@dataclass(frozen=True)
class Demand:
    jobs: Sequence[Job]  # in the order in which they should start
    only_scope: str | None  # if there is just one, a worker can register before it has a job
    registrations: Sequence[Registration] | None = None  # None if they were not asked for
    # Instances on which the CI system says that a job runs, and on which it says that one has ended.
    running: Collection[str] = frozenset()
    finished: Collection[str] = frozenset()
    notices: Sequence[str] = ()  # for `fleet status`: nothing that a pass failed at
    taken: Mapping[str, JobTimes] = field(default_factory=dict)  # by instance, for `running` and `finished`
    is_refused: bool = False  # the credentials are missing, or are refused something that the fleet needs
    is_paused: bool = False  # the CI system may not be called for now, so only its events tell of jobs
    seeks_jobs: bool = False  # a worker has a job that the CI system has not named yet, and soon will
    has_new_start: bool = False  # `running` has gained a worker since the last pass
    scopes: Collection[str] | None = None  # all in which the fleet's runners belong, if it says
    refused: Sequence[RefusedJob] = ()  # for `fleet status`: those that a BindingQueue has lately ended


@dataclass(frozen=True)
class Limits:
    """What a CI system allows. The defaults ask for next to nothing."""

    system: str = "the CI system"  # its name in messages
    writes_a_second: float = 100  # registrations and their removals
    write_window_seconds: float = 60  # the rate holds over any stretch of this length
    listening_seconds: float = math.inf  # a runner that has waited this long is sent no more jobs
    job_seconds: float = math.inf  # no job runs longer
    poll_seconds: float | None = None  # no event tells of a job, so a pass comes this soon after the last
    binds_jobs: bool = False  # its queue is a BindingQueue
    reruns_jobs: bool = True  # `JobQueue.rerun` has an effect


# Whether it depends on its origin which pools take a job with these labels.
NeedsOrigin = Callable[[frozenset[str]], bool]


class JobQueue(Protocol):
    """A CI system, for the length of one pass. It raises nothing for a failure of that system, and notes it."""

    limits: Limits
    problems: list[str]

    def demand(
        self,
        now: float,
        *,
        with_registrations: bool,
        poll: bool = True,
        needs_origin: NeedsOrigin | None = None,
    ) -> Demand | None:
        """The queued jobs. None in an outage, during which every pool keeps its size.

        Without `poll` it goes by what events have told since the last poll, and looks up only what those leave out.
        A queued job's origin may be left unknown unless `needs_origin` says otherwise.
        """

    def publish_runners(self, labels_of_pools: Iterable[Sequence[str]]) -> None:
        """Tells builders and booting workers of these pools which runner to fetch ahead of their order."""

    def rerun(self, instance: str) -> None:
        """Has the job that this worker lost to a spot interruption, if it had one, run again once."""

    def cancel(self, run: str) -> None:
        """Ends a run with all its jobs."""

    def register(
        self, scope: str, instance: str, of_pool: Sequence[str], labels: Sequence[str] | None = None
    ) -> RunnerOrder | None:
        """Registers a runner for one job, and gives its worker's order. None if that failed.

        The runner gets `labels`, or else all of those that its pool has.
        """

    def deregister(self, scope: str, runner: str) -> None:
        """Removes a registration whose instance is gone."""

    def withdraw(self, scope: str | None, instance: str) -> bool | None:
        """Removes a worker's registrations, so that it can get no job. Without a scope, it looks for them.

        False if the worker has a job, or there is no answer. None if the credentials are missing or refused.
        """

    def is_registered(self, scope: str, instance: str) -> bool | None:
        """Whether a worker still has a registration. None if there is no answer."""

    def save(self) -> None:
        """Keeps whatever spares the next pass work. A dry run does not call it."""


@runtime_checkable
class BindingQueue(Protocol):
    """What a JobQueue also does if the fleet chooses each worker's job, and the runner can take no other.

    Each job is then a scope of its own, in which only a worker that is ready is registered.
    """

    def reserve(self, scopes: Sequence[str]) -> None:
        """Keeps these jobs from others who serve their queue, for some minutes from now."""

    def refuse(self, reasons: Mapping[str, str]) -> None:
        """Fails these jobs, by scope, and shows the reason on the page of each."""

    def tell(self, notices: Mapping[str, str]) -> None:
        """Shows on the page of each job, by scope, why it waits."""
