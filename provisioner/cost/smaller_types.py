"""Turns what a pool's jobs have used into advice on cheaper instance types, in dollars a month. Pure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile
from typing import Literal

from provisioner import catalog
from provisioner.contract.job_report import Use
from provisioner.contract.usage import DAY_SECONDS, PARTIAL, Day
from provisioner.cost.prices import HOURS_A_MONTH, SHIPPED_REGION, shipped
from provisioner.cost.suggestions import FEWEST_DAYS, FEWEST_JOBS
from provisioner.text import counted
from provisioner.toolchain.other_types import fits
from provisioner.toolchain.picks import ResolvedPool
from provisioner.toolchain.target import Machine, machine

Kind = Literal["smaller-type", "fewer-gpus", "idle-gpu"]
# The type that jobs ran on, how many of its GPUs they used, and all else.
_TypeUse = tuple[Machine, str, Use]

_LEAST_SAVING = 10
# A peak may take this much of the type that is advised.
_FULL = 0.8
# With less of the pool's busy time sampled, some job's peak may be unknown.
_SAMPLED_SHARE = 0.9
# Another model of GPU is slower, which matters little only if it is mostly idle.
_IDLE_GPU_SHARE = 0.25
# Less of the jobs' time is not worth a second job, with its boot and its artifacts.
_CPU_ONLY_SHARE = 0.25
_CPU_FAMILIES = {"c7i", "m7i", "r7i", "c7g", "m7g", "r7g"}


@dataclass(frozen=True)
class Advice:
    pool: str
    kind: Kind
    instance: str
    monthly_saving: float  # of this piece by itself
    reason: str


def advice(days: Sequence[Day], pools: Mapping[str, ResolvedPool]) -> list[Advice]:
    """Only the jobs that ran on a pool's present types count, so advice ends once it is followed."""
    return [
        each
        for _, pool in sorted(pools.items())
        # A reservation is paid for whether the pool leaves it or not.
        if not pool.spec.reservation
        for each in _Jobs(pool, days).advice()
        if each.monthly_saving >= _LEAST_SAVING
    ]


class _Jobs:
    def __init__(self, pool: ResolvedPool, days: Sequence[Day]) -> None:
        self._pool, name, types = pool, pool.name, {*pool.spec.instance}
        days = [
            *dropwhile(lambda day: name not in day.totals or not types & day.totals[name].use.keys(), days)
        ]
        totals = [day.totals[name] for day in days if name in day.totals]
        self._days = sum(day.seconds - day.gap_seconds for day in days) / DAY_SECONDS
        self._busy = sum(each.busy for each in totals)
        prices = shipped(SHIPPED_REGION).hourly
        self._prices = {
            type: price for (type, windows), price in prices.items() if windows == pool.spec.is_windows
        }
        self._uses = [
            (machine(type), gpus, use)
            for each in totals
            for type, by_gpus in each.use.items()
            for gpus, use in by_gpus.items()
            if type in types and type in self._prices and machine(type).known
        ]

    def advice(self) -> Iterator[Advice]:
        everything = _sum(self._uses)
        if self._days < FEWEST_DAYS or everything.jobs < FEWEST_JOBS:
            return
        if whole_pool := self._for_all(everything):
            yield whole_pool
        else:
            yield from self._for_those_with_fewer_gpus(everything)
        yield from self._for_idle_gpus(everything)

    def _for_all(self, use: Use) -> Advice | None:
        is_sampled = use.seconds - use.partial_seconds >= _SAMPLED_SHARE * max(self._busy, use.seconds)
        if not is_sampled or not (found := self._cheapest(self._uses, use)):
            return None
        has_fewer = found.instance.gpu_count < self._most_gpus
        gpus = f" used at most {use.gpus} of {self._most_gpus} GPUs, and" if has_fewer else ""
        reason = f"Its {counted(use.jobs, 'job')}{gpus} peaked at {_peaks(use)}."
        return self._advice("fewer-gpus" if has_fewer else "smaller-type", found, self._uses, reason)

    def _for_those_with_fewer_gpus(self, everything: Use) -> Iterator[Advice]:
        """The best pool of their own for those that leave GPUs unused."""
        options = []
        for most in range(1, self._most_gpus):
            uses = [each for each in self._uses if each[1] != PARTIAL and each[2].gpus <= most]
            use = _sum(uses)
            found = use.jobs >= FEWEST_JOBS and self._cheapest(uses, use)
            if found and found.instance.gpu_count < self._most_gpus:
                reason = (
                    f"{use.jobs:,} of its {everything.jobs:,} jobs used at most {use.gpus} of {self._most_gpus} GPUs, "
                    f"and peaked at {_peaks(use)}. Give those a pool of their own."
                )
                options.append(self._advice("fewer-gpus", found, uses, reason))
        yield from sorted(options, key=lambda each: -each.monthly_saving)[:1]

    def _for_idle_gpus(self, use: Use) -> Iterator[Advice]:
        if not use.cpu_only_seconds or use.cpu_only_seconds < _CPU_ONLY_SHARE * use.seconds:
            return
        types = (machine(name) for name in self._prices if name.partition(".")[0] in _CPU_FAMILIES)
        roomy = (each for each in types if self._has_room(each, use))
        if found := self._first_that_fits(_for_building(self._pool), roomy):
            reason = (
                f"For {use.cpu_only_seconds / use.seconds:.0%} of its jobs' time the CPU worked and no GPU was in "
                "use. Build in a job of its own, in a pool without a GPU that names its `cuda_arch`."
            )
            yield self._advice("idle-gpu", found, self._uses, reason)

    @property
    def _most_gpus(self) -> int:
        return max(type.instance.gpu_count for type, _, _ in self._uses)

    def _cheapest(self, uses: Sequence[_TypeUse], use: Use) -> Machine | None:
        """One that is cheaper than each of the pool's, with the same kind of processor or of GPU."""
        present = [machine(name) for name in self._pool.spec.instance]
        ceiling = min(self._prices.get(each.name, 0) for each in present)
        known = catalog.load().instances
        cheaper = (machine(name) for name, price in self._prices.items() if price < ceiling and name in known)
        used = {own for own, _, _ in uses}
        alike = (each for each in cheaper if any(_is_alike(each, own, use) for own in used))
        return self._first_that_fits(self._pool, (each for each in alike if self._has_room(each, use)))

    def _has_room(self, type: Machine, use: Use) -> bool:
        """As much as the jobs have now is always enough."""
        present = [each.instance for each, _, _ in self._uses]
        cores = min(use.peak_cores / _FULL, max(each.vcpus for each in present))
        memory = min(use.peak_memory_mib / _FULL, max(each.memory_mib for each in present))
        return type.known and type.instance.vcpus >= cores and type.instance.memory_mib >= memory

    def _first_that_fits(self, pool: ResolvedPool, types: Iterable[Machine]) -> Machine | None:
        by_price = sorted(types, key=lambda each: (self._prices[each.name], each.name))
        return next((each for each in by_price if fits(pool, each.name)), None)

    def _advice(self, kind: Kind, type: Machine, uses: Sequence[_TypeUse], reason: str) -> Advice:
        """What was paid, on spot too, is taken to shrink as the list price does."""
        saved = 0.0
        for own, _, use in uses:
            moved = use.cpu_only_seconds / (use.seconds or 1) if kind == "idle-gpu" else 1
            saved += use.cost * moved * (1 - self._prices[type.name] / self._prices[own.name])
        monthly = saved / self._days * HOURS_A_MONTH / 24
        return Advice(self._pool.name, kind, type.name, round(monthly, 2), reason)


def _sum(uses: Iterable[_TypeUse]) -> Use:
    return sum((use for _, _, use in uses), Use())


def _for_building(pool: ResolvedPool) -> ResolvedPool:
    """The pool without its driver, and still building for its GPUs."""
    spec = pool.spec.model_copy(update={"driver": None, "cuda_arch": pool.toolchain.cuda_arch})
    return replace(pool, spec=spec, toolchain=replace(pool.toolchain, driver=None))


def _is_alike(other: Machine, own: Machine, use: Use) -> bool:
    if not own.instance.gpu_count:
        return other.instance.family == own.instance.family
    # Without samples of the GPUs, or the size of their memory, nothing says that others would do.
    size, own_size = other.family.gpu_mib, own.family.gpu_mib
    if use.gpu_share is None or not size or not own_size or other.instance.gpu_count < use.gpus:
        return False
    if size < min(use.peak_gpu_memory_mib / _FULL, own_size):
        return False
    is_mostly_idle = use.gpu_share * own.instance.gpu_count / max(use.gpus, 1) < _IDLE_GPU_SHARE
    return other.instance.gpu == own.instance.gpu or (other.capability == own.capability and is_mostly_idle)


def _peaks(use: Use) -> str:
    cpu = f"{use.peak_cores:.1f} vCPUs"
    memory = f"{use.peak_memory_mib / 1024:,.1f} GiB of memory"
    if not use.gpu_seconds:
        return f"{cpu} and {memory}"
    return f"{cpu}, {memory} and {use.peak_gpu_memory_mib / 1024:,.1f} GiB of a GPU's"
