"""What differs between the caches: which calls are compiles, how to add to a key, and the faults of each."""

from __future__ import annotations

import os
import sys

from cache_guard import checkout
from cache_guard.command import Command, UncacheableError
from cache_guard.service import TIMEOUT_SECONDS, Service

# Jobs have these variables, and the guard takes them away. A cache that is called past it then serves nothing.
UNGUARDED = {"ccache": "CCACHE_DISABLE", "sccache": "SCCACHE_RECACHE"}
UNLESS_GUARDED = "unless-guarded"
# The options for debug information, coverage and dependency files.
_NAMES_PATHS = ("-g", "-G", "--debug", "-Z7", "/Z7", "--coverage", "-fprofile", "-MD", "-MMD", "-Wp,-M")

# With these GCC writes a further file, or names one after the object.
_HOST_OUTPUTS = (
    *("--coverage", "-coverage", "-ftest-coverage", "-fprofile-arcs", "-fprofile-generate"),
    *("-gsplit-dwarf", "-fstack-usage", "-fcallgraph-info"),
)
# nvcc's ways to name an output that ccache does not know. It would write another file, and leave the old one.
_UNKNOWN_OUTPUTS = ("--output-file", "-o=", "--dependency-output=", "-MT=", "--dependency-target-name=")
# With one of these a job gives sccache a store of its own.
_SCCACHE_STORES = (
    *(
        "SCCACHE_BUCKET",
        "SCCACHE_REDIS",
        "SCCACHE_MEMCACHED",
        "SCCACHE_GCS_",
        "SCCACHE_AZURE_",
        "SCCACHE_GHA_",
    ),
    *("SCCACHE_WEBDAV_", "SCCACHE_OSS_", "SCCACHE_CONF"),
)

Call = tuple[list[str], dict[str, str]]


def _has_own_home() -> bool:
    """ccache fails where it cannot write, and so after `sudo -E make` has left root's folders in a user's cache."""
    folder = os.environ.get("XDG_CACHE_HOME") or os.environ.get("HOME")
    if sys.platform == "win32" or not folder:
        return True
    folder = os.path.abspath(folder)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    return os.access(f"{folder}/.", os.W_OK) and (os.geteuid() != 0 or os.stat(folder).st_uid == 0)


class Cache:
    def __init__(self, program: str, windows: bool) -> None:
        self.program, self.windows, self.service = program, windows, Service()

    def compile_in(self, arguments: list[str]) -> list[str]:
        """Return the compiler and its arguments, or nothing if the call manages the cache."""
        if arguments[:1] == ["--"]:
            return arguments[1:]
        return arguments if arguments and not arguments[0].startswith("-") else []

    def compiler_for(self, name: str) -> str:
        """Name the compiler that the cache would start in the place of this one."""
        return name

    def environment(self) -> dict[str, str]:
        variables = dict(os.environ)
        for name in UNGUARDED.values():
            if variables.get(name) == UNLESS_GUARDED:
                del variables[name]
        return variables

    def check(self, command: Command) -> None:
        """Raise UncacheableError if the cache would not run this command as it is."""

    def base_for(self, command: Command) -> str:
        """Name the folder that may be elsewhere on another worker, where the job has named none."""
        return ""

    def can_store_afterwards(self, command: Command) -> bool:
        return False

    def call(self, command: Command, key: str) -> Call:
        raise NotImplementedError


class Ccache(Cache):
    _settings: tuple[str, ...] = ()

    def compile_in(self, arguments: list[str]) -> list[str]:
        # ccache NAME=VALUE... COMPILER
        count = 0
        while (
            count < len(arguments)
            and "=" in arguments[count]
            and arguments[count].split("=")[0].isidentifier()
        ):
            count += 1
        self._settings = tuple(arguments[:count])
        return super().compile_in(arguments[count:])

    def compiler_for(self, name: str) -> str:
        chosen = [each.removeprefix("compiler=") for each in self._settings if each.startswith("compiler=")]
        return (
            chosen[-1] if chosen else os.environ.get("CCACHE_COMPILER") or os.environ.get("CCACHE_CC") or name
        )

    def check(self, command: Command) -> None:
        if "CCACHE_DISABLE" in self.environment():
            raise UncacheableError("ccache is disabled")
        if self.windows and command.kind == "nvcc" and "\\" in "".join(command.option_files):
            raise UncacheableError("ccache would drop the backslashes of its option file")
        if command.kind == "nvcc" and any(word.startswith(_HOST_OUTPUTS) for word in command.options):
            raise UncacheableError("ccache would not restore all that its host compiler writes")
        if command.kind == "nvcc" and any(word.startswith(_UNKNOWN_OUTPUTS) for word in command.arguments):
            raise UncacheableError("ccache would misread the name of an output")
        if self.windows and command.kind == "nvcc" and "-o" not in command.arguments:
            raise UncacheableError("ccache would name its object .o, and not .obj")
        if not (self.windows or "CCACHE_DIR" in os.environ or _has_own_home()):
            raise UncacheableError("its user has no home folder of their own for the cache")
        if any(word.startswith(("-clang:-M", "/clang:-M")) for word in command.options):
            raise UncacheableError("ccache would not restore its dependency file")

    def base_for(self, command: Command) -> str:
        return "" if self.windows else checkout.root()

    def can_store_afterwards(self, command: Command) -> bool:
        """Only nvcc keeps its preprocessor's output and compiles as it otherwise does."""
        has_own_ways = self._settings or checkout.chosen_base() or "CCACHE_PREFIX" in os.environ
        # ccache splits a prefix at spaces, and removes an object that it means to link.
        return (
            command.kind == "nvcc"
            and not (self.windows or has_own_ways or "CCACHE_HARDLINK" in os.environ)
            and " " not in "".join(os.environ.get(name, "") for name in ("TMPDIR", "TEMP", "TMP"))
            and len(command.sources()) == 1
            and command.sources()[0] in command.arguments
            # Other files go to the host compiler whole, and nothing of them is kept.
            and (
                command.sources()[0].endswith(".cu") or bool({"cu", "-x=cu", "--x=cu"} & {*command.arguments})
            )
        )

    def call(self, command: Command, key: str) -> Call:
        variables = self.environment()
        variables["CCACHE_NAMESPACE"] = variables.get("CCACHE_NAMESPACE", "") + key
        # The key has the compilers' contents. ccache would compare their times, which differ between workers.
        variables["CCACHE_COMPILERCHECK"] = "none"
        # ccache's own key has the locale, which a login to a host lacks or brings from a laptop. This is a job's.
        if not self.windows and variables.get("LANG") not in ("C", "POSIX"):
            variables["LANG"] = "C.UTF-8"
            variables.pop("LC_CTYPE", None)
        if self.service.url and not variables.keys() & {"CCACHE_REMOTE_STORAGE", "CCACHE_SECONDARY_STORAGE"}:
            limits = f"connect-timeout=3000|operation-timeout={TIMEOUT_SECONDS * 1000}"
            variables["CCACHE_REMOTE_STORAGE"] = f"{self.service.url}/ccache|layout=flat|{limits}"
        settings = [each + key if each.startswith("namespace=") else each for each in self._settings]
        # ccache takes the word after -G for its value.
        arguments = [
            "--device-debug"
            if word == "-G" and command.kind == "nvcc" and not before.startswith("-X")
            else word
            for before, word in zip(["", *command.arguments], command.arguments)
        ]
        return [self.program, *settings, command.compiler, *arguments], variables


class Sccache(Cache):
    def environment(self) -> dict[str, str]:
        """Whichever call comes first starts sccache's server, which fails if its store does not answer."""
        variables = super().environment()
        if not any(value and name.startswith(_SCCACHE_STORES) for name, value in variables.items()):
            self.service.ask("GET", "/status")
            if self.service.url:
                variables["SCCACHE_WEBDAV_ENDPOINT"] = f"{self.service.url}/sccache"
                # Its client would take a job's proxy for this address too.
                host = self.service.url.removeprefix("http://").rpartition(":")[0]
                for name in variables.keys() & {"NO_PROXY", "no_proxy"} or ["no_proxy"]:
                    variables[name] = f"{variables.get(name, '')},{host}".lstrip(",")
        return variables

    def check(self, command: Command) -> None:
        if not self.windows or command.kind != "nvcc":
            return
        # It replays nvcc's dry run with each \ turned into /. That changes such a define, and loses all that follow
        # a quoted one (mozilla/sccache#2811). It splits the two variables as a Unix shell would.
        added = "".join(
            command.variables.get(name, "") for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
        )
        words = command.options
        defines = "".join(
            word
            for previous, word in zip(["", *words], words)
            if word.startswith(("-D", "/D", "--define-macro")) or previous in ("-D", "--define-macro")
        )
        if (
            command.option_files
            or any(mark in added for mark in '\\"')
            or any('"' in word for word in words)
            or any(mark in defines for mark in "\\'> \t")
        ):
            raise UncacheableError("sccache would alter its defines")

    def call(self, command: Command, key: str) -> Call:
        variables = self.environment()
        # Its keys lack the working folder and the outputs' names.
        if any(word.startswith(_NAMES_PATHS) and not word.startswith("-gencode") for word in command.options):
            key += ascii([os.getcwd(), command.arguments])
        salt = "SCCACHE_C_CUSTOM_CACHE_BUSTER"
        variables[salt] = f"{key} {variables.get(salt, '')}"
        return [
            self.program,
            command.compiler,
            *command.arguments,
            *self._keep_file_names(command),
        ], variables

    def _keep_file_names(self, command: Command) -> list[str]:
        """sccache gives nvcc the source's full path, which would then be its __FILE__."""
        source = command.sources()[-1]
        if self.windows or command.kind != "nvcc" or os.path.isabs(source):
            return []
        full, name = os.path.realpath(source), os.path.basename(source)
        # The headers beside it too, unless an option leads to some of them by their full path.
        folder = os.path.dirname(full)
        if full == f"{folder}/{name}" and not any(folder in word for word in command.options):
            full, source = full.removesuffix(name), source.removesuffix(name)
        if not (full + source).translate(str.maketrans("", "", "/._-+@")).isalnum():
            raise UncacheableError("sccache would alter its __FILE__")
        return [f"-Xcompiler=-fmacro-prefix-map={full}={source}"]


class Clcache(Cache):
    def compile_in(self, arguments: list[str]) -> list[str]:
        """It stands in the place of cl. Only as CMake's launcher is it given a compiler."""
        if not arguments or arguments[0] in ("--help", "-s", "-C", "-z", "-M") or arguments == ["-c"]:
            return []
        if arguments[0].lower().endswith(".exe") or arguments[0].lower() == "cl":
            return arguments
        return [os.environ.get("CLCACHE_CL", "cl.exe"), *arguments]

    def call(self, command: Command, key: str) -> Call:
        # No variable adds to its keys.
        arguments = [f"/DFLEET_CACHE_KEY={key}", *command.arguments]
        return [self.program, *arguments], {**self.environment(), "CLCACHE_CL": command.compiler}
