"""The paper's peak finder on the GPU. The CPU redoes a run of frames, and a difference raises `GpuError`."""

from typing import Any

import numpy as np
from numba import cuda, float32

from engine import limits
from engine.afm.offload import GpuError, on_host, runtime
from engine.afm.offload.runtime import SIDE, DeviceArray, to_device, within, xp
from engine.afm.sharpening.bicubic import Weights, cubic_weights, interpolate
from engine.afm.sharpening.cpu import TALLEST_NM, TINY
from engine.afm.sharpening.paper_finder import sum_on_cpu
from engine.afm.sharpening.peaks import unusable_heights
from engine.afm.sharpening.settings import EXPAND, checked_expand
from engine.errors import InputError

INNER = SIDE - 2  # a square's edge only serves its inner pixels as neighbours

_FRAMES_IN_A_RUN = 64
_SUM_TOLERANCE = 0.02  # of the total; rounding may move a peak between two equal pixels


def sum_enlarged(heights: Any, expand: int = EXPAND) -> DeviceArray:
    """What `paper.sum_enlarged` gives, on the GPU."""
    heights = to_device(heights).astype(np.float32, copy=False)
    if heights.ndim != 3 or heights.size == 0:
        raise InputError(f"heights must be (frame, y, x) and not empty, got shape {heights.shape}.")
    expand = checked_expand(expand, heights.shape)
    if not within(heights, -TALLEST_NM, TALLEST_NM):
        raise unusable_heights()
    low, high = heights.min(axis=(1, 2)), heights.max(axis=(1, 2))
    floors = xp.where(low == high, np.inf, xp.maximum(low * (1 + 1e-7) * (expand == 1), TINY)).astype(np.float32)

    rows, cols = (expand * side for side in heights.shape[1:])
    runs = max(1, min(len(heights) // _FRAMES_IN_A_RUN, limits.FRAME_PIXELS.most // (rows * cols)))
    sums = xp.zeros((runs, 2, rows, cols), np.float32)
    runtime.launch(
        sum_squares, (runs, -(-rows // INNER), -(-cols // INNER)), heights, floors, cubic_weights(expand), sums
    )

    expected = sum_on_cpu(on_host(heights[runs - 1 :: runs]), expand)
    errors = np.abs(on_host(sums[-1]) - expected).sum(axis=(1, 2))
    if not (errors <= [1e-4, _SUM_TOLERANCE] * expected.sum(axis=(1, 2))).all():
        raise GpuError("its LAFM differs from the CPU's")
    return sums.sum(axis=0)


@cuda.jit
def sum_squares(heights: Any, floors: Any, weights: Weights, sums: Any) -> None:
    """Blocks are (run, square's row, square's column); run n of N sums frames n, n + N, ... into `sums[n]`."""
    enlarged = cuda.shared.array((SIDE, SIDE), float32)
    runs, _, rows, cols = sums.shape
    i, j = cuda.threadIdx.y, cuda.threadIdx.x
    row, col = cuda.blockIdx.y * INNER + i - 1, cuda.blockIdx.z * INNER + j - 1
    mine = 0 < i < SIDE - 1 and 0 < j < SIDE - 1 and row < rows and col < cols
    may_peak = mine and 0 < row < rows - 1 and 0 < col < cols - 1

    total = peaks = float32(0)
    for frame in range(cuda.blockIdx.x, len(heights), runs):
        value = max(_enlarged_pixel(heights[frame], row, col, weights), float32(0))
        enlarged[i, j] = value
        cuda.syncthreads()
        total += value
        if may_peak:
            highest = floors[frame]
            for step in range(9):
                highest = max(highest, enlarged[i - 1 + step // 3, j - 1 + step % 3])
            if value >= highest:
                peaks += value
        cuda.syncthreads()
    if mine:
        sums[cuda.blockIdx.x, 0, row, col], sums[cuda.blockIdx.x, 1, row, col] = total, peaks


@cuda.jit(device=True)
def _enlarged_pixel(image: Any, row: int, col: int, weights: Weights) -> float:
    expand = len(weights)
    y = row // expand
    above = _widened(image, y + 1, col, weights), _widened(image, y + 2, col, weights)
    below = _widened(image, y - 2, col, weights), _widened(image, y - 1, col, weights)
    return interpolate((*below, _widened(image, y, col, weights), *above), weights, row % expand, False)


@cuda.jit(device=True)
def _widened(image: Any, y: int, col: int, weights: Weights) -> float:
    x = col // len(weights)
    before, after = (_at(image, y, x - 2), _at(image, y, x - 1)), (_at(image, y, x + 1), _at(image, y, x + 2))
    return interpolate((*before, _at(image, y, x), *after), weights, col % len(weights), True)


@cuda.jit(device=True)
def _at(image: Any, y: int, x: int) -> float:
    return image[min(max(y, 0), image.shape[0] - 1), min(max(x, 0), image.shape[1] - 1)]
