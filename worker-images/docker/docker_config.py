"""Edits Docker's configuration, and keeps whatever else it holds.

docker_config.py mirror OLD NEW   replaces one of the daemon's registry mirrors; either may be empty
docker_config.py helpers HOST...  makes fleet's credential helper serve just these hosts, for this user
"""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HELPER = "fleet-ecr"


@contextmanager
def edited(file: Path, key: str, empty: object) -> Iterator[dict[str, Any]]:
    text = file.read_text("utf-8-sig") if file.exists() else ""
    try:
        before = json.loads(text.strip() or "{}")
    except ValueError as error:
        sys.exit(f"{file} is not JSON: {error}")
    after = {key: empty} | before
    yield after
    if not after[key]:
        del after[key]
    if after != before:
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(after, indent=2) + "\n")


def replace_mirror(old: str, new: str) -> None:
    key = "registry-mirrors"
    with edited(Path("/etc/docker/daemon.json"), key, []) as config:
        others = [mirror for mirror in config[key] if mirror not in (old, new)]
        config[key] = [new, *others] if new else others


def set_helpers(*hosts: str) -> None:
    key = "credHelpers"
    # The logins of jobs on the machine that the image was made from.
    shutil.rmtree(Path.home() / ".docker" / HELPER, ignore_errors=True)
    with edited(Path.home() / ".docker/config.json", key, {}) as config:
        others = {host: helper for host, helper in config[key].items() if helper != HELPER}
        config[key] = dict.fromkeys(hosts, HELPER) | others


command, *arguments = sys.argv[1:]
if command == "mirror":
    replace_mirror(*arguments)
else:
    set_helpers(*arguments)
