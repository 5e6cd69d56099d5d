"""The hand-written Terraform modules and worker scripts that ship with the package."""

from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
# A wheel carries them inside the package; a checkout has them beside it.
_ROOT = PACKAGE / "assets" if (PACKAGE / "assets").is_dir() else PACKAGE.parent


@cache
def files(folder: str) -> dict[str, bytes]:
    """The files under `folder`, by relative path, less what tools leave behind."""
    return _files_under(_ROOT / folder)


def package() -> dict[str, bytes]:
    """Every file of this package, by its path in a wheel."""
    own = {f"provisioner/{name}": data for name, data in _files_under(PACKAGE).items()}
    # A checkout has these beside the package.
    for folder in ("infra", "worker-images"):
        own |= {f"provisioner/assets/{folder}/{name}": data for name, data in files(folder).items()}
    return dict(sorted(own.items()))


def _files_under(base: Path) -> dict[str, bytes]:
    paths = {path.relative_to(base): path for path in sorted(base.rglob("*")) if path.is_file()}
    return {
        relative.as_posix(): path.read_bytes()
        for relative, path in paths.items()
        if not any(part.startswith((".", "__pycache__")) for part in relative.parts)
    }


def sources(*patterns: str) -> dict[str, bytes]:
    """Modules of this package, by the paths that they are imported from."""
    paths = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
    return {path.relative_to(PACKAGE.parent).as_posix(): path.read_bytes() for path in paths}
