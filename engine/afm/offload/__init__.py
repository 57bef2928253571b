"""Whether and how work goes to an NVIDIA GPU. Importing this loads nothing of CUDA's; `runtime` does.

The GPU is only ever a shortcut. Each package's `cuda` module checks its answers against the CPU's, and after any
failure this process keeps to the CPU.
"""

import importlib.util
import os
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from engine.errors import InputError

R = TypeVar("R")

_WORTH_SENDING = 2**20  # values
_failures: list[Exception] = []


class GpuError(RuntimeError):
    """The GPU's answer is not the CPU's."""


def worth_trying(array: Any) -> bool:
    """Whether the `gpu` extra is installed and allowed, and `array` is large or on the device already."""
    wanted = getattr(array, "size", 0) >= _WORTH_SENDING or _on_device(array)
    return wanted and _installed() and not _failures and os.environ.get("NANOLOUPE_GPU") != "0"


def attempt(work: Callable[[], R]) -> R | None:
    """The result of `work`, which imports CUDA itself; or None, with a warning, if the GPU fails in any way."""
    try:
        return work()
    except InputError:
        raise
    except Exception as error:  # the driver, the compiler and the allocator each have their own
        _failures.append(error)
        warnings.warn(f"The GPU failed, so the CPU is used from now on: {error}", RuntimeWarning, stacklevel=2)
        return None


def on_host(array: Any) -> np.ndarray:
    """A NumPy array, copied from the device if that is where it was."""
    return array.get() if _on_device(array) else np.asarray(array)


def _on_device(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


@cache
def _installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("cupy", "numba_cuda"))
