"""Finds the compilers, toolkits, drivers, libraries and architectures in a pool's `env`, `packages` and `conda`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from provisioner import catalog
from provisioner.catalog.undeclared_software import kinds_of
from provisioner.spec.models import Pool
from provisioner.toolchain.picks import LIBRARIES

# In place of a version: whichever toolkit the pool itself has.
PICKED = "picked"

# A quoted part keeps its spaces, and a backslash is Windows's separator.
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_CMAKE_DEFINITION = re.compile(r"(?:-D)?(\w+)(?::[A-Z]+)?=(.*)", re.DOTALL)
_NVCC_OPTION = re.compile(r"--?(ccbin|compiler-bindir|gencode|generate-code|arch|gpu-architecture)(?:=(.*))?")
_EXACT_VERSION = re.compile(r"(?: ?==? ?| )(?:\d:)?(\d{1,9}(?:\.\d{1,9})*)(?:[.*]*|[-+=][^|,]*)")


@dataclass(frozen=True)
class Undeclared:
    """A part of a toolchain that does not come through its own field."""

    # gcc, msvc, compiler, toolkit, runtime, driver, a library's name, architectures, gencode or no-check
    kind: str
    version: str | None = None  # None if it cannot be read. For architectures, the list.
    is_used: bool = False  # builds are sure to use it, and not the pool's own
    cuda: str | None = None  # the major that a library is built for
    field: str = "env"
    source: str = ""  # the variable's name, or the package as it is written


def undeclared_in(pool: Pool) -> list[Undeclared]:
    conda = pool.conda.packages if pool.conda else ()
    return [
        *(each for name, value in pool.env.items() for each in _in_variable(name, value, pool.os)),
        *(each for package in pool.packages for each in in_package("packages", package)),
        *(each for package in conda for each in in_package("conda", package)),
    ]


@cache
def in_package(field: str, package: str) -> list[Undeclared]:
    """`field` is packages or conda."""
    name, rest = re.findall(r"([^ =<>!~]*)(.*)", package.rpartition("::")[2])[0]
    pinned = exact[1] if (exact := _EXACT_VERSION.fullmatch(rest)) else None
    cuda = built[1] if (built := re.search(r"cuda(\d\d)", rest)) else None
    kinds, found = kinds_of(field, name.lower()), []
    for kind, groups in kinds.items():
        version = (groups.get("version") or "").replace("-", ".") or pinned
        if kind == "driver" and not re.match(r"\d{3}", version or ""):
            version = None
        found.append(Undeclared(kind, version, kind == "driver", groups.get("cuda") or cuda, field, package))
    return found


@cache
def _in_variable(name: str, value: str, os: str) -> list[Undeclared]:
    return [replace(each, source=name) for each in _read(name, value, catalog.systems()[os])]


def _read(name: str, value: str, system: catalog.System) -> Iterator[Undeclared]:
    for kind in kinds_of("env", name, system.windows) if value.strip() else ():
        if kind in ("host_compiler", "compiler", "toolset"):
            yield from _compiler(value, system, is_used=kind != "compiler")
        elif kind == "toolkit":
            if "picked_toolkit" in (path := _path_kinds(value)):
                yield Undeclared("toolkit", PICKED, is_used=True)
            else:
                yield Undeclared("toolkit", path.get("toolkit", {}).get("version"), is_used=True)
        elif kind == "search_path":
            yield from _search_path(value, system)
        elif kind.endswith("architectures"):
            yield from _architectures(value, is_pytorchs=kind != "architectures")
        elif kind == "nvcc_flags":
            yield from _nvcc_flags(value, system)
        elif kind == "cmake_arguments":
            yield from _cmake_arguments(value, system)
        elif kind in LIBRARIES and "picked_library" not in _path_kinds(value):
            yield Undeclared(kind)


def _words(text: str) -> list[str]:
    return [re.sub(r"""["']""", "", word) for word in _WORD.findall(text)]


def _path_kinds(path: str) -> dict[str, dict[str, str | None]]:
    return kinds_of("value", path.strip(" \"'").replace("\\", "/").rstrip("/"), ignore_case=True)


def _compiler(command: str, system: catalog.System, *, is_used: bool) -> Iterator[Undeclared]:
    """The command may have a launcher before the compiler and flags after it, or be a path with spaces."""
    words = [word for word in _words(command) if "launcher" not in _path_kinds(word)]
    kinds = _path_kinds(words[0]) or _path_kinds(command) if words else {}
    if not words or kinds.keys() & {"picked_compiler", "picked_toolset"}:
        return
    own = "msvc" if system.windows else "gcc"
    if own in kinds:
        yield Undeclared(own, kinds[own]["version"], is_used)
    elif "system_gcc" in kinds and system.default_gcc:
        yield Undeclared("gcc", system.default_gcc, is_used)
    else:
        yield Undeclared("compiler")


def _search_path(value: str, system: catalog.System) -> Iterator[Undeclared]:
    for kinds in map(_path_kinds, re.split(";" if system.windows else "[:;]", value)):
        if "driver" in kinds:
            yield Undeclared("driver")
        elif "toolkit" in kinds:
            yield Undeclared("runtime", kinds["toolkit"]["version"])


def _architectures(value: str, *, is_pytorchs: bool) -> Iterator[Undeclared]:
    if value.strip().upper() == "OFF":  # CMake then passes no architecture at all
        return
    entries = re.findall(r"[^\s;,]+", value)
    if is_pytorchs and "+PTX" not in value.upper():
        entries = [f"{each}-real" if re.fullmatch(r"[\d.]+[af]?", each) else each for each in entries]
    yield Undeclared("architectures", " ".join(entries), is_used=True)


def _nvcc_flags(value: str, system: catalog.System) -> Iterator[Undeclared]:
    words = _words(value)
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.lstrip("-") == "allow-unsupported-compiler":
            yield Undeclared("no-check")
        elif option := _NVCC_OPTION.fullmatch(word):
            argument = option[2] or following
            if option[1] in ("ccbin", "compiler-bindir"):
                yield from _compiler(f'"{argument}"', system, is_used=True)
            elif targets := re.findall(r"(?:sm|compute)_(\d+[af]?)", argument):
                yield Undeclared("gencode", " ".join(targets), is_used=True)


def _cmake_arguments(value: str, system: catalog.System) -> Iterator[Undeclared]:
    # scikit-build parts its arguments with semicolons, which also part the items of a CMake list.
    for word in _words(value):
        for argument in re.split(r";(?=-|\w+=)", word):
            if (found := _CMAKE_DEFINITION.fullmatch(argument)) and "cmake_arguments" not in kinds_of(
                "env", found[1], system.windows
            ):
                yield from _read(found[1], found[2], system)
