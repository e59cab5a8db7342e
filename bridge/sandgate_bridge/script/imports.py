"""Follows imports, so that a script fares the same whether or not its libraries were preloaded."""

import sys
from collections.abc import Callable
from importlib import _bootstrap
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType
from typing import Any

from sandgate_bridge.script import source

# Has an entry for each module that is being imported.
_under_way: dict[str, Any] = vars(_bootstrap)["_module_locks"]


class _Watcher:
    """Finds one module as Python would, and passes it on once it has been imported."""

    def __init__(self, name: str, callback: Callable[[Any], None]) -> None:
        self._name = name
        self._callback = callback

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        if name != self._name or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module
        loader.exec_module = lambda module: (execute(module), self._callback(module))
        return spec


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    sys.meta_path.insert(0, _Watcher(name, callback))


def library_being_imported() -> str:
    """The module whose import runs the calling code, unless that is the script's own doing."""
    frame: FrameType | None = sys._getframe() if _under_way else None
    while frame and not source.is_own(frame.f_code.co_filename):
        if frame.f_code is vars(_bootstrap)["_find_and_load"].__code__:
            return str(frame.f_locals["name"])
        frame = frame.f_back
    return ""
