"""Which part of the shared caches each machine gets, and the session policy that holds it to that. Pure."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from provisioner.contract import caches, tags
from provisioner.contract.admission import BRANCH, PULL_REQUEST, Origin
from provisioner.contract.caches import Prefixes
from provisioner.reconciler.model import World

# Too long for anyone to find another name with the same digest.
_DIGEST_LENGTH = 24


@dataclass(frozen=True)
class Access:
    pool: str
    repository: str | None  # a digest; None for a host, which may read any
    line: str | None  # a digest; None for the default branch
    run: str | None = None  # of a job from a queue
    may_borrow: bool = False  # it may read what the default branch has compiled in other pools
    may_be_tag: bool = False  # it is listed as a branch's job, as is that of a tag which was deleted since

    @classmethod
    def of_job(cls, pool: str, origin: Origin, run: str) -> "Access":
        """What may be anyone's code, whichever branch it names, shares its entries with its own run alone."""
        owner = origin.repository, *filter(None, [origin.pipeline])
        line = None if origin.is_default_branch else _digest(*owner, origin.line or f"runs/{run}")
        repository = _digest(*owner)
        may_be_tag = origin.kind == BRANCH and bool(origin.line) and not origin.is_default_branch
        return cls(pool, repository, line, f"{repository}/{run}", origin.kind == PULL_REQUEST, may_be_tag)

    @classmethod
    def of_shared_worker(cls, pool: str) -> "Access":
        """A worker that takes one job after another cannot keep them apart, so its pool is the boundary."""
        return cls(pool, _digest(""), None)

    @classmethod
    def of_host(cls, pool: str, owner: str) -> "Access":
        return cls(pool, None, _digest("", f"hosts/{owner}"))

    def for_its_run_alone(self) -> "Access":
        return replace(self, line=_digest(self.run or ""), may_be_tag=False)

    def default_branch(self, folder: str) -> str:
        """For a host, the prefix of every repository's."""
        return f"{caches.DEFAULT_BRANCHES}{folder}{self.repository + '/' if self.repository else ''}"

    def prefixes(self, folder: str, others: Sequence[str] = ()) -> Prefixes:
        """`others` are further prefixes to read."""
        trusted = [self.default_branch(folder)] if self.repository else []
        own = [f"{caches.OTHER_LINES}{folder}{self.line}/"] if self.line else []
        read = [*own, *trusted, *others]
        return Prefixes(read[0], read)


def accesses(world: World) -> Iterator[tuple[str, Access | None]]:
    """Each machine that should hold a grant. The access is None while the CI system has not named its job."""
    taken, finished = (world.demand.taken, world.demand.finished) if world.demand else ({}, ())
    for pool in world.pools:
        for worker in pool.workers:
            job = taken.get(worker.id)
            if worker.is_held or worker.id in finished:
                continue
            if not pool.labels:
                yield worker.id, Access.of_shared_worker(pool.name)
            elif job and job.origin.repository and job.run:
                yield worker.id, Access.of_job(pool.name, job.origin, job.run)
            elif job or ((runner := world.ledger.runner(worker.id)) and runner.state == "busy"):
                yield worker.id, None
    pools = {pool.name for pool in world.pools}
    for id, instance in world.instances.items():
        own = instance.tags
        # A held worker has run a job, which may have left anything on it.
        if own.get(tags.PURPOSE) == "host" and tags.HELD not in own and own.get(tags.POOL) in pools:
            yield id, Access.of_host(own[tags.POOL], own.get(tags.OWNER, id))


def session_policy(bucket_arn: str, compile: Prefixes, archives: Prefixes | None) -> str:
    """At most 2,048 characters. Compile caches cannot be listed: an entry is found only by one who has its inputs."""
    both = [compile, *([archives] if archives else [])]

    def allow(actions: list[str], prefixes: list[str]) -> dict[str, object]:
        resources = [f"{bucket_arn}/{prefix}*" for prefix in prefixes]
        return {"Effect": "Allow", "Action": actions, "Resource": resources}

    statements = [
        allow(["s3:GetObject", "s3:PutObject", "s3:AbortMultipartUpload"], [each.write for each in both]),
        allow(["s3:GetObject"], [prefix for each in both for prefix in each.read if prefix != each.write]),
    ]
    statements = [each for each in statements if each["Resource"]]
    if archives:
        listable = {"StringLike": {"s3:prefix": [f"{prefix}*" for prefix in archives.read]}}
        statements.append(
            {"Effect": "Allow", "Action": "s3:ListBucket", "Resource": bucket_arn, "Condition": listable}
        )
    return json.dumps({"Version": "2012-10-17", "Statement": statements}, separators=(",", ":"))


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:_DIGEST_LENGTH]
