"""One thing that a reviewer must not miss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Risk:
    """A loss needs --allow-destroy."""

    kind: Literal[
        "loss", "replace", "scale-in", "strand", "billing", "expiry", "adopt", "access", "waiver", "identity"
    ]
    sentence: str  # our words alone
    subjects: Sequence[str]  # may hold users' text
