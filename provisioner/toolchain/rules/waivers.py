"""Rules on `allow` itself."""

from provisioner.spec.diagnostics import closest, quote
from provisioner.spec.waivers import FLEET_RULES, is_reason
from provisioner.toolchain.rules.registry import RULES, Finding, Subject, rule


@rule("allow-unknown", waivable=False)
def unknown(subject: Subject) -> Finding | None:
    known = [*RULES, *FLEET_RULES]
    if misnamed := [name for name in subject.pool.allow if name not in known]:
        similar = closest(misnamed[0], known)
        hint = (
            f"Did you mean {similar!r}?" if similar else "A problem ends with its rule's name, in brackets."
        )
        return Finding(
            "allow", f"There is no rule {quote(misnamed[0])}.", [{"allow": dict.fromkeys(misnamed)}], hint
        )
    return None


@rule("allow-no-reason", waivable=False)
def no_reason(subject: Subject) -> Finding | None:
    if unexplained := [name for name, reason in subject.pool.allow.items() if not is_reason(reason)]:
        message = f"The waiver of {quote(unexplained[0])} gives no reason."
        return Finding(
            "allow", message, [{"allow": dict.fromkeys(unexplained)}], "Or say why, for whoever reviews it."
        )
    return None
