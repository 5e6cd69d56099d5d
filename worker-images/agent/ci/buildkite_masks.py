"""Keeps secrets out of what fleet's hooks print. Buildkite masks only what runs inside its own bootstrap."""

from __future__ import annotations

import os
import re
import subprocess
import threading
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

ALWAYS = "BUILDKITE_AGENT_*TOKEN"
# As in Buildkite's agent, so that a value such as "true" does not blot out the log.
SHORTEST = 6
# A program that a hook leaves running may keep the pipe open.
LAST_OUTPUT_SECONDS = 1


def run_masked(command: Sequence[str], variables: Mapping[str, str]) -> int:
    source, sink = os.pipe()
    # First, since a signal can end this function as soon as the hook runs.
    relay = threading.Thread(target=_relay, args=(source, _secrets(variables)), daemon=True)
    relay.start()
    try:
        return subprocess.call(command, env=variables, stdout=sink, stderr=sink)
    finally:
        os.close(sink)
        relay.join(LAST_OUTPUT_SECONDS)


def _secrets(variables: Mapping[str, str]) -> list[bytes]:
    """Each line of each, and the longest first, since one can hold another."""
    patterns = [ALWAYS, *map(str.strip, variables.get("BUILDKITE_REDACTED_VARS", "").split(","))]
    values = (value for name, value in variables.items() if any(fnmatchcase(name, each) for each in patterns))
    lines = {line for value in values for line in os.fsencode(value).splitlines() if len(line) >= SHORTEST}
    return sorted(lines, key=len, reverse=True)


def _relay(source: int, secrets: Sequence[bytes]) -> None:
    """Whole lines only, since a read can end within a secret."""
    pattern, held = re.compile(b"|".join(map(re.escape, secrets)) or b"(?!)"), b""
    with open(source, "rb", buffering=0) as pipe, open(1, "wb", closefd=False) as log:
        while data := pipe.read(2**16):
            held += data
            end = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
            log.write(pattern.sub(b"[REDACTED]", held[:end]))
            log.flush()
            held = held[end:]
        if held:
            log.write(pattern.sub(b"[REDACTED]", held) + b"\n")
