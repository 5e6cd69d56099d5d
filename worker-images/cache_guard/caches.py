"""What differs between the caches: which calls are compiles, how to add to a key, and the faults of each."""

from __future__ import annotations

import os

from cache_guard.command import Command, UncacheableError

# Jobs have these variables, and the guard takes them away. A cache that is called past it then serves nothing.
UNGUARDED = {"ccache": "CCACHE_DISABLE", "sccache": "SCCACHE_RECACHE"}
UNLESS_GUARDED = "unless-guarded"
# The options for debug information, coverage and dependency files.
_NAMES_PATHS = ("-g", "-G", "--debug", "-Z7", "/Z7", "--coverage", "-fprofile", "-MD", "-MMD", "-Wp,-M")

Call = tuple[list[str], dict[str, str]]


class Cache:
    def __init__(self, program: str, windows: bool) -> None:
        self.program, self.windows = program, windows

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

    def call(self, command: Command, key: str) -> Call:
        variables = self.environment()
        variables["CCACHE_NAMESPACE"] = variables.get("CCACHE_NAMESPACE", "") + key
        settings = [each + key if each.startswith("namespace=") else each for each in self._settings]
        return [self.program, *settings, command.compiler, *command.arguments], variables


class Sccache(Cache):
    def __init__(self, program: str, windows: bool, bucket: str, aws: dict[str, str]) -> None:
        super().__init__(program, windows)
        self._bucket, self._aws = bucket, aws

    def environment(self) -> dict[str, str]:
        """Whichever call comes first starts sccache's server, which keeps that call's AWS credentials."""
        variables = super().environment()
        # Only the machine's role may use the fleet's bucket. A job that names its own keeps its credentials.
        if not self._bucket or variables.get("SCCACHE_BUCKET") != self._bucket:
            return variables
        kept = {name: value for name, value in variables.items() if not name.startswith("AWS_")}
        return {**kept, "AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull, **self._aws}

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
