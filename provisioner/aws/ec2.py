"""The shapes in which EC2, and the services like it, take and give filters, tags and ids."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

# EC2 takes 200 filter values in one request.
_IDS_A_REQUEST = 150


def batches(values: Iterable[str], size: int = _IDS_A_REQUEST) -> Iterator[list[str]]:
    listed = list(values)
    return (listed[start : start + size] for start in range(0, len(listed), size))


def filters(wanted: Mapping[str, str | Collection[str]]) -> list[Any]:
    return [{"Name": k, "Values": [v] if isinstance(v, str) else list(v)} for k, v in wanted.items()]


def tag_list(tags: Mapping[str, str]) -> list[Any]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]
