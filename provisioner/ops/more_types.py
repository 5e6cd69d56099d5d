"""Finds, for each pool that has long waited for capacity, the further types that its region offers."""

from collections.abc import Iterator, Sequence

from provisioner.aws.account import Account
from provisioner.contract.usage import Day
from provisioner.cost.more_types import MoreTypes, candidates, long_wait, more_types
from provisioner.toolchain.picks import Fleet
from provisioner.workers.launch import zones_offering


def propose_types(account: Account, fleet: Fleet, days: Sequence[Day]) -> Iterator[MoreTypes]:
    for name, pool in fleet.pools.items():
        if not long_wait(days, name, ()):
            continue
        own, others = pool.spec.instance, candidates(pool)
        offered = zones_offering(account, [*own, *others]).keys()
        # A group has only the types that are offered.
        if waited := long_wait(days, name, offered & own):
            yield more_types(pool, waited, offered & others, account.prices([*own, *(offered & others)]))
