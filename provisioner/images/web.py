"""Asks web servers for files, and tells a file that is missing from a host that gives no clear answer."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from urllib.parse import urlsplit

from provisioner.http_client import NoResponseError, Response, request
from provisioner.spec.values import is_local

TIMEOUT_SECONDS = 10
_FIRST_BYTES = 512
_CHUNK_BYTES = 1 << 20
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)


class NotServedError(Exception):
    """The server says that it has no such file."""


class NoAnswerError(Exception):
    """Whether the file is served is not known. The text names the host and the cause."""


class UnreachableError(NoAnswerError):
    """The host did not answer at all."""


class NotAskedError(NoAnswerError):
    """The address is on another machine, and only this one may be asked."""


def aws_is_local() -> bool:
    """Whether the environment sends AWS's calls to an emulator on this machine."""
    return is_local(os.environ.get("AWS_ENDPOINT_URL", ""))


class Web:
    """Follows redirects and the proxy variables. A host that has never answered is waited for only once."""

    def __init__(self, *, local_only: bool = False) -> None:
        self.local_only = local_only
        self._answered: set[str] = set()
        self._silent: dict[str, str] = {}

    def may_ask(self, url: str) -> bool:
        return not self.local_only or is_local(url)

    def require_served(self, url: str) -> None:
        """Raise unless the file is served.

        It asks with GET, as a worker does: servers and signed redirects often refuse HEAD, or answer it wrongly.
        """
        if not self.read(url, _FIRST_BYTES):
            raise NotServedError("the file is empty")

    def read(self, url: str, size: int | None = None) -> bytes:
        """Return the file, or its first `size` bytes."""
        with self._opened(url, {"Range": f"bytes=0-{size - 1}"} if size else {}) as response:
            return _unless_web_page(url, response.read(size))

    def sha256(self, url: str) -> str:
        """Download the whole file, without keeping it."""
        with self._opened(url, {}) as response:
            if not (start := _unless_web_page(url, response.read(_FIRST_BYTES))):
                raise NotServedError("the file is empty")
            digest = hashlib.sha256(start)
            while chunk := response.read(_CHUNK_BYTES):
                digest.update(chunk)
        return digest.hexdigest()

    @contextmanager
    def _opened(self, url: str, headers: dict[str, str]) -> Iterator[Response]:
        host = urlsplit(url).netloc
        if not self.may_ask(url):
            raise NotAskedError(url)
        if host in self._silent and host not in self._answered:
            raise UnreachableError(self._silent[host])
        try:
            with request(
                "GET", url, headers=headers, timeout=TIMEOUT_SECONDS, may_follow=self.may_ask
            ) as response:
                self._answered.add(host)
                if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    raise NotServedError("the file is empty")
                if response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                    raise NotServedError(f"HTTP {response.status}")
                if response.redirect and not self.may_ask(response.redirect):
                    raise NotAskedError(response.redirect)
                if not response.ok:
                    # A 403 may come from a proxy, or from a server that admits only the workers' network.
                    raise NoAnswerError(f"{host} answered HTTP {response.status}")
                yield response
        except (NoResponseError, ValueError) as error:
            self._silent[host] = f"Could not reach {host} ({error})"
            raise UnreachableError(self._silent[host]) from error


def _unless_web_page(url: str, data: bytes) -> bytes:
    if _WEB_PAGE.match(data):
        raise NoAnswerError(f"{urlsplit(url).netloc} answered with a web page in place of a file")
    return data
