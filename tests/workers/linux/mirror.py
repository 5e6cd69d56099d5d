"""The worker's only source of files: the vendors' look-alikes, conda-forge and Debian's archive."""

import hashlib
import shutil
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import unquote
from urllib.request import Request, urlopen

import rattler

from tests.workers.linux.image import archive_address, harness_folder
from tests.workers.linux.network import Handler

CONDA_FORGE, DEBIAN = "conda-forge", "debian"
CHANNEL = rattler.Channel(CONDA_FORGE).base_url
PACKAGES = (".conda", ".tar.bz2", ".deb")
HOLD_SECONDS = 100


@dataclass
class Mirror:
    files: Path
    requests: list[str] = field(default_factory=list)
    # File name to the number of answers that are still to be cut short.
    corrupt: Counter[str] = field(default_factory=Counter)
    # A package's name to the one that must be asked for before it is served.
    held_until: dict[str, str] = field(default_factory=dict)

    def was_asked_for(self, package: str) -> bool:
        return any(f"/{package}_" in request for request in self.requests)

    def hold(self, name: str) -> None:
        awaited = self.held_until.get(name.partition("_")[0])
        deadline = time.monotonic() + HOLD_SECONDS
        while awaited and not self.was_asked_for(awaited) and time.monotonic() < deadline:
            time.sleep(0.2)

    def find(self, target: str) -> Path:
        """An abridged archive among the files takes the place of the whole one."""
        # apt asks its proxy with whole addresses.
        path = unquote(target.replace(f"{archive_address()}/", f"/{DEBIAN}/")).lstrip("/")
        site, file = path.partition("/")[0], self.files / path
        is_abridged = (self.files / site).exists()
        if site == DEBIAN and not is_abridged:
            return self._pass_on(target)
        if site == CONDA_FORGE and (not is_abridged or (path.endswith(PACKAGES) and not file.exists())):
            return self._pass_on(CHANNEL + target.removeprefix(f"/{CONDA_FORGE}/"))
        return file

    def _pass_on(self, url: str) -> Path:
        """Packages never change, so they are kept between runs; indexes are kept for one."""
        folder = harness_folder() / "packages" if url.endswith(PACKAGES) else self.files / ".indexes"
        folder.mkdir(exist_ok=True)
        file = folder / hashlib.sha256(url.encode()).hexdigest()
        if not file.exists():
            request = Request(url, headers={"User-Agent": "gpu-fleet-tests"})
            with (
                urlopen(request, timeout=120) as source,
                tempfile.NamedTemporaryFile(dir=folder, delete=False) as copy,
            ):
                shutil.copyfileobj(source, copy)
            # urllib takes a connection that was cut for the end of the file.
            if source.length:
                raise ConnectionError(f"{url} was cut short")
            Path(copy.name).replace(file)
        return file


class MirrorHandler(Handler):
    def __init__(self, mirror: Mirror, *arguments: object) -> None:
        self.mirror = mirror
        super().__init__(*arguments)

    def do_GET(self) -> None:
        name = self.path.rpartition("/")[2]
        self.mirror.hold(name)
        self.mirror.requests.append(self.path)
        try:
            file = self.mirror.find(self.path)
            size = file.stat().st_size
        except HTTPError as error:
            return self.reply(error.code)
        except FileNotFoundError:
            return self.reply(404)
        if self.mirror.corrupt[name] > 0:
            self.mirror.corrupt[name] -= 1
            size //= 2
        return self.reply_with_file(file, size)

    do_HEAD = do_GET
