"""This machine's side of `run --detach` and `fleet follow`. `mirror/detached.py` is the host's."""

from typing import IO

from provisioner.errors import FleetError
from provisioner.hosts.mirror.program import ConnectionLostError, Destination, talking_to


def detach(to: Destination, line: str) -> int:
    """Starts a line of the host's shell, and gives the command's number."""
    with talking_to(to, "detached", f"The command could not be started on {to.name}.") as channel:
        channel.await_greeting()
        channel.send({"start": line})
        return int(channel.receive())


def follow(to: Destination, number: int | None, output: IO[bytes], *, kill: bool = False) -> int:
    """Passes on all the output of a command, or of the latest, and gives its exit code."""
    try:
        with talking_to(to, "detached", f"The output could not be read from {to.name}.") as channel:
            channel.await_greeting()
            channel.send({"follow": number, "kill": kill})
            found = channel.receive()
            if found["number"] not in found["numbers"]:
                raise FleetError(
                    f"{to.name} has no detached command{f' {number}' if number else ''}.",
                    f"Its latest is {found['numbers'][-1]}."
                    if found["numbers"]
                    else f"`fleet run {to.name} --detach -- COMMAND` starts one.",
                )
            while not (message := channel.receive()):
                channel.receive_stream(output)
                output.flush()
    except ConnectionLostError:
        raise ConnectionLostError(to.name, "The command does not depend on it.") from None
    except KeyboardInterrupt:
        raise FleetError("No longer following. The command goes on.", "--kill ends it.") from None
    if message["exit"] is None:
        raise FleetError(
            f"The command was cut off, as when {to.name} stops. Its files are still there.",
            "Run it again, with a --ttl that is long enough.",
        )
    return int(message["exit"])
