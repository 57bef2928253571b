"""The maxima of an image, each with the saddle that joins it to a higher one."""

import numba
import numpy as np


def maxima_and_saddles(image: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Flat indices of the maxima above `floor`, highest first, and of their saddles; -1 for a saddle under it."""
    flat = image.ravel()
    above = np.flatnonzero(flat > floor)
    island = np.full((image.shape[0] + 2) * (image.shape[1] + 2), -1, np.int32)
    tops, saddles, joined = np.empty((3, len(above)), np.intp)
    count = _flood(above[np.argsort(-flat[above])], image.shape[1], island, tops, saddles, joined)
    return tops[:count], saddles[:count]


@numba.njit(cache=True, nogil=True, _nrt=False)
def _flood(
    order: np.ndarray, cols: int, island: np.ndarray, tops: np.ndarray, saddles: np.ndarray, joined: np.ndarray
) -> int:
    """Lower a water level through the pixels in `order`, and count the islands. Where two meet, the lower one ends."""
    stride = cols + 2
    count = 0
    for pixel in order:
        at, own = (pixel // cols + 1) * stride + pixel % cols + 1, count
        for step in (-stride - 1, -stride, -stride + 1, -1, 1, stride - 1, stride, stride + 1):
            other = island[at + step]
            if other < 0:
                continue
            while joined[other] != other:
                joined[other] = joined[joined[other]]
                other = joined[other]
            if own < count and other != own:
                joined[max(own, other)], saddles[max(own, other)] = min(own, other), pixel
            own = min(own, other)
        if own == count:
            tops[count], saddles[count], joined[count] = pixel, -1, count
            count += 1
        island[at] = own
    return count
