"""Where a job comes from, and the one rule by which a pool refuses it. Pure, and the same for every CI system."""

from __future__ import annotations

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

BRANCH, TAG, PULL_REQUEST = "branch", "tag", "pull request"
# A pattern that starts like this matches only that kind.
_PREFIXES = {BRANCH: "refs/heads/", TAG: "refs/tags/"}
_UNKNOWN = "it is not known where its code comes from"


@dataclass(frozen=True)
class Origin:
    """As it stands, nothing is known of the job, which is then taken for a stranger's."""

    repository: str = ""  # OWNER/NAME, in lower case
    kind: str = ""  # BRANCH, TAG or PULL_REQUEST; empty if it is not known
    ref: str = ""  # the branch's or the tag's short name; of a pull request, the branch that it proposes
    default_branch: str = ""
    fork: str = ""  # the repository that a pull request comes from, if that is another
    stranger: str = _UNKNOWN  # why code from outside the repository can be in it, as a clause; else empty
    # A comment, another run or the like has started it, so its ref is no proof of what it runs.
    is_indirect: bool = False
    # If a job can misname its repository or default branch: what keeps its caches from those that it would pass for.
    pipeline: str = ""
    # Why it may run another commit than its ref's, chosen by someone who has no say over that ref, as a clause.
    unproven: str = ""

    @classmethod
    def of_ref(cls, repository: str, ref: str, default_branch: str = "") -> Origin:
        """A run of the repository's own code. `ref` is refs/heads/NAME, refs/tags/NAME, or a name of either."""
        kind = next((kind for kind, prefix in _PREFIXES.items() if ref.startswith(prefix)), "")
        name = ref.removeprefix(_PREFIXES.get(kind, ""))
        # No worker runs a tag of that name.
        kind = kind or (BRANCH if name and name == default_branch else "")
        return cls(repository.lower(), kind, name, default_branch, stranger="")

    @classmethod
    def of_pull_request(
        cls, repository: str, source: str | None, branch: str, default_branch: str = ""
    ) -> Origin:
        """`source` is the repository that has its branch, or None if that is deleted or hidden."""
        repository = repository.lower()
        fork = source.lower() if source and source.lower() != repository else ""
        where = f"the fork {fork}" if fork else "a fork that is deleted or hidden"
        stranger = "" if source and not fork else f"it is a pull request from {where}"
        return cls(repository, PULL_REQUEST, branch, default_branch, fork, stranger)

    @property
    def is_default_branch(self) -> bool:
        """Whether it is sure to run the default branch's own code."""
        return self.kind == BRANCH and self.ref == self.default_branch and bool(self.line)

    @property
    def line(self) -> str | None:
        """Names the line of work whose code it runs, within its repository. None if that is not sure.

        Jobs of one line may trust what the others have left. No branch, tag or fork can take another's.
        """
        if self.is_indirect or not (self.repository and self.kind and self.ref):
            return None
        if self.kind == PULL_REQUEST:
            is_known = self.fork or not self.stranger
            return f"pulls/{self.fork or self.repository}/{self.ref}" if is_known else None
        return None if self.stranger else _PREFIXES[self.kind].removeprefix("refs/") + self.ref


@dataclass(frozen=True)
class Admission:
    """Whose jobs a pool takes. As it stands, anyone's."""

    forks: bool = True
    refs: list[str] = field(default_factory=list)  # patterns; none for every ref and pull request
    repos: list[str] = field(default_factory=list)  # `admit.repos`
    served: list[str] = field(default_factory=list)  # the fleet's, as OWNER/NAME or OWNER/*

    def refusal(self, origin: Origin, pool: str) -> str | None:
        """Why the pool of that name refuses the job, and what would let it in. None if it takes the job."""
        found = self._objection(origin)
        return found and f"The pool {pool} refuses this job: {found[0]}. {found[1]}"

    def serves(self, repository: str) -> bool:
        names = repository, f"{repository.partition('/')[0]}/*"
        return not self.served or any(name in self.served for name in names)

    def _objection(self, origin: Origin) -> tuple[str, str] | None:
        repository = origin.repository or "its repository"
        if not self.serves(origin.repository):
            return f"the fleet does not serve {repository}", "To allow it, add it to the fleet's repos."
        if self.repos and origin.repository not in self.repos:
            return f"admit.repos lacks {repository}", "To allow it, add it there."
        # A CI system's lists can give a tag's run as a branch's, and all jobs trust the default branch's cache.
        if origin.kind == TAG and origin.default_branch in ("", origin.ref):
            return f"its tag {origin.ref} could pass for the default branch", "Give the tag another name."
        if self.refs and origin.kind == PULL_REQUEST:
            return "it is of a pull request, and the pool has admit.refs", "Send it to another pool."
        if origin.unproven and (self.refs or (origin.stranger and not self.forks)):
            also = " that admits forks" if origin.stranger else ""
            return origin.unproven, f"Send it to a pool without admit.refs{also}."
        if origin.stranger == _UNKNOWN and not self.forks:
            return _UNKNOWN, "It is judged again when the CI system has told that."
        if origin.stranger and not self.forks:
            return origin.stranger, "To allow it, give the pool `admit: {forks: true}`."
        if self.refs and not any(_matches(origin, pattern) for pattern in self.refs):
            subject = f"the {origin.kind or 'ref'} {origin.ref}" if origin.ref else "its unknown ref"
            return f"admit.refs ({', '.join(self.refs)}) lacks {subject}", "To allow it, add it there."
        return None


def _matches(origin: Origin, pattern: str) -> bool:
    """A pattern has neither ? nor [, as no ref has."""
    prefix = _PREFIXES.get(origin.kind, "")
    if pattern.startswith("refs/"):
        return bool(prefix) and fnmatchcase(prefix + origin.ref, pattern)
    return bool(origin.ref) and fnmatchcase(origin.ref, pattern)
