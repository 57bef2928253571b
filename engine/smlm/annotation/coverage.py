"""Which shape lies on top of each point, by exact geometry and in one pass over the points.

Shapes are cut into pieces (a brush into its segments), and each tile of a coarse grid lists the pieces that reach
it. A point tries its own tile's pieces, newest first, and stops at the first that covers it.
"""

from collections.abc import Sequence

import numba
import numpy as np

from engine.running.parallel import over_cores
from engine.smlm.annotation.edits import Brush, Polygon

_MOST_TILES_ACROSS = 512


def topmost(shapes: Sequence[Brush | Polygon], xy: np.ndarray) -> np.ndarray:
    """For each position, the index of the last shape that covers it, or -1."""
    xy = np.ascontiguousarray(xy, np.float64).reshape(-1, 2)
    found = np.full(len(xy), -1, np.int32)
    if not shapes:
        return found
    corners, pieces, radii, boxes = _cut(shapes)
    origin, extent = boxes[:, :2].min(axis=0), np.max(boxes[:, 2:].max(axis=0) - boxes[:, :2].min(axis=0))
    # Tiles about a third of a piece across keep the lists short, however many and wide the strokes are.
    tile = max(np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1).mean()) / 3, extent / _MOST_TILES_ACROSS, 1e-6)
    reach = ((boxes - np.tile(origin, 2)) / tile).astype(np.int64)
    across = int(reach.max()) + 1
    starts = np.zeros(across * across + 1, np.int64)
    _list_pieces(reach, across, starts, np.empty(0, np.int32))
    np.cumsum(starts, out=starts)
    listed = np.empty(starts[-1], np.int32)
    _list_pieces(reach, across, starts, listed)
    grid = (float(origin[0]), float(origin[1]), float(tile), across, starts, listed)
    over_cores(lambda a, b: _search(xy[a:b], *grid, corners, pieces, radii, found[a:b]), len(xy), chunk=100_000)
    return found


def _cut(shapes: Sequence[Brush | Polygon]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """All corners; each piece's (first corner, last corner, shape), its radius (-1 for a polygon) and its box."""
    pieces, radii, boxes, offset = [], [], [], 0
    for index, shape in enumerate(shapes):
        points = shape.points
        if isinstance(shape, Brush):
            radius, first = shape.width_nm / 2, np.arange(max(len(points) - 1, 1))
            last = np.minimum(first + 1, len(points) - 1)
            ends = points[first], points[last]
            boxes.append(np.hstack([np.minimum(*ends) - radius, np.maximum(*ends) + radius]))
        else:
            radius, first, last = -1.0, np.array([0]), np.array([len(points) - 1])
            boxes.append(np.hstack([points.min(axis=0), points.max(axis=0)])[None])
        pieces.append(np.column_stack([first + offset, last + offset, np.full(len(first), index)]))
        radii.append(np.full(len(first), radius))
        offset += len(points)
    corners = np.ascontiguousarray(np.vstack([shape.points for shape in shapes]))
    return corners, np.vstack(pieces), np.concatenate(radii), np.vstack(boxes)


@numba.njit(cache=True, nogil=True)
def _list_pieces(reach: np.ndarray, across: int, starts: np.ndarray, listed: np.ndarray) -> None:
    """With an empty `listed`, count each tile's pieces. Else fill the lists from their ends, so newest come first."""
    for piece in range(len(reach)):
        for row in range(reach[piece, 1], reach[piece, 3] + 1):
            for tile in range(row * across + reach[piece, 0], row * across + reach[piece, 2] + 1):
                if len(listed):
                    starts[tile] -= 1
                    listed[starts[tile]] = piece
                else:
                    starts[tile] += 1


@numba.njit(cache=True, nogil=True)
def _search(
    xy: np.ndarray,
    x0: float,
    y0: float,
    tile_nm: float,
    across: int,
    starts: np.ndarray,
    listed: np.ndarray,
    corners: np.ndarray,
    pieces: np.ndarray,
    radii: np.ndarray,
    found: np.ndarray,
) -> None:
    for index in range(len(xy)):
        x, y = xy[index, 0], xy[index, 1]
        column, row = (x - x0) / tile_nm, (y - y0) / tile_nm
        if not ((column >= 0) & (column < across) & (row >= 0) & (row < across)):
            continue
        tile = int(row) * across + int(column)
        for place in range(starts[tile], starts[tile + 1]):
            piece = listed[place]
            first, last, radius = pieces[piece, 0], pieces[piece, 1], radii[piece]
            ax, ay = corners[last, 0] - x, corners[last, 1] - y
            if radius >= 0:
                dx, dy = corners[first, 0] - corners[last, 0], corners[first, 1] - corners[last, 1]
                along = min(max(-(ax * dx + ay * dy) / (dx * dx + dy * dy + 1e-300), 0.0), 1.0)
                covered = (ax + along * dx) ** 2 + (ay + along * dy) ** 2 <= radius * radius
            else:
                covered = False
                for corner in range(first, last + 1):
                    bx, by = corners[corner, 0] - x, corners[corner, 1] - y
                    covered ^= ((ay > 0) != (by > 0)) & ((ax * by > ay * bx) == (by > 0))
                    ax, ay = bx, by
            if covered:
                found[index] = pieces[piece, 2]
                break
