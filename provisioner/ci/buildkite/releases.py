"""The release of Buildkite's agent that workers run."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from provisioner.http_client import request

VERSION = "3.137.0"
CHECKSUMS = f"v{VERSION}/buildkite-agent-{VERSION}.SHA256SUMS"
_TIMEOUT_SECONDS = 10


class Platform(NamedTuple):
    system: Literal["linux", "windows"]
    arch: str

    @classmethod
    def of(cls, labels: Sequence[str]) -> "Platform":
        """From a pool's labels."""
        return cls(
            "windows" if "os:windows" in labels else "linux", "arm64" if "arch:arm64" in labels else "x86_64"
        )

    @property
    def file(self) -> str:
        arch, ending = self.arch.replace("x86_64", "amd64"), "zip" if self.system == "windows" else "tar.gz"
        return f"buildkite-agent-{self.system}-{arch}-{VERSION}.{ending}"

    def url(self, releases_url: str) -> str:
        return f"{releases_url}/v{VERSION}/{self.file}"


def published_checksums(releases_url: str) -> dict[str, str]:
    """By file, for Linux and Windows. Raises OSError."""
    with request("GET", f"{releases_url}/{CHECKSUMS}", timeout=_TIMEOUT_SECONDS) as response:
        if not response.ok:
            raise OSError(f"The server answered {response.status}.")
        text = response.read(2**16).decode(errors="replace")
    lines = re.findall(r"(?m)^([0-9a-f]{64}) [ *](\S+-(?:linux|windows)-a(?:md|rm)64-\S+)$", text)
    return {file: sha256 for sha256, file in lines}
