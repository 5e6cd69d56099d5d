"""Runs the rules on a pool. Where the spec leaves the CUDA release open, it takes the one that the rules like best."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from provisioner.spec.diagnostics import Fix, Severity
from provisioner.spec.models import Pool
from provisioner.toolchain.picks import LIBRARIES, Toolchain
from provisioner.toolchain.resolver import cuda_choices, resolve
from provisioner.toolchain.rules import RULES, Finding, Rule, Subject
from provisioner.toolchain.target import target

Findings = dict[str, Finding]

# A finding on one of these fields may go away with another release, or with the picks that follow from it.
_FOLLOW_CUDA = {"cuda", "cuda_arch", "driver", "gcc", "msvc", "cache", "os", *LIBRARIES}


def examine(pool: Pool, toolchain: Toolchain | None = None) -> tuple[Toolchain, Findings]:
    """Run every rule that is not waived, and return the picks with the findings by rule.

    A finding on a CUDA version other than the default has that version after its rule's name.
    """
    if toolchain:
        return toolchain, _findings(pool, toolchain)
    toolchain = resolve(pool)
    findings, versions = _findings(pool, toolchain), list(pool.cudas)
    for index, typed in enumerate(pool.cudas):
        for release in cuda_choices(typed, pool.cuda_source, pool.os, pool.instance)[1:]:
            if not any(_follows_cuda(name, finding) for name, finding in findings.items()):
                return toolchain, findings
            tried = [*versions[:index], release.version, *versions[index + 1 :]]
            other = resolve(pool.model_copy(update={"cuda": tuple(tried)}))
            if _weight(other, found := _findings(pool, other)) < _weight(toolchain, findings):
                toolchain, findings, versions = other, found, tried
    return toolchain, findings


def _findings(pool: Pool, toolchain: Toolchain) -> Findings:
    subject = Subject(pool, target(pool.os, pool.instance), toolchain)
    in_force = [rule for rule in RULES.values() if not (rule.waivable and rule.name in pool.allow)]
    findings = {rule.name: finding for rule in in_force if (finding := rule.check(subject))}
    return with_other_versions(findings, subject, in_force) if len(pool.cudas) > 1 else findings


def _follows_cuda(name: str, finding: Finding) -> bool:
    return finding.field in _FOLLOW_CUDA or rule_of(name).each_cuda


def _weight(toolchain: Toolchain, findings: Findings) -> tuple[int, int, int]:
    """Order results from best to worst. Among those with errors none is better: the message is about the newest."""
    unlisted = sum(not build.is_listed for build in toolchain.libraries.values())
    return (1, 0, 0) if errors(findings) else (0, unlisted, len(findings))


def rule_of(key: str) -> Rule:
    return RULES[key.partition(" ")[0]]


def severity(name: str, finding: Finding) -> Severity:
    return "warning" if finding.unsure else rule_of(name).severity


def errors(findings: Mapping[str, Finding]) -> list[str]:
    return [name for name, finding in findings.items() if severity(name, finding) == "error"]


def with_other_versions(
    of_default: Mapping[str, Finding], subject: Subject, rules: Sequence[Rule]
) -> dict[str, Finding]:
    """Add the findings on the other versions to those on the default. They share its compiler and driver."""
    versions = subject.pool.cudas
    findings = {name: _in_list(finding, versions, 0) for name, finding in of_default.items()}
    for index, other in enumerate(subject.picks.other_cudas, 1):
        alone = subject.with_only_cuda(versions[index], other.release, other.archs)
        for rule in rules:
            finding = rule.check(alone) if rule.each_cuda else None
            if finding and all(finding.message != earlier.message for earlier in findings.values()):
                findings[f"{rule.name} {versions[index]}"] = _in_list(finding, versions, index)
    return findings


def _in_list(finding: Finding, versions: Sequence[str], index: int) -> Finding:
    """Make the fixes that name another version change this one's place in the list, and keep the rest."""

    def fixes() -> Iterator[Fix]:
        for fix in finding.fixes:
            if isinstance(version := fix.get("cuda"), str):
                changed = dict.fromkeys([*versions[:index], version, *versions[index + 1 :]])
                yield {**fix, "cuda": list(changed)}
            else:
                yield fix

    return replace(finding, fixes=fixes())
