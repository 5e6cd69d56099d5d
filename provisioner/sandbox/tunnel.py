"""The ProxyCommand of `fleet ssh --sandbox`: joins stdin and stdout to the SSH server of a booted machine."""

import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from provisioner.errors import FleetError
from provisioner.sandbox import process
from provisioner.sandbox.boot.link import connect_locally, in_background

_CHUNK = 2**17


def command(folder: Path, instance: str) -> list[str]:
    return [sys.executable, "-P", "-m", __name__, str(folder), instance]


def _send_input(connection: socket.socket) -> None:
    with suppress(OSError):
        while chunk := os.read(0, _CHUNK):
            connection.sendall(chunk)
        connection.shutdown(socket.SHUT_WR)


def main(folder: Path, instance: str) -> None:
    sandbox = process.find(folder)
    if not (sandbox and sandbox.booted()):
        raise FleetError("The sandbox has stopped, and its machines went with it.")
    connection = connect_locally(sandbox.ask("tunnel", {"instance": instance})["port"])
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Ctrl-C is for the command that opened the connection, which others may share.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    in_background(_send_input, connection)
    with suppress(OSError):
        while chunk := connection.recv(_CHUNK):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2])
    except FleetError as error:
        sys.exit(f"{error.message} {error.hint}")
