"""The neighbour grid: points sorted by the cell they lie in, so that each row of nearby cells is one slice.

Empty cells take no room, so memory follows the number of points however far apart they lie.
"""

import math
from dataclasses import dataclass

import numba
import numpy as np

from engine.errors import InputError, require_positive
from engine.running.parallel import over_cores

END = np.iinfo(np.int64).max
# Cells are this much larger than asked, so that rounding never puts a neighbour one cell too far away.
_MARGIN = 1 + 1e-6
_MOST_CELLS_PER_AXIS = 2**24
_POINTS_PER_TASK = 2**15


@dataclass(frozen=True, eq=False)
class NeighbourGrid:
    """Points in order of `key = group * group_step + row * row_step + column`; those in one cell keep their order.

    With one cell per radius, the neighbours of a point with key `k` are among the three slices that hold the keys
    `k + row * row_step - 1` to `k + row * row_step + 1`, for `row` in -1, 0, 1. Add `group_step` to look in the next
    group. Find a slice's ends with `seek` when going through the points in order, or else with `locate`.

    Attributes
    ----------
    order : ndarray
        Each sorted point's row in the input.
    x, y : ndarray
        The sorted positions, nm.
    keys : ndarray
        The sorted keys, and then `END`, which stops any search.
    """

    order: np.ndarray
    x: np.ndarray
    y: np.ndarray
    keys: np.ndarray
    row_step: int
    group_step: int

    def __len__(self) -> int:
        return len(self.order)


def as_points(xy: np.ndarray) -> np.ndarray:
    """Positions in the one array type that the kernels are compiled for."""
    points = np.require(xy, np.float64, ["C", "W", "E"])
    if points.size and (points.ndim != 2 or points.shape[1] != 2):
        raise InputError(f"xy must be (point, 2), got shape {points.shape}.")
    return points.reshape(-1, 2)


def build_grid(
    xy: np.ndarray,
    radius_nm: float,
    *,
    groups: np.ndarray | None = None,
    cells_per_radius: tuple[float, float] = (1, 1),
) -> NeighbourGrid:
    """Sort points for finding those within `radius_nm` of each other.

    Parameters
    ----------
    xy : ndarray, shape (point, 2)
    groups : ndarray of whole numbers from 0, optional
        Points in different groups (regions, channels, frames) are kept apart, each group on a grid of its own.
    cells_per_radius : (along x, along y)
        Neighbours lie at most this many columns and rows apart, rounded up.
    """
    require_positive(radius_nm=radius_nm)
    xy = as_points(xy)
    count = len(xy)
    groups = np.zeros(0, np.int64) if groups is None else _as_groups(groups, count)
    width, height = (radius_nm * _MARGIN / cells for cells in cells_per_radius)

    placed = xy
    left, right, bottom, top = _bounds(xy) if count else (0.0, 0.0, 0.0, 0.0)
    if not all(map(math.isfinite, (left, right, bottom, top))):
        raise InputError("xy must hold only finite numbers.")
    if max((right - left) / width, (top - bottom) / height) > _MOST_CELLS_PER_AXIS:
        placed = np.column_stack([_close_gaps(axis, 2.0 * radius_nm) for axis in xy.T])
        left, right, bottom, top = _bounds(placed)
    # Spare columns and rows keep a search from running into the next row or group.
    row_step = int((right - left) / width) + 2 + math.ceil(cells_per_radius[0])
    group_step = row_step * (int((top - bottom) / height) + 3 + math.ceil(cells_per_radius[1]))
    key_bits = (group_step * (int(groups.max(initial=0)) + 1)).bit_length()
    if key_bits > 62:
        raise InputError(f"the points are spread too widely to search within {radius_nm:g} nm.")

    # Sorting keys that carry the row number in their low bits is several times faster than an argsort.
    row_bits = count.bit_length() if key_bits + count.bit_length() <= 63 else 0
    keys, x, y = np.empty(count + 1, np.int64), np.empty(count), np.empty(count)
    frame = (left, bottom, 1 / width, 1 / height)
    _fill_keys(placed, groups, frame, row_step, group_step, row_bits, keys)
    keys[count] = END
    if row_bits:
        order = np.empty(count, np.int64)
        keys[:count].sort()
    else:
        order = np.argsort(keys[:count], kind="stable")
        keys[:count] = keys[order]
    over_cores(lambda start, stop: _unpack(xy, row_bits, keys, order, x, y, start, stop), count, chunk=_POINTS_PER_TASK)
    return NeighbourGrid(order, x, y, keys, row_step, group_step)


@numba.njit(cache=True, nogil=True)
def seek(keys: np.ndarray, position: int, key: int) -> int:
    """The first place from `position` on whose key is at least `key`, when that is only a few steps away."""
    # Two steps without a branch settle most calls, and a mispredicted branch costs more than both.
    position += keys[np.uint64(position)] < key
    position += keys[np.uint64(position)] < key
    while keys[np.uint64(position)] < key:
        position += 1
    return position


@numba.njit(cache=True, nogil=True)
def locate(keys: np.ndarray, key: int) -> int:
    """The first place whose key is at least `key`."""
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


def _as_groups(groups: np.ndarray, count: int) -> np.ndarray:
    groups = np.require(groups, np.int64, ["C", "W", "E"])
    if groups.shape != (count,) or groups.min(initial=0) < 0:
        raise InputError(f"groups must hold a whole number from 0 for each of the {count} points.")
    return groups


def _close_gaps(values: np.ndarray, widest: float) -> np.ndarray:
    """Move runs of values together until no gap is wider than `widest`; distances within a run stay as they are."""
    order = np.argsort(values)
    ranked = values[order]
    starts = np.flatnonzero(np.concatenate([[True], ranked[1:] > ranked[:-1] + widest]))
    sizes = np.diff(starts, append=len(values))
    ranked -= np.repeat(ranked[starts], sizes)
    room = ranked[starts + sizes - 1] + widest
    closed = np.empty(len(values))
    closed[order] = ranked + np.repeat(np.cumsum(room) - room, sizes)
    return closed


@numba.njit(cache=True, nogil=True)
def _bounds(xy: np.ndarray) -> tuple[float, float, float, float]:
    """(left, right, bottom, top); the first is NaN if any position is not finite."""
    left = right = xy[0, 0]
    bottom = top = xy[0, 1]
    spoilt = 0.0
    for point in range(len(xy)):
        x, y = xy[point, 0], xy[point, 1]
        left, right = (x if x < left else left), (x if x > right else right)
        bottom, top = (y if y < bottom else bottom), (y if y > top else top)
        spoilt += x * 0.0 + y * 0.0
    return left + spoilt, right, bottom, top


@numba.njit(cache=True, nogil=True)
def _fill_keys(
    xy: np.ndarray,
    groups: np.ndarray,
    frame: tuple[float, float, float, float],
    row_step: int,
    group_step: int,
    row_bits: int,
    keys: np.ndarray,
) -> None:
    left, bottom, columns_per_nm, rows_per_nm = frame
    for point in range(len(xy)):
        key = int((xy[point, 1] - bottom) * rows_per_nm) * row_step + int((xy[point, 0] - left) * columns_per_nm)
        if len(groups):
            key += groups[point] * group_step
        keys[point] = (key << row_bits) | point if row_bits else key


@numba.njit(cache=True, nogil=True)
def _unpack(
    xy: np.ndarray,
    row_bits: int,
    keys: np.ndarray,
    order: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for place in range(np.uint64(start), np.uint64(stop)):
        if row_bits:
            order[place] = keys[place] & ((1 << row_bits) - 1)
            keys[place] >>= row_bits
        row = np.uint64(order[place])
        x[place], y[place] = xy[row, 0], xy[row, 1]
