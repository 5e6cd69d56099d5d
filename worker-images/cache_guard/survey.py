"""Works out all that a compile reads. It runs only when no record of the compile is current."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable

from cache_guard import records
from cache_guard.command import Command, UncacheableError
from cache_guard.preprocessor import Preprocessed
from cache_guard.records import File, Folder, Record, Stamp, content, digest, digest_of, entries, stamp

_LINE_MARKER = re.compile(rb'\n[ \t]*#(?:line)? \d+ "(.*)".*')
_BETWEEN_STRINGS = re.compile(rb'"\s*"')
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|([0-3][0-7]{2}))")
# For the assembler, in lower case. A C++ member named `include` is followed by neither a string nor a macro's argument.
_INCLUDE_DIRECTIVE = re.compile(rb'\.include\s*["\\%]')
# Modules, MSVC's type libraries and its assemblies.
_IMPORT = re.compile(rb'\n[ \t]*(?:#[ \t]*(?:import|using)\b|(?:export )?(?:import|module) [\w.:<>"/ ]+;)')
# The text of such a file gives another result on another day, or with other files that no line marker names.
_UNSTEADY = re.compile(rb"__(?:DATE|TIME|TIMESTAMP)__|__has_embed")
_EMBED = re.compile(rb"#\s*embed\b")
# `#include "x"`, `__has_include(<x>)` and a macro that either may be given.
_HEADER_NAMES = (
    re.compile(rb'include(?:_next)?\s*\(?\s*[<"]([^>"\n]+)'),
    re.compile(rb'define[ \t]+\w+[ \t]+[<"]([^>"\n]+)'),
)
_SEPARATORS = re.compile(r"""[/\\="'<>]+""")
_PRECOMPILED = (".gch", ".pch")
# These options take the name of a file that the compile writes.
_MSVC_OUTPUTS = ("Fd", "Fo:", "Fd:", "sourceDependencies")


def assembler_reads_files(text: bytes) -> bool:
    """Whether the text has .incbin or .include, also in a string that is written in pieces or with escapes."""
    joined = _BETWEEN_STRINGS.sub(b"", text)
    plain = _ESCAPE.sub(
        lambda code: bytes([int(code[1], 16) if code[1] else int(code[2], 8)]), joined
    ).lower()
    return b"incbin" in plain or bool(_INCLUDE_DIRECTIVE.search(plain))


def crate_reads_files(root: str) -> bool:
    """Whether the inline assembly of the Rust crate in this folder may read files."""
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name != "target" and not name.startswith(".")]
        texts = (content(os.path.join(folder, name)) for name in names if name.endswith((".rs", ".s", ".S")))
        if any(map(assembler_reads_files, texts)):
            return True
    return False


def survey(command: Command) -> tuple[Record, bool]:
    """Return the compile's record, and whether it holds for as long as its files stay the same."""
    started = time.time_ns()
    preprocessed = Preprocessed(command)
    included = _included_files(preprocessed.texts)
    stamps = {path: stamp(path) for path in (*included, *_named_files(command))}
    texts = {path: content(path) for path in stamps}
    if any(assembler_reads_files(texts[path]) for path in texts if path.endswith(".s")):
        raise UncacheableError("its assembler reads further files")
    programs = preprocessed.programs()

    defines = [word.partition("=")[2] for word in command.options if word.startswith(("-D", "/D"))]
    asked_for = {*defines, *_header_names(texts[path] for path in included)}
    names = frozenset(
        part + ending
        for name in (*asked_for, *included, *programs)
        for part in _SEPARATORS.split(name.lower())
        for ending in ("", *_PRECOMPILED)
    )
    starts = {".", *preprocessed.include_folders, *(os.path.dirname(path) or "." for path in included)}
    folders = _watched_folders(_with_parents(starts, asked_for), names)
    precompiled = _precompiled_headers(folders, command.sources())
    folders += [(path, stamp(path), entries(path, names)) for path in preprocessed.program_folders]

    files = [(path, stamps[path], digest(text)) for path, text in texts.items()]
    files += [_large_file(path) for path in (*programs, *precompiled)]
    # A script may start any compiler with any options, so it is asked each time.
    is_wrapped = any(_is_script(path) for path in programs)
    key = digest_of(
        [digest(_without_base(text)) for text in preprocessed.texts],
        [held for _, _, held in files],
        is_wrapped and preprocessed.started,
    )
    is_steady = not (
        is_wrapped
        or any(map(_is_unsteady, (*texts.values(), os.fsencode(" ".join(command.options)))))
        or any(not then or _changed_since(started, then) for _, then, _ in files)
    )
    # A folder's time is too coarse to tell a change just now from the next one.
    folders = [(path, (0,) if _changed_since(started, then) else then, held) for path, then, held in folders]
    return Record(key, files, folders, names), is_steady


def _included_files(texts: list[bytes]) -> list[str]:
    paths: dict[bytes, None] = {}
    for text in texts:
        pieces = _LINE_MARKER.split(b"\n" + text)
        code = b"".join(pieces[::2])
        if len(pieces) == 1:
            raise UncacheableError("its preprocessor does not name the files that it reads")
        if assembler_reads_files(code):
            raise UncacheableError("its assembler reads further files")
        if _IMPORT.search(code):
            raise UncacheableError("it imports compiled files")
        paths |= dict.fromkeys(pieces[1::2])
    # The names are C strings, in which other letters than ASCII's may be written in octal.
    names = (os.fsdecode(path.decode("unicode_escape").encode("latin-1")) for path in paths)
    return [name for name in names if not name.startswith("<") and not os.path.isdir(name)]


def _named_files(command: Command) -> list[str]:
    """List the files that options name, such as a sanitizer's list or a precompiled header."""
    words = command.without_outputs(command.arguments) + command.indirect + command.forwarded
    paths = [
        path
        for previous, word in zip(["", *words], words)
        if previous[1:] not in _MSVC_OUTPUTS and not word.startswith(("-D", "/D", "-frandom-seed"))
        for path in (word, word.partition("=")[2])
    ]
    return [path for path in paths if os.path.isfile(path)]


def _header_names(texts: Iterable[bytes]) -> set[str]:
    lowered = [text.lower() for text in texts]
    return {os.fsdecode(name) for text in lowered for each in _HEADER_NAMES for name in each.findall(text)}


def _with_parents(folders: set[str], names: set[str]) -> set[str]:
    """Add the folders that an `#include "../x"` reaches."""
    levels = max((name.count("..") for name in names if name.startswith("..")), default=0)
    return {os.path.join(folder, *[".."] * level) for folder in folders for level in range(levels + 1)}


def _watched_folders(starts: set[str], names: frozenset[str]) -> list[Folder]:
    """List the folders in which a new header would hide an included one, or answer a __has_include."""
    watched, seen, waiting = [], set(), sorted(starts)
    while waiting:
        folder = waiting.pop()
        then = stamp(folder)
        held = entries(folder, names)
        # A second way to a folder is watched too, since it may be a link that gets another target.
        watched.append((folder, then, held))
        if then not in seen:
            seen.add(then)
            waiting += filter(os.path.isdir, (os.path.join(folder, entry) for entry in held))
    return watched


def _precompiled_headers(folders: list[Folder], sources: list[str]) -> list[str]:
    """GCC takes x.h.gch in the place of x.h, and its preprocessor does not."""
    being_made = {f"{os.path.basename(source)}.gch" for source in sources}
    paths = [
        os.path.join(path, name)
        for path, _, held in folders
        for name in held
        if name.endswith(_PRECOMPILED) and name not in being_made
    ]
    if any(map(os.path.isdir, paths)):
        raise UncacheableError("it has a folder of precompiled headers")
    return sorted(set(map(os.path.realpath, paths)))


def _large_file(path: str) -> File:
    """A compiler's programs have a hundred megabytes, so each has a record of its own."""
    then = stamp(path)
    name = digest_of(os.path.abspath(path), then)
    if not (record := records.recall(name)):
        record = Record(digest(content(path)), [], [], frozenset())
        records.keep(name, record)
    return path, then, record.key


def _without_base(text: bytes) -> bytes:
    """A job sets this variable to share objects between checkouts."""
    base = os.environ.get("CCACHE_BASEDIR")
    return text.replace(os.fsencode(base), b"") if base else text


def _is_script(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(2) == b"#!" or path.lower().endswith((".bat", ".cmd"))


def _is_unsteady(text: bytes) -> bool:
    return bool(_UNSTEADY.search(text) or (b"embed" in text and _EMBED.search(text)))


def _changed_since(moment: int, then: Stamp) -> bool:
    return max(then[:2], default=0) >= moment
