"""Picking particles that stand apart, by their width. Lengths are in pixels."""

from collections.abc import Sequence

import cv2
import numpy as np

from engine.afm.movies.images import PICK, blur, coarsen, local_maxima, no_picks, refined, spaced

LEAST_SIZE = 3.0
WIDTHS = (0.7, 1.3)  # as shares of the size; two particles that touch make 1.4
_ANY_WIDTH = (0.5, 1.8)
_OUTLINE_AT = 1 / 3
_NOISE_MULTIPLE = 6.5
_STREAK_LINES = 5  # what one bad scan line becomes once smoothed
_WIDEST_SPIKE = 3.2  # narrower objects are picked only when their size is given
_WIDEST_SPECK = 4.5  # narrower ones set the size only if little else is there
_NARROWEST_LOBE = 0.2  # as a share of its particle's width
_MOST_SURVEYED = 300


def pick_by_size(
    image: np.ndarray,
    size: float,
    min_height: float = 0.0,
    widths: tuple[float, float] = WIDTHS,
    most: int | None = None,
) -> np.ndarray:
    """The whole particles of about this width. Each is measured from its own surroundings, such as a membrane patch."""
    image, factor = coarsen(image, size)
    size /= factor
    sigma = max(min(size / 14, min(image.shape) / 30), 0.7)
    smooth = blur(image, sigma)
    least = max(min_height, _NOISE_MULTIPLE * _noise(smooth, round(2 * sigma) + 1), 1e-3)
    bumps = blur(smooth, size / 4)
    bumps -= cv2.blur(bumps, (2 * round(0.75 * size) + 1,) * 2)
    columns, rows = local_maxima(bumps, size / 2, least / 12)
    outlined = (_outline(smooth, x, y, size, least) for x, y in zip(columns[:most], rows[:most], strict=True))
    picks = np.array([pick for pick in outlined if pick and widths[0] <= pick[2] / size <= widths[1]], PICK)
    return refined(picks[spaced(picks["x"], picks["y"], size / 2)], factor)


def _noise(smooth: np.ndarray, lag: int) -> float:
    """From the lowest quarter of the bends across lines, so that particles may cover most of the frame."""
    lag = min(lag, (len(smooth) - 1) // 2)
    some = smooth[:, :: smooth.size // 2**13 + 1]
    bends = np.abs(some[2 * lag :] - 2 * some[lag:-lag] + some[: -2 * lag]).ravel()
    return float(np.partition(bends, len(bends) // 4)[len(bends) // 4]) / (0.319 * 6**0.5)


def _outline(smooth: np.ndarray, x: int, y: int, size: float, least: float) -> tuple[float, ...] | None:
    """The object at (x, y) as a row of `PICK`; None if it is low, a streak, or runs out of the window or the frame."""
    half, core = int(1.4 * size) + 2, max(1, int(size / 3))
    left, bottom = max(x - half, 0), max(y - half, 0)
    window = smooth[bottom : y + half + 1, left : x + half + 1]
    core_left, core_bottom = max(x - left - core, 0), max(y - bottom - core, 0)
    _, top, _, seed = cv2.minMaxLoc(window[core_bottom : y - bottom + core + 1, core_left : x - left + core + 1])
    ordered = np.sort(window, axis=None)
    floor = ordered[len(ordered) // 4]
    if top - floor < least:
        return None
    base = float(ordered[np.searchsorted(ordered, floor + _OUTLINE_AT * (top - floor)) // 2])
    if top - base < least:
        return None
    region = (window > base + _OUTLINE_AT * (top - base)).view(np.uint8)
    *_, (x0, y0, wide, tall) = cv2.floodFill(region, None, (seed[0] + core_left, seed[1] + core_bottom), 2, flags=8)
    if min(x0, y0) == 0 or x0 + wide == window.shape[1] or y0 + tall == len(window):
        return None
    if tall <= _STREAK_LINES and wide > 1.7 * tall:
        return None
    rows, columns = np.nonzero(region == 2)
    points = columns + 1j * rows
    centre = points.sum() / len(points)
    width, reach = 2 * (len(points) / np.pi) ** 0.5, np.abs(points - centre).max() + 0.5
    return centre.real + left, centre.imag + bottom, width, reach, top - base, base, np.nan


def objects_of_any_size(image: np.ndarray) -> np.ndarray:
    """Everything that stands apart in a frame, each once, except patches that carry particles."""
    sizes = 4.0 * 1.6 ** np.arange(int(np.log(max(min(image.shape) / 4, 1)) / np.log(1.6)) + 1)
    found, carried = no_picks(), np.empty(0, int)
    for size in sizes[::-1]:  # from the widest, so that a particle is met before its lobes
        picks = pick_by_size(image, size, widths=_ANY_WIDTH, most=_MOST_SURVEYED)
        is_on = np.hypot(*(np.subtract.outer(picks[axis], found[axis]) for axis in "xy")) < found["reach"]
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
