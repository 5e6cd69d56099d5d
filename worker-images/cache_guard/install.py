"""Puts the guard in the place of the pool's cache, and of every other ccache and sccache in the job's folders.

It prints the variables that jobs need with it, as NAME=VALUE.
"""

from __future__ import annotations

import argparse
import compileall
import io
import json
import shutil
import sys
import zipfile
from pathlib import Path

PACKAGE = Path(__file__).absolute().parent
# It is run by its path, and isolated.
sys.path.append(str(PACKAGE.parent))

from cache_guard.caches import UNGUARDED, UNLESS_GUARDED  # noqa: E402

MARK = "# fleet's guard of the compiler cache"
ENTRY = """\
{mark}
import sys
sys.path.append({home!a})
from cache_guard import caches, main
main.main(caches.{kind}{arguments!a})
"""


class Installer:
    def __init__(self, home: Path, bucket: str, pool_env: dict[str, str], launcher: Path | None) -> None:
        self._home, self._bucket, self._launcher = home, bucket, launcher
        # On Windows a pool's `env` cannot give sccache credentials.
        wanted = "AWS_EC2_METADATA_SERVICE_ENDPOINT" if launcher else "AWS_"
        self._aws = {name: value for name, value in pool_env.items() if name.startswith(wanted)}

    def copy_package(self) -> None:
        """Jobs cannot write there, so the bytecode is made now."""
        shutil.rmtree(self._home, ignore_errors=True)
        shutil.copytree(PACKAGE, self._home / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(self._home, quiet=1)

    def file_name(self, tool: str) -> str:
        return f"{tool}.exe" if self._launcher else tool

    def write(self, path: Path, tool: str, program: Path) -> None:
        arguments: tuple[object, ...] = (str(program), bool(self._launcher))
        if tool == "sccache":
            arguments += (self._bucket, self._aws)
        script = ENTRY.format(mark=MARK, home=str(self._home), kind=tool.title(), arguments=arguments)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Never into the file that is there: it may be a link to the real program.
        path.unlink(missing_ok=True)
        with path.open("xb") as file:
            file.write(self._packed(script))
        path.chmod(0o755)

    def _packed(self, script: str) -> bytes:
        """-I and -S: nothing that a job sets or installs reaches this Python, and it starts sooner."""
        start = f"#!{sys.executable} -IS\n".encode()
        if not self._launcher:
            return start + script.encode()
        # Build tools on Windows start only an .exe, so it is packed as pip packs a command.
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as packed:
            packed.writestr("__main__.py", script)
        return self._launcher.read_bytes() + start + archive.getvalue()

    def replace(self, path: Path, tool: str, pool_program: Path | None) -> bool:
        """Guard the program at this path, if there is one. Builds reach it by its full path and through links."""
        if not path.is_file() or (pool_program and path.samefile(pool_program)):
            return False
        if path.resolve().name == path.name:
            path = path.resolve()
        # Beside it, since it finds its libraries from there. Both caches also go by their name.
        real = path.with_name(f"{tool}.unguarded")
        if MARK.encode() not in path.read_bytes():
            path.replace(real)
        # Two versions of sccache cannot share a server.
        self.write(path, tool, pool_program or real)
        return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", type=Path, required=True, help="the pool's settings.json")
    parser.add_argument("--home", type=Path, required=True, help="the folder for the guard's code")
    parser.add_argument(
        "--bin", type=Path, required=True, help="the folder in which jobs find the pool's cache"
    )
    parser.add_argument("--program", type=Path, help="the pool's real cache")
    parser.add_argument("--bucket", default="", help="the fleet's bucket")
    parser.add_argument("--launcher", type=Path, help="on Windows, pip's launcher")
    parser.add_argument("folders", type=Path, nargs="*", help="where jobs may find other caches")
    options = parser.parse_args()
    settings = json.loads(options.settings.read_bytes())
    installer = Installer(options.home, options.bucket, settings["env"], options.launcher)
    installer.copy_package()
    pool_tool = settings["cache"] and settings["cache"]["tool"]
    for tool, variable in UNGUARDED.items():
        program = options.program if tool == pool_tool else None
        found = [
            installer.replace(each / installer.file_name(tool), tool, program) for each in options.folders
        ]
        if program or any(found):
            print(f"{variable}={UNLESS_GUARDED}")
    if pool_tool:
        installer.write(options.bin / installer.file_name(pool_tool), pool_tool, options.program)


if __name__ == "__main__":
    main()
