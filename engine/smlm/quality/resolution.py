"""The resolution of an image of blinks, by Fourier ring correlation (Nieuwenhuizen et al. 2013).

Dealing the blinks into two halves at random leaves, on average, this: the halves' cross-spectrum is the whole image's
power less that of its blinks taken singly, and each half's power is the sum of the two. So the mean over all deals
takes one transform and no seed.

The field is folded onto a square of fixed size. That samples its spectrum exactly, at fewer frequencies, so time and
memory follow the rows and not the area.
"""

import functools
from dataclasses import replace

import numba
import numpy as np
from scipy import fft  # several times quicker than NumPy's on images this large

from engine.ring_correlation import Resolution, resolution_from_rings, ring_sums, spectra_correlation
from engine.smlm.rendering import Bounds

FEWEST_BLINKS = 300

_SIDE = 1024
_POOLED = 8  # rings on either side
_PIXELS_PER_PERIOD = 8  # binning then costs 5% of the signal
_FIRST_PIXEL_NM, _FINEST_PIXEL_NM = 10.0, 0.05
_MOST_PASSES = 4
_FADED = 0.125  # of the field, at each edge
_FEWEST_PERIODS = 10  # across the field


def measure_resolution(xy: np.ndarray, extent: Bounds, half: np.ndarray | None = None) -> Resolution:
    """The resolution of blinks at positions (blink, 2) in a field with this extent, all in nm.

    `half` is a mask of one half, for halves that are not dealt at random.
    """
    left, right, low, high = extent
    size = np.array([right - left, high - low])
    if len(xy) < FEWEST_BLINKS or not size.all():
        return Resolution(None, f"it takes at least {FEWEST_BLINKS} blinks, spread over an area, to measure")
    pixel_nm, parts = _FIRST_PIXEL_NM, [xy] if half is None else [xy[half], xy[~half]]
    for _ in range(_MOST_PASSES):
        pixel_nm = max(pixel_nm, _FINEST_PIXEL_NM, size.max() / 1e7)
        images = [_folded(blinks, np.array([left, low]), size, pixel_nm) for blinks in parts]
        if half is None:
            found = _over_all_deals(*images[0], pixel_nm)
        else:
            first, second = (fft.rfft2(image) for image, _ in images)
            found = spectra_correlation(first, second, (_SIDE, _SIDE), pixel_nm, _POOLED)
        wanted = (found.nm or _SIDE * pixel_nm / _POOLED) / _PIXELS_PER_PERIOD
        if 0.7 < wanted / pixel_nm < 1.4 or wanted * _PIXELS_PER_PERIOD > size.min():
            break
        pixel_nm = wanted
    if found.nm is None or found.nm > size.min() / _FEWEST_PERIODS:
        return replace(found, nm=None, remark="the blinks show no detail that is much smaller than the field")
    if found.remark:
        return replace(found, nm=None, remark="positions repeat exactly, so the halves agree at every scale")
    return found


def _folded(xy: np.ndarray, corner: np.ndarray, size: np.ndarray, pixel_nm: float) -> tuple[np.ndarray, float]:
    """The image, and the power of its blinks taken singly."""
    fade_x, fade_y = (_fade(int(side / pixel_nm) + 1) for side in size)
    image = np.zeros((_SIDE, _SIDE), np.float32)
    singly = _fold(xy, corner, 1 / pixel_nm, fade_x, fade_y, image)
    # An even stain would otherwise agree with itself through the shape of the field.
    across, down = (np.bincount(np.arange(len(fade)) % _SIDE, fade / fade.sum(), _SIDE) for fade in (fade_x, fade_y))
    image -= np.outer((image.sum(dtype=float) * down).astype(np.float32), across.astype(np.float32))
    return image, singly


def _over_all_deals(image: np.ndarray, singly: float, pixel_nm: float) -> Resolution:
    spectrum = fft.rfft2(image)
    power = ring_sums(spectrum.real**2 + spectrum.imag**2, image.shape, _POOLED)
    noise = singly * _terms_in_rings()
    return resolution_from_rings((power - noise) / (power + noise + 1e-300), _SIDE * pixel_nm)


@functools.cache
def _terms_in_rings() -> np.ndarray:
    return ring_sums(np.ones((_SIDE, _SIDE // 2 + 1)), (_SIDE, _SIDE), _POOLED)


def _fade(pixels: int) -> np.ndarray:
    from_edge = 0.5 - np.abs((np.arange(pixels) + 0.5) / pixels - 0.5)
    return np.asarray(np.sin(np.pi / 2 * np.minimum(from_edge / _FADED, 1)) ** 2)


@numba.njit(cache=True, nogil=True)
def _fold(
    xy: np.ndarray, corner: np.ndarray, per_nm: float, fade_x: np.ndarray, fade_y: np.ndarray, image: np.ndarray
) -> float:
    """Add each blink with its weight, and return the sum of the squared weights."""
    squares = 0.0
    for i in range(len(xy)):
        x, y = (xy[i, 0] - corner[0]) * per_nm, (xy[i, 1] - corner[1]) * per_nm
        if 0 <= x < len(fade_x) and 0 <= y < len(fade_y):
            weight = fade_x[int(x)] * fade_y[int(y)]
            image[int(y) % _SIDE, int(x) % _SIDE] += weight
            squares += weight * weight
    return squares
