"""Checks that the files and packages that the pools download are served."""

from urllib.parse import urlsplit

from provisioner.aws.connection import in_parallel
from provisioner.images.indexes import Index, has_package, read_index
from provisioner.images.needs import Need, needs_of, settings_of
from provisioner.images.tally import Tally, pool_names
from provisioner.images.web import NoAnswerError, NotServedError, Web
from provisioner.render.images import usable_baked
from provisioner.toolchain.picks import Fleet

_Source = tuple[str, str | None]


def check_served(fleet: Fleet, web: Web) -> Tally:
    """Ask once for each address. What only pools with a baked image lack is a warning: they boot without it."""
    pools: dict[Need, list[str]] = {}
    for pool in fleet.pools.values():
        for need in needs_of(pool, settings_of(fleet, pool)):
            pools.setdefault(need, []).append(pool.name)
    answers = _ask(web, {(need.url, need.manager) for need in pools})

    found = Tally()
    missing: dict[str, list[str]] = {}
    for need, names in pools.items():
        answer = answers[need.url, need.manager]
        if isinstance(answer, NoAnswerError):
            found.add_unknown(answer, names)
        elif isinstance(answer, NotServedError):
            what = "the package index of " if need.manager else ""
            missing.setdefault(f"{what}{need.url} ({answer})", []).extend(names)
        elif need.manager and not has_package(answer, need.package):
            missing[f"the package {need.package} in {need.url}"] = names
        else:
            found.passed += 1
    for what, names in missing.items():
        if all(usable_baked(fleet, fleet.pools[name]) for name in names):
            found.warnings.append(f"{pool_names(names)} could not be baked again. Not served: {what}")
        else:
            found.errors.append(f"Not served, for {pool_names(names)}: {what}")
    return found


def _ask(web: Web, sources: set[_Source]) -> dict[_Source, Index | NotServedError | NoAnswerError]:
    def answer(source: _Source) -> Index | NotServedError | NoAnswerError:
        url, manager = source
        try:
            if manager:
                return read_index(web, manager, url)
            web.require_served(url)
        except (NotServedError, NoAnswerError) as error:
            return error
        return {}

    # One address of each host goes first, so that the waits for silent hosts overlap.
    firsts = set({urlsplit(source[0]).netloc: source for source in sources}.values())
    ordered = [*firsts, *(sources - firsts)]
    return dict(zip(ordered, in_parallel(answer, ordered), strict=True))
