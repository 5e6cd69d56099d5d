"""The copy of `fleet run` and `fleet try`, with both of its ends on this machine."""

import random
import subprocess
import sys
import time

from provisioner.hosts.mirror.send import PYTHON_ARGUMENTS, Destination, mirror
from provisioner.hosts.mirror.tree import CopyOptions, Tree
from tests.bench.measure import head, row
from tests.support import Project


def measure(project, scale):
    head("Files", "First copy", "No change", "One edit", "Its commit")
    for count in scale.pick((500, 50_000), (20,)):
        here = Project(project.folder / str(count) / "here")
        names, dice = [f"src/{number // 50}/{number}.c" for number in range(count)], random.Random(1)
        for name in names:
            (here.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (here.folder / name).write_text(dice.randbytes(2000).hex())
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
        row(f"{count:,}", *cells, _copy(here.folder))
        subprocess.run(["diff", "-r", "-x", ".git", here.folder, here.folder.with_name("work")], check=True)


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
