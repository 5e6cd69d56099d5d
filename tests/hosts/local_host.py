"""A host that is a folder of this machine, with a connection to it that `fleet` finds open."""

import os
import time

from provisioner.hosts.connection import Connection, OpenConnections
from provisioner.workspace import local_folder

# As ssh, it gives the line to a shell in the home folder, and exits with 255 once the connection is lost.
SSH = """#!/bin/bash
export HOME=${0%/bin/ssh}
[[ ! -e $HOME/lost ]] || exit 255
[[ " $* " != *" -O "* ]] || exit 0
until [[ $1 == box ]]; do shift; done
shift
cd && bash -c "$*"
code=$?
[[ ! -e $HOME/lost ]] || exit 255
exit $code
"""


def local_host(project, home, seconds_left=3600, checkout_folder=""):
    """Makes `box` a host of the project, whose commands it points at the stand-in for ssh."""
    (home / "bin").mkdir(parents=True, exist_ok=True)
    (home / "bin/ssh").write_text(SSH)
    (home / "bin/ssh").chmod(0o755)
    project.env = {"PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}", "FLEET_SANDBOX": "1"}
    local_folder(project.file, "ssh")
    connection = Connection(
        "box", {"HostName": "i-0"}, False, time.time() + seconds_left, True, "/none", checkout_folder
    )
    OpenConnections(project.file, sandbox=True).keep("box", connection)
