"""What a container can reach. It has no network of its own, and a link forwards some ports of its loopback."""

import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

from provisioner.containers.container import Container
from provisioner.hosts.mirror.wire import PYTHON_ARGUMENTS
from provisioner.hosts.remote import LINUX_PYTHON
from provisioner.sandbox.boot import link
from provisioner.sandbox.boot.handlers import connection_to
from provisioner.sandbox.boot.link import LOOPBACK, Link, connect_locally, in_background
from provisioner.sandbox.boot.proxy import ProxyHandler

NO_NETWORK = "--network=none"
# In the container. They are below the range from which any kernel picks the ports that are forwarded as they are.
PROXY_PORT, METADATA_PORT = 19128, 19169
_PROXY = {
    "http_proxy": f"http://{LOOPBACK}:{PROXY_PORT}",
    "https_proxy": f"http://{LOOPBACK}:{PROXY_PORT}",
    "no_proxy": f"{LOOPBACK},localhost",
}
PROXY_VARIABLES = _PROXY | {name.upper(): value for name, value in _PROXY.items()}

Services = dict[int, Callable[[], socket.socket]]  # by their ports in the container


def as_it_is(port: int) -> Services:
    return {port: partial(connect_locally, port)}


def package_sources(mirror: str | None) -> Services:
    """The proxy, and the spec's mirror if that is on this machine."""
    services: Services = {PROXY_PORT: partial(connection_to, ProxyHandler)}
    address = urlsplit(mirror or "")
    if address.hostname in (LOOPBACK, "localhost"):
        services |= as_it_is(address.port or socket.getservbyname(address.scheme))
    return services


@dataclass(frozen=True)
class Linked:
    link: Link
    thread: Thread  # ends when the container's end does


@contextmanager
def linked(
    container: Container, services: Services, files: Mapping[str, str], *, has_systemd: bool = False
) -> Iterator[Linked]:
    """Starts the link's other end, and waits until that listens or is gone. `services` may grow meanwhile."""

    def connect(port: int) -> socket.socket:
        if port not in services:
            raise ConnectionRefusedError
        return services[port]()

    source = Path(link.__file__).read_text("utf-8")
    command = container.command(LINUX_PYTHON, *PYTHON_ARGUMENTS, flags=["--interactive"])
    client = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    assert client.stdin
    assert client.stdout
    ours = Link(client.stdout, client.stdin, connect, first_id=1)
    try:
        with suppress(OSError):
            client.stdin.write(
                f"exec({source!a}); main({[*services]}, {dict(files)!a}, {has_systemd})\n".encode()
            )
            client.stdin.flush()
        thread = in_background(ours.run)
        while thread.is_alive() and not ours.is_ready.wait(0.2):
            pass
        yield Linked(ours, thread)
    finally:
        with suppress(OSError):
            client.stdin.close()
        client.wait()
