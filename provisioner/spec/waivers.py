"""`allow` for the rules outside the toolchain's.

The top level's waivers hold for the whole fleet. A pool's hold for that pool, and for a top-level field only if every
pool has them, since such a field bears on all.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from provisioner.spec.diagnostics import Problem, did_you_mean, quote
from provisioner.spec.document import Node
from provisioner.spec.values import FLAGS

PLAIN_HTTP = "plain-http"
JENKINS_OPEN = "jenkins-open"
ENV_SECRET = "env-secret"
ADMINISTRATOR = "permissions-administrator"
REACH_FLEET = "permissions-reach-fleet"
LABEL_CONTRADICTS = "label-contradicts"
WARM_ABOVE_MAX = "warm-above-max"

# The top level's `allow` takes only these. A pool's also takes the toolchain's.
FLEET_RULES = (
    *(PLAIN_HTTP, JENKINS_OPEN, ENV_SECRET, ADMINISTRATOR, REACH_FLEET),
    *(LABEL_CONTRADICTS, WARM_ABOVE_MAX),
)

Allow = Mapping[str, str]


def is_reason(text: str) -> bool:
    """A flag is none, and `false` would read as the opposite of a waiver."""
    return text.strip().lower() not in ("", *FLAGS)


def top_level_problems(allow: Allow, root: Node) -> Iterator[Problem]:
    for rule, reason in allow.items():
        at = root.locate(("allow", rule), key=True)
        if rule not in FLEET_RULES:
            hint = (
                f"{did_you_mean(rule, FLEET_RULES)} A toolchain's rule is waived in its pool, or in defaults."
            )
            yield Problem("allow-unknown", at, f"The top level has no rule {quote(rule)}.", hint)
        elif not is_reason(reason):
            message = f"The waiver of {quote(rule)} gives no reason."
            yield Problem("allow-no-reason", at, message, "Say why, for whoever reviews it.")


def common_to(pools: Collection[Allow]) -> dict[str, str]:
    first = next(iter(pools), {})
    return {rule: reason for rule, reason in first.items() if all(rule in allow for allow in pools)}


def used_by(problems: Iterable[Problem], allow: Allow) -> dict[str, str]:
    return {p.rule: allow[p.rule] for p in problems if p.rule in FLEET_RULES and p.rule in allow}


def unwaived(problems: Iterable[Problem], allow: Allow) -> Iterator[Problem]:
    """The problems that stand. One that could be waived says how."""
    for problem in problems:
        if problem.rule not in FLEET_RULES:
            yield problem
        elif problem.rule not in allow:
            place = "in the pool" if problem.pool else "at the top level"
            way = f"If it is meant, put allow: {{{problem.rule}: REASON}} {place}."
            yield replace(problem, hint=f"{problem.hint} {way}")
