"""Runs the stand-in programs: records each call, then acts out the fault that is due, if any."""

import marshal
import os
import signal
import socket
import sys
import traceback
from pathlib import Path

import batch
import client
import compilers
import installers
import powershell
import registries
import system
import world

MODULES = (system, powershell, batch, installers, compilers, registries)


def run(name, facts, parent):
    arguments = sys.argv[1:]
    world.record(name, arguments)
    fault = world.next_fault(name)
    if fault == "power-cut":
        world.update("machine", restarting=True)
        os.kill(parent, signal.SIGKILL)
        sys.exit(1)
    if fault == "do-nothing":
        sys.exit(0)
    if isinstance(fault, dict):
        for path, text in fault.get("writes", {}).items():
            world.write(Path(path), text)
        world.fail(fault.get("says", ""), fault["code"])
    module = next(module for module in MODULES if hasattr(module, name))
    getattr(module, name)(arguments, **facts)
    # A bare number: the work is done, and this is the exit code.
    sys.exit(fault)


def stand_in_for(line):
    """Takes over the client's arguments, variables, folder and streams, and sends it its exit code."""
    request, streams, _, _ = socket.recv_fds(line, 2**17, 3)
    name, facts, sys.argv, variables, folder, parent = marshal.loads(request)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environb.clear()
    os.environb.update(variables)
    os.chdir(folder)
    try:
        run(name, facts, parent)
    except SystemExit as end:
        code = end.code or 0
    except Exception:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    line.send(bytes([code % 256]))


def serve():
    """Returns once it listens."""
    server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    server.bind(client.ADDRESS)
    server.listen()
    if os.fork():
        return
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with server.accept()[0] as line:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                try:
                    stand_in_for(line)
                finally:
                    os._exit(0)
