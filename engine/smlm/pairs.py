"""Exact counts of pairs of points by their distance."""

import math

import numba
import numpy as np

from engine.errors import InputError
from engine.running.parallel import over_cores
from engine.smlm.neighbours import NeighbourGrid, as_points, build_grid, locate, seek

_COLUMNS_PER_RADIUS = 16
_SLOTS = 8192  # of the table that takes a squared distance to its bin, or to just before it
_BUFFER = 2048
_STRIDE = 16  # distances that the processor computes in one go
_LANES = 8  # copies of the histogram, so that one count need not wait for the last
_POINTS_PER_TASK = 8192


def pair_counts(xy: np.ndarray, edges_nm: np.ndarray, *, groups: np.ndarray | None = None) -> np.ndarray:
    """Count the unordered pairs of points in each distance bin.

    Parameters
    ----------
    xy : ndarray, shape (point, 2)
        Positions, nm.
    edges_nm : ndarray, shape (bin + 1,)
        Any increasing edges. A bin holds the distances above its lower edge, up to and including its upper one,
        so points on the very same spot are counted only if the first edge is below zero.
    groups : ndarray of whole numbers from 0, optional
        Count within each group on its own.

    Returns
    -------
    ndarray, shape (bin,), or (group, bin) if there are groups
    """
    edges = np.asarray(edges_nm, np.float64)
    if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise InputError("edges_nm must be two or more increasing distances.")
    xy = as_points(xy)
    finite = edges[edges < np.inf]
    radius = float(finite[-1]) if finite[-1] > 0 else 1.0
    grid = build_grid(xy, radius, groups=groups, cells_per_radius=(_COLUMNS_PER_RADIUS, 1))
    sizes = np.array([len(xy)]) if groups is None else np.bincount(np.asarray(groups, np.int64))

    counts = _count_up_to(grid, finite, radius, len(sizes))
    if len(finite) < len(edges):
        counts = np.column_stack([counts, sizes * (sizes - 1) // 2 - counts.sum(axis=1)])
    return counts[0, 1:] if groups is None else counts[:, 1:]


def _count_up_to(grid: NeighbourGrid, edges: np.ndarray, radius: float, group_count: int) -> np.ndarray:
    """For each group and edge, the pairs no further apart than that edge but beyond the one before."""
    edges2, step = np.copysign(edges * edges, edges), edges[-1] / max(len(edges) - 1, 1)
    even = 1e-9 < step < 1e9 and len(edges) < _SLOTS and np.array_equal(edges[1:], step * np.arange(1, len(edges)))
    even = even and edges[0] <= 0
    slots_per_nm2 = (_SLOTS - 2) / radius**2
    edge_slots = np.floor(np.maximum(edges2 * slots_per_nm2, -1))
    first_bins = np.searchsorted(edge_slots, np.arange(_SLOTS)).astype(np.uint32)
    binning = (np.append(edges2, np.inf), first_bins, slots_per_nm2, float(step) if even else 0.0)

    def count(start: int, stop: int) -> tuple[int, np.ndarray]:
        first, last = (int(grid.keys[place]) // grid.group_step for place in (start, stop - 1))
        counts = np.zeros((last - first + 1, len(edges2) + 1, _LANES), np.int64)
        ends = np.searchsorted(grid.keys, np.arange(first, last + 2) * grid.group_step).clip(start, stop)
        for group in np.flatnonzero(np.diff(ends)):
            run = ends[group : group + 2]
            _count_pairs(grid.keys, grid.x, grid.y, grid.row_step, *binning, counts[group].ravel(), *run)
        return first, counts[:, :-1].sum(axis=2)

    totals = np.zeros((group_count, len(edges2)), np.int64)
    for first, counts in over_cores(count, len(grid), chunk=max(_POINTS_PER_TASK, math.ceil(len(grid) / 256))):
        totals[first : first + len(counts)] += counts
    return totals


@numba.njit(cache=True, nogil=True)
def _count_pairs(
    keys: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    row_step: int,
    edges2: np.ndarray,
    first_bins: np.ndarray,
    slots_per_nm2: float,
    even_step: float,
    counts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Pair each point from `start` to `stop` with the later points in its row of cells and the row above."""
    own_end, above_start = start, locate(keys, keys[start] + row_step - _COLUMNS_PER_RADIUS)
    above_end = above_start
    distances2, bins, filled = np.empty(_BUFFER + _STRIDE), np.empty(_BUFFER, np.int32), np.int64(0)
    for point in range(start, stop):
        key, here_x, here_y = keys[point], x[point], y[point]
        own_end = seek(keys, own_end, key + _COLUMNS_PER_RADIUS + 1)
        above_start = seek(keys, above_start, key + row_step - _COLUMNS_PER_RADIUS)
        above_end = seek(keys, above_end, key + row_step + _COLUMNS_PER_RADIUS + 1)
        for other, end in ((point + 1, own_end), (above_start, above_end)):
            while other < end:
                size = min(end - other, _BUFFER - filled)
                # Whole strides are faster than the exact number; the next run overwrites what is too much.
                for step in range(min((size + _STRIDE - 1) & -_STRIDE, len(x) - other)):
                    near = np.uint64(other + step)
                    distances2[np.uint64(filled + step)] = (x[near] - here_x) ** 2 + (y[near] - here_y) ** 2
                other += size
                filled += size
                if filled == _BUFFER:
                    _add_to_bins(distances2, filled, edges2, first_bins, slots_per_nm2, even_step, bins, counts)
                    filled = np.int64(0)
    _add_to_bins(distances2, filled, edges2, first_bins, slots_per_nm2, even_step, bins, counts)


@numba.njit(cache=True, nogil=True)
def _add_to_bins(
    distances2: np.ndarray,
    size: int,
    edges2: np.ndarray,
    first_bins: np.ndarray,
    slots_per_nm2: float,
    even_step: float,
    bins: np.ndarray,
    counts: np.ndarray,
) -> None:
    if even_step:
        # A rough root finds the nearest edge, and an exact comparison the side of it, many pairs at a time.
        per_nm, last, lowest = np.float32(1 / even_step), np.float32(len(edges2) - 2), np.int32(edges2[0] < 0)
        for place in range(size):
            steps = np.rint(np.sqrt(np.float32(distances2[place])) * per_nm)
            steps = steps if steps < last else last
            edge = steps * even_step
            bins[place] = max(np.int32(np.int32(steps) + (distances2[place] > edge * edge)), lowest)
    else:
        for place in range(size):
            found = np.uint64(first_bins[np.uint32(min(distances2[place] * slots_per_nm2, _SLOTS - 1.0))])
            while distances2[place] > edges2[found]:
                found += np.uint64(1)
            bins[place] = found
    for place in range(size):
        bins[place] = bins[place] * _LANES + (place & (_LANES - 1))
    for place in range(size):
        counts[np.uint32(bins[place])] += 1
