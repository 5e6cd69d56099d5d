"""What `fleet usage` says of the jobs that waited for capacity."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from provisioner.text import counted

if TYPE_CHECKING:
    from provisioner.cost.more_types import MoreTypes
    from provisioner.ops.usage import FleetUsage


def capacity_lines(found: "FleetUsage") -> Iterator[str]:
    proposals = {each.pool: each for each in found.more_types}
    for name, figures in found.pools.items():
        if waited := _length(figures.capacity_wait_hours):
            proposal = f" {_proposal(proposals[name])}" if name in proposals else ""
            yield f"{name}: jobs waited {waited} in all while no zone had capacity.{proposal}"
        if waited := _length(figures.quota_wait_hours):
            yield f"{name}: jobs waited {waited} in all for a vCPU quota. `fleet doctor` prints the request."


def _length(hours: float | None) -> str | None:
    if not (hours and (minutes := round(hours * 60))):
        return None
    return counted(minutes, "minute") if minutes < 100 else f"{hours:,.1f} hours"


def _proposal(more: "MoreTypes") -> str:
    if not more.types:
        return "No other family near its price fits it. Consider a reservation."
    prices = (f"{each.type} ({f'{each.gpu}, ' if each.gpu else ''}${each.hourly:.2f})" for each in more.types)
    fields = {"instance": more.instance, "cuda_arch": more.cuda_arch}
    changes = (f"`{name}: [{', '.join(values)}]`" for name, values in fields.items() if values)
    return (
        f"Beside {more.instance[0]} (${more.hourly:.2f} an hour), its toolchain fits {', '.join(prices)}. "
        f"Set {' and '.join(changes)}."
    )
