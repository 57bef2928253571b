"""Localisations merged on a fine grid, so that a bright spot costs no more than a dim one."""

from dataclasses import dataclass

import numba
import numpy as np

from engine.smlm.neighbours import build_grid


@dataclass(frozen=True, eq=False)
class Spots:
    """The mean position, the number of localisations and the group of each occupied square."""

    xy: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray) -> "Spots":
        return Spots(self.xy.take(rows, axis=0), self.weights[rows], self.groups[rows])


def merge(xy: np.ndarray, side_nm: float, groups: np.ndarray) -> tuple[Spots, np.ndarray]:
    """The spots of each group, and each point's spot."""
    grid = build_grid(xy, side_nm, groups=groups)
    owners = np.empty(len(xy), np.int64)
    count = np.count_nonzero(grid.keys[:-1] != grid.keys[1:])
    centres, weights, rows = np.empty((count, 2)), np.empty(count), np.empty(count, np.int64)
    _average_squares(grid.keys, grid.order, grid.x, grid.y, owners, centres, weights, rows)
    return Spots(centres, weights, groups[rows]), owners


@numba.njit(cache=True, nogil=True)
def _average_squares(
    keys: np.ndarray,
    order: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    owners: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
) -> None:
    spot, sum_x, sum_y, count = 0, 0.0, 0.0, 0.0
    for point in range(len(order)):
        sum_x, sum_y, count = sum_x + x[point], sum_y + y[point], count + 1
        owners[order[point]] = spot
        if keys[point] != keys[point + 1]:
            centres[spot, 0], centres[spot, 1], weights[spot] = sum_x / count, sum_y / count, count
            rows[spot] = order[point]
            spot, sum_x, sum_y, count = spot + 1, 0.0, 0.0, 0.0
