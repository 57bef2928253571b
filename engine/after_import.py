"""Adjusting a library once something loads it, so that commands which do not need it never wait for it."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(library: str, *, also_import: str) -> None:
    """Import a module as the last step of importing `library`, or now if that has happened."""
    if sys.modules.get(library):
        import_module(also_import)
    else:
        sys.meta_path.insert(0, _Watcher(library, also_import))


class _Watcher:
    def __init__(self, library: str, follower: str) -> None:
        self._library, self._follower = library, follower

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._library:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if not isinstance(finder, _Watcher))
        spec: Any = next(filter(None, specs), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_adjust(module: ModuleType) -> None:
                execute(module)
                import_module(self._follower)

            spec.loader.exec_module = execute_and_adjust
        return spec
