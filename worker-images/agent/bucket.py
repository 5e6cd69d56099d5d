"""What the agent needs of the fleet's bucket."""

from __future__ import annotations

from typing import BinaryIO, Protocol


class Bucket(Protocol):
    """A failed request raises OSError or HTTPException. A `put` that fails may have landed all the same."""

    def get(self, key: str) -> BinaryIO:
        """For a missing object S3 answers HTTPError 404, or 403 to a role that may not list the bucket."""

    def put(self, key: str, data: bytes) -> None: ...
