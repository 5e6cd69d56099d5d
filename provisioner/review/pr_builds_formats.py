"""Which pools were built, as terminal text, as JSON, and as a section of the pull request's comment."""

from collections.abc import Sequence

from provisioner.review.markdown import LIMIT, Section, code, fit_to_limit
from provisioner.review.pr_builds import BuildResult, PoolBuild
from provisioner.text import counted, listed_briefly

_SIGNS = {BuildResult.FAILED: "❌ ", BuildResult.UNFINISHED: "⚠️ ", BuildResult.BUILT: "✅ "}
_FOOT = (
    "<sub>`fleet try POOL` builds a pool in a container. "
    "That leaves out the driver, Docker's daemon and the GPU.</sub>"
)


def verdict(builds: Sequence[PoolBuild]) -> str:
    counts = {
        each: sum(len(build.pools) for build in builds if build.outcome is each) for each in BuildResult
    }
    return (
        ", ".join(f"{counted(count, 'pool')} {each.value}" for each, count in counts.items() if count) + "."
    )


def as_text(builds: Sequence[PoolBuild]) -> str:
    rows = (
        f"  {', '.join(build.pools)}: {build.outcome.value} ({build.reason or f'on {build.runner}'})"
        for build in builds
    )
    return "\n".join([verdict(builds), *rows])


def as_json(builds: Sequence[PoolBuild]) -> dict[str, object]:
    return {
        "verdict": verdict(builds),
        "changed": any(build.outcome is not BuildResult.UNCHANGED for build in builds),
        "pools": {
            pool: {"outcome": build.outcome.name.lower(), "reason": build.reason}
            for build in builds
            for pool in build.pools
        },
        "matrix": [
            {"pool": build.pools[0], "key": build.key, "runner": build.runner}
            for build in builds
            if build.key
        ],
    }


def as_markdown(builds: Sequence[PoolBuild], commit: str | None, limit: int = LIMIT) -> str:
    head = f"#### Builds{f' of {code(commit[:10])}' if commit else ''}: {verdict(builds)}"
    table = Section("row", "| Pools | Result | Why |\n|---|---|---|", [_row(build) for build in builds])
    return fit_to_limit(head, [table], _FOOT, limit)


def _row(build: PoolBuild) -> str:
    pools = listed_briefly([*map(code, build.pools)])
    shared = f"; tried once, as {code(build.pools[0])}" if build.key and len(build.pools) > 1 else ""
    why = (build.reason + shared).removeprefix("; ")
    return f"| {pools} | {_SIGNS.get(build.outcome, '')}{build.outcome.value} | {why} |"
