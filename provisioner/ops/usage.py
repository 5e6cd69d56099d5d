"""What each pool has used and cost over some days."""

import calendar
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.account import fleet_clients
from provisioner.aws.connection import FleetClients
from provisioner.aws.errors import explain
from provisioner.bucket.usage_records import read_days, read_meter
from provisioner.check import check
from provisioner.contract.messages import UnreadableMessageError
from provisioner.contract.rows import CONTROLLER, HOSTS
from provisioner.contract.usage import GAP_SECONDS, Day, Meter, date_of
from provisioner.cost.more_types import MoreTypes
from provisioner.cost.smaller_types import Advice, advice
from provisioner.cost.suggestions import Suggestion, suggestions
from provisioner.cost.usage import PeriodFigures, period_figures
from provisioner.errors import FleetError
from provisioner.ops.kept_usage import with_kept_days
from provisioner.ops.more_types import propose_types
from provisioner.ops.session import Session
from provisioner.spec.ci import titles_of
from provisioner.spec.diagnostics import quote
from provisioner.terraform.state import StateStore
from provisioner.text import counted
from provisioner.toolchain.picks import Fleet


@dataclass(frozen=True)
class Period:
    """Days in UTC, both ends included."""

    first: date
    last: date

    @property
    def dates(self) -> list[str]:
        return [str(self.first + timedelta(day)) for day in range((self.last - self.first).days + 1)]


@dataclass(frozen=True)
class FleetUsage:
    fleet: str
    first_day: str
    last_day: str
    recorded_since: str | None  # the period's first day that has a record
    pools: dict[str, PeriodFigures]
    removed_pools: list[str]  # those of `pools` that the fleet no longer has
    hosts: PeriodFigures | None  # throwaway hosts, held workers and image builders
    controller: PeriodFigures | None
    total: PeriodFigures
    gap_hours: float  # for how long the reconciler recorded nothing
    prices: list[str]
    notes: list[str]  # what the figures leave out
    more_types: list[MoreTypes]  # for the pools whose jobs have long waited for capacity
    suggestions: list[Suggestion]
    advice: list[Advice]  # on cheaper instance types


def today() -> date:
    return date.fromisoformat(date_of(time.time()))


def last_days(count: int, last: date) -> Period:
    return Period(last - timedelta(count - 1), last)


def calendar_month(month: str, latest: date) -> Period:
    """`month` is YYYY-MM, `this` or `last`. The period ends no later than `latest`."""
    this = latest.replace(day=1)
    named = {"this": this, "last": (this - timedelta(1)).replace(day=1)}
    if found := re.fullmatch(r"(2[0-9]{3})-(0?[1-9]|1[0-2])", month.strip()):
        first = date(int(found[1]), int(found[2]), 1)
    elif month.strip().lower() in named:
        first = named[month.strip().lower()]
    else:
        raise FleetError(
            f"{quote(month)} is not a month.", f"Write this, last, or a month such as {this:%Y-%m}."
        )
    if first > latest:
        raise FleetError(f"{first:%Y-%m} has not begun.", f"The present month is {this:%Y-%m}.")
    return Period(first, min(latest, first.replace(day=calendar.monthrange(first.year, first.month)[1])))


def fleet_usage(session: Session, period: Period) -> FleetUsage:
    spec = session.spec()
    with session.account(spec) as account:
        clients, notes = fleet_clients(account, spec), []

        def with_kept(days: list[Day]) -> list[Day]:
            try:
                return with_kept_days(clients, StateStore(spec, account), days, period.dates)
            except (ClientError, FleetError) as error:
                # Who may see the figures need not be allowed to read the state.
                why = error if isinstance(error, FleetError) else explain(error)
                notes.append(f"Any records from before a destroy are left out. {why.message}")
                return days

        def propose(days: list[Day]) -> list[MoreTypes]:
            try:
                return list(propose_types(account, fleet, days)) if fleet else []
            except (BotoCoreError, ClientError) as error:
                notes.append(f"No further instance types are proposed. {explain(error).message}")
                return []

        # A pool that does not validate keeps its figures, and gets no advice.
        fleet = check(session.file, budget=False).valid_part
        found = usage(clients, period, time.time(), with_kept, fleet, propose=propose)
    return replace(found, notes=[*found.notes, *notes])


def usage(
    clients: FleetClients,
    period: Period,
    now: float,
    with_kept: Callable[[list[Day]], list[Day]] = list,
    fleet: Fleet | None = None,
    *,
    propose: Callable[[list[Day]], Iterable[MoreTypes]] = lambda _: (),
) -> FleetUsage:
    """Reads one object for each day, however many workers there were."""
    try:
        meter = read_meter(clients)
        days = read_days(clients, (each for each in period.dates if meter is None or each < meter.day.date))
    except UnreadableMessageError as error:
        raise FleetError(str(error)) from None
    if meter and meter.day.date in period.dates:
        days.append(meter.day)
    days = with_kept(days)
    present = meter.day.capacity if meter else {}
    rows = sorted({row for day in days for row in (*day.totals, *day.capacity)})
    pools = {row: period_figures(days, [row]) for row in rows if row not in (HOSTS, CONTROLLER)}
    total = period_figures(days, rows)
    gap = sum(day.gap_seconds for day in days) + _open_gap(meter, period, now)
    return FleetUsage(
        fleet=clients.fleet,
        first_day=str(period.first),
        last_day=str(period.last),
        recorded_since=days[0].date if days else None,
        pools=pools,
        removed_pools=[name for name in pools if meter and name not in present],
        hosts=period_figures(days, [HOSTS]) if HOSTS in rows else None,
        controller=period_figures(days, [CONTROLLER]) if CONTROLLER in rows else None,
        total=total,
        gap_hours=round(gap / 3600, 2),
        prices=sorted({source for day in days for source in day.prices}),
        notes=_notes(days, period, total, gap),
        more_types=list(propose(days)),
        suggestions=suggestions(days, present),
        advice=advice(days, fleet.pools if fleet else {}),
    )


def _open_gap(meter: Meter | None, period: Period, now: float) -> float:
    """The period's seconds since the last pass, if the reconciler has stopped."""
    if meter is None or now - meter.until <= GAP_SECONDS:
        return 0
    start, end = (calendar.timegm(day.timetuple()) for day in (period.first, period.last + timedelta(1)))
    return max(0, min(now, end) - max(meter.until, start))


def _notes(days: list[Day], period: Period, total: PeriodFigures, gap: float) -> list[str]:
    notes, with_queue = [], titles_of(lambda block: block.has_job_queue)
    if days and days[0].date > str(period.first):
        notes.append(f"The records begin on {days[0].date}.")
    if gap:
        length = counted(round(gap / 60), "minute") if gap < 2 * 3600 else counted(round(gap / 3600), "hour")
        notes.append(f"The reconciler recorded nothing for {length}, so the figures may be too low.")
    if days and total.jobs is None:
        notes.append(f"Jobs, waits and the idle share are known only for a {with_queue} fleet.")
    if untimed := (total.jobs or 0) - (total.timed_jobs or 0):
        notes.append(
            f"The waits leave out {counted(untimed, 'job')} whose start {with_queue} did not report in time."
        )
    if total.unpriced_hours:
        notes.append(
            f"The cost leaves out {total.unpriced_hours:,.1f} hours of instance types that have no price."
        )
    return [*notes, *sorted({problem for day in days for problem in day.price_problems})]
