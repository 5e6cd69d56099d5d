"""AWS's limits on tags, which differ by service."""

import re
from typing import Annotated

from pydantic import AfterValidator

from provisioner.contract.tags import PREFIX
from provisioner.spec.diagnostics import quote
from provisioner.spec.values import FreeText, InvalidValueError

AWS_MAX_TAGS = 50
# The rest are kept for fleet's own.
MAX_TAGS = 40
_RESERVED_PREFIXES = ("aws:", PREFIX)
_PORTABLE = re.compile(r"[\w .:/=+@-]*")


def is_portable(key: str, value: str) -> bool:
    """Whether IAM and S3 take this tag. EC2 and Auto Scaling take any printable text."""
    return _PORTABLE.fullmatch(key + value) is not None


def portable(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if is_portable(key, value)}


def _check_key(key: str) -> str:
    if key.lower().startswith(_RESERVED_PREFIXES):
        raise InvalidValueError(
            f"The tag {quote(key)} has a reserved prefix.", "Do not start with aws: or fleet:."
        )
    if not (0 < len(key) <= 128 and key.isprintable()):
        raise InvalidValueError(f"{quote(key)} is not a tag's key.", "Use 1 to 128 printable characters.")
    return key


def _check_value(value: str) -> str:
    if len(value) > 256 or re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", value):
        raise InvalidValueError(
            f"{quote(value)} is not a tag's value.", "Use at most 256 printable characters."
        )
    return value


def _check_all(tags: dict[str, str]) -> dict[str, str]:
    if len(tags) > MAX_TAGS:
        raise InvalidValueError(f"There are {len(tags)} tags.", f"Keep at most {MAX_TAGS}.")
    seen: dict[str, str] = {}
    for key in tags:
        if (first := seen.setdefault(key.lower(), key)) != key:
            message = (
                f"The tags {quote(first)} and {quote(key)} differ only in letter case, which IAM refuses."
            )
            raise InvalidValueError(message, "Keep one of them.", key)
    return tags


Tags = Annotated[
    dict[Annotated[str, AfterValidator(_check_key)], Annotated[FreeText, AfterValidator(_check_value)]],
    AfterValidator(_check_all),
]
