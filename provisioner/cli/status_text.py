"""The text of `fleet status` and `fleet hosts`."""

from datetime import datetime
from typing import Any

from provisioner.cli import output
from provisioner.ops.status import from_now
from provisioner.ops.status_model import FleetStatus, PoolStatus, WorkerStatus
from provisioner.text import columns, counted, table, time_left

_SHOWN_ERROR_LINES = 5


def status_text(found: FleetStatus, *, brief: bool = False) -> str:
    """A brief one lists only failed workers, and puts the pools that need a look, then the busiest, first."""
    if not found.pools:
        return f"{found.fleet} has no pools in {found.location}. `fleet apply` creates them."
    lines = [f"{found.fleet} in {found.location}"]
    lines += [f"webhook: {found.webhook_url}"] if found.webhook_url and not brief else []
    lines += [f"! {problem}" for problem in (*found.problems, *found.notices)]
    lines += [*_stuck_jobs(found), *_refused_jobs(found)]
    names = list(found.pools)
    if brief:
        names.sort(key=lambda name: _urgency(found.pools[name]), reverse=True)
    lines += [_pool_text(name, found.pools[name], brief=brief) for name in names]
    if found.hosts:
        lines += [f"{counted(len(found.hosts), 'host')}:", hosts_text(found.hosts)]
    return "\n".join(lines)


def _needs_a_look(worker: WorkerStatus) -> bool:
    return worker.state == "failed" or bool(worker.fault)


def _urgency(pool: PoolStatus) -> tuple[bool, int, int]:
    has_failure = any(_needs_a_look(worker) for worker in pool.workers)
    return bool(pool.problem or has_failure), pool.queued or 0, len(pool.workers)


def _stuck_jobs(found: FleetStatus) -> list[str]:
    """One entry for the jobs of a repository that ask for the same."""
    urls: dict[tuple[str, str, str], list[str]] = {}
    for job in found.unmatched:
        why = "No pool offers that."
        if job.nearest:
            why += f" The nearest is {job.nearest}, which lacks {', '.join(job.missing)}."
        urls.setdefault((job.repository, ", ".join(job.labels), why), []).append(job.url)
    for held in found.unserved:
        why = f"{held.why}. No worker is launched for it, but for a trial {from_now(held.retry_at)}."
        urls.setdefault((held.repository, ", ".join(held.labels), why), []).append(held.url)
    return [
        _printable(line)
        for (repository, labels, why), each in urls.items()
        for line in (
            f"! {counted(len(each), 'job')} of {repository} queued for [{labels}]: {each[0]}",
            f"  {why}",
        )
    ]


def _refused_jobs(found: FleetStatus) -> list[str]:
    """One entry for the jobs of a repository that are refused for one reason."""
    urls: dict[tuple[str, str], list[str]] = {}
    for job in found.refused:
        urls.setdefault((job.repository, job.reason), []).append(job.url)
    return [
        _printable(line)
        for (repository, reason), each in urls.items()
        for line in (f"! {counted(len(each), 'job')} of {repository} refused: {each[0]}", f"  {reason}")
    ]


def _printable(text: str) -> str:
    """Whoever opens a pull request chooses a job's labels."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _pool_text(name: str, pool: PoolStatus, *, brief: bool) -> str:
    counts = {"busy": pool.busy, "idle": pool.idle, "queued": pool.queued}
    jobs = "".join(f", {count} {word}" for word, count in counts.items() if count is not None)
    lines = [f"{name}: {len(pool.workers)} of {pool.desired} wanted (min {pool.min}, max {pool.max}){jobs}"]
    lines += [f"  role: {pool.role}"] if pool.role and not brief else []
    lines += [f"  ! {pool.problem}"] if pool.problem else []
    lines += [f"  {pool.notice}"] if pool.notice else []
    lines += [
        f"  empty: {each.type} ({each.market}) in {', '.join(each.zones) or 'some zone'}"
        for each in pool.empty
    ]
    workers = [each for each in (*pool.workers, *pool.warm) if not brief or _needs_a_look(each)]
    warm = {worker.id for worker in pool.warm}
    rows = [_worker_row(worker, is_warm=worker.id in warm) for worker in workers]
    for worker, row in zip(workers, columns(rows, indent="  ").split("\n"), strict=False):
        lines += [row, *(f"      | {line}" for line in worker.error[-_SHOWN_ERROR_LINES:])]
        lines += [f"      ! {worker.fault}"] if worker.fault else []
    for held in pool.held_workers:
        until = f"{datetime.fromisoformat(held.expires):%Y-%m-%d %H:%M} UTC"
        lines.append(f"  {held.id}  held as {held.name} by {held.owner} until {until}")
    return "\n".join(lines)


def _worker_row(worker: WorkerStatus, *, is_warm: bool) -> tuple[str, ...]:
    marks = {worker.job: worker.state == "ready", "warm": is_warm, "held": worker.held, "stale": worker.stale}
    state = f"{worker.state} at {worker.step}" if worker.step else worker.state
    remarks = ", ".join(mark for mark, on in marks.items() if mark and on)
    return worker.id, worker.type, worker.zone, state, remarks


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
    stopped = (
        f"{host['name']} is deleted when its time is up. "
        f"Until then its disk costs {_cost(host['disk_cost_a_day'])} a day."
        for host in hosts
        if host["state"] == "stopped"
    )
    return "\n".join([table([head, *rows], output.width()), *stopped, *faults])


def _left(seconds: int) -> str:
    return time_left(seconds) if seconds else "expired"


def _cost(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.2f}"
