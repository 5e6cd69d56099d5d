"""The `fleet` command's entry. It spares a run the work that Python and the libraries do at each start, for nothing.

Only the command's own process is changed, never one that imports the Python API.
"""

import atexit
import dataclasses
import gc
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

# Typer and pydantic import these for features that no command uses.
_UNUSED = ("secrets", "subprocess")
_PLUGIN_LOADER = "pydantic.plugin._loader"


def run() -> None:
    shorten()
    from provisioner.cli.main import main

    main()


def shorten() -> None:
    # Most of a short run is imports, which make many objects and no garbage; nor need they be collected at exit.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    # Later releases have no such function, and these get only security fixes.
    if sys.version_info < (3, 13):
        vars(dataclasses)["_create_fn"] = partial(_compiled_when_called, vars(dataclasses)["_create_fn"])
    # Even with PYDANTIC_DISABLE_PLUGINS, the real one imports importlib.metadata, and so email and zipfile.
    vars(sys.modules.setdefault(_PLUGIN_LOADER, _Deferred(_PLUGIN_LOADER)))["get_plugins"] = tuple
    deferred = [_Deferred(name) for name in _UNUSED if name not in sys.modules]
    sys.modules.update({module.__name__: module for module in deferred})
    import_module("typer")
    import_module("pydantic.types")
    for module in deferred:
        module._step_aside()
    # Its patterns are for the parser in Python, and the spec is read by the one in C.
    real, vars(re)["compile"] = re.compile, _Pattern
    try:
        import_module("yaml")
    finally:
        vars(re)["compile"] = real


class _Pattern:
    """Stands in for a pattern, which it compiles if it is ever used."""

    def __init__(self, *source: Any) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(re.compile(*self._source), name))


class _Deferred(ModuleType):
    """Stands in for a module, which it imports if it is ever asked for a name."""

    def __getattr__(self, name: str) -> Any:
        # `from module import name` asks this, to see whether it is a package.
        if name == "__path__":
            raise AttributeError(name)
        self._step_aside()
        return getattr(import_module(self.__name__), name)

    def _step_aside(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def _compiled_when_called(create: Callable[..., Any], name: str, *source: Any, **scope: Any) -> Any:
    """A frozen dataclass has six methods to compile, and a run calls one or none of them."""
    compiled: Any = None

    def method(*arguments: Any, **named: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = create(name, *source, **scope)
            compiled.__qualname__ = method.__qualname__
        return compiled(*arguments, **named)

    method.__name__ = name
    return method
