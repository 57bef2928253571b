"""Arrays and launches on the GPU. Each block of threads takes a square of pixels. Needs the `gpu` extra."""

import os
import threading
from typing import Any

import numpy as np
from numba import cuda

if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":  # the simulator's device memory is ordinary memory
    xp: Any = np
else:
    import cupy

    xp = cupy

DeviceArray = Any

SIDE = 16  # threads

_one_at_a_time = threading.Lock()


def to_device(array: Any) -> DeviceArray:
    """A contiguous array on the GPU; no copy if it is one already."""
    return xp.ascontiguousarray(xp.asarray(array))


def within(values: DeviceArray, low: float, high: float) -> bool:
    return bool(values.min() >= low) and bool(values.max() < high)


def launch(kernel: Any, blocks: tuple[int, ...], *args: Any) -> None:
    """Run a kernel and wait, so that its faults surface here and CuPy may use its output on any stream."""
    with _one_at_a_time:
        kernel[blocks, (SIDE, SIDE)](*args)
        cuda.synchronize()
