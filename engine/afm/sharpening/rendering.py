"""From peaks to a map: accumulate their heights, blur, and weight by the mean image. Every LAFM map ends here."""

import cv2
import numpy as np

from engine.afm.sharpening.peaks import Peaks, unusable_heights
from engine.afm.sharpening.settings import EXPAND, SIGMA_NM, checked_expand
from engine.afm.stack import Stack
from engine.errors import InputError, require_positive


def expanded(image: Stack, expand: int = EXPAND) -> Stack:
    """A one-frame stack on pixels `expand` times finer, by bicubic interpolation."""
    expand = checked_expand(expand, image.heights.shape)
    heights = cv2.resize(image.heights[0], None, fx=expand, fy=expand, interpolation=cv2.INTER_CUBIC)
    return Stack(heights, image.pixel_nm / expand, source=image.source)


def lafm_from_peaks(peaks: Peaks, mean: Stack, *, sigma_nm: float = SIGMA_NM) -> Stack:
    """The LAFM map of peaks at any positions, on the grid of the one-frame `mean` and scaled to its top.

    Each peak is shared among the four nearest pixels, which keeps its position. Peaks off the grid are left out.
    """
    if len(mean) != 1:
        raise InputError(f"mean must be one image, got {len(mean)} frames.")
    if not all(np.isfinite(values).all() for values in (mean.heights, peaks.xy_nm, peaks.height_nm)):
        raise unusable_heights()
    rows, cols = mean.heights.shape[1:]
    # On a grid with a margin of two pixels, which catches whatever falls outside.
    x, y = (
        np.clip(peaks.xy_nm[:, axis] / mean.pixel_nm + (side + 3) / 2, 0, side + 2)
        for axis, side in enumerate((cols, rows))
    )
    col, row = x.astype(np.intp), y.astype(np.intp)
    at, weight = row * (cols + 4) + col, np.maximum(peaks.height_nm, 0)
    north, east = weight * (y - row), x - col
    density = np.zeros((rows + 4) * (cols + 4))
    for start, part in ((at, weight - north), (at + cols + 4, north)):
        density += np.bincount(start, part * (1 - east), len(density))
        density += np.bincount(start + 1, part * east, len(density))
    return render(density.reshape(rows + 4, cols + 4)[2:-2, 2:-2].astype(np.float32), mean, sigma_nm)


def render(density: np.ndarray, mean: Stack, sigma_nm: float) -> Stack:
    """The map, given the summed heights of the peaks in each pixel of the one-frame `mean`."""
    require_positive(sigma_nm=sigma_nm)
    if sigma_nm > max(*density.shape, 100) * mean.pixel_nm:
        raise InputError("sigma_nm is wider than the whole image; check it and the pixel size.")
    weights = mean.heights[0].clip(0)
    product = cv2.GaussianBlur(density, (0, 0), sigma_nm / mean.pixel_nm) * weights
    top = product.max()
    return Stack(product / top * weights.max() if top > 0 else product, mean.pixel_nm, source=mean.source)
