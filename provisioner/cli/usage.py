"""The command that shows what a fleet has used."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from provisioner.cli import output
from provisioner.cli.options import DEFAULT_FILE, File, Format, Output, Sandbox
from provisioner.cli.terminal import session
from provisioner.cli.usage_capacity import capacity_lines
from provisioner.text import counted, table

if TYPE_CHECKING:
    from provisioner.cost.usage import PeriodFigures
    from provisioner.ops.usage import FleetUsage

app = typer.Typer()
_DEFAULT_DAYS = 30
_TREND_WIDTH = 15
_BARS = "▁▂▃▄▅▆▇█"
_UNKNOWN = "-"


@app.command(rich_help_panel="Workers", epilog="Example: fleet usage --month last")
def usage(
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    format: Output = Format.text,
    days: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=3660,
            metavar="N",
            help="The last N days, today included.",
            show_default=str(_DEFAULT_DAYS),
        ),
    ] = None,
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="A calendar month instead; also this or last.")
    ] = None,
) -> None:
    """Show each pool's jobs, waits, machine-hours, GPU use and estimated cost."""
    from provisioner.ops.usage import calendar_month, fleet_usage, last_days, today

    if days and month is not None:
        raise typer.BadParameter("Give --days or --month, not both.")
    period = last_days(days or _DEFAULT_DAYS, today()) if month is None else calendar_month(month, today())
    found = fleet_usage(session(file, sandbox), period)
    if format is Format.json:
        output.result_json(asdict(found))
    elif found.recorded_since:
        output.result(usage_text(found, output.width()))
    else:
        writer = (
            "In the sandbox, `fleet reconcile` writes" if sandbox else "An applied fleet's reconciler writes"
        )
        lines = [f"{found.fleet} has no records from {found.first_day} to {found.last_day}. {writer} them."]
        output.result("\n".join([*lines, *found.notes]))


def usage_text(found: "FleetUsage", width: int) -> str:
    first = date.fromisoformat(found.recorded_since or found.first_day)
    last = date.fromisoformat(found.last_day)
    length = (last - first).days + 1
    step = math.ceil(length / _TREND_WIDTH)
    named = {
        f"{name} (removed)" if name in found.removed_pools else name: each
        for name, each in found.pools.items()
    }
    others = [("(hosts)", found.hosts), ("(Jenkins)", found.controller), ("total", found.total)]
    rows = [
        (name, *_cells(figures), _trend(figures, last, length, step))
        for name, figures in [*named.items(), *others]
        if figures
    ]
    head = ("POOL", "JOBS", "WAIT", "P95", "HOURS", "IDLE", "SPOT", "GPU", "CACHE", "COST", "TREND")
    prices = f" Prices are {' and '.join(found.prices)}, and EC2's own for spot." if found.prices else ""
    legend = [
        f"WAIT is the median. Each bar of TREND is the cost of {counted(step, 'day')}.",
        f"COST is an estimate for instances, disks and addresses.{prices}",
        *(
            [
                f"That of (hosts) includes the disks of stopped hosts, for {found.hosts.stopped_hours:,.1f} hours."
            ]
            if found.hosts and found.hosts.stopped_hours
            else []
        ),
    ]
    paragraphs = [
        f"{found.fleet}, {found.first_day} to {found.last_day} (UTC)",
        table([head, *rows], width),
        "\n".join([*legend, *found.notes]),
        "\n".join(capacity_lines(found)),
        "\n".join(
            f"{each.pool}: {'raise' if each.suggested > each.current else 'lower'} {each.field} "
            f"from {each.current} to {each.suggested}. {each.reason}"
            for each in found.suggestions
        ),
        "\n".join(
            f"{each.pool}: {each.instance} saves about ${each.monthly_saving:,.0f} a month. {each.reason}"
            for each in found.advice
        ),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _cells(figures: "PeriodFigures") -> Sequence[str]:
    hours, cost = figures.machine_hours, figures.cost
    shares = figures.idle_share, figures.spot_share, figures.gpu_use, figures.cache_hit_rate
    return (
        _UNKNOWN if figures.jobs is None else f"{figures.jobs:,}",
        *map(_duration, (figures.median_wait_seconds, figures.p95_wait_seconds)),
        f"{hours:,.{1 if hours < 100 else 0}f}",
        *(_UNKNOWN if share is None else f"{share:.0%}" for share in shares),
        f"${cost:,.{2 if cost < 100 else 0}f}",
    )


def _duration(seconds: int | None) -> str:
    if seconds is None:
        return _UNKNOWN
    if seconds < 100:
        return f"{seconds}s"
    return f"{seconds / 60:.{1 if seconds < 600 else 0}f}m" if seconds < 6000 else f"{seconds / 3600:.1f}h"


def _trend(figures: "PeriodFigures", last: date, length: int, step: int) -> str:
    """A bar for each `step` days, counted back from the last. Its height is the cost of their average day."""
    costs: list[list[float]] = [[] for _ in range(math.ceil(length / step))]
    for day in figures.days:
        costs[(last - date.fromisoformat(day.date)).days // step].append(day.cost)
    means = [sum(each) / len(each) if each else 0 for each in reversed(costs)]
    highest = max(means)
    return "".join(_BARS[math.ceil(mean / highest * len(_BARS)) - 1] if mean else "·" for mean in means)
