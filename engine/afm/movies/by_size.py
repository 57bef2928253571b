"""Picking particles that stand apart, by their width. Lengths are in pixels."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from engine.afm.movies.images import blur, coarsen, local_maxima, no_picks, refined, spaced
from engine.afm.movies.outlines import outlines

LEAST_SIZE = 3.0
WIDTHS = (0.7, 1.3)  # as shares of the size; two particles that touch make 1.4
_ANY_WIDTH = (0.5, 1.8)
_NOISE_MULTIPLE = 6.5
_WIDEST_SPIKE = 3.2  # narrower objects are picked only when their size is given
_WIDEST_SPECK = 4.5  # narrower ones set the size only if little else is there
_NARROWEST_LOBE = 0.2  # as a share of its particle's width
_MOST_SURVEYED = 300
_BUMPS_A_HEIGHT = 12  # a particle stands out of the band-passed frame by more than its height over this


class Bumps:
    """The places in a frame where a particle of `size` may be."""

    def __init__(self, image: np.ndarray, size: float) -> None:
        image, self._factor = coarsen(image, size)
        self._size = size = size / self._factor
        sigma = max(min(size / 14, min(image.shape) / 30), 0.7)
        self._smooth = blur(image, sigma)
        self._least = max(_NOISE_MULTIPLE * _noise(self._smooth, round(2 * sigma) + 1), 1e-3)
        bumps = blur(self._smooth, size / 4)
        bumps -= cv2.blur(bumps, (2 * round(0.75 * size) + 1,) * 2)
        self._x, self._y = local_maxima(bumps, size / 2, self._least / _BUMPS_A_HEIGHT)
        self._rises = bumps[self._y, self._x]

    def picks(
        self, min_height: float = 0.0, widths: tuple[float, float] = WIDTHS, most: int | None = None
    ) -> np.ndarray:
        """The whole particles of about that width. Each is measured from its own surroundings, such as a membrane."""
        least = max(min_height, self._least)
        tried = np.flatnonzero(self._rises > least / _BUMPS_A_HEIGHT)[:most]
        if not len(tried):
            return no_picks()
        picks = outlines(self._smooth, self._x[tried], self._y[tried], self._size, least, widths)
        return refined(picks[spaced(picks["x"], picks["y"], self._size / 2)], self._factor)


def pick_by_size(
    image: np.ndarray, size: float, min_height: float = 0.0, surveyed: Iterable[tuple[np.ndarray, Bumps]] = ()
) -> np.ndarray:
    """`Bumps.picks` of a frame. A scan or a short movie is `surveyed` whole, and its bumps are then known."""
    known = (bumps for seen, bumps in surveyed if seen[0, 0] == image[0, 0] and np.array_equal(seen, image))
    return (next(known, None) or Bumps(image, size)).picks(min_height)


def _noise(smooth: np.ndarray, lag: int) -> float:
    """From the lowest quarter of the bends across lines, so that particles may cover most of the frame."""
    lag = min(lag, (len(smooth) - 1) // 2)
    some = smooth[:, :: smooth.size // 2**13 + 1]
    bends = np.abs(some[2 * lag :] - 2 * some[lag:-lag] + some[: -2 * lag]).ravel()
    return float(np.partition(bends, len(bends) // 4)[len(bends) // 4]) / (0.319 * 6**0.5)


def objects_of_any_size(image: np.ndarray) -> np.ndarray:
    """Everything that stands apart in a frame, each once, except patches that carry particles."""
    sizes = 4.0 * 1.6 ** np.arange(int(np.log(max(min(image.shape) / 4, 1)) / np.log(1.6)) + 1)
    found, carried = no_picks(), np.empty(0, int)
    for size in sizes[::-1]:  # from the widest, so that a particle is met before its lobes
        picks = Bumps(image, size).picks(widths=_ANY_WIDTH, most=_MOST_SURVEYED)
        if not len(picks):
            continue
        is_on = sum(np.subtract.outer(picks[axis], found[axis]) ** 2 for axis in "xy") < found["reach"] ** 2
        is_new = ~(is_on & (picks["width"][:, None] > _NARROWEST_LOBE * found["width"])).any(axis=1)
        carried += (is_on & (picks["height"][:, None] > 0.1 * found["height"]))[is_new].sum(axis=0)
        found, carried = np.append(found, picks[is_new]), np.append(carried, np.zeros(is_new.sum(), int))
    return found[(found["width"] > _WIDEST_SPIKE) & (carried < 2)]


def usual_size(images: Sequence[np.ndarray]) -> float | None:
    """The width that most objects in levelled frames share; tall and wide ones count for more than specks."""
    found = np.concatenate([objects_of_any_size(image) for image in images])
    if not len(found):
        return None
    support = np.concatenate([blur(image, 1.0)[::2, ::2].ravel() for image in images])
    roughness = np.ptp(np.quantile(support, [0.1, 0.25])) / 0.607  # a standard deviation, from where no particles are
    clearance = np.clip(1 - 5 * roughness / found["height"], 0.05, 1)
    widths = found["width"]
    weights = np.sqrt(widths * found["height"]) * clearance**2 * np.where(widths > _WIDEST_SPECK, 1, 1e-3)
    tried = np.unique(widths.round(1))
    alike = np.abs(np.log(np.divide.outer(tried, widths))) < 0.25
    best = alike[np.argmax(alike @ weights * np.sqrt(alike.sum(axis=1)))]
    # Weighted too, or bumps of the support that are nearly as wide as a lone molecule would outvote it.
    return float(np.quantile(widths[best], 0.5, weights=weights[best], method="inverted_cdf"))
