"""Outlining the object at each of some places in a smoothed frame. Lengths are in pixels."""

import math

import cv2
import numba
import numpy as np
from numpy.lib.stride_tricks import as_strided

from engine.afm.movies.images import PICK

_OUTLINE_AT = 1 / 3  # of an object's height
_STREAK_LINES = 5  # what one bad scan line becomes once smoothed
_PIXELS_AT_ONCE = 2**17


def outlines(
    smooth: np.ndarray, x: np.ndarray, y: np.ndarray, size: float, least: float, widths: tuple[float, float]
) -> np.ndarray:
    """Rows of `PICK` for the objects whose widths are within these shares of `size`.

    Those that are under `least` high, are streaks, or run out of their window or the frame are left out.
    """
    half, core = int(1.4 * size) + 2, max(1, int(size / 3))
    side, areas = 2 * half + 1, tuple(np.pi * (share * size / 2) ** 2 for share in widths)
    # What lies beyond the frame is infinite, so that it sorts last and any outline that meets it runs out.
    padded = cv2.copyMakeBorder(smooth, half, half, half, half, cv2.BORDER_CONSTANT, value=(np.inf,))
    around = as_strided(padded, (*smooth.shape, side, side), padded.strides * 2, writeable=False)
    picks = np.empty(len(x), PICK)
    rows, count, at_once = picks[:, None].view(np.float64), 0, max(1, _PIXELS_AT_ONCE // side**2)
    for start in range(0, len(x), at_once):
        own_x, own_y = x[start : start + at_once], y[start : start + at_once]
        windows = np.ascontiguousarray(around[own_y, own_x]).reshape(len(own_x), -1)
        ordered, queue = np.sort(windows, axis=1), np.empty(side**2, np.intp)
        count += _outline(windows, ordered, own_x - half, own_y - half, side, core, least, *areas, queue, rows[count:])
    return picks[:count]


@numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _outline(
    windows: np.ndarray,
    ordered: np.ndarray,
    lefts: np.ndarray,
    bottoms: np.ndarray,
    side: int,
    core: int,
    least: float,
    smallest: float,
    largest: float,
    queue: np.ndarray,
    picks: np.ndarray,
) -> int:
    """Fill and count `picks`, from flat windows with a top within `core` of their middle. The windows are used up."""
    count, middle = 0, side // 2
    for index in range(len(windows)):
        window, heights = windows[index], ordered[index]
        top, seed, across, up = np.float32(-np.inf), 0, 0, 0
        for row in range(middle - core, middle + core + 1):
            for at in range(row * side + middle - core, row * side + middle + core + 1):
                if top < window[at] < np.inf:
                    top, seed = window[at], at
        for step in range(side):
            across, up = across + (window[middle * side + step] < np.inf), up + (window[step * side + middle] < np.inf)
        # The base is the median of what lies under a first outline, which is measured from the lowest quarter.
        floor, under, stop = heights[across * up // 4], 0, len(heights)
        while under < stop:
            if heights[(under + stop) // 2] < floor + np.float32(_OUTLINE_AT) * (top - floor):
                under = (under + stop) // 2 + 1
            else:
                stop = (under + stop) // 2
        base = np.float64(heights[under // 2])
        if top - floor < least or top - base < least:
            continue

        level = np.float32(base + _OUTLINE_AT * (top - base))
        queue[0], window[seed], area, done = seed, -np.inf, 1, 0
        west, east, south, north, sum_x, sum_y = side, 0, side, 0, 0, 0
        while done < area <= largest:
            row, col = queue[done] // side, queue[done] % side
            if not (0 < row < side - 1 and 0 < col < side - 1):
                break
            west, east, south, north = min(west, col), max(east, col), min(south, row), max(north, row)
            sum_x, sum_y, done = sum_x + col, sum_y + row, done + 1
            for line in range(row - 1, row + 2):
                for at in range(line * side + col - 1, line * side + col + 2):
                    if window[at] > level:
                        queue[area], window[at] = at, -np.inf
                        area += 1
        wide, tall = east - west + 1, north - south + 1
        if done < area or not smallest <= area <= largest or (tall <= _STREAK_LINES and wide > 1.7 * tall):
            continue
        x, y, furthest = sum_x / area, sum_y / area, 0.0
        for done in range(area):
            dx, dy = queue[done] % side - x, queue[done] // side - y
            furthest = max(furthest, dx * dx + dy * dy)
        pick = picks[count]
        pick[0], pick[1], pick[2] = x + lefts[index], y + bottoms[index], 2 * math.sqrt(area / math.pi)
        pick[3], pick[4], pick[5], pick[6] = math.sqrt(furthest) + 0.5, top - base, base, np.nan
        count += 1
    return count
