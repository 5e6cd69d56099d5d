"""Resolves a pool, and reports each of its problems with a fix that has been checked."""

import json
from dataclasses import dataclass

from provisioner.spec.diagnostics import Fix, Severity
from provisioner.spec.lock import Picks
from provisioner.spec.models import Pool
from provisioner.toolchain.findings import Findings, errors, examine, rule_of, severity
from provisioner.toolchain.fixes import FixFinder
from provisioner.toolchain.picks import Toolchain
from provisioner.toolchain.pinned import resolve_pinned
from provisioner.toolchain.rules import RULES, Finding


@dataclass(frozen=True)
class Verdict:
    """A rule's finding as it is reported, with a fix that has been checked."""

    rule: str
    severity: Severity
    field: str
    message: str
    hint: str
    fix: Fix | None


def judge(
    pool: Pool, pinned: Picks | None = None, *, types_only: bool = False
) -> tuple[Toolchain, list[Verdict]]:
    """Resolve a pool, keeping its pinned picks where they are valid, and report its problems."""
    toolchain, findings = examine(pool)
    if pinned and (locked := resolve_pinned(pool, pinned)):
        _, locked_findings = examine(pool, locked)
        # Pins that a changed spec or catalog has made wrong give way to fresh picks.
        if not errors(locked_findings):
            toolchain, findings = locked, locked_findings
    if not findings:
        return toolchain, []
    finder = FixFinder(pool, findings)
    if types_only:
        fixes = {name: finder.fix(name, complete=False) for name in findings if rule_of(name).types_only}
    else:
        fixes = {
            name: fix
            for names in _by_line(pool, findings)
            for name, fix in finder.shared_fixes(names).items()
        }
    return toolchain, [
        Verdict(
            rule_of(name).name,
            severity(name, finding),
            finding.field,
            finding.message,
            _hint(pool, rule_of(name).name, finding, fixes[name]),
            fixes[name],
        )
        for name, finding in findings.items()
        if name in fixes
    ]


def _by_line(pool: Pool, findings: Findings) -> list[list[str]]:
    """Group the findings that are shown on one line. Those on fields that the spec leaves out are on the pool's.

    The lines with errors make one group, since a fix for any error has to clear them all.
    """
    groups: dict[str | None, list[str]] = {}
    for name, finding in findings.items():
        groups.setdefault(finding.field if finding.field in pool.model_fields_set else None, []).append(name)
    grave = set(errors(findings))
    with_errors = [name for names in groups.values() if grave.intersection(names) for name in names]
    return [with_errors, *(names for names in groups.values() if grave.isdisjoint(names))]


def _hint(pool: Pool, name: str, finding: Finding, fix: Fix | None) -> str:
    change = f"Set {', '.join(f'{field}: {_as_yaml(value)}' for field, value in fix.items())}." if fix else ""
    waivable = RULES[name].waivable
    refused_waiver = "This rule cannot be waived." if name in pool.allow and not waivable else ""
    waiver = f"If that is as you want it, waive it with allow: {{{name}: REASON}}." if waivable else ""
    return (
        " ".join(filter(None, [change, finding.hint, refused_waiver])) or waiver or "Change one of the two."
    )


def _as_yaml(value: object) -> str:
    return json.dumps(value).replace('"', "")
