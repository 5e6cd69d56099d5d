"""The shapes in which EC2, and the services like it, take and give filters, tags and ids."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# EC2 takes 200 filter values in one request.
_IDS_A_REQUEST = 150
_DEVICES = re.compile(rb"<(networkInterfaceSet|blockDeviceMapping|metadataOptions)>.*?</\1>", re.DOTALL)
_is_brief = ContextVar("is_brief", default=False)


def batches(values: Iterable[str], size: int = _IDS_A_REQUEST) -> Iterator[list[str]]:
    listed = list(values)
    return (listed[start : start + size] for start in range(0, len(listed), size))


def filters(wanted: Mapping[str, str | Collection[str]]) -> list[Any]:
    return [{"Name": k, "Values": [v] if isinstance(v, str) else list(v)} for k, v in wanted.items()]


def tag_list(tags: Mapping[str, str]) -> list[Any]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


@contextmanager
def brief_instances() -> Iterator[None]:
    """Inside it, instances come without their interfaces, disks and metadata options.

    EC2 cannot be asked to leave those out, and parsing them would be half of a large fleet's pass.
    """
    token = _is_brief.set(True)
    try:
        yield
    finally:
        _is_brief.reset(token)


def with_brief_instances(client: Any) -> Any:
    """Has a client heed `brief_instances`."""
    client.meta.events.register("before-parse.ec2.DescribeInstances", _cut_devices)
    return client


def _cut_devices(response_dict: dict[str, Any], **_: Any) -> None:
    if _is_brief.get():
        response_dict["body"] = _DEVICES.sub(b"", response_dict["body"])
