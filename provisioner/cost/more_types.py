"""Proposes further instance types for a pool whose jobs have long waited for capacity. Pure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from provisioner import catalog
from provisioner.contract.usage import DAY_SECONDS, Day
from provisioner.cost.prices import Prices
from provisioner.toolchain.other_types import on_types
from provisioner.toolchain.picks import ResolvedPool
from provisioner.toolchain.target import Machine, machine

# Of all jobs together.
_LONG_SECONDS, _LONG_SECONDS_A_DAY = 30 * 60, 10 * 60
_MOST_TYPES = 3
_MOST_TIMES_THE_PRICE = 2.5


@dataclass(frozen=True)
class FurtherType:
    type: str
    gpu: str | None
    hourly: float


@dataclass(frozen=True)
class MoreTypes:
    pool: str
    wait_hours: float  # of its jobs, on the days when it had its present types
    hourly: float  # of its first type
    types: list[FurtherType]  # none, if none fits
    instance: list[str]  # the field's new value
    cuda_arch: list[str] | None  # and this one's, if it has to change


def long_wait(days: Sequence[Day], pool: str, types: Collection[str]) -> float:
    """The seconds that the pool's jobs waited while all these types were empty, if that is long, or else 0."""
    waited = sum(
        day.totals[pool].drought_job_seconds
        for day in days
        if pool in day.scarce_types and {*types} <= {*day.scarce_types[pool]}
    )
    length = sum(day.seconds - day.gap_seconds for day in days) / DAY_SECONDS
    return waited if waited >= max(_LONG_SECONDS, _LONG_SECONDS_A_DAY * length) else 0


def candidates(pool: ResolvedPool) -> list[str]:
    """The other types on which a job finds as much as on one of the pool's own."""
    own = [machine(name) for name in pool.spec.instance]
    others = (machine(name) for name in catalog.load().instances if name not in pool.spec.instance)
    return [each.name for each in others if any(_stands_in(each, one, pool) for one in own if one.known)]


def _stands_in(other: Machine, own: Machine, pool: ResolvedPool) -> bool:
    new, old = other.instance, own.instance
    return (
        (new.arch, new.gpu_count, other.driver_kind) == (old.arch, old.gpu_count, own.driver_kind)
        and old.vcpus <= new.vcpus <= 2 * old.vcpus
        and new.memory_mib >= old.memory_mib
        and (other.family.gpu_mib or 0) >= (own.family.gpu_mib or 0)
        and (new.local_gb >= old.local_gb or not pool.spec.local_disk)
        # Burstable and flex types have less of each vCPU, and the others without a GPU have other accelerators.
        and bool(new.gpu_count or (new.family[0] in "cmr" and "flex" not in new.family))
    )


def more_types(pool: ResolvedPool, waited: float, offered: Collection[str], prices: Prices) -> MoreTypes:
    """`offered` are the candidates that the region has. The proposed ones fit together, and not only one by one."""
    own_price, added, grown = _hourly(pool, pool.spec.instance[0], prices), list[FurtherType](), pool
    for each in _by_price(pool, offered, prices):
        # A family's sizes share their hosts, so they are empty together.
        families = {machine(name).instance.family for name in grown.spec.instance}
        is_new = machine(each.type).instance.family not in families
        is_wanted = is_new and len(added) < _MOST_TYPES and each.hourly <= _MOST_TIMES_THE_PRICE * own_price
        if is_wanted and (fitting := on_types(grown, [*grown.spec.instance, each.type])):
            added, grown = [*added, each], fitting
    archs = list(grown.spec.cuda_arch) if grown.spec.cuda_arch != pool.spec.cuda_arch else None
    return MoreTypes(pool.name, round(waited / 3600, 2), own_price, added, list(grown.spec.instance), archs)


def _by_price(pool: ResolvedPool, types: Collection[str], prices: Prices) -> Iterator[FurtherType]:
    for hourly, name in sorted((_hourly(pool, name, prices), name) for name in types):
        if hourly:
            yield FurtherType(name, machine(name).instance.gpu, hourly)


def _hourly(pool: ResolvedPool, name: str, prices: Prices) -> float:
    return round(prices.hourly.get((name, pool.spec.is_windows), 0), 4)
