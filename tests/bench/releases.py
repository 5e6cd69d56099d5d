"""The product's files, as the released commit has them and as they are today."""

import io
import shutil
import subprocess
import sys
import tarfile

from tests.support import REPOSITORY

RELEASED, TODAY = "a995634", "Today"
PRODUCT = ("provisioner", "infra", "worker-images")


def released_product(folder):
    found = subprocess.run(["git", "-C", REPOSITORY, "archive", RELEASED, *PRODUCT], capture_output=True)
    if found.returncode:
        sys.exit(
            f"This is compared with the commit {RELEASED}, which this clone lacks: git fetch --unshallow"
        )
    with tarfile.open(fileobj=io.BytesIO(found.stdout)) as archive:
        archive.extractall(folder)
    return folder


def todays_product(folder):
    for part in PRODUCT:
        shutil.copytree(REPOSITORY / part, folder / part, ignore=shutil.ignore_patterns(".*"))
    return folder
