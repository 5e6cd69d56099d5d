"""The copy of `fleet run` and `fleet try`, with both of its ends on this machine."""

import os
import random
import subprocess
import sys
import time

from provisioner.hosts.mirror.program import Destination
from provisioner.hosts.mirror.send import mirror
from provisioner.hosts.mirror.tree import CopyOptions, Tree
from provisioner.hosts.mirror.wire import PYTHON_ARGUMENTS
from tests.bench.measure import head, once, row, side_by_side
from tests.host_tools import install_missing
from tests.hosts.local_host import local_host
from tests.support import FLEET, Project


def measure(project, scale):
    head(
        "Files",
        "First copy",
        "No change",
        "One edit",
        "Its commit",
        "`fleet run` after an edit",
        "rsync",
        "Ratio",
    )
    install_missing({"rsync": "rsync"})
    for count in scale.pick((500, 50_000), (20,)):
        here = Project(project.folder / str(count) / "here")
        names, dice = [f"src/{number // 50}/{number}.c" for number in range(count)], random.Random(1)
        for name in names:
            (here.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (here.folder / name).write_text(dice.randbytes(2000).hex())
        here.write("name: bench\n")
        here.git("init")
        here.git("config", "gc.auto", "0")
        here.commit()
        here.git("gc")
        # A file that has only just been written is read at every copy.
        time.sleep(scale.pick(2, 0))
        cells = [_copy(here.folder), _copy(here.folder)]
        (here.folder / names[0]).write_text("edited")
        cells.append(_copy(here.folder))
        here.commit()
        cells.append(_copy(here.folder))
        subprocess.run(["diff", "-r", "-x", ".git", here.folder, here.folder.with_name("work")], check=True)
        ours, rsync = _beside_rsync(here, here.folder / names[1], scale.pick(7, 1))
        row(f"{count:,}", *cells, f"{ours:.2f} s", f"{rsync:.2f} s", f"{ours / rsync:.1f}")


def _beside_rsync(here, edited, rounds):
    """Each whole command, from its start to its exit. Both go through one stand-in for an open SSH connection."""
    local_host(here, here.folder.parent)
    environment = os.environ | here.env

    def after_an_edit(*commands):
        with edited.open("a") as file:
            file.write("another line\n")
        return once(commands, here.folder, environment)

    rsync = ["rsync", "--archive", "--delete", "--exclude=.git", "--exclude=.fleet", "./", "box:rsynced"]
    runs = {
        "fleet": lambda: after_an_edit([*FLEET, "run", "box", "--", "true"]),
        "rsync": lambda: after_an_edit(rsync, ["ssh", "box", "true"]),
    }
    side_by_side(1, runs)
    return [cost.seconds for cost in side_by_side(rounds, runs).values()]


def _copy(here):
    """Its time, and what crosses the connection before ssh compresses it."""
    folder = here.parent
    tapped = [
        "sh",
        "-c",
        'tee "$0/up" | "$@" | tee "$0/down"',
        str(folder),
        sys.executable,
        *PYTHON_ARGUMENTS,
    ]
    began = time.perf_counter()
    mirror(Tree.around(here, CopyOptions()), Destination("box", tapped, str(folder / "work")), folder, print)
    seconds, size = (
        time.perf_counter() - began,
        sum((folder / name).stat().st_size for name in ("up", "down")),
    )
    return f"{seconds:.2f} s, {size / 1000:,.0f} kB"
