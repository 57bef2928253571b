"""DBSCAN on the neighbour grid.

The cells are so small that all points in one are neighbours. So a full cell is all core points, clusters are joined
cell by cell, and no list of neighbours is ever stored: a bead with 100,000 points on one spot costs no more than
100,000 points anywhere else.
"""

import numba
import numpy as np

from engine.errors import InputError, require_positive
from engine.running.parallel import CORES, over_cores
from engine.smlm.neighbours import END, build_grid, locate, seek

NOISE = -1
_CELLS_PER_EPS = 1.4143  # just over the square root of 2
_REACH = 2  # neighbours lie at most this many cells away
_ROWS = 2 * _REACH + 1
_FEWEST_PER_TASK = 2048
_CROWDED = 256  # pairs between two cells, from which it pays to look at their outlines first

_LONE, _NEAR_OTHERS, _CORE = 0, 1, 2


def dbscan(
    xy: np.ndarray, eps_nm: float = 75.0, min_points: int = 5, *, groups: np.ndarray | None = None
) -> np.ndarray:
    """Find clusters of points by their density.

    A core point has at least `min_points` points, itself included, within `eps_nm` (inclusive). Core points that
    are neighbours share a cluster, and any other point joins that of the nearest core point within `eps_nm`.
    Neither the clusters nor their numbers depend on the order of the rows.

    Parameters
    ----------
    xy : ndarray, shape (point, 2)
        Positions, nm.
    groups : ndarray of whole numbers from 0, optional
        Cluster each group on its own. Clusters are numbered through all groups, in the groups' order.

    Returns
    -------
    ndarray, shape (point,)
        Each point's cluster, from 0; -1 is noise.
    """
    require_positive(eps_nm=eps_nm)
    if not (min_points >= 1 and float(min_points).is_integer()):
        raise InputError(f"min_points must be a whole number from 1, got {min_points}.")
    grid = build_grid(xy, eps_nm, groups=groups, cells_per_radius=(_CELLS_PER_EPS, _CELLS_PER_EPS))
    count, reach = len(grid), (float(eps_nm) * float(eps_nm), grid.row_step)
    points, enough = (grid.keys, grid.x, grid.y), int(min(min_points, count + 1))

    kinds = np.empty(count, np.uint8)
    over_cores(lambda start, stop: _classify(*points, *reach, enough, kinds, start, stop), count, chunk=_share(count))

    room = np.count_nonzero(kinds == _CORE) + 1
    keys, starts, x, y = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room), np.empty(room)
    cell_count = _collect_cores(*points, kinds, keys, starts, x, y)
    cores = (keys[: cell_count + 1], starts, x, y)
    clusters = _join_all_cells(cores, reach)

    labels = np.empty(count, np.int64)
    over_cores(
        lambda start, stop: _label(*points, kinds, grid.order, *cores, clusters, *reach, labels, start, stop),
        count,
        chunk=_share(count),
    )
    return labels


def _share(count: int) -> int:
    return max(_FEWEST_PER_TASK, -(-count // (3 * CORES)))


def _join_all_cells(
    cores: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray], reach: tuple[float, int]
) -> np.ndarray:
    """The cluster of each cell of core points: bands of cells are joined in parallel, and then their seams."""
    keys, row_step = cores[0], reach[1]
    count = len(keys) - 1
    parents, band = np.arange(count, dtype=np.int64), _share(count)
    over_cores(lambda start, stop: _join_cells(*cores, *reach, parents, start, stop, stop), count, chunk=band)
    for seam in range(band, count, band):
        first = int(np.searchsorted(keys, keys[seam] - _REACH * (row_step + 1)))
        _join_cells(*cores, *reach, parents, first, seam, count)
    _number_roots(parents)
    return parents


@numba.njit(cache=True, nogil=True)
def _classify(
    keys: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    eps2: float,
    row_step: int,
    min_points: int,
    kinds: np.ndarray,
    start: int,
    stop: int,
) -> None:
    firsts = np.empty(_ROWS, np.int64)
    for row in range(_ROWS):
        firsts[row] = locate(keys, keys[start] + (row - _REACH) * row_step - _REACH)
    cell_key, cell_start = keys[start], locate(keys, keys[start])
    for point in range(np.uint64(start), np.uint64(stop)):
        key = keys[point]
        cell_start = cell_start if key == cell_key else np.int64(point)
        cell_key = key
        if keys[np.uint64(min(cell_start + min_points - 1, len(x)))] == key:
            kinds[point] = _CORE
            continue
        found, here_x, here_y = 0, x[point], y[point]
        for row in (2, 1, 3, 0, 4):  # the nearest rows first
            middle = key + (row - _REACH) * row_step
            other = firsts[row] = seek(keys, firsts[row], middle - _REACH)
            while keys[np.uint64(other)] <= middle + _REACH and found < min_points:
                found += (x[np.uint64(other)] - here_x) ** 2 + (y[np.uint64(other)] - here_y) ** 2 <= eps2
                other += 1
            if found >= min_points:
                break
        kinds[point] = _CORE if found >= min_points else _NEAR_OTHERS if found > 1 else _LONE


@numba.njit(cache=True, nogil=True)
def _collect_cores(
    keys: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    kinds: np.ndarray,
    cell_keys: np.ndarray,
    starts: np.ndarray,
    core_x: np.ndarray,
    core_y: np.ndarray,
) -> int:
    """List the core points and the cells that hold them, and return the number of cells."""
    cores, cells, last_key = 0, 0, -1
    for point in range(len(x)):
        # Every point is written, and kept only if the counters move on: that needs no branch.
        core_x[np.uint64(cores)], core_y[np.uint64(cores)] = x[point], y[point]
        cell_keys[np.uint64(cells)], starts[np.uint64(cells)] = keys[point], cores
        is_core = int(kinds[point] == _CORE)
        cells += is_core & (keys[point] != last_key)
        last_key = max(last_key, keys[point] | (is_core - 1))
        cores += is_core
    cell_keys[cells], starts[cells] = END, cores
    return cells


@numba.njit(cache=True, nogil=True)
def _join_cells(
    keys: np.ndarray,
    starts: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    eps2: float,
    row_step: int,
    parents: np.ndarray,
    start: int,
    stop: int,
    limit: int,
) -> None:
    """Join each cell from `start` to `stop` with the later cells, before `limit`, that hold a neighbour."""
    firsts = np.empty(_REACH + 1, np.int64)
    for row in range(_REACH + 1):
        firsts[row] = start
    for cell in range(start, stop):
        root = _root(parents, cell)
        firsts[0] = cell + 1
        for row in range(_REACH + 1):
            middle = keys[cell] + row * row_step
            other = firsts[row] = seek(keys, firsts[row], middle - _REACH)
            while keys[other] <= middle + _REACH and other < limit:
                other_root = _root(parents, other)
                if other_root != root and _touch(
                    x, y, starts[cell], starts[cell + 1], starts[other], starts[other + 1], eps2
                ):
                    parents[max(root, other_root)] = min(root, other_root)
                    root = min(root, other_root)
                other += 1


@numba.njit(cache=True, nogil=True)
def _root(parents: np.ndarray, cell: int) -> int:
    while parents[np.uint64(cell)] != cell:
        grandparent = parents[np.uint64(parents[np.uint64(cell)])]
        parents[np.uint64(cell)] = grandparent
        cell = grandparent
    return cell


@numba.njit(cache=True, nogil=True)
def _touch(x: np.ndarray, y: np.ndarray, start: int, stop: int, other_start: int, other_stop: int, eps2: float) -> bool:
    """Whether a point of one run is a neighbour of a point of the other."""
    left, right, bottom, top = -np.inf, np.inf, -np.inf, np.inf
    crowded = (stop - start) * (other_stop - other_start) > _CROWDED
    if crowded:
        left, right, bottom, top = right, left, top, bottom
        for other in range(other_start, other_stop):
            left, right = min(left, x[other]), max(right, x[other])
            bottom, top = min(bottom, y[other]), max(top, y[other])
    for point in range(np.uint64(start), np.uint64(stop)):
        here_x, here_y = x[point], y[point]
        if (
            crowded
            and (min(max(here_x, left), right) - here_x) ** 2 + (min(max(here_y, bottom), top) - here_y) ** 2 > eps2
        ):
            continue
        for near in range(np.uint64(other_start), np.uint64(other_stop)):
            if (x[near] - here_x) ** 2 + (y[near] - here_y) ** 2 <= eps2:
                return True
    return False


@numba.njit(cache=True, nogil=True)
def _number_roots(parents: np.ndarray) -> None:
    """Replace each parent by its cluster's number. A parent never comes after its child."""
    clusters = 0
    for cell in range(len(parents)):
        is_root = parents[cell] == cell
        parents[cell] = clusters if is_root else parents[parents[cell]]
        clusters += is_root


@numba.njit(cache=True, nogil=True)
def _label(
    keys: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    kinds: np.ndarray,
    order: np.ndarray,
    cell_keys: np.ndarray,
    starts: np.ndarray,
    core_x: np.ndarray,
    core_y: np.ndarray,
    clusters: np.ndarray,
    eps2: float,
    row_step: int,
    labels: np.ndarray,
    start: int,
    stop: int,
) -> None:
    firsts = np.empty(_ROWS, np.int64)
    for row in range(_ROWS):
        firsts[row] = locate(cell_keys, keys[start] + (row - _REACH) * row_step - _REACH)
    own, beyond_eps2 = firsts[_REACH], np.nextafter(eps2, np.inf)
    for point in range(np.uint64(start), np.uint64(stop)):
        label = NOISE
        if kinds[point] == _CORE:
            own = seek(cell_keys, own, keys[point])
            label = clusters[own]
        elif kinds[point] == _NEAR_OTHERS:
            nearest = beyond_eps2  # of two equally near, the earlier cell wins, whatever the order of the rows
            for row in range(_ROWS):
                middle = keys[point] + (row - _REACH) * row_step
                cell = firsts[row] = seek(cell_keys, firsts[row], middle - _REACH)
                while cell_keys[cell] <= middle + _REACH:
                    for core in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
                        distance2 = (core_x[core] - x[point]) ** 2 + (core_y[core] - y[point]) ** 2
                        label = clusters[cell] if distance2 < nearest else label
                        nearest = min(nearest, distance2)
                    cell += 1
        labels[np.uint64(order[point])] = label
