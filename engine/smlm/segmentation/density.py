"""The images that the learning methods see: densities relative to the field's own, with channels pooled."""

import cv2
import numba
import numpy as np
import pandas as pd

from engine.smlm.rendering import Raster

_MOLECULE_NM = 70.0
_NEIGHBOURHOOD_NM = 3200.0
_BEAD_EXCESS = 4
_SMALLEST_SITE_NM = 10.0  # about the usual precision
_SQUARES_PER_ROW = 8  # up to which a table of them all is quicker than hashing
_SATURATED = 0.65  # share of the sites that are occupied in the denser parts


def squares(xy: np.ndarray, side_nm: float) -> np.ndarray:
    """For each position, a small number that is shared by those in the same square of a grid."""
    column, row = (((axis - axis.min()) / side_nm).astype(np.int64) for axis in xy.T)
    keys = row * (column.max() + 1) + column
    if (count := int(keys.max()) + 1) > _SQUARES_PER_ROW * len(keys):
        return pd.factorize(keys)[0]
    occupied, numbers = np.zeros(count, bool), np.empty(count, np.int32)
    occupied[keys] = True
    used = np.flatnonzero(occupied)
    numbers[used] = np.arange(len(used))
    return numbers.take(keys).astype(np.intp)


def one_per_square(xy: np.ndarray, side_nm: float) -> np.ndarray:
    """The mean position in each occupied square of a grid."""
    if not len(xy):
        return xy
    square = squares(xy, side_nm)
    return np.column_stack([np.bincount(square, axis) for axis in xy.T]) / np.bincount(square)[:, None]


def occupied_sites(xy: np.ndarray) -> np.ndarray:
    """Roughly a position for each molecule. Sites shrink where the stain is so dense that it would fill them all."""
    side_nm = _MOLECULE_NM
    while True:
        sites = one_per_square(xy, side_nm)
        block = squares(sites, 4 * side_nm)
        if side_nm < _SMALLEST_SITE_NM or np.quantile(np.bincount(block)[block], 0.75) < _SATURATED * 4**2:
            return sites
        side_nm /= 2


def density_weights(xy: np.ndarray, pixel_nm: float, zoom: float = 1.0) -> np.ndarray:
    """What each localisation adds to two images, as (row, 2): one counts localisations and one counts occupied
    sites, so that a much-blinking molecule counts once. In both, a typical localisation's surroundings are 1.
    Sites and surroundings grow with `zoom`, the size of the cells over that of the paper's."""
    around_nm = zoom * _NEIGHBOURHOOD_NM
    site, neighbourhood = squares(xy, max(zoom, 0.5) * _MOLECULE_NM), squares(xy, around_nm)
    pixels = np.prod([np.clip(np.ptp(axis), pixel_nm, around_nm) / pixel_nm for axis in xy.T])
    per_site = 1 / np.bincount(site)[site]
    counts, sites = np.bincount(neighbourhood), np.bincount(neighbourhood, per_site)
    typical = [np.median(totals[neighbourhood]) for totals in (counts, sites)]
    by_site = [np.quantile(totals, 0.5, weights=sites, method="inverted_cdf") for totals in (counts, sites)]
    if typical[0] > _BEAD_EXCESS * by_site[0]:  # a few beads hold most of the localisations
        typical = by_site
    return np.column_stack([np.ones(len(xy)) * pixels / typical[0], per_site * pixels / typical[1]]).astype(np.float32)


def splat(xy: np.ndarray, values: np.ndarray, to_pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Share each row's `values` among its four nearest pixels, as (y, x, value).

    `to_pixels` is the 2 x 3 affine map from nm to (column, row), with pixel centres at whole numbers.
    """
    # Summing in double precision keeps the order of the rows out of the result.
    sums = np.zeros((shape[0] + 2, shape[1] + 2, values.shape[1]))
    _splat(np.ascontiguousarray(xy), np.ascontiguousarray(values, np.float32), np.ascontiguousarray(to_pixels), sums)
    return sums[1:-1, 1:-1].astype(np.float32)


def density_images(xy: np.ndarray, raster: Raster, zoom: float = 1.0) -> np.ndarray:
    """The two relative densities as (y, x, 2)."""
    if not (inside := raster.pixel_of(xy) >= 0).all():
        xy = xy[inside]
    if not len(xy):
        return np.zeros((*raster.shape, 2), np.float32)
    to_centres = np.column_stack([np.eye(2), np.full(2, -0.5)])
    return splat(raster.to_pixels(xy), density_weights(xy, raster.pixel_nm, zoom), to_centres, raster.shape)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.nan_to_num(logits).clip(-60, 60)))


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(np.ascontiguousarray(image, np.float32), (0, 0), sigma)


def network_input(densities: np.ndarray, in_field: np.ndarray) -> np.ndarray:
    """The last channel tells the field's edge from empty space."""
    return np.dstack([np.log1p(densities), in_field])


@numba.njit(cache=True, nogil=True)
def _splat(xy: np.ndarray, values: np.ndarray, to_pixels: np.ndarray, sums: np.ndarray) -> None:
    rows, columns, count = sums.shape
    for index in range(len(xy)):
        x = to_pixels[0, 0] * xy[index, 0] + to_pixels[0, 1] * xy[index, 1] + to_pixels[0, 2] + 1
        y = to_pixels[1, 0] * xy[index, 0] + to_pixels[1, 1] * xy[index, 1] + to_pixels[1, 2] + 1
        if (x >= 0) & (x < columns - 1) & (y >= 0) & (y < rows - 1):
            column, row = int(x), int(y)
            right, below = x - column, y - row
            for k in range(count):
                value = values[index, k]
                sums[row, column, k] += value * (1 - right) * (1 - below)
                sums[row, column + 1, k] += value * right * (1 - below)
                sums[row + 1, column, k] += value * (1 - right) * below
                sums[row + 1, column + 1, k] += value * right * below
