"""Steps on one frame that the pickers share. Lengths here are in pixels, and positions are (x, y)."""

import cv2
import numba
import numpy as np

from engine.afm.formats.gaps import is_margin
from engine.afm.stack import Stack

# A row for each pick. `base` is the height that is taken off its crop, and `reach` its furthest point from the centre.
PICK = np.dtype([(name, np.float64) for name in ("x", "y", "width", "reach", "height", "base", "likeness")])
LEAST_LEVELLED_SIDE = 8
_WORKING_WIDTH = 10
_LEAST_SIDE = 32


def no_picks() -> np.ndarray:
    return np.empty(0, PICK)


def measured_blocks(missing: np.ndarray) -> list[tuple[slice, slice]]:
    """The (rows, columns) of each run of measured lines that is large enough to level, the largest first.

    A block is treated as a frame of its own. It may still have holes.
    """
    edges = np.flatnonzero(np.diff(~missing.all(axis=1), prepend=False, append=False)).reshape(-1, 2)
    blocks = []
    for start, stop in sorted(edges.tolist(), key=lambda run: run[0] - run[1]):
        columns = np.flatnonzero(~missing[start:stop].all(axis=0))
        if min(stop - start, len(columns)) >= LEAST_LEVELLED_SIDE:
            blocks.append((slice(start, stop), slice(columns[0], columns[-1] + 1)))
    return blocks


def gaps_of(stack: Stack, frame: int) -> np.ndarray | None:
    """The frame's mask of missing pixels, if it has any."""
    return stack.missing[frame] if stack.missing is not None and stack.missing[frame].any() else None


def measured_parts(stack: Stack) -> list[np.ndarray]:
    """Images of one size: what all frames have within their margins, or the largest block of the most complete."""
    if stack.missing is None:
        return list(stack.heights)
    lacking = stack.missing.sum(axis=(1, 2))
    frames = np.arange(len(stack)) if is_margin(stack.missing.any(axis=0)) else np.flatnonzero(lacking == lacking.min())
    frames = frames if measured_blocks(stack.missing[frames].any(axis=0)) else frames[:1]
    blocks = measured_blocks(stack.missing[frames].any(axis=0))[:1]
    return [np.ascontiguousarray(stack.heights[frame][block]) for block in blocks for frame in frames]


def coarsen(image: np.ndarray, size: float) -> tuple[np.ndarray, int]:
    """The image averaged down until a particle of `size` is about 10 to 20 pixels wide, and by what factor."""
    factor = int(np.clip(size // _WORKING_WIDTH, 1, max(min(image.shape) // _LEAST_SIDE, 1)))
    if factor == 1:
        return image, 1
    rows, columns = (side // factor for side in image.shape)
    whole = image[: rows * factor, : columns * factor]
    return cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA), factor


def refined(picks: np.ndarray, factor: int) -> np.ndarray:
    """Picks on a coarsened image, in the pixels of the original."""
    for name in ("x", "y"):
        picks[name] = (picks[name] + 0.5) * factor - 0.5
    for name in ("width", "reach"):
        picks[name] *= factor
    return picks


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def local_maxima(image: np.ndarray, distance: float, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The (x, y) of the pixels above `least` that are the highest within about `distance`, highest first."""
    side = 2 * max(1, int(0.8 * distance)) + 1
    tops = np.flatnonzero((image > least) & (image == cv2.dilate(image, np.ones((side, side), np.uint8))))
    y, x = np.divmod(tops[np.argsort(-image.flat[tops], kind="stable")], image.shape[1])
    return x, y


def spaced(x: np.ndarray, y: np.ndarray, distance: float) -> np.ndarray:
    """The indices of the points that have no earlier chosen one within `distance`."""
    if len(x) < 2:
        return np.arange(len(x))
    points = np.array([x, y], float)
    order = points[0].argsort()
    _choose_spaced(points, order, order.argsort(), float(distance), is_chosen := np.zeros(len(x), bool))
    return np.flatnonzero(is_chosen)


@numba.njit(cache=True, nogil=True, _nrt=False)
def _choose_spaced(
    points: np.ndarray, order: np.ndarray, ranks: np.ndarray, distance: float, is_chosen: np.ndarray
) -> None:
    """Each point is compared with its neighbours in the `order` of x, on either side of its rank."""
    for point in range(len(order)):
        is_chosen[point] = True
        for step in (-1, 1):
            for at in range(ranks[point] + step, len(order) if step > 0 else -1, step):
                dx, dy = points[0, order[at]] - points[0, point], points[1, order[at]] - points[1, point]
                if dx * step >= distance:
                    break
                if is_chosen[order[at]] and dx * dx + dy * dy < distance * distance:
                    is_chosen[point] = False


def under_crop(image: np.ndarray, x: float, y: float, side: int) -> np.ndarray:
    """The part of the image that `crop` takes."""
    left, bottom = _corner(x, y, side)
    return image[max(bottom, 0) : bottom + side, max(left, 0) : left + side]


def _corner(x: float, y: float, side: int) -> tuple[int, int]:
    return round(x - (side - 1) / 2), round(y - (side - 1) / 2)


def crop(image: np.ndarray, x: float, y: float, side: int) -> np.ndarray:
    """A square of whole pixels around (x, y). Past the image's edge, and for NaN, it takes the level of its own rim."""
    (left, bottom), inside = _corner(x, y, side), under_crop(image, x, y, side)
    if (known := ~np.isnan(inside)).all() and inside.shape == (side, side):
        return inside
    measured = inside[known.any(axis=1)][:, known.any(axis=0)]
    square = np.full((side, side), np.nanmedian(np.append(measured[[0, -1]], measured[:, [0, -1]])), np.float32)
    np.copyto(square[max(-bottom, 0) :, max(-left, 0) :][: len(inside), : inside.shape[1]], inside, where=known)
    return square


def view(image: np.ndarray, x: float, y: float, side: int, angle_deg: float) -> np.ndarray:
    """The square around (x, y), with a turn of `angle_deg` undone."""
    cos, sin, half = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg)), side // 2
    to_image = np.array([[cos, -sin, x - half * (cos - sin)], [sin, cos, y - half * (sin + cos)]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_image, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
