"""Dilation and erosion of height images, which is what a tip does and how it is undone.

A tip's shape is the image that it gives of a needle: an array of odd sides whose centre is the apex, with heights of 0
there and under 0 elsewhere. The tip itself is that shape, turned over.
"""

import numpy as np

from engine.afm.scanning.geometry import Tip
from engine.afm.tips.findings import SecondApex
from engine.running.parallel import over_cores

_PIXELS_AT_ONCE = 2**17  # stays in the processor's cache


def tip_shape(tip: Tip, apex: SecondApex | None, reach: int, pixel_nm: float) -> np.ndarray:
    """The shape of a round tip, with a second apex like the first if given, out to `reach` pixels."""
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1] * pixel_nm
    shape = -tip.profile(np.hypot(x, y))
    if apex:
        shape = np.maximum(shape, -apex.depth_nm - tip.profile(np.hypot(x - apex.x_nm, y - apex.y_nm)))
    return shape


def dilate(heights: np.ndarray, shape: np.ndarray, deepest_nm: float = np.inf) -> np.ndarray:
    """The images that a tip of this shape gives of the surfaces. Parts of it under `-deepest_nm` never touch."""
    count, rows, cols = heights.shape
    offsets = np.argwhere(shape > -deepest_nm)
    drops, offsets = shape[tuple(offsets.T)].astype(np.float32), offsets - np.array(shape.shape) // 2
    # With margins between lines and frames, an offset moves a whole run of frames as one flat array.
    height, width = np.array([rows, cols]) + np.abs(offsets).max(axis=0)
    groups = [(drop, (offsets[drops == drop] @ [width, 1]).tolist()) for drop in np.unique(drops)]
    result = np.empty(heights.shape, np.float32)

    def run(start: int, stop: int) -> None:
        padded = np.full((stop - start, height, width), -np.inf, np.float32)
        padded[:, :rows, :cols] = heights[start:stop]
        highest, lowered = np.full(padded.size, -np.inf, np.float32), np.empty(padded.size, np.float32)
        for drop, shifts in groups:
            np.add(padded.ravel(), drop, out=lowered)
            for shift in shifts:
                target = highest[max(shift, 0) : padded.size + min(shift, 0)]
                np.maximum(target, lowered[max(-shift, 0) :][: len(target)], out=target)
        result[start:stop] = highest.reshape(padded.shape)[:, :rows, :cols]

    over_cores(run, count, chunk=max(1, _PIXELS_AT_ONCE // int(height * width)))
    return result


def erode(heights: np.ndarray, shape: np.ndarray, deepest_nm: float = np.inf) -> np.ndarray:
    """The highest surfaces from which that tip could have given the images."""
    return -dilate(-heights, shape[::-1, ::-1], deepest_nm)
