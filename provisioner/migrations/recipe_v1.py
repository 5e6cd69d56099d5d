"""Version 1 of an image's recipe, which lock files and images' tags still hold. It covered fleet's own scripts too."""

import json
from functools import cache
from pathlib import Path
from typing import Any

# Its settings. Every digest includes them also where they are empty, so that none changes.
SETTINGS = {
    "format", "os", "arch", "mirror", "driver", "cuda", "gcc", "msvc", "cudnn", "nccl", "tensorrt", "conda",
    "packages", "docker", "cache", "tools", "ci", "env", "setup",
}  # fmt: skip


@cache
def script_digests(system: str) -> dict[str, Any]:
    """The SHA-256 of each script that such a recipe covered, by its path in the bundle."""
    return dict(json.loads(Path(__file__).with_name("recipe_v1_scripts.json").read_bytes())[system])
