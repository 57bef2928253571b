"""Arrays and launches on the GPU. Needs the `gpu` extra."""

import math
import threading
import warnings
from functools import partial
from typing import Any

import cupy
import cupyx
import numpy as np
from numba import cuda

from engine.running.parallel import over_cores

# Numba warns of each launch of under 128 blocks, which a job's last frames or a small image rightly take.
warnings.filterwarnings("ignore", "(?s).*Grid size .* GPU under-utilization")

xp: Any = cupy
DeviceArray = Any

_PINNED_BYTES = 2**25  # pinning is slow, so one small buffer is filled again and again

_one_at_a_time = threading.Lock()


def to_device(array: Any) -> DeviceArray:
    """A contiguous array on the GPU; no copy if it is one already."""
    return xp.ascontiguousarray(xp.asarray(array))


def send_columns(array: np.ndarray, columns: np.ndarray, dtype: type) -> DeviceArray:
    """`array[:, columns]` on the GPU, through pinned memory."""
    sent = xp.empty((len(array), len(columns), *array.shape[2:]), dtype)
    if not len(columns):
        return sent
    rows = min(len(array), max(1, _PINNED_BYTES // (math.prod(sent.shape[1:]) * sent.itemsize)))
    pinned = cupyx.empty_pinned((rows, *sent.shape[1:]), dtype)

    def fill(part: np.ndarray, start: int, stop: int) -> None:
        pinned[start:stop] = part[start:stop].take(columns, axis=1)

    for first in range(0, len(array), rows):
        part = array[first : first + rows]
        over_cores(partial(fill, part), len(part))
        sent[first : first + rows].set(pinned[: len(part)])
        cuda.synchronize()  # the copy goes on after `set` returns
    return sent


def launch(kernel: Any, blocks: tuple[int, ...], threads: tuple[int, ...], *args: Any) -> None:
    """Run a kernel and wait, so that its faults surface here and CuPy may use its output on any stream."""
    with _one_at_a_time:
        kernel[blocks, threads](*args)
        cuda.synchronize()
