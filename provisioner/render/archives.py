"""Packs files into archives whose bytes are the same on every machine: no dates, and no compressor."""

import io
import tarfile
import zipfile
from collections.abc import Mapping
from functools import lru_cache
from itertools import starmap


def tarred(files: Mapping[str, bytes]) -> bytes:
    # Without tar's padding after the two closing blocks: Podman stops reading there, and then fails.
    return b"".join(starmap(_tar_member, files.items())) + bytes(2 * tarfile.BLOCKSIZE)


# Pools share all but their settings and setup scripts, and tarfile takes ten times as long for a whole bundle.
@lru_cache(maxsize=256)
def _tar_member(name: str, data: bytes) -> bytes:
    buffer, entry = io.BytesIO(), tarfile.TarInfo(name)
    entry.size, entry.mode = len(data), 0o755
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        archive.addfile(entry, io.BytesIO(data))
        # Before it is closed, which adds the closing blocks.
        return buffer.getvalue()


def zipped(files: Mapping[str, bytes], compression: int = zipfile.ZIP_STORED) -> bytes:
    """With `compression`, only the contents are the same everywhere."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, data, compression)
    return buffer.getvalue()
