"""Finds the smallest change that clears a problem and leaves the pool valid."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import tee
from typing import Any

from provisioner.spec.diagnostics import Fix
from provisioner.spec.models import Pool
from provisioner.toolchain.findings import Findings, errors, examine

# How many of an error's best candidates are followed up, and how many errors deep.
_BRANCHES = 3
_MAX_STEPS = 12


class FixFinder:
    """Tries changes to one pool, and remembers their results, which the pool's problems share."""

    def __init__(self, pool: Pool, findings: Findings) -> None:
        self._fields = pool.model_dump(exclude_unset=True)
        self._results = {"{}": dict(findings)}
        self._completions: dict[str, Fix | None] = {}

    def fix(self, name: str, *, complete: bool = True) -> Fix | None:
        """Return a change that clears the finding and, if `complete`, all errors. It never adds an error."""
        before = errors(self._after({}))
        partial = None
        for step in self._steps({}, name):
            harmless = set(errors(self._after(step))) <= set(before)
            if complete and (harmless or name in before):
                whole = self._completed(step, _MAX_STEPS)
                if whole and name not in self._after(whole):
                    return whole
            partial = partial or (step if harmless else None)
        return partial

    def shared_fixes(self, names: Sequence[str]) -> dict[str, Fix | None]:
        """Return a fix for each finding: the same one for all that a single change can clear."""
        own = {name: self.fix(name) for name in names}
        fixes = {name: fix for name, fix in own.items() if fix}
        if len(fixes) < 2:
            return own
        shared = self._for_all(fixes) or self._in_turn(fixes)
        return {name: own[name] if name in self._after(shared) else shared for name in names}

    def _for_all(self, fixes: Mapping[str, Fix]) -> Fix | None:
        """Return the smallest candidate of any of the findings that clears them all."""
        steps = (step for name in fixes for step in self._steps({}, name, fixes))
        wholes = filter(None, (*fixes.values(), *(self._completed(step, _MAX_STEPS) for step in steps)))
        clearing = [fix for fix in wholes if fixes.keys().isdisjoint(self._after(fix))]
        return min(clearing, key=lambda fix: (len(errors(self._after(fix))), len(fix)), default=None)

    def _in_turn(self, fixes: Mapping[str, Fix]) -> Fix:
        """Extend the first finding's fix by what each later one needs."""
        done = next(iter(fixes.values()))
        for name in fixes:
            if name in (left := self._after(done)):
                goal = {name, *(fixes.keys() - left.keys())}
                wholes = (self._completed(step, _MAX_STEPS) for step in self._steps(done, name, goal))
                done = next((fix for fix in wholes if fix and goal.isdisjoint(self._after(fix))), done)
        return done

    def _after(self, fix: Fix) -> Findings:
        key = json.dumps(fix, sort_keys=True)
        if key not in self._results:
            self._results[key] = examine(Pool.model_validate(_without_nulls(_over(self._fields, fix))))[1]
        return self._results[key]

    def _steps(self, done: Fix, name: str, others: Collection[str] = ()) -> list[Fix]:
        """Extend `done` by each of the best candidates that clear the finding and `others`, fewest errors first."""
        before = self._after(done)
        # The candidates are made lazily, and may be asked for again.
        candidates, kept = tee(before[name].fixes)
        before[name] = replace(before[name], fixes=kept)
        old_errors, tried = set(errors(before)), []
        for candidate in candidates:
            fix = _over(done, candidate)
            if (after := self._after(fix)).keys() & {name, *others}:
                continue
            left = set(errors(after))
            # No later candidate would do better if the errors that remain are about other fields.
            touched = {before[name].field, *candidate}
            if (
                after.keys() <= before.keys()
                and left <= old_errors
                and all(after[e].field not in touched for e in left)
            ):
                tried.append(((-1, 0), fix))
                break
            tried.append(((len(left - old_errors), len(left)), fix))
        return [fix for _, fix in sorted(tried, key=lambda trial: trial[0])[:_BRANCHES]]

    def _completed(self, done: Fix, steps: int) -> Fix | None:
        """Extend `done` until no error is left."""
        if not (left := errors(self._after(done))):
            return done
        key = json.dumps(done, sort_keys=True)
        if steps and key not in self._completions:
            # Marked first, so that a change that leads back here ends the search.
            self._completions[key] = None
            # An error may have no fix of its own until another is gone.
            options = next(filter(None, (self._steps(done, name) for name in left)), [])
            wholes = (self._completed(option, steps - 1) for option in options)
            self._completions[key] = next(filter(None, wholes), None)
        return self._completions.get(key)


def _over(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `top` over `base`, map by map."""
    return {
        **base,
        **{
            key: _over(base[key], value)
            if isinstance(value, dict) and isinstance(base.get(key), dict)
            else value
            for key, value in top.items()
        },
    }


def _without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in fields.items()
        if value is not None
    }
