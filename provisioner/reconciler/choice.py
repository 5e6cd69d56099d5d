"""Which pools may take a job, and with which labels a runner registers. Pure.

The reconciler, `fleet jobs` and the sandbox all ask here.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import combinations

from provisioner.contract.admission import Admission, Origin
from provisioner.contract.offers import Offer
from provisioner.reconciler import runs_on_labels

# A job that names no pool waits for the cheapest rather than go to one that costs more than this many times as much.
_FAR_DEARER = 3
# GitHub registers no runner beyond these.
_MOST_LABELS, _LONGEST_LABEL = 100, 256


@dataclass(frozen=True)
class Choice:
    pools: tuple[str, ...] = ()  # the cheapest first
    refusal: str | None = None  # if pools offer the job and none admits it: the first one's reason


class Chooser:
    """Labels are in lower case."""

    def __init__(self, offers: Iterable[Offer]) -> None:
        self._offers = {
            each.name: each for each in sorted(offers, key=lambda each: (_price(each), each.name))
        }
        self._labels = {name: frozenset(each.labels) for name, each in self._offers.items()}
        self._words = frozenset().union(*self._labels.values())
        self._names = {name: runs_on_labels.names_of(each) for name, each in self._offers.items()}
        self._choices: dict[tuple[frozenset[str], Origin | None], Choice] = {}
        self._offering: dict[tuple[frozenset[str], str | None], Sequence[Offer]] = {}
        self._standing: dict[str, frozenset[str]] = {}

    def choose(self, labels: frozenset[str], origin: Origin | None = None) -> Choice:
        """Without an origin, it goes by the labels alone."""
        if (labels, origin) not in self._choices:
            self._choices[labels, origin] = self._choose(labels, origin)
        return self._choices[labels, origin]

    def needs_origin(self, labels: frozenset[str]) -> bool:
        """Whether a pool that offers these labels refuses some jobs."""
        return any(self._offers[name].admission != Admission() for name in self.choose(labels).pools)

    def nearest(self, labels: frozenset[str]) -> tuple[str | None, list[str]]:
        """For a job that no pool offers: the pool that comes closest, a mistyped one too, and what it lacks."""
        if not (labels and self._offers):
            return None, []
        lacks = {name: self._lacks(labels, offer) for name, offer in self._offers.items()}

        def distance(name: str) -> float:
            wanted = (each.removeprefix("runner=") for each in lacks[name])
            likeness = (max(SequenceMatcher(None, a, b).ratio() for b in self._labels[name]) for a in wanted)
            return sum(1 - each for each in likeness)

        best = min(self._offers, key=distance)
        return best, lacks[best]

    def standing_labels(self, pool: str) -> frozenset[str]:
        """For a runner that waits for no job in particular.

        The CI system gives it any job whose labels it has. So it goes without its platform's labels if a job that
        asks for nothing but some of those belongs in another pool. And a pool that refuses some jobs leaves out
        what it shares with a pool that might admit them, since a refused job fails.
        """
        if pool not in self._standing:
            offer = self._offers[pool]
            bare = (
                each
                for size, _ in enumerate(offer.platform, 1)
                for each in combinations(offer.platform, size)
            )
            others = self._offers.values() if offer.admission != Admission() else ()
            rivals = {each.name for each in others if each.admission != offer.admission}
            choices = (self.choose(frozenset(each)).pools for each in bare)
            would_spill = any(pool not in pools or not rivals.isdisjoint(pools) for pools in choices)
            shared = {label for name in rivals for label in self._offers[name].own_labels} - {pool.lower()}
            kept = offer.own_labels if would_spill and offer.own_labels else self._labels[pool]
            self._standing[pool] = kept - shared
        return self._standing[pool]

    def runner_labels(self, pool: str, labels: frozenset[str]) -> frozenset[str]:
        """For a runner that is to take a job with these labels."""
        if labels <= (standing := self.standing_labels(pool)):
            return standing
        return labels | standing if labels <= self._labels[pool] else labels

    def _choose(self, labels: frozenset[str], origin: Origin | None) -> Choice:
        """A job that is refused gets no dearer pool for it, and none with grants."""
        key = labels, origin.repository if origin else None
        if key not in self._offering:
            self._offering[key] = self._offered_by(*key)
        reasons = {
            each.name: each.admission.refusal(origin, each.name) if origin else None
            for each in self._offering[key]
        }
        pools = tuple(name for name, reason in reasons.items() if not reason)
        return Choice(pools, None if pools else next(iter(reasons.values()), None))

    def _offered_by(self, labels: frozenset[str], repository: str | None) -> Sequence[Offer]:
        if not 0 < len(labels) <= _MOST_LABELS or max(map(len, labels)) > _LONGEST_LABEL:
            return ()
        found = [offer for name, offer in self._offers.items() if labels <= self._labels[name]]
        if found or (parts := runs_on_labels.parse(labels)) is None:
            is_named = any(labels.difference(offer.platform) & offer.own_labels for offer in found)
        else:
            # Holding each job against every pool would take a large fleet many seconds.
            needed = runs_on_labels.needed_names(parts)
            named = (each for name, each in self._offers.items() if not needed or needed & self._names[name])
            found = [each for each in named if not runs_on_labels.unmet(parts, each, self._words)]
            ranks = [runs_on_labels.closeness(parts, offer) for offer in found]
            best = max(ranks, default=None)
            found = [offer for offer, rank in zip(found, ranks, strict=True) if rank == best]
            is_named = any(runs_on_labels.is_named(parts, offer) for offer in found)
        its_own = [each for each in found if not each.admission.repos or repository in each.admission.repos]
        plainest = found if is_named else _plainest(its_own if repository and its_own else found)
        # A pool called `windows` has no other name by which a job could ask for it.
        return [each for each in found if each in plainest or each.name.lower() in labels]

    def _lacks(self, labels: frozenset[str], offer: Offer) -> list[str]:
        if (parts := runs_on_labels.parse(labels)) is None:
            return sorted(labels - self._labels[offer.name])
        return runs_on_labels.unmet(parts, offer, self._words)


def _plainest(offers: Sequence[Offer]) -> Sequence[Offer]:
    """Of pools in the order of their prices, those in which a job that names none of them may run."""
    plain = [each for each in offers if not each.has_grants] or offers
    first = min(
        plain, key=lambda each: (each.os.startswith("windows"), each.arch == "arm64"), default=Offer()
    )
    return [
        each
        for each in plain
        if each.platform == first.platform and _price(each) <= _FAR_DEARER * _price(first)
    ]


def _price(offer: Offer) -> float:
    return offer.hourly or math.inf
