"""The table of hosts that `fleet hosts` and `fleet status` print."""

from typing import Any

from provisioner.cli import output
from provisioner.text import table


def hosts_text(hosts: list[dict[str, Any]]) -> str:
    rows = [
        [
            *(host[key] for key in ("name", "id", "pool", "type", "state")),
            _left(host["seconds_left"]),
            _cost(host["cost"]),
            host["owner"],
        ]
        for host in hosts
    ]
    head = ["NAME", "ID", "POOL", "TYPE", "STATE", "LEFT", "COST", "OWNER"]
    faults = (f"! {host['name']}: {host['fault']}" for host in hosts if host["fault"])
    return "\n".join([table([head, *rows], output.width()), *faults])


def _left(seconds: int) -> str:
    return f"{seconds // 3600}h{seconds % 3600 // 60:02}m" if seconds else "expired"


def _cost(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.2f}"
