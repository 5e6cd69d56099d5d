"""How the sandbox changes a method of moto's."""

from collections.abc import Callable
from functools import partialmethod
from typing import Any

Original = Callable[..., Any]


def wrap(owner: type, method: str, around: Original) -> None:
    """From now on `around(self, original, ...)` is called in the method's place."""
    setattr(owner, method, partialmethod(around, getattr(owner, method)))
