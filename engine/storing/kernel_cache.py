"""Makes Numba's cache of compiled code a mere shortcut: when it is read-only, full or damaged, work goes on.

Numba itself fails in each of those cases. The change is made for the whole process, since libraries such as Cellpose
cache their kernels too. Importing this module makes it, which `engine/__init__.py` does as soon as Numba loads.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching, dispatcher
from numba.core.runtime import rtsys

_LONGEST_WAIT_S = 2  # for a process that was suspended while it saved


class _CacheFolderLocator(caching.InTreeCacheLocator):
    """Nanoloupe's cache folder, for when neither the installation nor the home folder can be written."""

    def get_cache_path(self) -> str:
        from engine.storing.cache import cache_folder

        return str(cache_folder() / "kernels" / self.get_suitable_cache_subpath(self._py_file))


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    """The last resort: whatever was compiled when Nanoloupe was installed."""

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> Any:
        return cls(py_func, py_file) if Path(py_file).exists() else None


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _CacheFolderLocator, _ReadOnlyLocator)


class _TolerantCache(caching.FunctionCache):
    _impl_class = _Storage

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if not self._py_func.__module__.startswith("engine."):
            return super().load_overload(sig, target_context)
        # Numba would first load its whole compiler and SciPy, for 0.25 s. Our kernels link only to its runtime.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def _load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super()._load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file raises every kind
            self._drop_index()
            return None

    def _save_overload(self, sig: Any, data: Any) -> None:
        from filelock import FileLock

        try:
            # Two processes that each add a signature would otherwise choose the same name for their code.
            with FileLock(Path(self._cache_path, "saving.lock"), timeout=_LONGEST_WAIT_S):
                super()._save_overload(sig, data)
        except OSError:
            # The index is written first, and could now name a file that holds an earlier version's code.
            self._drop_index()

    def _drop_index(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


dispatcher.FunctionCache = _TolerantCache
