"""Dilation and erosion of height images, which is what a tip does and how it is undone.

A tip's shape is the image that it gives of a needle: an array of odd sides whose centre is the apex, with heights of 0
there and under 0 elsewhere. The tip itself is that shape, turned over.
"""

import numba
import numpy as np

from engine.afm.scanning.geometry import Tip
from engine.afm.tips.findings import SecondApex
from engine.running.parallel import over_cores


def tip_shape(tip: Tip, apex: SecondApex | None, reach: int, pixel_nm: float) -> np.ndarray:
    """The shape of a round tip, with a second apex like the first if given, out to `reach` pixels."""
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1] * pixel_nm
    shape = -tip.profile(np.hypot(x, y))
    if apex:
        shape = np.maximum(shape, -apex.depth_nm - tip.profile(np.hypot(x - apex.x_nm, y - apex.y_nm)))
    return shape


def dilate(heights: np.ndarray, shape: np.ndarray, deepest_nm: float = np.inf) -> np.ndarray:
    """The images that a tip of this shape gives of the surfaces. Parts of it under `-deepest_nm` never touch."""
    rows, cols = np.nonzero(shape > -deepest_nm)
    offsets = np.column_stack([rows - len(shape) // 2, cols - shape.shape[1] // 2])
    drops, heights = shape[rows, cols].astype(np.float32), np.array(heights, np.float32, order="C")
    result = np.full_like(heights, -np.inf)
    chunk = max(1, 2**23 // (len(drops) * heights[0].size))
    over_cores(lambda a, b: _dilate(heights[a:b], offsets, drops, result[a:b]), len(heights), chunk=chunk)
    return result


def erode(heights: np.ndarray, shape: np.ndarray, deepest_nm: float = np.inf) -> np.ndarray:
    """The highest surfaces from which that tip could have given the images."""
    return -dilate(-heights, shape[::-1, ::-1], deepest_nm)


@numba.njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _dilate(heights: np.ndarray, offsets: np.ndarray, drops: np.ndarray, out: np.ndarray) -> None:
    count, rows, cols = heights.shape
    # With a margin between the lines, each offset is one long loop that the compiler turns into SIMD.
    stride = cols + np.abs(offsets[:, 1]).max()
    size = rows * stride
    source, target = np.full(size, -np.inf, np.float32), np.empty(size, np.float32)
    for frame in range(count):
        for row in range(rows):
            for col in range(cols):
                source[row * stride + col] = heights[frame, row, col]
        target[:] = -np.inf
        for index, drop in enumerate(drops):
            shift = offsets[index, 0] * stride + offsets[index, 1]
            lower, higher = source[max(-shift, 0) :], target[max(shift, 0) :]
            for at in range(size - abs(shift)):
                higher[at] = max(higher[at], lower[at] + drop)
        for row in range(rows):
            for col in range(cols):
                out[frame, row, col] = target[row * stride + col]
