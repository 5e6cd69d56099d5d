"""Writes rendered files to disk, and touches nothing that it did not write."""

from contextlib import suppress
from pathlib import Path

from provisioner.errors import FleetError
from provisioner.render.root import Files

_MANIFEST = ".fleet-files"


def write_folder(files: Files, folder: Path) -> None:
    manifest = folder / _MANIFEST
    written = set(manifest.read_text().splitlines()) if manifest.exists() else set()
    if foreign := sorted(name for name in files.keys() - written if (folder / name).exists()):
        raise FleetError(
            f"{folder / foreign[0]} exists and was not written by fleet.", "Choose a new or empty folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in written - files.keys():
        if (path := folder / name).resolve().is_relative_to(folder.resolve()):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                for parent in list(Path(name).parents)[:-1]:
                    (folder / parent).rmdir()
    # Before the files, so that an interrupted run leaves none that the next takes for the user's.
    manifest.write_text("".join(f"{name}\n" for name in sorted(files)))
    for name, data in files.items():
        _write_if_changed(folder / name, data)


def _write_if_changed(path: Path, data: bytes) -> None:
    """Most files are as the last run left them, and a file system may flush each one that is overwritten."""
    try:
        if path.read_bytes() == data:
            return
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
