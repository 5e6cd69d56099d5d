"""Remembers the workers that left CI with a lost GPU or a full disk, since they are gone within a minute. Pure."""

import time
from dataclasses import replace

from provisioner.contract.ledger import Ledger, WorkerFault, damage_notice
from provisioner.reconciler.model import World

_SHOWN_SECONDS = 24 * 3600
_SHOWN_FAULTS = 10


def with_faults(ledger: Ledger, world: World) -> Ledger:
    """Records the latest faults, and adds a notice for each of them and for each damaged object."""
    found = {
        worker.id: WorkerFault(pool.name, worker.fault or "", world.now)
        for pool in world.pools
        for worker in pool.machines
        if worker.has_left and not worker.is_held
    }
    known = sorted((found | ledger.faults).items(), key=lambda each: each[1].at)
    faults = {id: fault for id, fault in known[-_SHOWN_FAULTS:] if world.now - fault.at < _SHOWN_SECONDS}
    notices = [
        f"{id} of {fault.pool} left CI at {time.strftime('%H:%M', time.gmtime(fault.at))} UTC. {fault.reason}"
        for id, fault in faults.items()
    ]
    damaged = {key: at for key, at in ledger.damaged.items() if world.now - at < _SHOWN_SECONDS}
    return replace(
        ledger,
        faults=faults,
        damaged=damaged,
        notices=[*ledger.notices, *notices, *map(damage_notice, damaged)],
    )
