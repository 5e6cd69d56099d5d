"""Which pools were built, as terminal text, as JSON, and as a section of the pull request's comment."""

from collections.abc import Sequence

from provisioner.review.markdown import LIMIT, Section, code, fit_to_limit
from provisioner.review.pr_builds import Outcome, Trial
from provisioner.text import counted

_SIGNS = {Outcome.FAILED: "❌ ", Outcome.UNFINISHED: "⚠️ ", Outcome.BUILT: "✅ "}
_POOLS_SHOWN = 20
_FOOT = (
    "<sub>`fleet try POOL` builds a pool in a container. "
    "That leaves out the driver, Docker's daemon and the GPU.</sub>"
)


def verdict(trials: Sequence[Trial]) -> str:
    counts = {each: sum(len(trial.pools) for trial in trials if trial.outcome is each) for each in Outcome}
    return (
        ", ".join(f"{counted(count, 'pool')} {each.value}" for each, count in counts.items() if count) + "."
    )


def as_text(trials: Sequence[Trial]) -> str:
    rows = (
        f"  {', '.join(trial.pools)}: {trial.outcome.value} ({trial.reason or f'on {trial.runner}'})"
        for trial in trials
    )
    return "\n".join([verdict(trials), *rows])


def as_json(trials: Sequence[Trial]) -> dict[str, object]:
    return {
        "verdict": verdict(trials),
        "changed": any(trial.outcome is not Outcome.UNCHANGED for trial in trials),
        "pools": {
            pool: {"outcome": trial.outcome.name.lower(), "reason": trial.reason}
            for trial in trials
            for pool in trial.pools
        },
        "matrix": [
            {"pool": trial.pools[0], "key": trial.key, "runner": trial.runner}
            for trial in trials
            if trial.key
        ],
    }


def as_markdown(trials: Sequence[Trial], commit: str | None, limit: int = LIMIT) -> str:
    head = f"#### Builds{f' of {code(commit[:10])}' if commit else ''}: {verdict(trials)}"
    table = Section("row", "| Pools | Result | Why |\n|---|---|---|", [_row(trial) for trial in trials])
    return fit_to_limit(head, [table], _FOOT, limit)


def _row(trial: Trial) -> str:
    more = len(trial.pools) - _POOLS_SHOWN
    pools = ", ".join(map(code, trial.pools[:_POOLS_SHOWN])) + (f" and {more:,} more" if more > 0 else "")
    shared = f"; tried once, as {code(trial.pools[0])}" if trial.key and len(trial.pools) > 1 else ""
    why = (trial.reason + shared).removeprefix("; ")
    return f"| {pools} | {_SIGNS.get(trial.outcome, '')}{trial.outcome.value} | {why} |"
