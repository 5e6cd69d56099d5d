"""The forms of a pool's `reservation`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from provisioner.spec import values as v

_GROUP = r"arn:aws[a-z-]*:resource-groups:[a-z0-9-]+:\d{12}:group/[\w.-]{1,300}(/[a-z0-9]{26})?"

_Target = Annotated[
    str,
    v.matching(
        rf"cr-[0-9a-f]{{17}}|{_GROUP}",
        "a capacity reservation or a group of them",
        "Write its id, such as cr-0123456789abcdef0, or arn:aws:resource-groups:REGION:ACCOUNT:group/NAME.",
    ),
]


def is_group(target: str) -> bool:
    return target.startswith("arn:")


def region_of(target: str) -> str | None:
    """An id does not tell."""
    return target.split(":")[3] if is_group(target) else None


def _ids_or_one_group(targets: tuple[str, ...]) -> tuple[str, ...]:
    if len(targets) > 1 and any(map(is_group, targets)):
        raise v.InvalidValueError(
            "A group of reservations stands alone.", "Add the others to that group, or list only ids."
        )
    return targets


Reservations = Annotated[
    tuple[_Target, ...], Field(max_length=20), v.ONE_OR_MORE, v.DISTINCT, AfterValidator(_ids_or_one_group)
]
