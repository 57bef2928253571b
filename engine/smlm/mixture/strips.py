"""A search index with no length scale: horizontal strips that hold equally many points, each sorted along x."""

from typing import NamedTuple

import numba
import numpy as np


class Strips(NamedTuple):
    """The sorted positions, the lowest y in each strip, and the points to a strip."""

    x: np.ndarray
    y: np.ndarray
    bottoms: np.ndarray
    size: int


def build_strips(xy: np.ndarray) -> tuple[Strips, np.ndarray]:
    """The index, and each sorted point's row in `xy`."""
    size = int(2 * np.sqrt(len(xy))) + 1
    order = np.argsort(xy[:, 1])
    y = xy[order, 1]
    if (y[size::size] == y[size - 1 : -1 : size]).any():  # the order of the rows must not settle a tie at a seam
        order = np.lexsort((xy[:, 0], xy[:, 1]))
    points = xy[order].view(np.complex128).ravel()
    for start in range(0, len(xy), size):
        strip = slice(start, start + size)
        along = np.argsort(points.real[strip])
        if not np.diff(points.real[strip][along]).all():
            along = np.argsort(points[strip])
        order[strip] = order[strip][along]
    return Strips(xy[order, 0], xy[order, 1], y[::size].copy(), size), order


@numba.njit(cache=True, nogil=True)
def within(strips: Strips, x: float, y: float, radius: float, found: np.ndarray) -> int:
    """List the points within `radius` in `found`, and return their number."""
    xs, ys, bottoms, size = strips
    count, strip = 0, max(_first(bottoms, 0, len(bottoms), y - radius) - 1, 0)
    while strip < len(bottoms) and bottoms[strip] <= y + radius:
        stop = min((strip + 1) * size, len(xs))
        point = _first(xs, strip * size, stop, x - radius)
        while point < stop and xs[point] <= x + radius:
            if (xs[point] - x) ** 2 + (ys[point] - y) ** 2 <= radius * radius:
                found[count] = point
                count += 1
            point += 1
        strip += 1
    return count


@numba.njit(cache=True, nogil=True)
def _first(values: np.ndarray, low: int, high: int, least: float) -> int:
    while low < high:
        middle = (low + high) >> 1
        if values[np.uint64(middle)] < least:
            low = middle + 1
        else:
            high = middle
    return low
