#!/usr/bin/python3 -I
"""Docker's credential helper for ECR. It answers with a password that the AWS CLI gets for the caller.

Docker also hands every `docker login` for these registries to its helper. A job that logs in, perhaps under
another role, is served with that login until ECR lets it expire.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

# Not encrypted, like Docker's own logins: Windows keeps a user's keys from a session that an SSH key opened.
LOGINS = Path.home() / ".docker/fleet-ecr"
LOGIN_SECONDS = 12 * 3600
# Docker knows these words, and then goes on without a login. It fails on any others, even in a build.
NOT_FOUND = "credentials not found in native keychain"
REGISTRY = re.compile(
    r"(?:https?://)?(\d{12}\.dkr\.ecr(?:-fips)?\.[\w-]+\.amazonaws\.(?:com|com\.cn|eu))(?::443)?(?:/.*)?"
)


def login_file(address: str) -> Path:
    if not (registry := REGISTRY.fullmatch(address)):
        print(NOT_FOUND)
        sys.exit(1)
    return LOGINS / registry[1]


def get(address: str) -> int:
    file = login_file(address)
    if file.exists() and time.time() - file.stat().st_mtime < LOGIN_SECONDS:
        print(file.read_text())
        return 0
    region = file.name.split(".")[3]  # ACCOUNT.dkr.ecr.REGION.amazonaws.com
    # The CLI's stderr is ours, and Docker shows it: that is where a job reads why it has no login.
    cli = subprocess.run(["aws", "ecr", "get-login-password", "--region", region], stdout=subprocess.PIPE)
    if cli.returncode:
        print(NOT_FOUND)
        return 1
    print(json.dumps({"ServerURL": address, "Username": "AWS", "Secret": cli.stdout.decode().strip()}))
    return 0


def main(action: str = "") -> int:
    if action == "get":
        return get(sys.stdin.read().strip())
    if action == "store":
        login = sys.stdin.read()
        LOGINS.mkdir(mode=0o700, parents=True, exist_ok=True)
        file, part = login_file(json.loads(login)["ServerURL"]), LOGINS / f"{os.getpid()}.part"
        # A pull beside this login must not read half a file.
        part.write_text(login)
        part.replace(file)
    elif action == "erase":
        login_file(sys.stdin.read().strip()).unlink(missing_ok=True)
    elif action == "list":
        print("{}")
    else:
        sys.exit("Docker calls this with get, store, erase or list.")
    return 0


sys.exit(main(*sys.argv[1:2]))
