"""From peaks to a map: accumulate their heights, blur, and weight by the mean image. Every LAFM map ends here."""

import cv2
import numba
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
    """The LAFM map of peaks at any positions, on the grid of the one-frame `mean` and scaled to its top."""
    if len(mean) != 1:
        raise InputError(f"mean must be one image, got {len(mean)} frames.")
    if not all(np.isfinite(values).all() for values in (mean.heights, peaks.xy_nm, peaks.height_nm)):
        raise unusable_heights()
    return render(accumulated(peaks.xy_nm, mean, np.maximum(peaks.height_nm, 0))[0], mean, sigma_nm)


def accumulated(xy_nm: np.ndarray, grid: Stack, *weights: np.ndarray) -> np.ndarray:
    """An image on the `grid` for each array of the points' `weights`.

    Each point is shared among the four nearest pixels, which keeps its position. Points off the grid are left out.
    """
    rows, cols = grid.heights.shape[1:]
    pixels = np.ascontiguousarray(xy_nm / grid.pixel_nm + ((cols + 1) / 2, (rows + 1) / 2), float)
    _share(pixels, np.array(weights, float), images := np.zeros((len(weights), rows + 2, cols + 2)))
    return images[:, 1:-1, 1:-1].astype(np.float32)


@numba.njit(cache=True, nogil=True, _nrt=False)
def _share(pixels: np.ndarray, weights: np.ndarray, images: np.ndarray) -> None:
    _, rows, cols = images.shape
    for point in range(len(pixels)):
        x, y = pixels[point, 0], pixels[point, 1]
        if 0 <= x < cols - 1 and 0 <= y < rows - 1:
            col, row = int(x), int(y)
            for image in range(len(weights)):
                north = weights[image, point] * (y - row)
                for line, part in ((row, weights[image, point] - north), (row + 1, north)):
                    images[image, line, col] += part * (col + 1 - x)
                    images[image, line, col + 1] += part * (x - col)


def render(density: np.ndarray, mean: Stack, sigma_nm: float) -> Stack:
    """The map, given the summed heights of the peaks in each pixel of the one-frame `mean`."""
    require_positive(sigma_nm=sigma_nm)
    if sigma_nm > max(*density.shape, 100) * mean.pixel_nm:
        raise InputError("sigma_nm is wider than the whole image; check it and the pixel size.")
    weights = mean.heights[0].clip(0)
    product = cv2.GaussianBlur(density, (0, 0), sigma_nm / mean.pixel_nm) * weights
    top = product.max()
    return Stack(product / top * weights.max() if top > 0 else product, mean.pixel_nm, source=mean.source)
