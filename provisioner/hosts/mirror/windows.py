"""The names that a Windows disk can have. Git keeps each branch and tag in a file too."""

import re
from collections.abc import Iterable

_FORBIDDEN = re.compile(
    r'[<>:"\\|?*\x00-\x1f\ud800-\udfff]|[. ](/|$)|(^|/)(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\.|/|$)',
    re.IGNORECASE,
)


def fit_for_windows(names: Iterable[str]) -> list[str]:
    """Of those that differ only in case, the first stays."""
    fit: dict[str, str] = {}
    for name in names:
        if not _FORBIDDEN.search(name):
            fit.setdefault(name.lower(), name)
    return list(fit.values())
