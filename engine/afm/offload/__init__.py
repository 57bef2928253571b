"""Whether and how work goes to an NVIDIA GPU. Importing this loads nothing of CUDA's; `runtime` does.

The GPU is only ever a shortcut. Each kernel's first answer is checked against the CPU's, and after any failure this
process keeps to the CPU.
"""

import importlib.util
import os
import warnings
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from engine.afm.offload.costs import START_UP_S, Work, saving_s
from engine.errors import InputError
from engine.running.parallel import CORES

R = TypeVar("R")

_failures: list[Exception] = []
_checked: set[Hashable] = set()
_savings_s = 0.0


class GpuError(RuntimeError):
    """The GPU's answer is not the CPU's."""


def available() -> bool:
    """Whether the `gpu` extra is installed and allowed, and has not failed."""
    return _installed() and not _failures and os.environ.get("NANOLOUPE_GPU") != "0"


def worth_trying(array: Any, work: Work | None = None) -> bool:
    """Whether a GPU is available, and `array` is on the device already or `work` wins there.

    The GPU is first started when the work so far, this included, would have saved the time that starting takes.
    """
    global _savings_s
    if not available():
        return False
    if os.environ.get("NANOLOUPE_GPU") == "always" or on_device(array):
        return True
    saving = saving_s(work, CORES) if work else 0.0
    _savings_s += saving
    return saving > 0 and (_savings_s >= START_UP_S or bool(_checked))


def attempt(work: Callable[[], R]) -> R | None:
    """The result of `work`, which imports CUDA itself; or None, with a warning, if the GPU fails in any way."""
    if _failures:
        return None
    try:
        return work()
    except InputError:
        raise
    except Exception as error:  # the driver, the compiler and the allocator each have their own
        _failures.append(error)
        warnings.warn(f"The GPU failed, so the CPU is used from now on: {error}", RuntimeWarning, stacklevel=2)
        return None


def check_once(
    kernel: str, variant: Hashable, found: Any, on_cpu: Callable[[], np.ndarray], agree: Callable[..., bool]
) -> None:
    """Raise `GpuError` unless `agree(found, on_cpu())`. Once a compiled variant has passed, it is trusted.

    `found` is an array, or a function that gives one if it is wanted only for this.
    """
    if (kernel, variant) in _checked:
        return
    expected = on_cpu()
    if not agree(on_host(found() if callable(found) else found), expected):
        raise GpuError(f"its {kernel} differs from the CPU's")
    if expected.any():  # a kernel that did nothing would match a blank
        _checked.add((kernel, variant))


def on_host(array: Any) -> np.ndarray:
    """A NumPy array, copied from the device if that is where it was."""
    return array.get() if on_device(array) else np.asarray(array)


def namespace(array: Any) -> Any:
    """NumPy, or CuPy for an array on the device, so that a step is written once. Its `asarray` sends there."""
    if not on_device(array):
        return np
    from engine.afm.offload.runtime import xp

    return xp


def on_device(array: Any) -> bool:
    return hasattr(array, "__cuda_array_interface__")


@cache
def _installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("cupy", "numba_cuda"))
