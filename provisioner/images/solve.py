"""Solves the pools' conda environments for the workers' platforms, before a worker has to find out."""

from collections.abc import Iterable, Mapping
from typing import Any

from provisioner.aws.connection import in_parallel
from provisioner.images.environments import Environment, job_environment, tool_environments
from provisioner.images.needs import settings_of
from provisioner.images.tally import Tally, pool_names
from provisioner.images.web import NoAnswerError, NotAskedError, NotServedError, UnreachableError, Web
from provisioner.render.images import usable_baked
from provisioner.sandbox.conda import cache_folder, run_rattler
from provisioner.toolchain.picks import Fleet
from provisioner.toolchain.solution import Package, solution_warnings

SKIP = "`fleet lock --no-solve` skips the conda packages."
_SHOWN_LINES = 12

# The packages, why there are none, or why that is not known.
_Solution = list[Package] | str | NoAnswerError
_Channels = Mapping[str, NotServedError | NoAnswerError | None]


def check_job_environments(fleet: Fleet, web: Web) -> Tally:
    """Solve what the pools' `conda` asks for, and read each solution."""
    pools: dict[Environment, list[str]] = {}
    for pool in fleet.pools.values():
        if pool.spec.conda and (environment := job_environment(settings_of(fleet, pool))):
            pools.setdefault(environment, []).append(pool.name)
    solutions = _solve(pools, web)
    found = _tally(pools, solutions)
    warned: dict[str, list[str]] = {}
    for environment, solution in solutions.items():
        if not isinstance(solution, list):
            continue
        for name in pools[environment]:
            for warning in solution_warnings(fleet.pools[name], solution):
                warned.setdefault(warning, []).append(name)
    found.warnings += (f"{pool_names(names)}: {warning}" for warning, names in warned.items())
    return found


def check_tool_environments(fleet: Fleet, web: Web) -> Tally:
    """Solve what the steps take from conda for themselves, such as a compiler cache or the CUDA toolkit."""
    pools: dict[Environment, list[str]] = {}
    for pool in fleet.pools.values():
        settings = settings_of(fleet, pool)
        wanted = [*tool_environments(settings), None if pool.spec.conda else job_environment(settings)]
        for environment in filter(None, () if usable_baked(fleet, pool) else wanted):
            pools.setdefault(environment, []).append(pool.name)
    return _tally(pools, _solve(pools, web))


def _tally(pools: Mapping[Environment, list[str]], solutions: Mapping[Environment, _Solution]) -> Tally:
    found = Tally()
    failed: dict[tuple[str, str], list[str]] = {}
    for environment, solution in solutions.items():
        if isinstance(solution, NoAnswerError):
            found.add_unknown(solution, pools[environment])
        elif isinstance(solution, str):
            failed.setdefault((environment.platform, solution), []).extend(pools[environment])
        else:
            found.passed += 1
    for (platform, why), names in failed.items():
        found.errors.append(
            f"The conda packages of {pool_names(names)} do not solve for {platform}:\n  {why}"
        )
    return found


def _solve(environments: Iterable[Environment], web: Web) -> dict[Environment, _Solution]:
    # rattler would retry a silent host at length, and then not say whether the host or the channel was missing.
    names = sorted({channel for environment in environments for channel in environment.channels})
    channels = dict(zip(names, in_parallel(lambda name: _ask_channel(web, name), names), strict=True))
    solutions: dict[Environment, _Solution] = {}
    for environment in environments:
        for name in environment.channels:
            if isinstance(answer := channels[name], UnreachableError | NotAskedError):
                solutions[environment] = answer

    async def solve_the_rest() -> None:
        import rattler

        gateway = rattler.Gateway(cache_dir=cache_folder() / "repodata")
        for environment in rest:
            solutions[environment] = await _solution(environment, gateway, channels)

    if rest := [environment for environment in environments if environment not in solutions]:
        run_rattler(solve_the_rest())
    return solutions


def _ask_channel(web: Web, channel: str) -> NotServedError | NoAnswerError | None:
    import rattler

    try:
        web.require_served(f"{rattler.Channel(channel).base_url}noarch/repodata.json")
    except (NotServedError, NoAnswerError) as error:
        return error
    return None


async def _solution(environment: Environment, gateway: Any, channels: _Channels) -> _Solution:
    import rattler
    from rattler import exceptions

    priority = rattler.ChannelPriority.Strict if environment.is_strict else rattler.ChannelPriority.Flexible
    virtual = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
        )
        for name, version, build in environment.machine
    ]
    try:
        # Given as text, a spec is read strictly, which refuses conda's own NAME=VERSION=BUILD.
        specs = [rattler.MatchSpec(package) for package in environment.packages]
        # rattler loads only the builds that a spec matches, and strict priority has to see a channel's others too.
        names = [
            rattler.MatchSpec(spec.name.normalized)
            for spec in specs
            if environment.is_strict and not spec.channel
        ]
        records = await rattler.solve(
            environment.channels,
            [*specs, *names],
            gateway=gateway,
            platforms=[rattler.Subdir(name) for name in (environment.platform, "noarch")],
            virtual_packages=virtual,
            channel_priority=priority,
            add_pip_as_python_dependency=True,
        )
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        return "\n  ".join(str(error).strip().splitlines()[:_SHOWN_LINES])
    except exceptions.GatewayError as error:
        if missing := [name for name in environment.channels if isinstance(channels[name], NotServedError)]:
            return f"The channel {missing[0]} is not served ({channels[missing[0]]})."
        return NoAnswerError(f"Could not read a conda channel's index ({str(error).strip().splitlines()[0]})")
    return [Package(each.name.normalized, str(each.version), str(each.build)) for each in records]
