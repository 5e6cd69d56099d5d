"""The user's one file of SSH entries, for the hosts of all fleets and checkouts, and its line in ~/.ssh/config."""

import codecs
import glob
import json
import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from filelock import FileLock
from platformdirs import user_state_path

from provisioner.hosts.connection import Connection
from provisioner.workspace import replacing

_HEAD = "# fleet writes this file anew whenever a host comes or goes.\n"
_MARK = "# host "


@dataclass(frozen=True)
class _Entry:
    place: str  # tells one fleet from all others
    fleet: str
    id: str
    name: str
    checkout: str
    options: dict[str, str]


def entries_file() -> Path:
    # Windows's ssh takes C:/ for the start of a relative path.
    return (
        Path.home() / ".ssh/fleet_hosts"
        if sys.platform == "win32"
        else user_state_path("fleet") / "ssh_hosts"
    )


def include_line() -> str:
    file = entries_file()
    pattern = re.sub(r"[*?[]", r"[\g<0>]", file.name if sys.platform == "win32" else str(file))
    return f"Include {json.dumps(pattern, ensure_ascii=False)}"


def add(place: str, fleet: str, connection: Connection, checkout: Path) -> str:
    """Gives the shortest name under which ssh knows the host."""
    id = connection.options["HostName"]
    entry = _Entry(place, fleet, id, connection.alias, str(checkout), connection.options)
    with _editing() as entries:
        ids = [each.id for each in entries]
        if id in ids:
            entries[ids.index(id)] = entry
        else:
            entries.append(entry)
    return _aliases(entries)[id][0]


def keep_only(place: str, ids: Collection[str]) -> None:
    """Drops that fleet's other hosts."""
    if entries_file().exists():
        with _editing() as entries:
            entries[:] = [each for each in entries if each.place != place or each.id in ids]


@contextmanager
def _editing() -> Iterator[list[_Entry]]:
    file = entries_file()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        before, entries = file.read_text("utf-8", "replace") if file.exists() else "", []
        for line in before.splitlines():
            with suppress(ValueError, TypeError):
                entries += [_Entry(**json.loads(line.removeprefix(_MARK)))] if line.startswith(_MARK) else []
        # An entry's key went with its checkout.
        entries = [each for each in entries if Path(each.checkout).exists()]
        yield entries
        aliases = _aliases(entries)
        text = _HEAD + "".join(
            f"\n{_MARK}{json.dumps(asdict(each))}\n"
            f"{Connection(each.name, each.options).config_entry(*aliases[each.id])}\n"
            for each in entries
        )
        if text != before:
            with replacing(file) as draft:
                # ssh refuses a file that others can write.
                draft.touch(0o600)
                draft.write_text(text, "utf-8")


def _aliases(entries: list[_Entry]) -> dict[str, list[str]]:
    """A name stays with whoever had it first: the user's own entries, a server on the network, or an older host."""
    own = list(_host_lines(_config(), {entries_file().resolve()}))
    taken, aliases = {"localhost"}, {}
    for each in entries:
        names = [*([] if "." in each.name else [each.name]), f"{each.name}.{each.fleet}.fleet"]
        free = [name for name in names if name.lower() not in taken and re.fullmatch(r"[\w.-]+", name)]
        free = [name for name in free if not any(_claims(line, name) for line in own)]
        aliases[each.id] = [*free, each.id]
        taken.update(name.lower() for name in free)
    return aliases


def _host_lines(file: Path, seen: set[Path]) -> Iterator[list[str]]:
    """The patterns of each Host line, also in the files that this one includes."""
    if (file := Path(os.path.realpath(file))) in seen:
        return
    seen.add(file)
    for keyword, rest in re.findall(r"(?im)^[ \t]*(Host|Include)[ \t=]+(.*)", _read(file)):
        found = re.findall(r"""("[^"]*"|'[^']*'|[^\s#]\S*)|#.*""", rest)
        words = [word.strip("\"'") for word in found if word]
        if keyword.lower() == "host":
            yield words
            continue
        for word in words:
            pattern, folder = os.path.expanduser(os.path.expandvars(word)), Path.home() / ".ssh"  # noqa: PTH111 (Path's can raise)
            for name in glob.glob(pattern, root_dir=folder):  # noqa: PTH207 (Path's takes no absolute pattern)
                yield from _host_lines(folder / name, seen)


def _claims(patterns: list[str], name: str) -> bool:
    """A lone * holds defaults, and names no machine."""
    matching = [
        each
        for each in patterns
        if each != "*" and fnmatchcase(name.lower(), each.lower().removeprefix("!").replace("[", "[[]"))
    ]
    return bool(matching) and not any(each.startswith("!") for each in matching)


def _config() -> Path:
    """Where a link leads, since people keep the file in a repository."""
    return (Path.home() / ".ssh/config").resolve()


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", "replace")
    except OSError:
        return ""


def is_included() -> bool:
    lines = _read(_config()).splitlines()
    return any(re.match(rf"(?i)\s*Include\b.*{entries_file().name}", line) for line in lines)


def _asked() -> Path:
    return entries_file().with_suffix(".asked")


def was_asked() -> bool:
    return _asked().exists()


def note_asked() -> None:
    _asked().touch()


def include() -> None:
    """Puts the line first, since after a Host line it would hold only for that host. No other byte changes."""
    config = _config()
    config.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    before = config.read_bytes() if config.exists() else b""
    if b"\0" in before or (config.exists() and not config.stat().st_mode & 0o200):
        raise PermissionError(0, "It is read-only, or not UTF-8.")
    rest = before.removeprefix(codecs.BOM_UTF8)
    ending = b"\r\n" if b"\r\n" in before else b"\n"
    with replacing(config) as draft:
        draft.touch(0o600)
        if config.exists():
            shutil.copymode(config, draft)
        draft.write_bytes(before.removesuffix(rest) + include_line().encode() + ending * 2 + rest)
