"""The one HTTP client. It runs in the Lambda too, where the urllib3 that comes with boto3 may be 1.26."""

import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import unquote_to_bytes, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import HTTPError

_MOST_REDIRECTS = 10
_ONCE_AND_RAW: dict[str, Any] = {
    "retries": False,
    "redirect": False,
    "preload_content": False,
    # A checksum is of the bytes as they are served, also where a .tar.gz is labelled as gzip-encoded.
    "decode_content": False,
    "enforce_content_length": True,
}


class NoResponseError(OSError):
    """No whole response came. The text is the cause alone, such as "Connection refused", without the address."""


@dataclass(frozen=True)
class Response:
    url: str  # after redirects
    status: int
    headers: Mapping[str, str]  # by a name in any case
    read: Callable[..., bytes]  # the body, or at most so many bytes of it
    redirect: str | None  # where one leads that was not followed

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


@contextmanager
def request(
    method: str,
    url: str,
    *,
    timeout: float,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    may_follow: Callable[[str], bool] = lambda _: True,
    use_proxy: bool = True,
) -> Iterator[Response]:
    """Sends a request once, and gives the response whatever its status. `timeout` bounds each silence.

    A redirect within the host repeats the request as it was. Only a GET follows one to another host, and without
    its Authorization. Certificates are checked against the system's store, or SSL_CERT_FILE.
    """
    # Some CDNs refuse a library's own name.
    sent = {"User-Agent": "gpu-fleet", **(headers or {})}
    try:
        for redirects_left in range(_MOST_REDIRECTS, -1, -1):
            # A connection is never kept: one that a frozen Lambda has held is lost without notice.
            with (
                _pool(url, use_proxy) as pool,
                closing(
                    pool.urlopen(method, url, headers=sent, body=body, timeout=timeout, **_ONCE_AND_RAW)
                ) as raw,
            ):
                target = urljoin(url, location) if (location := raw.get_redirect_location()) else None
                if target and urlsplit(target)[:2] != urlsplit(url)[:2]:
                    sent.pop("Authorization", None)
                    target = target if method == "GET" else None
                if not (target and redirects_left and may_follow(target)):
                    yield Response(url, raw.status, raw.headers, raw.read, target)
                    return
            url = target
    except HTTPError as error:
        raise NoResponseError(_cause(error)) from None


def _pool(url: str, use_proxy: bool) -> urllib3.PoolManager:
    """urllib3 itself reads neither the proxy variables nor a login in a proxy's address."""
    address = urlsplit(url)
    proxy = getproxies().get(address.scheme) if use_proxy else None
    context = _tls_context(ssl.get_default_verify_paths()) if address.scheme == "https" else None
    if not proxy or proxy_bypass(address.netloc):
        return urllib3.PoolManager(ssl_context=context)
    parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    login, _, host = parts.netloc.rpartition("@")
    # urllib3 encodes a login as Latin-1, so this sends its bytes as they are.
    headers = urllib3.make_headers(proxy_basic_auth=unquote_to_bytes(login).decode("latin-1"))
    return urllib3.ProxyManager(f"{parts.scheme}://{host}", proxy_headers=headers, ssl_context=context)


@cache
def _tls_context(store: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    """One for each store of certificates, since reading that takes some 30 ms of CPU."""
    context = urllib3.util.ssl_.create_urllib3_context()
    context.load_default_certs()
    return context


def _cause(error: BaseException) -> str:
    """urllib3's own texts quote the address, in which a path or a query can be a secret."""
    while isinstance(error, HTTPError) and (inner := error.__cause__ or error.__context__):
        error = inner
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
