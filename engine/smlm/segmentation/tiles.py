"""Working through an image of any size in overlapping tiles."""

import itertools
from collections.abc import Callable

import numpy as np

from engine.running.progress import Progress, silent


def map_tiles(
    work: Callable[[np.ndarray], np.ndarray], image: np.ndarray, side: int, margin: int, progress: Progress = silent
) -> np.ndarray:
    """`work(image)`, a tile at a time. It has no seams if `work` looks no further than `margin` pixels."""
    rows, columns = image.shape[:2]
    if rows * columns <= (side + 2 * margin) ** 2:
        return work(image)
    corners = list(itertools.product(range(0, rows, side), range(0, columns, side)))
    whole = None
    for done, (row, column) in enumerate(corners):
        progress(done / len(corners), f"Tile {done + 1} of {len(corners)}")
        top, left = max(row - margin, 0), max(column - margin, 0)
        tile = work(image[top : row + side + margin, left : column + side + margin])
        if whole is None:
            whole = np.empty((rows, columns, *tile.shape[2:]), tile.dtype)
        whole[row : row + side, column : column + side] = tile[row - top :, column - left :][:side, :side]
    assert whole is not None
    return whole
