"""Dividing an image of depth into cells, by seeds and a watershed."""

import cv2
import numba
import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

_SEED_PROMINENCE = 0.1  # how far the depth must dip between two seeds
_HOLE_PIXELS = 12


def peaks(depth: np.ndarray, inside: np.ndarray, prominence: float = _SEED_PROMINENCE) -> np.ndarray:
    """The distinct peaks, numbered."""
    levelled = _reconstruction(depth - np.float32(prominence), depth)
    # What is left of a peak is a plateau that no higher ground touches.
    tops = levelled - _reconstruction(levelled - np.float32(1e-4), levelled) > 5e-5
    return ndimage.label(tops & inside, np.ones((3, 3)))[0]


def _reconstruction(seed: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """Greyscale reconstruction by dilation, as scikit-image's but without its sort, which takes ten times as long."""
    level, ceiling = (framed(each.astype(np.float32), -np.inf) for each in (seed, ceiling))
    _spread(level.ravel(), ceiling.ravel(), level.shape[1], np.empty(level.size, np.int64), np.zeros(level.size, bool))
    return level[1:-1, 1:-1]


@numba.njit(cache=True, nogil=True)
def _spread(level: np.ndarray, ceiling: np.ndarray, columns: int, queue: np.ndarray, queued: np.ndarray) -> None:
    """Raise each pixel to its neighbours' level: in a sweep each way, and then wherever one changed (Vincent 1993)."""
    first, last, taken, added = columns + 1, len(level) - columns - 2, 0, 0
    for way in (1, -1):
        for at in range(first if way > 0 else last, (last if way > 0 else first) + way, way):
            above = at - way * columns
            highest = max(level[above - 1], level[above], level[above + 1], level[at], level[at - way])
            level[at] = min(highest, ceiling[at])
            if way < 0:
                raises = False
                for near in (at + 1, above - 1, above, above + 1):
                    raises |= level[near] < min(level[at], ceiling[near])
                queue[added], queued[at] = at, raises
                added += raises
    while taken < added:
        at = queue[taken % len(queue)]
        queued[at], taken = False, taken + 1
        for row in (at - columns, at, at + columns):
            for near in range(row - 1, row + 2):
                if level[near] < min(level[at], ceiling[near]):
                    level[near] = min(level[at], ceiling[near])
                    if not queued[near]:
                        queue[added % len(queue)], queued[near] = near, True
                        added += 1


def flood(depth: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Seed each distinct peak of depth and flood from there, so that a shared membrane is split along its middle."""
    inside = inside | (areas(ndimage.label(~inside)[0]) < _HOLE_PIXELS)
    return watershed(-depth, peaks(depth, inside), mask=inside)


def without_small(cells: np.ndarray, depth: np.ndarray, fewest_pixels: float) -> np.ndarray:
    """Smaller cells go to their neighbours or, where they have none, to the background."""
    small = areas(cells) < fewest_pixels
    return watershed(-depth, cells * ~small, mask=cells > 0) if small[cells > 0].any() else cells


def renumbered(cells: np.ndarray) -> np.ndarray:
    """The same cells, numbered from 1 without gaps."""
    return np.searchsorted(np.unique(np.append(cells, 0)), cells).astype(np.int32)


def areas(labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels.ravel())[labels]


def depth_in(mask: np.ndarray) -> np.ndarray:
    """Each pixel's distance, in pixels, from the nearest one outside the mask or the image."""
    return cv2.distanceTransform(framed(mask).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]


def framed(image: np.ndarray, value: float = 0, width: int = 1) -> np.ndarray:
    """As `np.pad`, whose overhead is many times the work for the image of one cell."""
    larger = np.full((image.shape[0] + 2 * width, image.shape[1] + 2 * width), value, image.dtype)
    larger[width:-width, width:-width] = image
    return larger
