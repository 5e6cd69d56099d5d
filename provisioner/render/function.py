"""The reconciler's Lambda package."""

from collections.abc import Mapping
from functools import cache
from modulefinder import ModuleFinder

from provisioner import assets
from provisioner.cost.prices import DATA_FILES
from provisioner.render.archives import zipped

# The function's runtime and architecture in infra/modules/reconciler, as wheels name them.
PYTHON_VERSION, PLATFORM = "3.13", "manylinux2014_x86_64"
# The handler imports a CI system's queue by its name.
_ENTRY_POINTS = "reconciler/handler.py", "ci/*/queue.py"


def function_package(libraries: Mapping[str, bytes]) -> bytes:
    """A zip of the handler, the modules of ours that it imports, the price list, and the files of `libraries`.

    They are not in a layer, for which the workflows' roles have no right. Lambda takes a zip of up to 50 MB.
    """
    return zipped(dict(sorted({**libraries, **_own_files()}.items())))


@cache
def _own_files() -> dict[str, bytes]:
    # With no path it finds only this package, whose top names the Python API for type checkers.
    finder = ModuleFinder(path=[], excludes=["provisioner.api"])
    finder.load_package("provisioner", str(assets.PACKAGE))
    for path in assets.sources(*_ENTRY_POINTS):
        finder.import_hook(path.removesuffix(".py").replace("/", "."))
    ours = [name.split(".")[1:] for name in finder.modules if name.startswith("provisioner")]
    files = (each for parts in ours for each in ("/".join(parts) + ".py", "/".join([*parts, "__init__.py"])))
    return assets.sources(*files, *DATA_FILES)
