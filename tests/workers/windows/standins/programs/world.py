"""What the stand-in programs share. They run inside the throwaway root, where /c is the disk."""

import fcntl
import json
import os
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

WORLD = Path("/world")
SYSTEM = Path("/c/Windows/System32")
POWERSHELL = SYSTEM / "WindowsPowerShell/v1.0/powershell.exe"
PROGRAMS = Path("/c/Program Files")
PROGRAMS_X86 = Path("/c/Program Files (x86)")


def read(name):
    return json.loads((WORLD / f"{name}.json").read_text())


def replace(path, text):
    """Tasks and the test read while others write."""
    part = WORLD / f"{os.getpid()}-{threading.get_ident()}.part"
    part.write_text(text, "utf-8")
    part.replace(path)


@contextmanager
def changing(name):
    """Takes the same lock as Set-World in windows.ps1."""
    with (WORLD / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        table = read(name)
        yield table
        replace(WORLD / f"{name}.json", json.dumps(table))


def update(name, **values):
    with changing(name) as table:
        table.update(values)


def record(program, arguments):
    event = {
        "program": program,
        "arguments": arguments,
        "boot": read("machine")["boot"],
        "variables": dict(os.environ),
    }
    record_event(event)


def record_event(event):
    # The same clock as .NET's ticks, so that PowerShell's events sort among these.
    ticks = time.time_ns() // 100 + 621355968000000000
    replace(WORLD / "events" / f"{ticks}-{os.getpid()}", json.dumps(event))


def next_fault(name):
    """Each use takes the next fault that the test has lined up under this name."""
    for path in sorted((WORLD / "faults").glob(f"{name}.*")):
        fault = json.loads(path.read_text())
        path.unlink()
        return fault
    return None


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def program_text(name, **facts):
    return (
        "#!/python -IS\nimport sys\nsys.path.insert(0, '/standins/programs')\n"
        f"import client\nclient.run({name!r}, {facts!r})\n"
    )


def install(path, name, **facts):
    write(path, program_text(name, **facts))
    path.chmod(0o755)


def after(arguments, flag):
    return arguments[arguments.index(flag) + 1]


def fail(message, code=1):
    print(message, file=sys.stderr)
    sys.exit(code)


def add_to_machine_path(folder, *, first=False):
    path = read("environment")["Path"]
    update("environment", Path=f"{folder};{path}" if first else f"{path};{folder}")


def logon_variables(user):
    """What a new logon gets: Windows's own variables, then the registry's."""
    variables = {
        "SystemDrive": "/c",
        "SystemRoot": "/c/Windows",
        "ProgramFiles": str(PROGRAMS),
        "ProgramFiles(x86)": str(PROGRAMS_X86),
        "ProgramData": "/c/ProgramData",
        "TEMP": f"/c/Users/{user}/Temp",
        "USERNAME": user,
        "USERPROFILE": f"/c/Users/{user}",
        **read("machine")["variables"],
        **read("environment"),
    }
    variables["PATH"] = variables.pop("Path").replace(";", ":")
    return variables
